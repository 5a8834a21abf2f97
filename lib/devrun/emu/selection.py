"""Operations that copy bits without looking at them: picking from tiles, and seeing them as another type or shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from devrun.emu.spec import TILE_SIZE, DataType
from devrun.emu.strict import NotModelledError, modelled, require
from devrun.emu.tensor import Tensor, launch

_WORDS = (DataType.FLOAT32, DataType.INT32, DataType.UINT32)


@modelled
def bitcast(input_tensor: Tensor, dtype: DataType) -> Tensor:
    if not (input_tensor.spec.tiled and input_tensor.dtype in _WORDS and dtype in _WORDS):
        raise NotModelledError("ttnn.bitcast other than between 32-bit types in tile layout")
    if dtype is DataType.FLOAT32:
        raise NotModelledError("ttnn.bitcast to float32, which clears the low 13 bits on the device")
    spec = input_tensor.spec.but(dtype=dtype)
    return launch("Unary", [input_tensor], spec, lambda out, x: out.copy_(x.view(out.dtype)), attributes="bitcast")


@modelled
def moreh_getitem(input: Tensor, index_tensors: Sequence[Tensor], index_dims: Sequence[int]) -> Tensor:
    require(input.dtype in (DataType.INT32, DataType.BFLOAT16), "Input tensor must be of type INT32 or BFLOAT16!")
    require(all(index.dtype is DataType.INT32 for index in index_tensors), "Index tensor must be of type INT32!")
    dims = tuple(index_dims)
    if not input.spec.tiled or input.shape.rank != 4 or dims not in ((2,), (3,), (2, 3)):
        raise NotModelledError("ttnn.moreh_getitem other than along the last two of four dimensions in tile layout")
    if any(index.spec.tiled for index in index_tensors):
        raise NotModelledError("ttnn.moreh_getitem with indices in tile layout")
    require(all(index.shape.rank == 1 for index in index_tensors), "Index tensor must be 1D for ROW_MAJOR layout!")
    require(len({index.shape for index in index_tensors}) == 1, "The shapes of all index tensors must be identical!")
    shape = [1 if dim in dims else size for dim, size in enumerate(input.shape)]
    shape[dims[-1]] = index_tensors[0].shape[0]

    def kernel(out: torch.Tensor, values: torch.Tensor, *indices: torch.Tensor) -> None:
        for dim, index in zip(dims, indices, strict=True):
            if index.min() < -values.shape[dim] or index.max() >= values.shape[dim]:
                raise NotModelledError("ttnn.moreh_getitem with an index out of range (a card reads stray memory)")
        out.copy_(torch.ops.aten.index(values, [*[None] * dims[0], *indices]).view(out.shape))

    return launch("MorehGetItem", [input, *index_tensors], input.spec.but(shape=shape), kernel, attributes=dims)


@modelled
def view(input_tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """One row, cut at tile borders into matrices of one row.

    In real ttnn the tiles stay where they are. The emulation does not lay tensors out tile by tile, so it copies.
    """
    old = input_tensor.spec
    is_one_row = old.tiled and math.prod(old.shape) == old.shape[-1] == math.prod(shape)
    if not (is_one_row and len(shape) > 1 and shape[-2] == 1 and shape[-1] % TILE_SIZE == 0):
        raise NotModelledError(f"ttnn.experimental.view of {list(old.shape)} as {list(shape)}")
    return launch("View", [input_tensor], old.but(shape=shape), lambda out, x: out.copy_(x.reshape(out.shape)))
