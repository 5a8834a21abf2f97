"""Checks and views of tensors on the device. Nothing here runs a device operation."""

from __future__ import annotations

from collections.abc import Sequence

from devrun.ops.formats import TILE, tiles

import ttnn


def require_interleaved(name: str, tensor: ttnn.Tensor) -> None:
    if not isinstance(tensor, ttnn.Tensor) or tensor.storage_type() != ttnn.StorageType.DEVICE or tensor.is_sharded():
        raise ValueError(f"{name} takes an interleaved ttnn tensor on the device")


def require_dtype(name: str, tensor: ttnn.Tensor, dtypes: Sequence[ttnn.DataType]) -> None:
    if tensor.dtype not in dtypes:
        listed = ", ".join(dtype.name.lower() for dtype in dtypes)
        raise ValueError(f"{name} takes one of {listed}, not {tensor.dtype.name.lower()}")


def whole_tiles(size: int) -> int:
    return tiles(size) * TILE


def view(tensor: ttnn.Tensor, shape: Sequence[int]) -> ttnn.Tensor:
    """The same rows of tiles under another shape: padding becomes data, or data padding."""
    *batch, height, width = shape
    return ttnn.reshape(tensor, ttnn.Shape(list(shape)), ttnn.Shape([*batch, whole_tiles(height), whole_tiles(width)]))
