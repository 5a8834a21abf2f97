"""`aten.index.Tensor` on the device, bit for bit, in one operation however many indices there are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from devrun.ops.device_tensors import require_dtype, require_interleaved, whole_tiles
from devrun.ops.formats import Array
from devrun.ops.gather import Gather, Picks, as_stack
from devrun.ops.index_plan import IndexPlan, Indices

import ttnn

TABLE_TYPES = (ttnn.float32, ttnn.bfloat16, ttnn.int32, ttnn.uint32)
MAX_BYTES = (1 << 32) - 1
"""Of a table or result with its tile padding, as 32-bit values. The kernels count in 32 bits."""


class IndexTensor:
    """`table[indices]` for tables of one shape, with a result in tile layout.

    The device checks no position, and would read stray memory. So the indices are checked on the host, once, and kept
    on the device as int32, like a layer's weights.
    """

    def __init__(self, table_shape: Sequence[int], indices: Indices) -> None:
        self._selection = _select(table_shape, indices)
        self._picks = _picks(self._selection, indices)
        self._gather = Gather(self._picks)

    @property
    def shape(self) -> tuple[int, ...]:
        """The result's."""
        return self._selection.shape

    def __call__(self, table: ttnn.Tensor) -> ttnn.Tensor:
        """The first call for a layout writes the positions to the device, so make it outside a trace."""
        require_interleaved("IndexTensor", table)
        require_dtype("IndexTensor", table, TABLE_TYPES)
        if tuple(table.shape) != self._selection.table_shape:
            raise ValueError(
                f"these indices are for a table of shape {list(self._selection.table_shape)}, not {list(table.shape)}"
            )
        return self._gather(table)

    def update(self, indices: Indices) -> None:
        """Change the indices in place, so that a captured trace uses the new ones. Their shapes must stay."""
        chosen = _select(self._selection.table_shape, indices)
        picks = _picks(chosen, indices)
        if (picks.shape, picks.columns.shape) != (self.shape, self._picks.columns.shape):
            raise ValueError(
                f"the new indices must index the same dimensions and give the shape {list(self.shape)}; "
                f"these give {list(chosen.shape)}"
            )
        self._selection, self._picks = chosen, picks
        self._gather.update(picks)

    def exact(self, table: Array) -> Array:
        """The result on the host."""
        return self._selection.apply(table)

    def release(self) -> None:
        """Free the positions on the device. A later call writes them again."""
        self._gather.release()


def _select(table_shape: Sequence[int], indices: Indices) -> IndexPlan:
    _check_size("table", table_shape)
    chosen = IndexPlan.of(table_shape, list(map(_on_host, indices)) if isinstance(indices, list | tuple) else indices)
    _check_size("result", chosen.shape)
    return chosen


def _check_size(what: str, shape: Sequence[int]) -> None:
    stack, height, width = as_stack(shape)
    if not 0 < stack * whole_tiles(height) * whole_tiles(width) * 4 <= MAX_BYTES:
        raise ValueError(f"a {what} of shape {list(shape)} is empty, or takes 4 GiB or more in tiles of 32-bit values")


def _on_host(index: Any) -> Any:
    if not isinstance(index, ttnn.Tensor):
        return index
    if index.dtype not in (ttnn.int32, ttnn.uint32):
        raise IndexError(f"a ttnn index is int32 or uint32, not {index.dtype.name.lower()}")
    # Some releases hand unsigned values over in torch's signed type.
    return torch.from_numpy(ttnn.to_torch(index).numpy().astype(index.dtype.name.lower()).astype(np.int64))


def _picks(chosen: IndexPlan, indices: Indices) -> Picks:
    """Which of the three forms it takes follows from shapes alone, so that other values fit the same tables."""
    table_width, width = chosen.table_shape[-1], as_stack(chosen.shape)[-1]
    if chosen.columns is None:
        return Picks(chosen.shape, chosen.rows.reshape(1, -1) * table_width, np.arange(width)[None])
    starts, columns = chosen.rows.reshape(-1, width) * table_width, chosen.columns.reshape(-1, width)
    if len(chosen.shape) == len(chosen.table_shape) == len(indices) and all(index is None for index in indices[:-1]):
        return Picks(chosen.shape, starts[None, :, 0], columns[:1])
    lists = np.arange(len(starts))[None]
    return Picks(chosen.shape, np.zeros_like(lists), starts + columns, lists)
