"""The one place where the supervisor waits. Whatever it waits for, output flows and signals are heard."""

from __future__ import annotations

import contextlib
import math
import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator

from devrun.supervise import linux, tty
from devrun.supervise.linux import Signal

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# TTIN and TTOU are taken and dropped, so that nothing a command does to the terminal can stop its watchdog.
_JOB_SIGNALS = (signal.SIGTSTP, signal.SIGCONT, signal.SIGTTIN, signal.SIGTTOU)
TICK_S = 0.2
_ECHO_S = 1.0


class Interrupted(BaseException):
    """devrun was told to stop. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, received: Signal) -> None:
        super().__init__(f"devrun received {linux.signal_name(received.number)}")
        self.received = received


class Loop:
    """A context manager, for the main thread. `wait` raises Interrupted once for each request to stop."""

    def __init__(self) -> None:
        self.now = 0.0
        """Seconds since the start, not counting time spent suspended by Ctrl-Z."""
        self.suspenders: list[Callable[[Signal], contextlib.AbstractContextManager[None]]] = []
        """Each is entered for as long as devrun is suspended."""
        self.stop_request: Signal | None = None
        """The first request to stop, even one that came too late to be raised."""
        self._poll = select.poll()
        self._readers: dict[int, Callable[[], None]] = {}
        self._received: deque[Signal] = deque()
        self._last_stop = -math.inf
        self._last_look = time.monotonic()
        self._raise_at_once = False
        self._terminal_wanted = False

    def __enter__(self) -> Loop:
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        self._stops = [number for number in STOP_SIGNALS if not (number == signal.SIGHUP and under_nohup)]
        taken = [*self._stops, *_JOB_SIGNALS]
        self._outer_mask = signal.pthread_sigmask(signal.SIG_BLOCK, taken)
        # Handlers too, since a thread that a library started may have these signals unblocked.
        self._outer_handlers = {number: signal.signal(number, self._handle) for number in self._stops}
        # An inherited SIG_IGN would make the kernel throw exit statuses away.
        self._outer_handlers[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._signals = linux.open_signals(taken)
        self._poll.register(self._signals, select.POLLIN)
        return self

    def __exit__(self, *_: object) -> None:
        late = [*self._received, *linux.read_signals(self._signals)]
        self.stop_request = self.stop_request or next((one for one in late if one.number in self._stops), None)
        os.close(self._signals)
        for number, handler in self._outer_handlers.items():
            signal.signal(number, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._outer_mask)

    def watch(self, descriptor: int, on_readable: Callable[[], None]) -> None:
        self._readers[descriptor] = on_readable
        self._poll.register(descriptor, select.POLLIN)

    def unwatch(self, descriptor: int) -> None:
        if self._readers.pop(descriptor, None):
            self._poll.unregister(descriptor)

    def wait(self, until: Callable[[], object] = bool, seconds: float = math.inf, tick_s: float = TICK_S) -> bool:
        """Whether `until` came true in time. It is asked after every event, and at least once a tick."""
        self._look()
        deadline = self.now + seconds
        while not until():
            if self.now >= deadline:
                return False
            for descriptor, _ in self._poll.poll(min(deadline - self.now, tick_s) * 1000):
                if on_readable := self._readers.get(descriptor):
                    on_readable()
            self._look()
        return True

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """For long work that does not wait here, such as an install: Interrupted may be raised anywhere in it."""
        self._raise_at_once = True
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, self._outer_mask)
            yield
        finally:
            self._raise_at_once = False
            signal.pthread_sigmask(signal.SIG_BLOCK, [*self._stops, *_JOB_SIGNALS])
            self._last_look = time.monotonic()

    def _handle(self, number: int, _frame: object) -> None:
        if self._raise_at_once:
            raise Interrupted(Signal(number))
        self._received.append(Signal(number))

    def _look(self) -> None:
        # The time is read first: a suspension after this line is then certain to show as a CONT.
        looked = time.monotonic()
        self._received.extend(linux.read_signals(self._signals))
        if any(received.number == signal.SIGCONT for received in self._received):
            self._last_look = time.monotonic()
        else:
            self.now += looked - self._last_look
            self._last_look = looked
        while self._received:
            received = self._received.popleft()
            if received.number == signal.SIGTSTP:
                self._suspend(received)
            elif received.number in (signal.SIGTTIN, signal.SIGTTOU):
                self._terminal_wanted |= received.from_terminal
            elif received.number in self._stops and not self._is_echo(received):
                self._last_stop, self.stop_request = self.now, self.stop_request or received
                raise Interrupted(received)
        if self._terminal_wanted and tty.in_foreground():
            # The shell did not see us stop, so its `fg` has sent no CONT to a command that stopped for the terminal.
            self._terminal_wanted = False
            os.killpg(0, signal.SIGCONT)

    def _is_echo(self, received: Signal) -> bool:
        """`timeout` and a closing terminal send their one request twice. A second Ctrl-C is meant."""
        return received.number != signal.SIGINT and self.now - self._last_stop < _ECHO_S

    def _suspend(self, received: Signal) -> None:
        with contextlib.ExitStack() as suspended:
            for suspender in self.suspenders:
                suspended.enter_context(suspender(received))
            if received.from_terminal:
                # A real TSTP, which the kernel drops where there is no shell to type `fg` in.
                signal.raise_signal(signal.SIGTSTP)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
            else:
                signal.raise_signal(signal.SIGSTOP)
        self._last_look = time.monotonic()
