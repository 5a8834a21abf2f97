"""The matrix that `ttnn.conv2d` reads its weights from, and the float64 model of making it.

A column is an output channel. The rows go by shard of the input channels, then kernel row, then kernel column, then
channel within the shard. Each kernel row starts a new tile. Groups are spelled out, with zeros between them.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from devrun.ops.convolution import Convolution
from devrun.ops.formats import TILE, Array, tiles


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
        filters = weight.reshape(conv.weight_shape)
        outputs, inputs = conv.out_channels // conv.groups, conv.in_channels // conv.groups
        dense = np.zeros((self.columns, self.channels, height, width))
        for group in range(conv.groups):
            its_outputs = slice(group * outputs, (group + 1) * outputs)
            dense[its_outputs, group * inputs : (group + 1) * inputs] = filters[its_outputs]
        ordered = dense.reshape(self.columns, self.shards, self.shard_channels, height, width).transpose(1, 3, 4, 2, 0)
        matrix = np.zeros((self.shards, height, self.kernel_row, self.columns))
        matrix[:, :, : width * self.shard_channels] = ordered.reshape(self.shards, height, -1, self.columns)
        return matrix.reshape(1, 1, self.rows, self.columns)

    def bias(self, bias: Array) -> Array:
        """One row of tiles, [1, 1, 32, columns], whose first row is the bias."""
        matrix = np.zeros((1, 1, TILE, self.columns))
        matrix[0, 0, 0, : self.conv.out_channels] = bias.reshape(self.conv.out_channels)
        return matrix
