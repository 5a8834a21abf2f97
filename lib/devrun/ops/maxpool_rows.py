"""Max-pooling of planes in tiles of rows, exact in float32. ttnn's own pool works in bf16."""

from __future__ import annotations

import math
import operator
from typing import NamedTuple

import numpy as np

from devrun.ops.device_tensors import require_dtype, require_interleaved, view, whole_tiles
from devrun.ops.formats import TILE, Array
from devrun.ops.gather import Gather, Picks
from devrun.ops.pooling import Axis, Window, max_pool

import ttnn


class _RowTile(NamedTuple):
    down: Gather
    across: Gather


class RowTileMaxPool:
    """torch's `MaxPool2d` on [..., height, width], `tile_rows` rows of the output at a time.

    Each tile is the maximum of shifted copies, first of rows and then of columns. The last tile may be shorter.
    """

    def __init__(self, window: Window, *, tile_rows: int = 128) -> None:
        if operator.index(tile_rows) < 1 or tile_rows % TILE:
            raise ValueError(f"tile_rows must be a positive multiple of {TILE}, not {tile_rows}")
        self.window = window
        self.tile_rows = tile_rows
        self._row_tiles: dict[tuple[int, int, int], list[_RowTile]] = {}

    def __call__(self, x: ttnn.Tensor) -> ttnn.Tensor:
        """The first call for a shape writes the taps' positions to the device, so make it outside a trace."""
        require_interleaved("RowTileMaxPool", x)
        require_dtype("RowTileMaxPool", x, (ttnn.float32, ttnn.bfloat16))
        if len(x.shape) < 2:
            raise ValueError(f"RowTileMaxPool takes [..., height, width], not {list(x.shape)}")
        *batch, height, width = x.shape
        down, across = self.window.axes(height, width)
        planes = math.prod(batch)
        if (size := (planes, height, width)) not in self._row_tiles:
            self._row_tiles[size] = self._plan(planes, down, across)
        parts = [tile.across(tile.down(x)) for tile in self._row_tiles[size]]
        # Joined with its padding, the last tile is copied as it is.
        parts = [view(part, (1, planes, whole_tiles(part.shape[2]), across.outputs)) for part in parts]
        return view(ttnn.concat(parts, 2), (*batch, down.outputs, across.outputs))

    def exact(self, planes: Array) -> Array:
        """The result for [..., height, width] on the host."""
        return max_pool(planes[..., None], self.window)[..., 0]

    def release(self) -> None:
        """Free the positions on the device. A later call writes them again."""
        while self._row_tiles:
            for tile in self._row_tiles.popitem()[1]:
                tile.down.release()
                tile.across.release()

    def _plan(self, planes: int, down: Axis, across: Axis) -> list[_RowTile]:
        if down.has_empty_window or across.has_empty_window:
            raise ValueError(f"a dilated window holds none of the {down.size}x{across.size} pixels")
        rows = range(down.outputs)
        return [_row_tile(planes, down, across, rows[top : top + self.tile_rows]) for top in rows[:: self.tile_rows]]


def _row_tile(planes: int, down: Axis, across: Axis, outputs: range) -> _RowTile:
    height, width = len(outputs), across.size
    rows = (np.arange(planes)[:, None] * down.size + down.taps(outputs).T[:, None]).reshape(down.kernel, -1)
    each_row = np.tile(np.arange(planes * height), (across.kernel, 1))
    columns, each_tap = across.taps(range(across.outputs)).T, np.arange(across.kernel)[:, None]
    return _RowTile(
        Gather(Picks((1, planes, height, width), rows * width, np.arange(width)[None])),
        Gather(Picks((1, planes, height, across.outputs), each_row * width, columns, each_tap)),
    )
