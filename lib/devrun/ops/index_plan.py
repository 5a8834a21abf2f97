"""What `aten.index.Tensor` selects, worked out on the host in integers. Nothing here touches ttnn."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from devrun.ops.formats import Array

Indices = Sequence[Any]
"""As `aten.index.Tensor` takes them: for each leading dimension a tensor of integers, a mask, or None to keep it."""

MAX_POSITIONS = 1 << 26

_POSITION_TYPES = (torch.int64, torch.int32)
_MASK_TYPES = (torch.bool, torch.uint8)


class IndexPlan(NamedTuple):
    """The table is seen as a matrix that keeps its last dimension."""

    table_shape: tuple[int, ...]
    rows: Array
    """The row of each element of the result or, if whole rows are taken, of each row."""
    columns: Array | None
    """The column of each element, unless whole rows are taken."""

    @classmethod
    def of(cls, table_shape: Sequence[int], indices: Indices) -> IndexPlan:
        """Raises IndexError wherever torch does."""
        shape, key = tuple(table_shape), _key(indices)
        is_kept = [isinstance(part, slice) for part in key for _ in range(part.ndim if _is_mask(part) else 1)]
        if len(is_kept) > len(shape):
            raise IndexError(f"{len(is_kept)} dimensions are indexed, but the table has the shape {list(shape)}")
        while is_kept[-1]:
            key, is_kept = key[:-1], is_kept[:-1]
        whole_rows = len(is_kept) < len(shape)
        count = _picks(key) * math.prod(itertools.compress(shape, is_kept)) * math.prod(shape[len(is_kept) : -1])
        if count > MAX_POSITIONS:
            raise ValueError(f"the indices select {count} rows or single elements, more than {MAX_POSITIONS}")
        # Indexing a tensor of row numbers leaves broadcasting, negative indices, the place of the new dimensions and
        # the range check to numpy, whose rules for them are torch's.
        rows = np.arange(math.prod(shape[:-1])).reshape(shape[:-1])
        if whole_rows:
            return cls(shape, np.asarray(rows[key]), None)
        grids = rows[..., None], np.arange(shape[-1])
        return cls(shape, *(np.asarray(np.broadcast_to(grid, shape)[key]) for grid in grids))

    @property
    def shape(self) -> tuple[int, ...]:
        """The result's."""
        return (*self.rows.shape, self.table_shape[-1]) if self.columns is None else self.rows.shape

    def apply(self, table: Array) -> Array:
        if table.shape != self.table_shape:
            raise ValueError(f"expected a table of shape {list(self.table_shape)}, not {list(table.shape)}")
        if self.columns is None:
            return np.take(table.reshape(math.prod(table.shape[:-1]), table.shape[-1]), self.rows, axis=0)
        return np.asarray(np.take(table, self.rows * table.shape[-1] + self.columns))


def index_tensor(table: Array, indices: Indices) -> Array:
    """torch's result on the host, in the table's type."""
    return IndexPlan.of(table.shape, indices).apply(table)


def _key(indices: Indices) -> tuple[Any, ...]:
    if not isinstance(indices, list | tuple):
        raise TypeError(f"indices is a list with an entry for each dimension, not a {type(indices).__name__}")
    if all(index is None for index in indices):
        raise IndexError("at least one index must be given")
    return tuple(slice(None) if index is None else _array(torch.as_tensor(index)) for index in indices)


def _is_mask(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype == bool


def _picks(key: tuple[Any, ...]) -> int:
    shapes = [(np.count_nonzero(p),) if _is_mask(p) else p.shape for p in key if not isinstance(p, slice)]
    try:
        return math.prod(np.broadcast_shapes(*shapes))
    except ValueError:
        raise IndexError(f"indices of the shapes {', '.join(map(str, shapes))} could not be broadcast") from None


def _array(index: torch.Tensor) -> Array:
    if index.dtype in _POSITION_TYPES:
        return index.numpy()
    if index.dtype in _MASK_TYPES and index.dim():
        return index.bool().numpy()
    raise IndexError(
        f"an index is int64, int32 or a mask of at least one dimension, not {index.dtype} of shape {list(index.shape)}"
    )
