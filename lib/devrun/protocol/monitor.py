"""Hears everything that a command says and does, and decides when its run has gone wrong."""

from __future__ import annotations

import contextlib
import signal
import socket
import struct
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from devrun.protocol import explain
from devrun.protocol.context import RunContext
from devrun.protocol.device_wait import DeviceWait
from devrun.protocol.ending import Cause
from devrun.protocol.progress import Progress
from devrun.protocol.watcher_logs import WatcherLogs
from devrun.results.finding import Finding
from devrun.results.record import Verdict
from devrun.supervise.loop import TICK_S
from devrun.wire import events

if TYPE_CHECKING:
    from devrun.triage.console import ConsoleScanner, Sign

_STACK_OVERFLOW = Cause(Verdict.FAULT, "the watcher caught a stack overflow")
_DEVICE_STOPPED = Cause(Verdict.FAULT, "the watcher caught a fault and stopped the device")
_DISPATCH_TIMEOUT = Cause(Verdict.HANG, "the runtime's dispatch timeout expired")
_ABORTED = (-signal.SIGABRT, 128 + signal.SIGABRT)
_STDERR_KEPT_BYTES = 1 << 17
_CREDENTIALS = struct.Struct("iII")


class Hint(NamedTuple):
    """The output said that the device has stopped. Anyone can print that, so it waits for a fact to bear it out."""

    cause: Cause
    time: float
    dumps: int
    """How many the watcher had completed."""
    had_card_open: bool


