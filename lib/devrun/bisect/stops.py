"""Requests to stop, outside the runs and builds, whose own loops hear them."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator

from devrun.supervise.linux import Signal
from devrun.supervise.loop import STOP_SIGNALS, Interrupted


class StopRequests:
    """A context manager. Inside it TERM and HUP raise Interrupted as Ctrl-C does, so that the checkout is put back."""

    def __init__(self) -> None:
        self._held_back = False
        self.received: Signal | None = None

    def __enter__(self) -> StopRequests:
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        heard = [number for number in STOP_SIGNALS if not (number == signal.SIGHUP and under_nohup)]
        self._outer = {number: signal.signal(number, self._hear) for number in heard}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._outer.items():
            signal.signal(number, handler)

    @contextlib.contextmanager
    def held_back(self) -> Iterator[None]:
        """For work that must not be left half done. A request is raised once it is over."""
        before, self._held_back = self._held_back, True
        yield
        # Not after an error: devrun is on its way out then, and nothing may keep it from cleaning up.
        self._held_back = before
        if self.received and not before:
            self._hear(self.received.number, None)

    def _hear(self, number: int, _frame: object) -> None:
        self.received = Signal(number)
        if not self._held_back:
            self._held_back = True
            raise Interrupted(self.received)
