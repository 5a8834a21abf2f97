"""The matrix that `ttnn.conv2d` reads its weights from, and the float64 model of making it.

A column is an output channel. The rows go by shard of the input channels, then kernel row, then kernel column, then
channel within the shard. Each kernel row starts a new tile. Groups are spelled out, with zeros between them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from devrun.ops.convolution import Convolution
from devrun.ops.formats import TILE, Array, tiles

_CACHED_VALUES = 1 << 15
"""The model transposes this many values at a time, which stay in the processor's cache."""
_FILTERS_AT_ONCE, _CACHE_LINE = 256, 8


@dataclass(frozen=True)
class WeightLayout:
    conv: Convolution
    shards: int
    shard_channels: int
    columns: int

    @property
    def channels(self) -> int:
        """Input channels, with their padding."""
        return self.shards * self.shard_channels

    @property
    def kernel_row(self) -> int:
        """The rows of the matrix that one row of the kernel takes in one shard."""
        return tiles(self.conv.kernel[1] * self.shard_channels) * TILE

    @property
    def rows(self) -> int:
        return self.shards * self.conv.kernel[0] * self.kernel_row

    def weight(self, weight: Array) -> Array:
        """From PyTorch's [out, in / groups, height, width] to [1, 1, rows, columns], with all padding."""
        conv, (height, width) = self.conv, self.conv.kernel
        matrix = np.zeros((self.shards, height, self.kernel_row, self.columns))
        slots = matrix[:, :, : width * self.shard_channels].reshape(self.shards, height, width, -1, self.columns)
        filters = weight.reshape(conv.groups, -1, *conv.weight_shape[1:])
        if conv.groups > 1:
            shard, channel = np.divmod(np.arange(conv.in_channels).reshape(conv.groups, 1, -1), self.shard_channels)
            slots[shard, :, :, channel, np.arange(conv.out_channels).reshape(conv.groups, -1, 1)] = filters
        else:
            for number, first in enumerate(range(0, conv.in_channels, self.shard_channels)):
                _transpose(filters[0, :, first : first + self.shard_channels], slots[number])
        return matrix.reshape(1, 1, self.rows, self.columns)

    def bias(self, bias: Array) -> Array:
        """One row of tiles, [1, 1, 32, columns], whose first row is the bias."""
        matrix = np.zeros((1, 1, TILE, self.columns))
        matrix[0, 0, 0, : self.conv.out_channels] = bias.reshape(self.conv.out_channels)
        return matrix


def _transpose(filters: Array, slots: Array) -> None:
    """From [out, in, height, width] into [height, width, in, out], which may have room for more."""
    outputs, inputs, height, width = filters.shape
    across = min(outputs, _FILTERS_AT_ONCE)
    down = min(max(_CACHED_VALUES // (across * height * width), 1), inputs)
    # Filters usually lie a multiple of 4 KB apart, and so compete for one set of the cache. An odd pitch spreads them.
    length = down * height * width
    pitch = ((length // _CACHE_LINE + 1) | 1) * _CACHE_LINE
    stage = np.empty((across, pitch))[:, :length].reshape(-1, down, height, width)
    for left in range(0, outputs, across):
        for top in range(0, inputs, down):
            piece = filters[left : left + across, top : top + down]
            count, depth = piece.shape[:2]
            stage[:count, :depth] = piece
            slots[:, :, top : top + depth, left : left + count] = stage[:count, :depth].transpose(2, 3, 1, 0)
