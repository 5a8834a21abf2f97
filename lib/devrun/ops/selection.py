"""Picking rows, columns or elements of a tensor in tile layout, bit for bit.

Most of ttnn's moves pass through the matrix unit, where some releases cut float32 to 11 significant bits: a change of
layout, a transpose, and any slice or join that is not on tile borders. `embedding` takes only bf16. `moreh_getitem`
copies bytes, of bf16 or int32, so other 32-bit types go through it as int32.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from devrun.ops.formats import TILE, Array, tiles

import ttnn

ROWS, COLUMNS = 2, 3
"""The last two of four dimensions."""


def require_interleaved(name: str, tensor: ttnn.Tensor) -> None:
    if not isinstance(tensor, ttnn.Tensor) or tensor.storage_type() != ttnn.StorageType.DEVICE or tensor.is_sharded():
        raise ValueError(f"{name} takes an interleaved ttnn tensor on the device")


def in_tiles(name: str, tensor: ttnn.Tensor, dtypes: Sequence[Any]) -> ttnn.Tensor:
    """The argument of the op `name` in tile layout, or the reason why it cannot be had unchanged."""
    require_interleaved(name, tensor)
    if tensor.dtype not in dtypes:
        listed = ", ".join(dtype.name.lower() for dtype in dtypes)
        raise ValueError(f"{name} takes one of {listed}, not {tensor.dtype.name.lower()}")
    if tensor.layout != ttnn.TILE_LAYOUT and tensor.dtype != ttnn.bfloat16:
        raise ValueError(
            f"{name} takes {tensor.dtype.name.lower()} in tile layout only: "
            "in some releases a change of layout on the device changes 32-bit values"
        )
    return ttnn.to_layout(tensor, ttnn.TILE_LAYOUT)


def position_list(positions: Array, device: ttnn.MeshDevice | None, dtype: Any = ttnn.int32) -> ttnn.Tensor:
    return ttnn.from_torch(torch.from_numpy(positions).int(), dtype=dtype, layout=ttnn.ROW_MAJOR_LAYOUT, device=device)


def whole_tiles(size: int) -> int:
    return tiles(size) * TILE


def view(tensor: ttnn.Tensor, shape: Sequence[int]) -> ttnn.Tensor:
    """The same rows of tiles under another shape: padding becomes data, or data padding."""
    *batch, height, width = shape
    return ttnn.reshape(tensor, ttnn.Shape(list(shape)), ttnn.Shape([*batch, whole_tiles(height), whole_tiles(width)]))


def to_bits(tensor: ttnn.Tensor) -> ttnn.Tensor:
    """The same bits in a type that `take` accepts."""
    return tensor if tensor.dtype == ttnn.bfloat16 else from_bits(tensor, ttnn.int32)


def from_bits(tensor: ttnn.Tensor, dtype: Any) -> ttnn.Tensor:
    if tensor.dtype == dtype:
        return tensor
    if hasattr(ttnn, "bitcast"):
        return ttnn.bitcast(tensor, dtype)
    # Releases from before `bitcast` convert nothing when `identity` is given an output of another type.
    output = ttnn.empty(list(tensor.shape), dtype, ttnn.TILE_LAYOUT, tensor.device(), tensor.memory_config())
    return ttnn.identity(tensor, output_tensor=output)


def take(bits: ttnn.Tensor, positions: Sequence[ttnn.Tensor], dims: Sequence[int]) -> ttnn.Tensor:
    """Along ROWS or COLUMNS; or, with a list for each, single elements into one row. Positions are not checked."""
    return ttnn.moreh_getitem(bits, list(positions), list(dims))
