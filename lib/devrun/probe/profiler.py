"""The time that kernels run by the device's own clock, from ttnn's device profiler."""

from __future__ import annotations

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from devrun.opcheck import hook
from devrun.probe.device import Device, describe
from devrun.probe.runtime import Runtime
from devrun.probe.waits import WAITS

import ttnn

_SWITCH = "TT_METAL_DEVICE_PROFILER"
_RESULTS_IN_PROCESS = ("TT_METAL_PROFILER_MID_RUN_DUMP", "TT_METAL_PROFILER_CPP_POST_PROCESS")
_RIVALS = ("TT_METAL_STREAMING_PROFILER", "TT_METAL_DPRINT_CORES")
_CALLS = ("ReadDeviceProfiler", "get_latest_programs_perf_data", "_ttnn.get_device_operation_id")
_TRACY_FUNCTION = "___tracy_emit_zone_begin"
"""Compiled only into a build with Tracy. The wheel's Tracy library is there, and nearly empty."""
_DURATION = "DEVICE KERNEL DURATION [ns]"
_CHIP_BITS, _OPERATION_NUMBERS = 10, 1 << 21
"""A program's runtime id is the number of its device operation, followed by its chip's."""
_SAMPLES = 3


class NotProfiled(Exception):
    """The profiler gave no time that can be relied on."""


class OperationTime(NamedTuple):
    op: str
    ms: float


def switch_on(runtime: Runtime, why_unwanted: str | None) -> str | None:
    """Call this before the device is opened. Returns why there will be no device times, or None."""
    has_tracy = has_function(_TRACY_FUNCTION)
    if not has_tracy:
        os.environ.pop(_SWITCH, None)  # with any value, such a build refuses to open a device
    if reason := runtime.lacks(*_CALLS) or (None if has_tracy else "this ttnn was built without Tracy"):
        return f"there is no device profiler: {reason}"
    rival = next((name for name in _RIVALS if name in os.environ), None)
    if reason := why_unwanted or runtime.lacks("time") or (rival and f"the device profiler cannot run with {rival}"):
        return reason
    os.environ.update(dict.fromkeys((_SWITCH, *_RESULTS_IN_PROCESS), "1"))
    return None


def has_function(name: str) -> bool:
    """In ttnn's native module, or in a library that it needs."""
    try:
        return hasattr(ctypes.CDLL(ttnn._ttnn.__file__), name)
    except (AttributeError, OSError):
        return False


def measure(device: Device, function: Callable[..., Any], inputs: Sequence[Any]) -> list[list[OperationTime]]:
    """For each of a few eager calls, its ttnn calls that ran a program. A program takes as long as its slowest chip."""
    _read(device)  # what ran before may have filled the profiler's buffer
    samples = []
    for _ in range(_SAMPLES):
        with operations_called() as names:
            device.call(function, inputs)
        samples.append(_times(names, _read(device)))
    return samples


@contextlib.contextmanager
def operations_called() -> Iterator[list[tuple[str, range]]]:
    """Afterwards the list has each outermost ttnn call, in order, and the numbers of its device operations."""
    called: list[tuple[str, range]] = []
    first_unnamed = ttnn._ttnn.get_device_operation_id()

    def name_those_so_far(name: str) -> None:
        nonlocal first_unnamed
        numbers = range(first_unnamed, ttnn._ttnn.get_device_operation_id())
        called.extend([(name, numbers)] if numbers else [])
        first_unnamed = numbers.stop

    def name_its_own(call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        name_those_so_far("other")  # a method of a tensor, or a user's own binding
        result = proceed()
        name_those_so_far(call.name)
        return result

    with hook.listening(name_its_own):
        yield called
    name_those_so_far("other")


def _read(device: Device) -> dict[int, float]:
    """Nanoseconds, by the number of the device operation."""
    try:
        with WAITS.on("reading the device profiler"):
            ttnn.ReadDeviceProfiler(device.handle)
        programs = [program for on_chip in ttnn.get_latest_programs_perf_data().values() for program in on_chip]
        durations: dict[int, float] = {}
        for program in programs:
            if result := program.program_analyses_results.get(_DURATION):
                number = (program.program_execution_uid.runtime_id >> _CHIP_BITS) % _OPERATION_NUMBERS
                durations[number] = max(durations.get(number, 0), result.duration)
    except (RuntimeError, AttributeError, TypeError) as error:  # the last two: a release with other signatures
        device.synchronize()  # raises in turn if the device is what failed
        raise NotProfiled(f"the device profiler raised {describe(error)}") from error
    return durations


def _times(called: list[tuple[str, range]], durations: dict[int, float]) -> list[OperationTime]:
    """A sum that lacks a program would look like a speed-up, so it is all or nothing."""
    each = [[durations.get(number % _OPERATION_NUMBERS, 0) for number in numbers] for _, numbers in called]
    if not called:
        raise NotProfiled("no program ran on the device")
    if missing := sum(times.count(0) for times in each):
        raise NotProfiled(f"the device profiler has no time for {missing} of {sum(map(len, each))} programs")
    return [OperationTime(name, sum(times) / 1e6) for (name, _), times in zip(called, each, strict=True)]
