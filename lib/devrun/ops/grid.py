"""Resizing with `ttnn.grid_sample`: the usual way, and the baseline for the up-samplers."""

import numpy as np
import torch

from devrun.ops.feature_map import FeatureMap
from devrun.ops.formats import Array
from devrun.ops.interpolation import Size, linear_taps

import ttnn


def _coordinates(size_in: int, size_out: int, align_corners: bool) -> Array:
    taps = linear_taps(size_in, size_out, align_corners=align_corners)
    positions = (taps.sources * taps.weights).sum(axis=1)
    return (2 * positions / max(size_in - 1, 1) if align_corners else (2 * positions + 1) / size_in) - 1


def resize_grid(size_in: Size, size_out: Size, *, align_corners: bool = True) -> Array:
    """The float32 grid [1, height, width, (x, y)] that makes `grid_sample`, given the same flag, a bilinear resize."""
    y, x = (_coordinates(*sizes, align_corners) for sizes in zip(size_in, size_out, strict=True))
    return np.stack(np.meshgrid(x, y), axis=-1)[None].astype(np.float32)


def grid_sample(images: ttnn.Tensor, grid: ttnn.Tensor, *, align_corners: bool = True) -> ttnn.Tensor:
    """Bilinear samples of row-major [batch, height, width, channels], with zeros outside the image."""
    return ttnn.grid_sample(images, grid, mode="bilinear", padding_mode="zeros", align_corners=align_corners)


class GridUpsample:
    """From tiles to rows, `grid_sample`, and back to tiles. ttnn needs the channels to be a multiple of 32."""

    def __init__(self, size_out: Size) -> None:
        self.size_out = size_out
        self._grids: dict[tuple[int, ...], ttnn.Tensor] = {}

    def __call__(self, x: FeatureMap) -> FeatureMap:
        device, (height, width) = x.tensor.device(), self.size_out
        key = device.id(), x.batch, x.height, x.width
        if key not in self._grids:
            points = torch.from_numpy(resize_grid((x.height, x.width), self.size_out).repeat(x.batch, axis=0))
            self._grids[key] = ttnn.from_torch(points, dtype=ttnn.float32, layout=ttnn.ROW_MAJOR_LAYOUT, device=device)
        images = ttnn.reshape(ttnn.to_layout(x.tensor, ttnn.ROW_MAJOR_LAYOUT), (x.batch, x.height, x.width, x.channels))
        rows = ttnn.reshape(grid_sample(images, self._grids[key]), (1, 1, x.batch * height * width, x.channels))
        return FeatureMap(ttnn.to_layout(rows, ttnn.TILE_LAYOUT), x.batch, height, width, x.channels)

    def release(self) -> None:
        for grid in self._grids.values():
            ttnn.deallocate(grid)
        self._grids.clear()
