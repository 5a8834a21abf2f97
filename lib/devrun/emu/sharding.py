"""Descriptions of how a tensor is spread over cores. Its values lie in memory as any other tensor's do."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from devrun.emu.device import CoreCoord
from devrun.emu.spec import TILE_SIZE, BufferType, MemoryConfig, TensorMemoryLayout, round_up
from devrun.emu.strict import NotModelledError, Strict, modelled, require


class ShardOrientation(enum.Enum):
    ROW_MAJOR = enum.auto()
    COL_MAJOR = enum.auto()


class ShardStrategy(enum.Enum):
    HEIGHT = enum.auto()
    WIDTH = enum.auto()
    BLOCK = enum.auto()


@dataclass(frozen=True)
class CoreRange(Strict):
    """Both corners are part of it."""

    start: CoreCoord
    end: CoreCoord

    def grid_size(self) -> CoreCoord:
        return CoreCoord(self.end.x - self.start.x + 1, self.end.y - self.start.y + 1)


@dataclass(frozen=True, kw_only=True)
class CoreGrid(Strict):
    x: int
    y: int

    @property
    def num_cores(self) -> int:
        return self.x * self.y


@dataclass(unsafe_hash=True)
class CoreRangeSet(Strict):
    _ranges: tuple[CoreRange, ...]

    def __init__(self, ranges: Iterable[CoreRange]) -> None:
        self._ranges = tuple(ranges)

    def num_cores(self) -> int:
        return sum(size.x * size.y for size in map(CoreRange.grid_size, self._ranges))

    def bounding_box(self) -> CoreRange:
        corners = [corner for each in self._ranges for corner in (each.start, each.end)]
        xs, ys = [corner.x for corner in corners], [corner.y for corner in corners]
        return CoreRange(CoreCoord(min(xs), min(ys)), CoreCoord(max(xs), max(ys)))


@dataclass
class ShardSpec(Strict):
    grid: CoreRangeSet
    shape: list[int]
    orientation: ShardOrientation

    def __init__(self, grid: CoreRangeSet, shard_shape: Sequence[int], shard_orientation: ShardOrientation) -> None:
        self.grid, self.shape, self.orientation = grid, list(shard_shape), shard_orientation

    def __hash__(self) -> int:
        return hash((self.grid, *self.shape, self.orientation))


def create_sharded_memory_config(
    shape: Sequence[int],
    core_grid: CoreGrid | CoreRangeSet,
    strategy: ShardStrategy,
    orientation: ShardOrientation | None = None,
    use_height_and_width_as_shard_shape: bool = False,
) -> MemoryConfig:
    by_columns = orientation is ShardOrientation.COL_MAJOR
    if by_columns or not (use_height_and_width_as_shard_shape or isinstance(core_grid, CoreGrid)):
        raise NotModelledError("ttnn.create_sharded_memory_config by columns, or of a whole shape over ranges of cores")
    cores = core_grid
    if isinstance(cores, CoreGrid):
        cores = CoreRangeSet([CoreRange(CoreCoord(0, 0), CoreCoord(cores.x - 1, cores.y - 1))])
    *batch, height, width = shape
    if not use_height_and_width_as_shard_shape:
        size, count = cores.bounding_box().grid_size(), cores.num_cores()
        down, across = {"HEIGHT": (count, 1), "WIDTH": (1, count), "BLOCK": (size.y, size.x)}[strategy.name]
        height *= math.prod(batch)
        require(height % down == width % across == 0, "Invalid sharding core_grid")
        height, width = height // down, width // across
    shard = ShardSpec(cores, (height, width), ShardOrientation.ROW_MAJOR)
    return MemoryConfig(TensorMemoryLayout[f"{strategy.name}_SHARDED"], BufferType.L1, shard)


def by_height(rows: int, width: int, grid: CoreCoord) -> MemoryConfig:
    """Over as many cores as there are whole tiles of rows. Real ttnn's choice differs between releases."""
    height = round_up(-(-rows // (grid.x * grid.y)), TILE_SIZE)
    cores = num_cores_to_corerangeset.function(-(-rows // height), grid, row_wise=True)
    return create_sharded_memory_config((height, width), cores, ShardStrategy.HEIGHT, None, True)


@modelled
def num_cores_to_corerangeset(target_num_cores: int, grid_size: CoreCoord, row_wise: bool = False) -> CoreRangeSet:
    if not row_wise:
        raise NotModelledError("cores counted down the columns")
    require(target_num_cores <= grid_size.x * grid_size.y, "Target number of cores is greater than the grid")
    return CoreRangeSet(
        CoreRange(CoreCoord(0, y), CoreCoord(min(grid_size.x, target_num_cores - first) - 1, y))
        for y, first in enumerate(range(0, target_num_cores, grid_size.x))
    )
