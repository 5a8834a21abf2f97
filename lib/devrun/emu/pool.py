"""Pooling, as far as all releases agree on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from devrun.emu.computed import entry_of
from devrun.emu.sharding import by_height
from devrun.emu.spec import TILE_SIZE, DataType, MemoryConfig, TensorMemoryLayout
from devrun.emu.storage import pack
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
    return _pool("max_pool2d", **locals())


@modelled
def avg_pool2d(
    input_tensor: Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool = False,
    *,
    memory_config: MemoryConfig | None = None,
    applied_shard_scheme: TensorMemoryLayout | None = None,
) -> Tensor:
    return _pool("avg_pool2d", **locals())


def _pool(
    name: str, input_tensor: Tensor, memory_config: MemoryConfig | None, applied_shard_scheme: object, **given: Any
) -> Tensor:
    """The input's shards, and so a lack of L1 for them, are not modelled: `dry` shows those."""
    batch, height, width, channels = (given[each] for each in ("batch_size", "input_h", "input_w", "channels"))
    unmodelled = {
        "ceil_mode": given["ceil_mode"],
        "four paddings": len(given["padding"]) != 2,
        "other than row-major bfloat16": input_tensor.spec.tiled or input_tensor.dtype is not DataType.BFLOAT16,
        f"{channels} channels": channels % TILE_SIZE and channels != TILE_SIZE // 2,
    }
    for what, applies in unmodelled.items():
        if applies:
            raise NotModelledError(f"ttnn.{name} with {what}")
    device = input_tensor.device()
    require(device and device.l1_small_size, "Out of Memory: pooling needs l1_small_size")
    assert device is not None
    require(
        input_tensor.shape == (1, 1, batch * height * width, channels),
        f"Input tensor of {input_tensor.shape} does not hold {batch}x{height}x{width}x{channels}",
    )
    window = given["kernel_size"], given["stride"], given["padding"], given.get("dilation", (1, 1))
    sizes = [
        (size + 2 * p - d * (k - 1) - 1) // s + 1 for size, k, s, p, d in zip((height, width), *window, strict=True)
    ]
    require(min(sizes) > 0, f"Kernel size {list(window[0])} is larger than the padded input")

    def kernel(out: torch.Tensor, pixels: torch.Tensor) -> None:
        pack(out, entry_of(name).exact(pixels, **given))

    rows = batch * sizes[0] * sizes[1]
    place = memory_config or by_height(rows, channels, device.compute_with_storage_grid_size())
    spec = input_tensor.spec.but(shape=(1, 1, rows, channels), memory_config=place)
    return launch("Pool2D", [input_tensor], spec, kernel, attributes=(name, repr(given)), takes_shards=True)
