"""The device: one n150's memory and grid, the program cache, and traces."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from devrun.emu.graph import note_allocation
from devrun.emu.memory import Buffer, Memory, MemoryView
from devrun.emu.spec import BufferType, Spec
from devrun.emu.strict import NotModelledError, Strict, modelled, require

Command = Callable[[], None]

GRID = 8
_DRAM_BANKS, _DRAM_BANK_BYTES = 12, 1 << 30
_L1_BYTES = 1_393_312
"""What the firmware leaves of a core's L1."""
_TRACE_BYTES_PER_COMMAND = 1024
"""A floor: real commands take more, so a region that is too small here is too small on a card."""


_device_ids = itertools.count(1)


@dataclass(frozen=True)
class CoreCoord:
    x: int
    y: int


class MeshDevice(Strict):
    def __init__(self, l1_small_size: int, trace_region_size: int) -> None:
        self._id = next(_device_ids)
        self.l1_small_size = l1_small_size
        self._trace_region_size = trace_region_size
        self._memories = {
            BufferType.DRAM: Memory("DRAM", _DRAM_BANKS, _DRAM_BANK_BYTES),
            BufferType.L1: Memory("L1", GRID * GRID, _L1_BYTES - l1_small_size),
            BufferType.L1_SMALL: Memory("L1_SMALL", GRID * GRID, l1_small_size),
        }
        self._programs: set[Hashable] = set()
        self._caching = True
        self._misses_allowed = True
        self._traces: dict[int, list[Command]] = {}
        self._trace_ids = itertools.count()
        self._capturing: int | None = None
        self._warned_of_allocation = False

    def id(self) -> int:
        """As in real ttnn, this counts openings and is not the card's number."""
        return self._id

    def get_num_devices(self) -> int:
        return 1

    def compute_with_storage_grid_size(self) -> CoreCoord:
        return CoreCoord(GRID, GRID)

    def num_program_cache_entries(self) -> int:
        return len(self._programs)

    def enable_program_cache(self) -> None:
        self._caching = True

    def clear_program_cache(self) -> None:
        self._programs.clear()

    def disable_and_clear_program_cache(self) -> None:
        self._caching = False
        self._programs.clear()

    def set_program_cache_misses_allowed(self, allowed: bool) -> None:
        self._misses_allowed = allowed

    # What follows is for the emulation's own calls.

    def require_open(self) -> None:
        require(_open.get(0) is self, "The device has been closed")

    def forbid_in_capture(self, what: str) -> None:
        self.require_open()
        require(self._capturing is None, f"{what} not supported during trace capture.")

    def allocate(self, spec: Spec) -> Buffer:
        self.require_open()
        if self._traces and self._capturing is None and not self._warned_of_allocation:
            self._warned_of_allocation = True
            warning = "Allocating device buffers is potentially unsafe due to the existence of an active trace."
            print(warning, file=sys.stderr)
        buffer = Buffer(self._memories[spec.memory_config.buffer_type], spec)
        note_allocation(buffer.address, spec)
        return buffer

    def enqueue(self, name: str, program: Hashable, command: Command) -> None:
        """Run a program now, or only record it if a trace is being captured."""
        self.require_open()
        if (name, program) not in self._programs:
            require(
                self._misses_allowed,
                f'Device operation "{name}": program cache miss occurred, but cache misses are forbidden',
            )
            require(
                self._capturing is None,
                "Cannot load new binaries during trace capture.This program is not yet in program cache. "
                f"Run {name} once with the same arguments before capturing.",
            )
            if self._caching:
                self._programs.add((name, program))
        if self._capturing is None:
            command()
        else:
            self._traces[self._capturing].append(command)


_open: dict[int, MeshDevice] = {}


def _only_queue(cq_id: int | None) -> None:
    if cq_id:
        raise NotModelledError("a second command queue")


@modelled
def open_device(*, device_id: int, l1_small_size: int = 0, trace_region_size: int = 0) -> MeshDevice:
    if device_id != 0:
        raise NotModelledError(f"a second device (device_id={device_id})")
    if device_id not in _open:
        _open[device_id] = MeshDevice(l1_small_size, trace_region_size)
    return _open[device_id]


@modelled
def close_device(device: MeshDevice) -> None:
    if _open.get(0) is device:
        del _open[0]


@modelled
def synchronize_device(device: MeshDevice, cq_id: int | None = None) -> None:
    _only_queue(cq_id)
    device.forbid_in_capture("Event Synchronization is")


@modelled
def get_memory_view(device: MeshDevice, buffer_type: BufferType) -> MemoryView:
    return device._memories[buffer_type].view()


@modelled
def begin_trace_capture(device: MeshDevice, *, cq_id: int | None = None) -> int:
    _only_queue(cq_id)
    device.forbid_in_capture("A second capture is")
    device._capturing = next(device._trace_ids)
    device._traces[device._capturing] = []
    return device._capturing


@modelled
def end_trace_capture(device: MeshDevice, trace_id: int, *, cq_id: int | None = None) -> None:
    _only_queue(cq_id)
    require(device._capturing == trace_id, f"Trace {trace_id} is not being captured")
    device._capturing = None
    needed = sum(map(len, device._traces.values())) * _TRACE_BYTES_PER_COMMAND
    if 0 < device._trace_region_size < needed:
        del device._traces[trace_id]
        raise RuntimeError(
            f"Creating trace buffers of size {needed}B on MeshDevice {device.id()}, "
            f"but only {device._trace_region_size}B is allocated for trace region."
        )


@modelled
def execute_trace(device: MeshDevice, trace_id: int, *, cq_id: int | None = None, blocking: bool = True) -> None:
    _only_queue(cq_id)
    device.forbid_in_capture("Replaying a trace is")
    require(trace_id in device._traces, f"Trace instance {trace_id} must exist on the device")
    for command in device._traces[trace_id]:
        command()


@modelled
def release_trace(device: MeshDevice, trace_id: int) -> None:
    device._traces.pop(trace_id, None)
    if device._capturing == trace_id:
        device._capturing = None
