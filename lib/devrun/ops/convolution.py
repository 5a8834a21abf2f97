"""A 2D convolution's geometry, how its input is sharded, and its float64 model."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from typing import Any

import torch

from devrun.ops.block_matmul import divisors
from devrun.ops.formats import TILE, Array, tiles
from devrun.ops.interpolation import Size

import ttnn

ROW_ALIGNMENT = 8
"""A row-major pixel in L1 has a multiple of this many channels: 16 bytes of bf16."""


@dataclass(frozen=True)
class Convolution:
    """The arguments of `torch.nn.Conv2d`, and the size of the input. Pairs are (height, width)."""

    in_channels: int
    out_channels: int
    kernel: Size
    image: Size
    batch: int = 1
    stride: Size = (1, 1)
    padding: Size = (0, 0)
    dilation: Size = (1, 1)
    groups: int = 1

    def __post_init__(self) -> None:
        for name in ("in_channels", "out_channels", "batch", "groups"):
            if operator.index(getattr(self, name)) < 1:
                raise ValueError(f"{name} must be at least 1, not {getattr(self, name)}")
        for name in ("kernel", "image", "stride", "padding", "dilation"):
            pair, least = getattr(self, name), int(name != "padding")
            if not isinstance(pair, (tuple, list)) or len(pair) != 2 or min(map(operator.index, pair)) < least:
                raise ValueError(f"{name} must be (height, width), each at least {least}, not {pair!r}")
            object.__setattr__(self, name, tuple(pair))
        if self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{self.groups} groups do not divide {self.in_channels} input and {self.out_channels} output channels"
            )
        if min(self.output) < 1:
            raise ValueError(f"the kernel {self.kernel} does not fit the padded image {self.image}")

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        return self.out_channels, self.in_channels // self.groups, *self.kernel

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def output(self) -> Size:
        height, width = (
            (self.image[axis] + 2 * self.padding[axis] - self.dilation[axis] * (self.kernel[axis] - 1) - 1)
            // self.stride[axis]
            + 1
            for axis in (0, 1)
        )
        return height, width

    @property
    def is_matmul(self) -> bool:
        """ttnn hands such a convolution to its matmul, which takes whole tiles."""
        return (self.kernel, self.stride, self.padding) == ((1, 1), (1, 1), (0, 0))

    def keywords(self) -> dict[str, Any]:
        """The geometry, as `ttnn.conv2d` and ttnn's preparation calls name it."""
        return {
            "in_channels": self.in_channels,
            "out_channels": self.out_channels,
            "batch_size": self.batch,
            "input_height": self.image[0],
            "input_width": self.image[1],
            "kernel_size": self.kernel,
            "stride": self.stride,
            "padding": self.padding,
            "dilation": self.dilation,
            "groups": self.groups,
        }

    def exact(self, images: Array, weight: Array, bias: Array | None = None) -> Array:
        """From [batch, height, width, channels] to [1, 1, pixels, channels], in float64."""
        result = torch.nn.functional.conv2d(
            torch.tensor(images, dtype=torch.float64).permute(0, 3, 1, 2),
            torch.tensor(weight, dtype=torch.float64).reshape(self.weight_shape),
            None if bias is None else torch.tensor(bias, dtype=torch.float64).flatten(),
            self.stride,
            self.padding,
            self.dilation,
            self.groups,
        )
        return result.permute(0, 2, 3, 1).reshape(1, 1, -1, self.out_channels).numpy()


def _cores_for(work: int, most: int) -> int:
    """The fewest cores that finish as early as `most` would, so that none is left without work."""
    return math.ceil(work / math.ceil(work / most))


def _pixel_tiles(conv: Convolution, size: Size) -> int:
    return tiles(conv.batch * math.prod(size))


def _sharding(conv: Convolution, scheme: Any, cores: Any, along_pixels: int, width: int, orientation: Any) -> Any:
    height = math.ceil(_pixel_tiles(conv, conv.image) / along_pixels) * TILE
    return ttnn.MemoryConfig(scheme, ttnn.BufferType.L1, ttnn.ShardSpec(cores, [height, width], orientation))


def height_sharding(device: ttnn.MeshDevice, conv: Convolution, *, tiled: bool = False) -> ttnn.MemoryConfig:
    """For an input of which each core holds some pixels, with all their channels. Suits few channels."""
    grid = device.compute_with_storage_grid_size()
    count = _cores_for(_pixel_tiles(conv, conv.output), grid.x * grid.y)
    alignment = TILE if tiled or conv.is_matmul else ROW_ALIGNMENT
    width = math.ceil(conv.in_channels / alignment) * alignment
    cores = ttnn.num_cores_to_corerangeset(count, grid, True)
    return _sharding(conv, ttnn.TensorMemoryLayout.HEIGHT_SHARDED, cores, count, width, ttnn.ShardOrientation.ROW_MAJOR)


def block_sharding(device: ttnn.MeshDevice, conv: Convolution, *, transposed: bool = False) -> ttnn.MemoryConfig:
    """For an input whose channels are shared out along a row of cores, or if `transposed` down a column."""
    grid = device.compute_with_storage_grid_size()
    most_pixels, most_channels = (grid.x, grid.y) if transposed else (grid.y, grid.x)
    pixels, channel_tiles = _cores_for(_pixel_tiles(conv, conv.output), most_pixels), tiles(conv.in_channels)
    if conv.is_matmul:  # which pads neither side
        channels = divisors(math.gcd(channel_tiles, tiles(conv.out_channels)), most_channels)[-1]
    else:
        channels = _cores_for(channel_tiles, min(most_channels, tiles(conv.out_channels)))
    x, y = (pixels, channels) if transposed else (channels, pixels)
    cores = ttnn.CoreRangeSet({ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(x - 1, y - 1))})
    orientation = ttnn.ShardOrientation.COL_MAJOR if transposed else ttnn.ShardOrientation.ROW_MAJOR
    width = math.ceil(channel_tiles / channels) * TILE
    return _sharding(conv, ttnn.TensorMemoryLayout.BLOCK_SHARDED, cores, pixels, width, orientation)
