"""Max-pooling of planes in tiles of rows, exact in float32. ttnn's own pool works in bf16."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from devrun.ops import selection
from devrun.ops.formats import TILE, Array
from devrun.ops.pooling import Axis, Window, max_pool
from devrun.ops.selection import COLUMNS, ROWS, view, whole_tiles

import ttnn

_Tap: TypeAlias = range | ttnn.Tensor
"""The rows or columns that one tap reads: a run that starts on a tile border, or a list on the device."""


class _RowTileProgram(NamedTuple):
    """What one size needs on one device."""

    row_tiles: list[list[_Tap]]
    columns: list[_Tap]


class RowTileMaxPool:
    """torch's `MaxPool2d` on [..., height, width], `tile_rows` rows of the output at a time.

    Each tile is the maximum of shifted copies, first of rows and then of columns. The last tile may be shorter.
    """

    def __init__(self, window: Window, *, tile_rows: int = 128) -> None:
        if operator.index(tile_rows) < 1 or tile_rows % TILE:
            raise ValueError(f"tile_rows must be a positive multiple of {TILE}, not {tile_rows}")
        self.window = window
        self.tile_rows = tile_rows
        self._programs: dict[tuple[int, int, int], _RowTileProgram] = {}

    def __call__(self, x: ttnn.Tensor) -> ttnn.Tensor:
        """The first call for a size writes the taps' positions to the device, so make it outside a trace."""
        x = selection.in_tiles("RowTileMaxPool", x, (ttnn.float32, ttnn.bfloat16))
        if len(x.shape) < 2:
            raise ValueError(f"RowTileMaxPool takes [..., height, width], not {list(x.shape)}")
        *batch, height, width = x.shape
        down, across = self.window.axes(height, width)
        program = self._program(x.device(), down, across)
        planes = view(x, (1, math.prod(batch), height, width))
        bits = selection.to_bits(planes)
        parts = []
        for rows in program.row_tiles:
            tile = _maximum(planes, bits, rows, ROWS)
            tile = _maximum(tile, selection.to_bits(tile), program.columns, COLUMNS)
            # Joined with its padding, the last tile is copied as it is.
            parts.append(view(tile, (1, tile.shape[1], whole_tiles(tile.shape[ROWS]), across.outputs)))
        return view(ttnn.concat(parts, ROWS), (*batch, down.outputs, across.outputs))

    def exact(self, planes: Array) -> Array:
        """The result for [..., height, width] on the host."""
        return max_pool(planes[..., None], self.window)[..., 0]

    def release(self) -> None:
        """Free the positions on the device. A later call writes them again."""
        for program in self._programs.values():
            for taps in (*program.row_tiles, program.columns):
                for tap in taps:
                    if not isinstance(tap, range):
                        ttnn.deallocate(tap)
        self._programs.clear()

    def _program(self, device: ttnn.MeshDevice, down: Axis, across: Axis) -> _RowTileProgram:
        key = device.id(), down.size, across.size
        if key not in self._programs:
            if down.has_empty_window or across.has_empty_window:
                raise ValueError(f"a dilated window holds none of the {down.size}x{across.size} pixels")
            rows = range(down.outputs)
            self._programs[key] = _RowTileProgram(
                [list(_taps(device, down, rows[top : top + self.tile_rows])) for top in rows[:: self.tile_rows]],
                list(_taps(device, across, range(across.outputs))),
            )
        return self._programs[key]


def _taps(device: ttnn.MeshDevice, axis: Axis, outputs: range) -> Iterator[_Tap]:
    for positions in axis.taps(outputs).T:
        run = range(positions[0], positions[0] + len(positions))
        is_aligned_run = run.start % TILE == 0 and np.array_equal(positions, run)
        yield run if is_aligned_run else selection.position_list(positions, device)


def _maximum(values: ttnn.Tensor, bits: ttnn.Tensor, taps: list[_Tap], dim: int) -> ttnn.Tensor:
    def shifted(tap: _Tap) -> ttnn.Tensor:
        if not isinstance(tap, range):
            return selection.from_bits(selection.take(bits, [tap], [dim]), values.dtype)
        start, end = [0] * 4, list(values.shape)
        start[dim], end[dim] = tap.start, tap.stop
        return ttnn.slice(values, start, end)

    return functools.reduce(ttnn.maximum, map(shifted, taps))
