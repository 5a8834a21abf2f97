"""Weights and bias for `ttnn.conv2d`, prepared on the device from PyTorch's layout."""

from __future__ import annotations

import math
from typing import Any

import torch

from devrun.ops.conv_layout import WeightLayout
from devrun.ops.convolution import ROW_ALIGNMENT, Convolution, height_sharding
from devrun.ops.formats import TILE

import ttnn

_NONE = (0, 0)
"""No padding on either side of a dimension."""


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
        conv, layout = self.conv, self.layout
        flat = conv.out_channels, math.prod(conv.weight_shape[1:])
        x = self._rows("weight", weight, conv.weight_shape, flat)
        if conv.groups > 1:
            x = _spell_out_groups(x, conv.groups)
        # After this only whole rows move. One permute of the raw tensor would read it a few bytes at a time.
        x = ttnn.transpose(x, 2, 3)
        if conv.taps > 1:
            x = _order_rows(x, layout)
        return self._in_tiles(x, layout.rows, conv.in_channels * conv.taps)

    def bias(self, bias: ttnn.Tensor) -> ttnn.Tensor:
        """From [out] or [1, 1, 1, out], on the host or the device."""
        count = self.conv.out_channels
        x = self._rows("bias", bias, (count,), (1, 1, 1, count))
        return self._in_tiles(x, TILE, 1)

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

    def _rows(self, name: str, x: ttnn.Tensor, *shapes: tuple[int, ...]) -> ttnn.Tensor:
        """A row-major matrix on the device, with the rows of the last of the shapes that `x` may have."""
        if not isinstance(x, ttnn.Tensor):
            raise TypeError(f"the {name} must be a ttnn tensor, as ttnn.from_torch makes, not {type(x)}")
        if tuple(x.shape) not in shapes:
            allowed = " or ".join(str(list(shape)) for shape in shapes)
            raise ValueError(f"this convolution's {name} has the shape {allowed}, not {list(x.shape)}")
        if x.dtype not in (ttnn.bfloat16, ttnn.float32):
            raise ValueError(f"the {name} must be bfloat16 or float32, not {x.dtype}")
        if not x.is_allocated() or x.is_sharded():
            raise ValueError(f"the {name} must be on the host or interleaved on the device, not sharded or freed")
        width = shapes[-1][-1]
        # On the host this is a view, and the upload then moves long rows instead of a few bytes at a time.
        x = ttnn.reshape(ttnn.to_layout(x, ttnn.ROW_MAJOR_LAYOUT), (1, 1, math.prod(shapes[-1]) // width, width))
        return ttnn.to_device(x, self.device)

    def _in_tiles(self, x: ttnn.Tensor, rows: int, logical_rows: int) -> ttnn.Tensor:
        """The matrices of `x` one below the other, each filled up with zeros to `rows` in all."""
        count, columns = x.shape[1], self.layout.columns
        if x.dtype == ttnn.bfloat16 and x.shape[3] % 2:
            # Older releases pad a row 4 bytes at a time, and would leave 2 bytes of whatever L1 held.
            x = ttnn.pad(x, [_NONE, _NONE, _NONE, (0, 1)], 0.0)
        # typecast rounds to bfloat8_b once, where tilize would round twice.
        dtype = x.dtype if self.dtype == ttnn.bfloat8_b else self.dtype
        padded = ttnn.Shape([1, count, rows // count, columns])
        x = whole(ttnn.tilize_with_val_padding(x, padded, 0.0, memory_config=ttnn.DRAM_MEMORY_CONFIG, dtype=dtype))
        if dtype != self.dtype:
            x = ttnn.typecast(x, self.dtype)
        # As in ttnn's own result, the shape counts the values, though padding lies between them.
        shape = ttnn.Shape([1, 1, logical_rows, self.conv.out_channels])
        return ttnn.reshape(x, shape, ttnn.Shape([1, 1, rows, columns]))


def whole(x: ttnn.Tensor) -> ttnn.Tensor:
    """A view of a tiled tensor with its padding. Prepared weights have values there, which `to_torch` would drop."""
    return ttnn.reshape(x, x.padded_shape, x.padded_shape)


def _order_rows(x: ttnn.Tensor, layout: WeightLayout) -> ttnn.Tensor:
    """From rows by channel and tap to a matrix for each shard and kernel row, by kernel column and channel."""
    conv = layout.conv
    if missing := layout.channels - conv.in_channels:
        x = ttnn.pad(x, [_NONE, _NONE, (0, missing * conv.taps), _NONE], 0.0)
    x = ttnn.permute(ttnn.reshape(x, (layout.shards, -1, conv.taps, conv.out_channels)), (0, 2, 1, 3))
    return ttnn.reshape(x, (1, layout.shards * conv.kernel[0], -1, conv.out_channels))


def _spell_out_groups(x: ttnn.Tensor, groups: int) -> ttnn.Tensor:
    """Widen each filter to all input channels, in four operations however many groups there are.

    Each filter gets a slot for every group, and starts in the first. One more empty slot after each group then
    pushes the filters of group g into slot g.
    """
    filters, width = x.shape[2], x.shape[3]
    x = ttnn.pad(ttnn.reshape(x, (1, filters, 1, width)), [_NONE, _NONE, (0, groups - 1), _NONE], 0.0)
    x = ttnn.pad(ttnn.reshape(x, (1, groups, filters, width)), [_NONE, _NONE, (0, 1), _NONE], 0.0)
    x = ttnn.slice(ttnn.reshape(x, (1, 1, -1, width)), [0, 0, 0, 0], [1, 1, filters * groups, width])
    return ttnn.reshape(x, (1, 1, filters, groups * width))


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
