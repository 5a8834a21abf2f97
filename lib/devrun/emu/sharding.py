"""Descriptions of sharding. Calls may be told of one, but no tensor can have one."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from devrun.emu.device import CoreCoord
from devrun.emu.strict import NotModelledError, Strict, modelled, require


class ShardOrientation(enum.Enum):
    ROW_MAJOR = enum.auto()
    COL_MAJOR = enum.auto()


@dataclass(frozen=True)
class CoreRange(Strict):
    """Both corners are part of it."""

    start: CoreCoord
    end: CoreCoord

    def grid_size(self) -> CoreCoord:
        return CoreCoord(self.end.x - self.start.x + 1, self.end.y - self.start.y + 1)


class CoreRangeSet(Strict):
    def __init__(self, ranges: Iterable[CoreRange]) -> None:
        self._ranges = tuple(ranges)

    def num_cores(self) -> int:
        return sum(size.x * size.y for size in map(CoreRange.grid_size, self._ranges))

    def bounding_box(self) -> CoreRange:
        corners = [corner for each in self._ranges for corner in (each.start, each.end)]
        xs, ys = [corner.x for corner in corners], [corner.y for corner in corners]
        return CoreRange(CoreCoord(min(xs), min(ys)), CoreCoord(max(xs), max(ys)))


class ShardSpec(Strict):
    def __init__(self, grid: CoreRangeSet, shard_shape: Sequence[int], shard_orientation: ShardOrientation) -> None:
        self.grid, self.shape, self.orientation = grid, list(shard_shape), shard_orientation


@modelled
def num_cores_to_corerangeset(target_num_cores: int, grid_size: CoreCoord, row_wise: bool = False) -> CoreRangeSet:
    if not row_wise:
        raise NotModelledError("cores counted down the columns")
    require(target_num_cores <= grid_size.x * grid_size.y, "Target number of cores is greater than the grid")
    return CoreRangeSet(
        CoreRange(CoreCoord(0, y), CoreCoord(min(grid_size.x, target_num_cores - first) - 1, y))
        for y, first in enumerate(range(0, target_num_cores, grid_size.x))
    )
