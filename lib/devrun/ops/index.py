"""`aten.index.Tensor` on the device, bit for bit, in at most four operations however many indices there are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from devrun.ops import selection
from devrun.ops.formats import TILE, Array
from devrun.ops.index_plan import IndexPlan, Indices
from devrun.ops.selection import COLUMNS, ROWS, view, whole_tiles

import ttnn

TABLE_TYPES = (ttnn.float32, ttnn.bfloat16, ttnn.int32, ttnn.uint32)
MAX_BYTES = (1 << 32) - 1
"""Of a table or result with its tile padding, as 32-bit values. The kernels count in 32 bits."""


class _Lookup(NamedTuple):
    dims: tuple[int, ...]
    positions: list[Array]
    """One list for each of `dims`, then one for `_fold` if it is needed.

    They count the tile padding of what they read, and have a filler for that of what they write.
    """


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
        dims, positions = self._lookup.dims, self._on_device(table.device())
        found = selection.take(selection.to_bits(matrices), positions[: len(dims)], dims)
        if len(positions) > len(dims):
            found = _fold(found, self.shape[-1], positions[-1])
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


def _select(table_shape: Sequence[int], indices: Indices) -> IndexPlan:
    _check_size("table", table_shape)
    chosen = IndexPlan.of(table_shape, list(map(_on_host, indices)) if isinstance(indices, list | tuple) else indices)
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


def _lookup(chosen: IndexPlan, indices: Indices) -> _Lookup:
    height = _as_stack(chosen.table_shape)[1]
    rows = chosen.rows // height * whole_tiles(height) + chosen.rows % height
    stack, result_height, result_width = _as_stack(chosen.shape)
    if chosen.columns is None:
        return _Lookup((ROWS,), [_in_runs(rows, result_height)])
    keeps_rows = len(chosen.shape) == len(chosen.table_shape) and all(index is None for index in indices[:-1])
    if keeps_rows and len(indices) == len(chosen.table_shape):
        return _Lookup((COLUMNS,), [chosen.columns.reshape(stack * result_height, result_width)[0]])
    positions = [_in_runs(rows, result_width), _in_runs(chosen.columns, result_width)]
    if stack * result_height > 1:
        positions.append(_in_runs(np.arange(stack * result_height) * TILE, result_height))
    return _Lookup((ROWS, COLUMNS), positions)


def _in_runs(positions: Array, length: int) -> Array:
    """Flattened, with each run of `length` starting on a tile border."""
    filler = whole_tiles(length) - length
    padded = np.pad(np.reshape(positions, (-1, length)), [(0, 0), (0, filler)])
    return padded.ravel()[: padded.size - filler]


def _fold(row: ttnn.Tensor, width: int, first_rows: ttnn.Tensor) -> ttnn.Tensor:
    """One long row into a row for each of its runs. In older releases `ttnn.reshape` does not take int32."""
    length, width = row.padded_shape[-1], whole_tiles(width)
    # The same tiles in the same order, now with each run as the first row of a band of its own.
    bands = ttnn.experimental.view(view(row, (1, 1, 1, length)), [1, length // width, 1, width])
    return selection.take(view(bands, (1, 1, length // width * TILE, width)), [first_rows], [ROWS])
