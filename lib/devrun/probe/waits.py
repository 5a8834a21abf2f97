"""Telling the supervisor about each wait for the device, in slices that healthy work does not outlast."""

from __future__ import annotations

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from devrun.wire import events

_TRANSFERS = frozenset({"ttnn.to_device", "ttnn.copy_host_to_device_tensor"})
_CONVERTED_PER_SLICE = 1 << 22
"""Elements. The host converts them in well under a second."""


class Waits:
    """Waits nest. The start and the end of an inner one are progress, and restart the clock of the outer one."""

    def __init__(self) -> None:
        self.queued = 0
        """Operations that the device may still be working on. Whoever drains the queue sets it to zero."""
        self.seconds = 0.0
        """The time spent in waits so far."""
        self._open: list[tuple[str | None, int]] = []
        self._announcement = contextlib.ExitStack()

    @contextlib.contextmanager
    def on(self, what: str | None, more_slices: int = 0) -> Iterator[None]:
        """With None, the host is at work, and an outer wait is suspended."""
        self._open.append((what, more_slices))
        self._announce()
        try:
            yield
        finally:
            self._open.pop()
            self._announce()

    def _announce(self) -> None:
        self._announcement.close()
        what, more_slices = self._open[-1] if self._open else (None, 0)
        if what:
            self._announcement.enter_context(events.device_wait(what, max(1, self.queued) + more_slices))
            self._announcement.callback(self._count_time, time.perf_counter())

    def _count_time(self, started: float) -> None:
        self.seconds += time.perf_counter() - started

    @contextlib.contextmanager
    def on_each_operation(self, ttnn: Any, *, queues: bool) -> Iterator[None]:
        """Make every ttnn operation that involves the device a wait of its own, whoever calls it.

        A kernel may be hundreds of operations, and a set-up mixes them with host work. ttnn's own operation hooks
        run only in its slow debugging mode, so the classes that all its operations share are wrapped instead.
        """
        decorators = getattr(ttnn, "decorators", None)
        with contextlib.ExitStack() as undo:
            for name in ("FastOperation", "Operation"):
                if kind := getattr(decorators, name, None):
                    undo.callback(setattr, kind, "__call__", kind.__call__)
                    kind.__call__ = self._announced(kind.__call__, ttnn, queues)
            yield

    def _announced(self, call: Callable[..., Any], ttnn: Any, queues: bool) -> Callable[..., Any]:
        @functools.wraps(call)
        def announced(operation: Any, /, *arguments: Any, **keywords: Any) -> Any:
            name, operands = operation.python_fully_qualified_name, list(_flat([*arguments, *keywords.values()]))
            if name == "ttnn.deallocate":
                return call(operation, *arguments, **keywords)
            on_host = [each for each in operands if not _is_of_device(each, ttnn)]
            if name == "ttnn.to_torch" or len(on_host) == len(operands):  # to_torch reads through from_device
                wait = self.on(None)
            else:
                self.queued += queues
                # A call such as from_torch converts on the host and then writes, with nothing between to be seen.
                tensors = [each for each in on_host if isinstance(each, (ttnn.Tensor, torch.Tensor, np.ndarray))]
                converted = 0 if name in _TRANSFERS else sum(math.prod(tensor.shape) for tensor in tensors)
                wait = self.on(name, converted // _CONVERTED_PER_SLICE)
            with wait:
                return call(operation, *arguments, **keywords)

        return announced


def _flat(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _flat(value)
        else:
            yield value


def _is_of_device(value: Any, ttnn: Any) -> bool:
    if isinstance(value, ttnn.Tensor):
        return value.storage_type() == ttnn.StorageType.DEVICE
    return isinstance(value, ttnn.MeshDevice)


WAITS = Waits()
"""One for the process, as the supervisor keeps one clock for it."""
