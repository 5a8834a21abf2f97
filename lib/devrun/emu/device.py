"""The device: one chip or a mesh of them, with its memory, grid, the program cache, and traces."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from devrun.emu.boards import Arch, EmulatedBoard
from devrun.emu.graph import note_allocation
from devrun.emu.memory import Buffer, Memory, MemoryView
from devrun.emu.spec import BufferType, Spec
from devrun.emu.strict import NotModelledError, Strict, modelled, require

Command = Callable[[], None]

_TRACE_BYTES_PER_COMMAND = 1024
"""A floor: real commands take more, so a region that is too small here is too small on a card."""


_device_ids = itertools.count(1)


@dataclass(frozen=True)
class CoreCoord:
    x: int
    y: int


class MeshShape(Strict):
    def __init__(self, rows: int, columns: int) -> None:
        self._sizes = rows, columns

    def mesh_size(self) -> int:
        return math.prod(self._sizes)

    def __getitem__(self, axis: int) -> int:
        return self._sizes[axis]

    def __iter__(self) -> Iterator[int]:
        return iter(self._sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MeshShape) and self._sizes == other._sizes

    def __hash__(self) -> int:
        return hash(self._sizes)

    def __repr__(self) -> str:
        return f"MeshShape({list(self)})"


@dataclass(frozen=True)
class MeshTraceId:
    number: int


class MeshDevice(Strict):
    def __init__(
        self,
        board: EmulatedBoard,
        shape: MeshShape,
        grid: CoreCoord,
        *,
        has_fabric: bool,
        l1_small_size: int,
        trace_region_size: int,
    ) -> None:
        self._id = next(_device_ids)
        self._arch, self.shape, self._grid, self.has_fabric = board.arch, shape, grid, has_fabric
        self._is_open = True
        self.l1_small_size = l1_small_size
        self._trace_region_size = trace_region_size
        chips, cores = shape.mesh_size(), grid.x * grid.y
        self._memories = {
            BufferType.DRAM: Memory("DRAM", board.dram_banks, board.dram_bank_bytes, chips, board.dram_alignment),
            BufferType.L1: Memory("L1", cores, board.l1_bytes - l1_small_size, chips),
            BufferType.L1_SMALL: Memory("L1_SMALL", cores, l1_small_size, chips),
        }
        self._programs: set[Hashable] = set()
        self._caching = True
        self._misses_allowed = True
        self._traces: dict[MeshTraceId, list[Command]] = {}
        self._trace_ids = itertools.count()
        self._capturing: MeshTraceId | None = None
        self._warned_of_allocation = False

    def id(self) -> int:
        """As in real ttnn, this counts openings and is not the card's number."""
        return self._id

    def get_num_devices(self) -> int:
        return self.shape.mesh_size()

    def get_device_ids(self) -> list[int]:
        return list(range(self.get_num_devices()))

    def arch(self) -> Arch:
        return self._arch

    def compute_with_storage_grid_size(self) -> CoreCoord:
        return self._grid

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
        require(self._is_open, "The device has been closed")

    def close(self) -> None:
        self._is_open = False
        require(self._capturing is None, "The device was closed during a trace capture, where real ttnn hangs")

    def forbid_in_capture(self, what: str) -> None:
        self.require_open()
        require(self._capturing is None, f"{what} not supported during trace capture.")

    def allocate(self, spec: Spec) -> Buffer:
        self.require_open()
        if self._traces and self._capturing is None and not self._warned_of_allocation:
            self._warned_of_allocation = True
            warning = "Allocating device buffers is potentially unsafe due to the existence of an active trace."
            print(warning, file=sys.stderr)
        if shard := spec.memory_config.shard_spec:
            corner = shard.grid.bounding_box().end
            require(corner.x < self._grid.x and corner.y < self._grid.y, "The shard grid must fit the device's grid")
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
                f"Warm up before capturing a trace: run {name} once with the same arguments.",
            )
            if self._caching:
                self._programs.add((name, program))
        if self._capturing is None:
            command()
        else:
            self._traces.get(self._capturing, []).append(command)


def _only_queue(cq_id: int | None) -> None:
    if cq_id:
        raise NotModelledError("a second command queue")


@modelled
def synchronize_device(device: MeshDevice, cq_id: int | None = None) -> None:
    _only_queue(cq_id)
    device.forbid_in_capture("Event Synchronization is")


@modelled
def get_memory_view(device: MeshDevice, buffer_type: BufferType) -> MemoryView:
    return device._memories[buffer_type].view()


@modelled
def begin_trace_capture(device: MeshDevice, *, cq_id: int | None = None) -> MeshTraceId:
    _only_queue(cq_id)
    device.require_open()
    require(device._capturing is None, "CQ 0 is already being used for tracing")
    device._capturing = MeshTraceId(next(device._trace_ids))
    device._traces[device._capturing] = []
    return device._capturing


def _require_trace_id(trace_id: object) -> None:
    if not isinstance(trace_id, MeshTraceId):
        raise TypeError(f"a trace is named by the ttnn.MeshTraceId that its capture gave, not by {trace_id!r}")


@modelled
def end_trace_capture(device: MeshDevice, trace_id: MeshTraceId, *, cq_id: int | None = None) -> None:
    _only_queue(cq_id)
    _require_trace_id(trace_id)
    require(device._capturing == trace_id, f"CQ 0 is not being used for tracing tid {trace_id.number}")
    device._capturing = None
    needed = sum(map(len, device._traces.values())) * _TRACE_BYTES_PER_COMMAND
    if 0 < device._trace_region_size < needed:
        device._traces.pop(trace_id, None)
        raise RuntimeError(
            f"Creating trace buffers of size {needed}B on MeshDevice {device.id()}, "
            f"but only {device._trace_region_size}B is allocated for trace region."
        )


@modelled
def execute_trace(
    device: MeshDevice, trace_id: MeshTraceId, *, cq_id: int | None = None, blocking: bool = True
) -> None:
    _only_queue(cq_id)
    _require_trace_id(trace_id)
    device.require_open()
    if device._capturing is not None:
        raise NotModelledError("a replay during a trace capture")
    require(trace_id in device._traces, f"Trace instance {trace_id.number} must exist on Mesh device {device.id()}")
    for command in device._traces[trace_id]:
        command()


@modelled
def release_trace(device: MeshDevice, trace_id: MeshTraceId) -> None:
    """This does not end a capture."""
    _require_trace_id(trace_id)
    device._traces.pop(trace_id, None)
