"""`aten.index.Tensor` on the device, bit for bit, in at most four operations however many indices there are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from devrun.ops import selection
from devrun.ops.formats import Array
from devrun.ops.index_plan import Indices, Selection
from devrun.ops.selection import COLUMNS, ROWS, view, whole_tiles

import ttnn

TABLE_TYPES = (ttnn.float32, ttnn.bfloat16, ttnn.int32, ttnn.uint32)
MAX_BYTES = (1 << 32) - 1
"""Of a table or result with its tile padding, as 32-bit values. The kernels count in 32 bits."""


class _Lookup(NamedTuple):
    dims: tuple[int, ...]
    positions: list[Array]
    """For each of `dims`. They count the table's tile padding, and have a filler for the result's."""


class IndexTensor:
    """`table[indices]` for tables of one shape, with a result in tile layout.

    The device checks no position, and would read stray memory. So the indices are checked on the host, once, and kept
    on the device as int32, like a layer's weights.
    """

    def __init__(self, table_shape: Sequence[int], indices: Indices) -> None:
        self._selection = _select(table_shape, indices)
        self._lookup = _lookup(self._selection, indices)
        self._positions: dict[int, list[ttnn.Tensor]] = {}

    @property
    def shape(self) -> tuple[int, ...]:
        """The result's."""
        return self._selection.shape

    def __call__(self, table: ttnn.Tensor) -> ttnn.Tensor:
        """The first call writes the positions to the device, so make it outside a trace."""
        table = selection.in_tiles("IndexTensor", table, TABLE_TYPES)
        if tuple(table.shape) != self._selection.table_shape:
            raise ValueError(
                f"these indices are for a table of shape {list(self._selection.table_shape)}, not {list(table.shape)}"
            )
        stack, height, width = _as_stack(self._selection.table_shape)
        matrices = view(table, (1, stack, height, width))
        if ROWS in self._lookup.dims:
            matrices = view(matrices, (1, 1, stack * whole_tiles(height), width))
        found = selection.take(selection.to_bits(matrices), self._on_device(table.device()), self._lookup.dims)
        if self._lookup.dims == (ROWS, COLUMNS):
            found = _fold(found, self.shape)
        result = view(selection.from_bits(found, table.dtype), (1, *_as_stack(self.shape)))
        return ttnn.reshape(result, list(self.shape))

    def update(self, indices: Indices) -> None:
        """Change the indices in place, so that a captured trace uses the new ones. Their shapes must stay."""
        chosen = _select(self._selection.table_shape, indices)
        lookup = _lookup(chosen, indices)
        if (chosen.shape, lookup.dims) != (self.shape, self._lookup.dims):
            raise ValueError(
                f"the new indices must index the same dimensions and give the shape {list(self.shape)}; "
                f"these give {list(chosen.shape)}"
            )
        self._selection, self._lookup = chosen, lookup
        for tensors in self._positions.values():
            for positions, tensor in zip(lookup.positions, tensors, strict=True):
                ttnn.copy_host_to_device_tensor(selection.position_list(positions, None), tensor)

    def exact(self, table: Array) -> Array:
        """The result on the host."""
        return self._selection.apply(table)

    def release(self) -> None:
        """Free the positions on the device. A later call writes them again."""
        while self._positions:
            for tensor in self._positions.popitem()[1]:
                ttnn.deallocate(tensor)

    def _on_device(self, device: ttnn.MeshDevice) -> list[ttnn.Tensor]:
        if device.id() not in self._positions:
            self._positions[device.id()] = [selection.position_list(each, device) for each in self._lookup.positions]
        return self._positions[device.id()]


def _as_stack(shape: Sequence[int]) -> tuple[int, int, int]:
    """As tile layout sees a shape: how many matrices, and their height and width."""
    *batch, height, width = (1, 1, *shape)
    return math.prod(batch), height, width


def _select(table_shape: Sequence[int], indices: Indices) -> Selection:
    _check_size("table", table_shape)
    chosen = Selection.of(table_shape, list(map(_on_host, indices)) if isinstance(indices, list | tuple) else indices)
    _check_size("result", chosen.shape)
    return chosen


def _check_size(what: str, shape: Sequence[int]) -> None:
    stack, height, width = _as_stack(shape)
    if not 0 < stack * whole_tiles(height) * whole_tiles(width) * 4 <= MAX_BYTES:
        raise ValueError(f"a {what} of shape {list(shape)} is empty, or takes 4 GiB or more in tiles of 32-bit values")


def _on_host(index: Any) -> Any:
    if not isinstance(index, ttnn.Tensor):
        return index
    if index.dtype not in (ttnn.int32, ttnn.uint32):
        raise IndexError(f"a ttnn index is int32 or uint32, not {index.dtype.name.lower()}")
    # Some releases hand unsigned values over in torch's signed type.
    return torch.from_numpy(ttnn.to_torch(index).numpy().astype(index.dtype.name.lower()).astype(np.int64))


def _lookup(chosen: Selection, indices: Indices) -> _Lookup:
    height = _as_stack(chosen.table_shape)[1]
    rows = chosen.rows // height * whole_tiles(height) + chosen.rows % height
    stack, result_height, result_width = _as_stack(chosen.shape)
    if chosen.columns is None:
        return _Lookup((ROWS,), [_in_runs(rows, result_height)])
    keeps_rows = len(chosen.shape) == len(chosen.table_shape) and all(index is None for index in indices[:-1])
    if keeps_rows and len(indices) == len(chosen.table_shape):
        return _Lookup((COLUMNS,), [chosen.columns.reshape(stack * result_height, result_width)[0]])
    return _Lookup((ROWS, COLUMNS), [_in_runs(rows, result_width), _in_runs(chosen.columns, result_width)])


def _in_runs(positions: Array, length: int) -> Array:
    """Flattened, with each run of `length` starting on a tile border."""
    filler = whole_tiles(length) - length
    padded = np.pad(np.reshape(positions, (-1, length)), [(0, 0), (0, filler)])
    return padded.ravel()[: padded.size - filler]


def _fold(row: ttnn.Tensor, shape: Sequence[int]) -> ttnn.Tensor:
    """One long row of runs into matrices. `ttnn.reshape` would do it, but not for int32, and not on the simulator."""
    stack, height, width = _as_stack(shape)
    if stack * height == 1:
        return row
    # The same tiles in the same order, each run a matrix of one row. Exchanging these two dimensions copies bytes.
    runs = ttnn.experimental.view(view(row, (1, 1, 1, row.padded_shape[-1])), [stack, height, 1, whole_tiles(width)])
    return ttnn.transpose(runs, 1, 2)
