"""Telling the supervisor about each wait for the device, in slices that healthy work does not outlast."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

from devrun.wire import events


class Waits:
    """Waits nest. The start and the end of an inner one are progress, and restart the clock of the outer one."""

    def __init__(self) -> None:
        self.queued = 0
        """Operations that the device may still be working on. Whoever drains the queue sets it to zero."""
        self.seconds = 0.0
        """The time spent in waits so far."""
        self._open: list[str] = []
        self._announcement = contextlib.ExitStack()

    @contextlib.contextmanager
    def on(self, what: str) -> Iterator[None]:
        started = time.perf_counter()
        self._open.append(what)
        self._announce()
        try:
            yield
        finally:
            self._open.pop()
            self._announce()
            if not self._open:
                self.seconds += time.perf_counter() - started

    def _announce(self) -> None:
        self._announcement.close()
        if self._open:
            self._announcement.enter_context(events.device_wait(self._open[-1], max(1, self.queued)))

    @contextlib.contextmanager
    def on_each_operation(self, ttnn: Any, *, queues: bool) -> Iterator[None]:
        """Make every ttnn operation a wait of its own, whoever calls it.

        A kernel may be hundreds of operations, and a set-up mixes them with host work. ttnn's own operation hooks
        run only in its slow debugging mode, so the classes that all its operations share are wrapped instead.
        """
        decorators = getattr(ttnn, "decorators", None)
        with contextlib.ExitStack() as undo:
            for name in ("FastOperation", "Operation"):
                if kind := getattr(decorators, name, None):
                    undo.callback(setattr, kind, "__call__", kind.__call__)
                    kind.__call__ = self._announced(kind.__call__, queues)
            yield

    def _announced(self, call: Callable[..., Any], queues: bool) -> Callable[..., Any]:
        @functools.wraps(call)
        def announced(operation: Any, /, *arguments: Any, **keywords: Any) -> Any:
            name = operation.python_fully_qualified_name
            if name == "ttnn.deallocate":
                return call(operation, *arguments, **keywords)
            self.queued += queues
            with self.on(name):
                return call(operation, *arguments, **keywords)

        return announced


WAITS = Waits()
"""One for the process, as the supervisor keeps one clock for it."""
