"""Operations that read rows at computed positions: embedding and grid_sample."""

from __future__ import annotations

import math

import torch

from devrun.emu.computed import entry_of
from devrun.emu.movement import to_layout
from devrun.emu.spec import TILE_SIZE, DataType, Layout, MemoryConfig
from devrun.emu.strict import NotModelledError, modelled, require
from devrun.emu.tensor import Tensor, launch
from devrun.reference import CannotJudgeError


def _look_up(out: torch.Tensor, indices: torch.Tensor, table: torch.Tensor) -> None:
    try:
        out.copy_(entry_of("embedding").exact(indices, table).view(out.shape))
    except CannotJudgeError as error:
        raise NotModelledError(f"ttnn.embedding with {error} (a card reads stray memory)") from None


@modelled
def embedding(
    input_tensor: Tensor,
    weight: Tensor,
    *,
    layout: Layout | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    require(weight.dtype is DataType.BFLOAT16, "Weights tensor must have BFLOAT16 dtype")
    require(input_tensor.dtype in (DataType.UINT32, DataType.BFLOAT16), "Input must be UINT32 or BFLOAT16")
    require(math.prod(weight.spec.shape[:-2]) == 1, "First two dimensions for the weights must be 1")
    indices = input_tensor.spec.shape
    require(math.prod(indices[1:-1]) == 1, "Only dim 0 && 3 for the input can be non 1")
    shape = (*indices[:-1][:1], indices[-1], weight.shape[-1])
    layout = layout or weight.layout
    # The kernel can write tiles itself only if none is ragged. Otherwise a second operation follows.
    fused = shape[-2] % TILE_SIZE == shape[-1] % TILE_SIZE == 0
    spec = weight.spec.but(
        shape=shape,
        layout=layout if fused else Layout.ROW_MAJOR,
        memory_config=memory_config or input_tensor.memory_config(),
    )
    return to_layout(launch("Embeddings", [input_tensor, to_layout(weight, Layout.ROW_MAJOR)], spec, _look_up), layout)


def _taps(coordinates: torch.Tensor, size: int, align_corners: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """The two neighbours of each coordinate in [-1, 1], and their weights: zero outside the image."""
    position = (coordinates + 1) * (size - 1) / 2 if align_corners else ((coordinates + 1) * size - 1) / 2
    low = position.floor()
    index = torch.stack([low, low + 1], dim=-1)
    weight = torch.stack([1 - (position - low), position - low], dim=-1)
    return index.clamp(0, size - 1).long(), weight * ((index >= 0) & (index < size))


@modelled
def grid_sample(
    input_tensor: Tensor,
    grid: Tensor,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    if mode != "bilinear" or input_tensor.dtype is not DataType.BFLOAT16:
        raise NotModelledError(f"ttnn.grid_sample in mode {mode!r} on {input_tensor.dtype}")
    require(padding_mode == "zeros", "Only zeros padding mode is currently supported")
    require(input_tensor.shape.rank == grid.shape.rank == 4, "Input and grid tensors must be 4D")
    require(not input_tensor.spec.tiled and not grid.spec.tiled, "Input and grid tensors must be ROW_MAJOR layout")
    require(grid.dtype in (DataType.BFLOAT16, DataType.FLOAT32), "Grid tensor must be BFLOAT16 or FLOAT32")
    batch, height, width, channels = input_tensor.shape
    require(grid.shape[0] == batch, "Batch size mismatch between input and grid")
    require(channels % TILE_SIZE == 0, f"Input tensor last dimension must be divisible by TILE_WIDTH ({TILE_SIZE})")
    if grid.shape[-1] != 2:
        raise NotModelledError("ttnn.grid_sample with several points in a row of the grid")

    def kernel(out: torch.Tensor, image: torch.Tensor, points: torch.Tensor) -> None:
        columns, across = _taps(points[..., 0].float(), width, align_corners)
        rows, down = _taps(points[..., 1].float(), height, align_corners)
        rows = rows + torch.arange(batch).view(-1, 1, 1, 1) * height
        pixels = (rows[..., :, None] * width + columns[..., None, :]).view(-1, 4)
        # The reader kernel cuts each weight to bf16 without rounding, which biases the result towards zero.
        weights = ((down[..., :, None] * across[..., None, :]).view(torch.int32) & -0x10000).view(torch.float32)
        sums = torch.nn.functional.embedding_bag(
            pixels, image.view(-1, channels), mode="sum", per_sample_weights=weights.view(-1, 4).bfloat16()
        )
        out.copy_(sums.view(out.shape))

    spec = input_tensor.spec.but(shape=(*grid.spec.shape[:3], channels), memory_config=memory_config)
    return launch("GridSample", [input_tensor, grid], spec, kernel, attributes=align_corners)
