"""Hears everything that a command says and does, and decides when its run has gone wrong."""

from __future__ import annotations

import contextlib
import socket
import struct
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from devrun.protocol.device_wait import DeviceWait
from devrun.protocol.lease import Cause
from devrun.protocol.progress import Progress
from devrun.protocol.watcher_logs import WatcherLogs
from devrun.results.reader import RowReader
from devrun.results.record import Verdict
from devrun.supervise.loop import TICK_S, Loop
from devrun.wire import events

if TYPE_CHECKING:
    from devrun.triage.console import ConsoleScanner, Sign
    from devrun.triage.findings import Finding

Observer = Callable[[events.Event], None]
_STACK_OVERFLOW = Cause(Verdict.FAULT, "the watcher caught a stack overflow")
_STDERR_KEPT_BYTES = 1 << 17
_CREDENTIALS = struct.Struct("iII")


class Monitor:
    """Silence is no hang and output is no progress: only the three proofs in `check` and `_hear` call one."""

    def __init__(
        self,
        loop: Loop,
        address: Path,
        stall_s: float,
        progress: Progress,
        logs: WatcherLogs,
        say: Callable[[str], None],
        observer: Observer | None,
    ) -> None:
        self.cause: Cause | None = None
        """The first thing that went wrong."""
        self.device_broken = False
        """The device has hung or been stopped, so the command will get no further and the card needs a reset."""
        self.doubt: Cause | None = None
        """Why a devrun or a pytest inside this run wants the cards checked."""
        self.waiting_pid: int | None = None
        """The process that a hang was proved in, or the hook that it started."""
        self.stderr_tail = b""
        self.working_folders: Callable[[], list[Path]] = list
        """Where a relative path that the command prints may count from."""
        self.logs = logs
        self._loop = loop
        self._stall_s = stall_s
        self._progress = progress
        self._say = say
        self._observer = observer
        self._rows = RowReader()
        self._waits: dict[int, DeviceWait] = {}
        self._proof: list[Finding] = []
        self._next_check = 0.0
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._socket.bind(str(address))
        loop.watch(self._socket.fileno(), self._read_events)

    def blame(self, verdict: Verdict, reason: str) -> None:
        self.cause = self.cause or Cause(verdict, reason)

    def hear_stdout(self, chunk: bytes) -> None:
        # Events first: each was sent before the output that it belongs with.
        self._read_events()
        self._progress.add_printed(self._rows.feed(chunk))
        self._heed(self._scanners[0].feed(chunk))

    def hear_stderr(self, chunk: bytes) -> None:
        self._read_events()
        self.stderr_tail = (self.stderr_tail + chunk[-_STDERR_KEPT_BYTES:])[-_STDERR_KEPT_BYTES:]
        self._heed(self._scanners[1].feed(chunk))

    def check(self) -> None:
        """Look at the watcher's log and at the clocks. Call as often as you like."""
        now = self._loop.now
        if now < self._next_check:
            return
        self._next_check = now + TICK_S / 2
        self._read_logs()
        if not self._stall_s or self.device_broken:
            return
        if self.logs.stuck(self._stall_s):
            self._call_hang(f"a core made no progress for {self._stall_s:g} s, by the watcher's log")
        self._read_events()
        for wait in self._waits.values():
            wait.since = max(wait.since, self.logs.last_progress)
            if wait.lasted(self._stall_s, now):
                self._call_hang(f"a wait for the device ({wait.what}) lasted {now - wait.since:.0f} s", wait.pid)

    def close(self) -> None:
        """Call once the tree has ended and its pipes are drained."""
        self._read_events()
        self._loop.unwatch(self._socket.fileno())
        self._socket.close()
        self._progress.add_printed(self._rows.finish())
        for scanner in self._scanners_in_use():
            self._heed(scanner.finish())
        self._read_logs()

    def findings(self) -> list[Finding]:
        printed = (finding for scanner in self._scanners_in_use() for finding in scanner.findings())
        return [*self._proof, *printed, *self.logs.overflows]

    @cached_property
    def _scanners(self) -> tuple[ConsoleScanner, ConsoleScanner]:
        # Loaded at the first output, which a quick and quiet command never pays for.
        from devrun.triage.console import ConsoleScanner

        return ConsoleScanner(), ConsoleScanner()

    def _scanners_in_use(self) -> tuple[ConsoleScanner, ...]:
        return vars(self).get("_scanners", ())

    def _read_logs(self) -> None:
        self.logs.read(self._loop.now)
        if self.logs.overflows:
            self.blame(*_STACK_OVERFLOW)

    def _call_hang(self, reason: str, pid: int | None = None) -> None:
        self.waiting_pid = self.waiting_pid or pid
        if self.device_broken:
            return
        self.device_broken = True
        self.blame(Verdict.HANG, reason)
        self._read_logs()
        self._proof = self.logs.stuck(self._stall_s) or self.logs.suspects()
        now = self._loop.now
        self._name_the_test(min(self.logs.last_progress, now - self._stall_s) if self.logs.stuck(0) else now)

    def _name_the_test(self, then: float) -> None:
        from devrun.supervise import tree

        self._progress.look_back(then, tree.family(self.waiting_pid) if self.waiting_pid else self.logs.writers)

    def _read_events(self) -> None:
        # Bounded, so that a flood of events cannot keep the loop from its clocks.
        with contextlib.suppress(BlockingIOError):
            for _ in range(1000):
                # No room for descriptors: a sender waits for the one that it attached to be dropped.
                message, extras, *_ = self._socket.recvmsg(events.MAX_EVENT_BYTES, socket.CMSG_SPACE(_CREDENTIALS.size))
                if heard := events.decode(message):
                    # The kernel's word for who sent it: in a PID namespace the sender knows itself by another id.
                    self._hear(_CREDENTIALS.unpack(extras[0][2])[0], heard[1])

    def _hear(self, pid: int, event: events.Event) -> None:
        match event:
            case events.WaitStarted():
                self._waits[pid] = DeviceWait(pid, event, self._loop.now)
            case events.WaitEnded():
                self._waits.pop(pid, None)
            case events.DispatchTimedOut():
                self._call_hang("the runtime's dispatch timeout expired", pid)
            case events.InnerRunWentWrong(verdict, reason, needs_reset):
                self.doubt = Cause(Verdict(verdict), reason)
                self.device_broken |= needs_reset
                if needs_reset:
                    self.blame(*self.doubt)
        # A probe that catches the device's error and goes on must not have its next case named as the culprit.
        if not self.device_broken:
            self._progress.hear(pid, event, self._loop.now)
            if self._observer:
                self._observer(event)

    def _heed(self, signs: list[Sign]) -> None:
        from devrun.triage.console import SignKind

        for kind, detail in signs:
            match kind:
                case SignKind.WATCHER_LOG:
                    for folder in [Path("/")] if detail.startswith("/") else self.working_folders():
                        self.logs.follow(folder / detail)
                case SignKind.DISPATCH_TIMEOUT:
                    self._call_hang("the runtime's dispatch timeout expired")
                case SignKind.DEVICE_STOPPED:
                    self.blame(Verdict.FAULT, "the watcher caught a fault and stopped the device")
                    if not self.device_broken:
                        self._name_the_test(self._loop.now)
                    self.device_broken = True
                case SignKind.FAULT:
                    self.blame(*_STACK_OVERFLOW)
                case SignKind.LOCK_WAIT:
                    for wait in self._waits.values():
                        wait.for_driver_lock = True
                case SignKind.PAUSE:
                    self._waits.clear()
                    self._say("a kernel has called PAUSE(), and the watcher waits for a line on stdin")
