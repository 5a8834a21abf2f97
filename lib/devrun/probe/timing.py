"""Milliseconds per call. Every sample is returned; the row shows the best."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from devrun.probe.device import Device
from devrun.probe.runtime import Runtime

_FEWEST_CALLS, _MOST_CALLS = 10, 200
_SHORTEST_REPLAY_S = 0.005
"""Starting a replay and hearing of its end costs tens of microseconds, which should be lost in it."""
_FEWEST_SAMPLES, _MOST_SAMPLES = 3, 10
_SAMPLING_S = 0.1
"""Past the fewest samples, more are taken for this long."""


def by_trace(device: Device, function: Callable[..., Any], inputs: Sequence[Any], warmup: int) -> list[float]:
    for _ in range(max(1, warmup)):
        eager_s = _wall_time(lambda: device.call(function, inputs))
    calls = _FEWEST_CALLS
    if device.runtime is Runtime.EMU:
        # The emulation has no cost of dispatch to spread over many calls, and a large one takes it a second.
        calls = min(calls, math.ceil(_SHORTEST_REPLAY_S / eager_s))
    samples = _replays(device, function, inputs, calls)
    needed = min(_MOST_CALLS, math.ceil(1000 * _SHORTEST_REPLAY_S / min(samples)))
    return _replays(device, function, inputs, needed) if needed > 2 * calls else samples


def by_wall_clock(device: Device, function: Callable[..., Any], inputs: Sequence[Any]) -> list[float]:
    """For a path through the host, which no trace can hold."""

    def call() -> None:
        function(*inputs)
        device.synchronize()

    return _samples(lambda: _wall_time(call), calls=1)


def _replays(device: Device, function: Callable[..., Any], inputs: Sequence[Any], calls: int) -> list[float]:
    with device.trace(lambda: device.enqueue(function, inputs), calls) as replay:
        return _samples(replay, calls)


def _samples(measure: Callable[[], float], calls: int) -> list[float]:
    seconds: list[float] = []
    while len(seconds) < _FEWEST_SAMPLES or (len(seconds) < _MOST_SAMPLES and sum(seconds) < _SAMPLING_S):
        seconds.append(measure())
    return [1000 * each / calls for each in seconds]


def _wall_time(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started
