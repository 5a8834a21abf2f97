"""Weights and bias for `ttnn.conv2d`, prepared on the device from PyTorch's layout."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from devrun.ops.conv_layout import WeightLayout
from devrun.ops.convolution import ROW_ALIGNMENT, Convolution, height_sharding
from devrun.ops.formats import TILE
from devrun.ops.gather import NO_GROUP, Gather, Picks

import ttnn


class ConvWeights:
    """Prepares for one convolution whose input will have this `sharding` and `input_layout`.

    By default that input is height-sharded, and row-major unless the convolution is a matmul. Make this object outside
    a trace.
    """

    def __init__(
        self,
        device: ttnn.MeshDevice,
        conv: Convolution,
        sharding: ttnn.MemoryConfig | None = None,
        *,
        input_layout: ttnn.Layout | None = None,
        dtype: ttnn.DataType = ttnn.bfloat16,
    ) -> None:
        if dtype not in (ttnn.bfloat8_b, ttnn.bfloat16, ttnn.float32):
            raise ValueError(f"weights are prepared as bfloat8_b, bfloat16 or float32, not {dtype}")
        _refuse_depthwise_1d(conv)
        if input_layout is None:
            input_layout = ttnn.TILE_LAYOUT if conv.is_matmul else ttnn.ROW_MAJOR_LAYOUT
        tiled = input_layout == ttnn.TILE_LAYOUT
        self.device, self.conv, self.input_layout, self.dtype = device, conv, input_layout, dtype
        self.sharding = height_sharding(device, conv, tiled=tiled) if sharding is None else sharding
        shards, shard_channels = _channel_shards(conv, self.sharding, tiled)
        # Releases differ in how many cores share the output channels, so ask this one. A bias is one row of tiles.
        columns = self.bias_by_host(ttnn.from_torch(torch.zeros(1, 1, 1, conv.out_channels))).padded_shape[-1]
        self.layout = WeightLayout(conv, shards, shard_channels, columns)
        self._weight, self._bias = Gather(_weight_picks(self.layout)), Gather(_bias_picks(self.layout))

    def keywords(self) -> dict[str, Any]:
        """All that `ttnn.conv2d` needs besides its three tensors."""
        config = ttnn.Conv2dConfig(
            weights_dtype=self.dtype,
            shard_layout=self.sharding.memory_layout,
            transpose_shards=self.sharding.shard_spec.orientation == ttnn.ShardOrientation.COL_MAJOR,
            enable_kernel_stride_folding=False,  # which has a layout of its own, and can turn itself on
        )
        return {"device": self.device, "conv_config": config, **self.conv.keywords()}

    def weight(self, weight: ttnn.Tensor) -> ttnn.Tensor:
        """From [out, in / groups, height, width], or the same with one row a filter, on the host or the device."""
        conv = self.conv
        flat = conv.out_channels, math.prod(conv.weight_shape[1:])
        x = self._on_device("weight", weight, conv.weight_shape, flat)
        return self._prepared(self._weight, x, conv.in_channels * conv.taps)

    def bias(self, bias: ttnn.Tensor) -> ttnn.Tensor:
        """From [out] or [1, 1, 1, out], on the host or the device."""
        count = self.conv.out_channels
        return self._prepared(self._bias, self._on_device("bias", bias, (count,), (1, 1, 1, count)), 1)

    def release(self) -> None:
        """Free the positions on the device. A later call writes them again."""
        self._weight.release()
        self._bias.release()

    def weight_by_host(self, weight: ttnn.Tensor) -> ttnn.Tensor:
        """The baseline: ttnn's own preparation of a row-major tensor on the host."""
        weight = ttnn.reshape(weight, self.conv.weight_shape)
        return ttnn.prepare_conv_weights(
            weight_tensor=weight, weights_format="OIHW", has_bias=True, **self.host_keywords()
        )

    def bias_by_host(self, bias: ttnn.Tensor) -> ttnn.Tensor:
        return ttnn.prepare_conv_bias(
            bias_tensor=ttnn.reshape(bias, (1, 1, 1, self.conv.out_channels)), **self.host_keywords()
        )

    def host_keywords(self) -> dict[str, Any]:
        """What both of ttnn's preparation calls need besides their tensor."""
        given = {"input_memory_config": self.sharding, "input_layout": self.input_layout, "input_dtype": ttnn.bfloat16}
        return given | self.keywords()

    def _on_device(self, name: str, x: ttnn.Tensor, *shapes: tuple[int, ...]) -> ttnn.Tensor:
        """As it is if in tiles on the device, else with the rows of the last of the shapes that `x` may have."""
        if not isinstance(x, ttnn.Tensor):
            raise TypeError(f"the {name} must be a ttnn tensor, as ttnn.from_torch makes, not {type(x)}")
        if tuple(x.shape) not in shapes:
            allowed = " or ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"this convolution's {name} has the shape {allowed}, not {list(x.shape)}")
        if x.dtype not in (ttnn.bfloat16, ttnn.float32):
            raise ValueError(f"the {name} must be bfloat16 or float32, not {x.dtype}")
        if not x.is_allocated() or x.is_sharded():
            raise ValueError(f"the {name} must be on the host or interleaved on the device, not sharded or freed")
        if x.layout == ttnn.TILE_LAYOUT and x.storage_type() == ttnn.StorageType.DEVICE:
            return x
        width = shapes[-1][-1]
        # On the host this is a view. The upload and the gather then read long rows instead of a few bytes at a time.
        x = ttnn.reshape(ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT), (1, 1, math.prod(shapes[-1]) // width, width))
        return ttnn.to_device(x, self.device)

    def _prepared(self, gather: Gather, x: ttnn.Tensor, logical_rows: int) -> ttnn.Tensor:
        x = gather(x, self.dtype, ttnn.DRAM_MEMORY_CONFIG)
        # As in ttnn's own result, the shape counts the values, though padding lies between them.
        return ttnn.reshape(x, ttnn.Shape([1, 1, logical_rows, self.conv.out_channels]), x.padded_shape)


def whole(x: ttnn.Tensor) -> ttnn.Tensor:
    """A view of a tiled tensor with its padding. Prepared weights have values there, which `to_torch` would drop."""
    return ttnn.reshape(x, x.padded_shape, x.padded_shape)


def _weight_picks(layout: WeightLayout) -> Picks:
    """A column says which filter, and a row where in that filter."""
    conv, (height, width) = layout.conv, layout.conv.kernel
    shard, y, place = np.unravel_index(np.arange(layout.rows), (layout.shards, height, layout.kernel_row))
    x, channel = np.divmod(place, layout.shard_channels)
    channel += shard * layout.shard_channels
    depth, filters = conv.in_channels // conv.groups, np.arange(layout.columns)
    is_value, is_filter = (x < width) & (channel < conv.in_channels), filters < conv.out_channels
    return Picks(
        (1, 1, layout.rows, layout.columns),
        rows=((channel % depth * conv.taps + y * width + x) * is_value)[None],
        columns=(filters * depth * conv.taps * is_filter)[None],
        row_groups=np.where(is_value, channel // depth, NO_GROUP),
        column_groups=np.where(is_filter, filters // (conv.out_channels // conv.groups), NO_GROUP),
    )


def _bias_picks(layout: WeightLayout) -> Picks:
    filters = np.arange(layout.columns)
    is_filter = filters < layout.conv.out_channels
    rows, columns = np.zeros((1, 1), int), (filters * is_filter)[None]
    return Picks((1, 1, 1, layout.columns), rows, columns, column_groups=np.where(is_filter, 0, NO_GROUP))


def _refuse_depthwise_1d(conv: Convolution) -> None:
    flat = any(sizes == (1, 1) for sizes in zip(conv.kernel, conv.image, strict=True))
    if flat and 1 < conv.groups == conv.in_channels == conv.out_channels:
        raise ValueError("ttnn has a layout of its own for a 1D depthwise convolution; use ttnn.prepare_conv_weights")


def _channel_shards(conv: Convolution, sharding: ttnn.MemoryConfig, tiled: bool) -> tuple[int, int]:
    """How many shards the input's channels are cut into, and how many each holds."""
    schemes, spec = ttnn.TensorMemoryLayout, sharding.shard_spec
    if sharding.memory_layout not in (schemes.HEIGHT_SHARDED, schemes.BLOCK_SHARDED) or spec is None:
        raise ValueError(
            f"the input must be height- or block-sharded with a shard spec, not {sharding.memory_layout}: "
            "height_sharding() and block_sharding() make one"
        )
    block = sharding.memory_layout == schemes.BLOCK_SHARDED
    transposed = spec.orientation == ttnn.ShardOrientation.COL_MAJOR
    grid, width = spec.grid.bounding_box().grid_size(), spec.shape[1]
    shards = (grid.y if transposed else grid.x) if block else 1
    # Releases disagree on the layout for block shards of part of a tile.
    least = TILE if block or tiled or conv.is_matmul else ROW_ALIGNMENT
    alignment = max(math.gcd(width, TILE), least)
    needed = math.ceil(conv.in_channels / (shards * alignment)) * alignment
    if width != needed:
        raise ValueError(f"{conv.in_channels} channels in {shards} shards need shards {needed} wide, not {width}")
    return shards, width
