"""Telling the supervisor about each wait for the device, in slices that healthy work does not outlast."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch

from devrun.opcheck.hook import is_on_device
from devrun.wire import events

import ttnn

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


def slices_to_convert(operands: Iterable[Any]) -> int:
    """A call such as from_torch converts on the host and then writes, with nothing between to be seen."""
    tensors = [each for each in operands if isinstance(each, (ttnn.Tensor, torch.Tensor, np.ndarray))]
    return slices_for(sum(math.prod(tensor.shape) for tensor in tensors if not is_on_device(tensor)))


def slices_for(elements: int) -> int:
    return elements // _CONVERTED_PER_SLICE


WAITS = Waits()
"""One for the process, as the supervisor keeps one clock for it."""
