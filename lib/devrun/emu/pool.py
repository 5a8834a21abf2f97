"""Max-pooling, as far as all releases agree on it."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from devrun.emu.computed import entry_of
from devrun.emu.spec import TILE_SIZE, DataType, MemoryConfig, TensorMemoryLayout
from devrun.emu.strict import NotModelledError, modelled, require
from devrun.emu.tensor import Tensor, launch


@modelled
def max_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
) -> Tensor:
    """The shards, and so a lack of L1, are not modelled: `dry` shows those."""
    unmodelled = {
        "a dilation": tuple(dilation) != (1, 1),
        "ceil_mode": ceil_mode,
        "four paddings": len(padding) != 2,
        "a sharded result, which it has without memory_config": memory_config is None,
        "other than row-major bfloat16": input_tensor.spec.tiled or input_tensor.dtype is not DataType.BFLOAT16,
        f"{channels} channels": channels % TILE_SIZE and channels != TILE_SIZE // 2,
    }
    for what, applies in unmodelled.items():
        if applies:
            raise NotModelledError(f"ttnn.max_pool2d with {what}")
    device = input_tensor.device()
    require(device and device.l1_small_size, "Out of Memory: pooling needs l1_small_size")
    require(
        input_tensor.shape == (1, 1, batch_size * input_h * input_w, channels),
        f"Input tensor of {input_tensor.shape} does not hold {batch_size}x{input_h}x{input_w}x{channels}",
    )
    window = tuple(kernel_size), tuple(stride), tuple(padding)

    def pool(pixels: torch.Tensor) -> torch.Tensor:
        return entry_of("max_pool2d").exact(pixels, batch_size, input_h, input_w, channels, *window, dilation)

    height, width = ((size + 2 * p - k) // s + 1 for size, k, s, p in zip((input_h, input_w), *window, strict=True))
    require(min(height, width) > 0, f"Kernel size {list(kernel_size)} is larger than the padded input")
    spec = input_tensor.spec.but(shape=(1, 1, batch_size * height * width, channels), memory_config=memory_config)
    attributes = batch_size, input_h, window
    return launch("Pool2D", [input_tensor], spec, lambda out, x: out.copy_(pool(x)), attributes=attributes)