class Monitor:
    """Silence is no hang, output is no progress, and words are no proof: only facts about this run end it."""

    def __init__(
        self,
        context: RunContext,
        address: Path,
        stall_s: float,
        progress: Progress,
        logs: WatcherLogs,
        has_card_open: Callable[[], bool],
    ) -> None:
        self.cause: Cause | None = None
        """The first thing that went wrong."""
        self.device_stopped = False
        """The device has hung or been stopped, so the command will get no further."""
        self.must_stop = False
        """The command has to be ended at once, though its own device is sound."""
        self.simulator_stopped = False
        """The process that used it is about to be aborted."""
        self.process_died = False
        """A devrun or a pytest inside this run has lost a process."""
        self.waiting_pid: int | None = None
        """The process that a hang was proved in, or the hook that it started."""
        self.stderr_tail = b""
        self.working_folders: Callable[[], list[Path]] = list
        """Where a relative path that the command prints may count from."""
        self.logs = logs
        self._loop, self._say = context.loop, context.say
        self._stall_s = stall_s
        self._progress = progress
        self._has_card_open = has_card_open
        self._hint: Hint | None = None
        self._waits: dict[int, DeviceWait] = {}
        self._proof: list[Finding] = []
        self._next_check = 0.0
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._socket.bind(str(address))
        self._loop.watch(self._socket.fileno(), self._read_events)

    def blame(self, verdict: Verdict, reason: str) -> None:
        self.cause = self.cause or Cause(verdict, reason)

    def stop(self, reason: str) -> None:
        self.blame(Verdict.FAIL, reason)
        self.must_stop = True

    def hear_stdout(self, chunk: bytes) -> None:
        # Events first: each was sent before the output that it belongs with.
        self._read_events()
        self._progress.hear_stdout(chunk)
        self._take_signs(self._scanners[0].feed(chunk))

    def hear_stderr(self, chunk: bytes) -> None:
        self._read_events()
        self.stderr_tail = (self.stderr_tail + chunk[-_STDERR_KEPT_BYTES:])[-_STDERR_KEPT_BYTES:]
        self._take_signs(self._scanners[1].feed(chunk))

    def check(self) -> None:
        """Look at the watcher's log and at the clocks. Call as often as you like."""
        now = self._loop.now
        if now < self._next_check:
            return
        self._next_check = now + TICK_S / 2
        self._read_logs()
        self._weigh_the_hint()
        if not self._stall_s or self.device_stopped or self.simulator_stopped:
            return
        if self.logs.stuck(self._stall_s):
            self._call_hang(f"a core made no progress for {self._stall_s:g} s, by the watcher's log")
        self._read_events()
        for wait in self._waits.values():
            wait.since = max(wait.since, self.logs.last_progress)
            if wait.lasted(self._stall_s, now):
                self._call_hang(f"a wait for the device ({wait.what}) lasted {now - wait.since:.0f} s", wait.pid)

    def close(self, returncode: int | None) -> None:
        """Call once the tree has ended and its pipes are drained."""
        self._read_events()
        self._loop.unwatch(self._socket.fileno())
        self._socket.close()
        for scanner in self._scanners_in_use():
            self._take_signs(scanner.finish())
        self._read_logs()
        self._weigh_the_hint(has_aborted=returncode in _ABORTED, has_ended=True)

    def findings(self) -> list[Finding]:
        printed = (finding for scanner in self._scanners_in_use() for finding in scanner.findings())
        return [*self._proof, *printed, *self.logs.overflows]

    @property
    def open_waits(self) -> list[str]:
        return [wait.what for wait in self._waits.values()]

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
        if self.device_stopped:
            return
        self.device_stopped = True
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
                self._call_hang(_DISPATCH_TIMEOUT.reason, pid)
            case events.SimulatorStopped() if not self.device_stopped:
                cause, finding = explain.simulator_stop(event, next((wait.what for wait in self._waits.values()), None))
                self.blame(*cause)
                self._proof, self.simulator_stopped = [finding], True
            case events.InnerRunWentWrong(verdict, reason, needs_reset):
                self.process_died = True
                if needs_reset:
                    self.device_stopped = True
                    self.blame(Verdict(verdict), reason)
                self._weigh_the_hint()
        # A probe that catches the device's error and goes on must not have its next case named as the culprit.
        if not self.device_stopped:
            self._progress.hear(pid, event, self._loop.now)

    def _take_hint(self, cause: Cause) -> None:
        self._read_logs()
        had_card_open = self._has_card_open() or bool(
            self._hint and self._hint.cause == cause and self._hint.had_card_open
        )
        self._hint = Hint(cause, self._loop.now, self.logs.dumps, had_card_open)
        self._weigh_the_hint()

    def _weigh_the_hint(self, *, has_aborted: bool = False, has_ended: bool = False) -> None:
        """The runtime aborts after a fault, and its watcher dumps no more. One that goes on dumping has seen none."""
        if (hint := self._hint) is None or self.device_stopped:
            return
        if has_aborted or self.process_died:
            is_proved = True
        elif hint.cause is _DEVICE_STOPPED and self.logs.is_attached and (has_ended or self.logs.has_a_rhythm):
            is_proved = self.logs.dumps < hint.dumps + 2 and (has_ended or self.logs.has_fallen_silent(self._loop.now))
        else:
            is_proved = hint.had_card_open
        if is_proved and hint.cause is _DISPATCH_TIMEOUT:
            self._call_hang(hint.cause.reason)
        elif is_proved:
            self.device_stopped = True
            self.blame(*hint.cause)
            self._name_the_test(hint.time)

    def _take_signs(self, signs: list[Sign]) -> None:
        from devrun.triage.console import SignKind

        for kind, detail in signs:
            match kind:
                case SignKind.WATCHER_LOG:
                    for folder in [Path("/")] if detail.startswith("/") else self.working_folders():
                        self.logs.follow(folder / detail)
                case SignKind.DISPATCH_TIMEOUT:
                    self._take_hint(_DISPATCH_TIMEOUT)
                case SignKind.DEVICE_STOPPED:
                    self._take_hint(_DEVICE_STOPPED)
                # The watcher's log marks an overflow too, and where there is one it decides.
                case SignKind.FAULT if not self.logs.paths and self._has_card_open():
                    self.blame(*_STACK_OVERFLOW)
                case SignKind.LOCK_WAIT:
                    for wait in self._waits.values():
                        wait.for_driver_lock = True
                case SignKind.PAUSE:
                    self._waits.clear()
                    self._say("a kernel has called PAUSE(), and the watcher waits for a line on stdin")
