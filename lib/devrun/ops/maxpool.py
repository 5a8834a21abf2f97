"""Max-pooling of a feature map that is cut into pieces, pooled and joined without leaving the device."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import torch

from devrun.ops.device_tensors import require_interleaved
from devrun.ops.feature_map import FeatureMap
from devrun.ops.formats import Array
from devrun.ops.maxpool_plan import PoolPiece, PoolPlan, Split
from devrun.ops.pooling import Window, max_pool

import ttnn

DEFAULT_L1_BUDGET = 1 << 20

Shape = tuple[int, int, int, int]
"""Batch, height, width and channels."""


class _SplitProgram(NamedTuple):
    """What one shape needs on one device."""

    plan: PoolPlan
    split: Split
    pieces: list[PoolPiece]
    sources: list[ttnn.Tensor]
    """For each piece, or none at all if ttnn's pool can take the feature map as it is."""


def unsplit_max_pool(x: FeatureMap, window: Window) -> ttnn.Tensor:
    """One `ttnn.max_pool2d`, with a row for each pixel of the result, in DRAM."""
    pooled = ttnn.max_pool2d(
        x.tensor,
        x.batch,
        x.height,
        x.width,
        x.channels,
        list(window.kernel),
        list(window.stride),
        list(window.padding),
        list(window.dilation),
        ceil_mode=window.ceil_mode,
        memory_config=ttnn.DRAM_MEMORY_CONFIG,
        applied_shard_scheme=ttnn.TensorMemoryLayout.HEIGHT_SHARDED,
    )
    # Newer releases return [batch, height, width, channels] when they have had to slice the input themselves.
    return ttnn.reshape(pooled, (1, 1, -1, x.channels))


class SplitMaxPool:
    """torch's `MaxPool2d`, with a row-major bf16 result.

    Give `l1_budget`, in bytes for each core, or `split`: parts along (rows, columns) or (images, rows, columns).
    """

    def __init__(self, window: Window, *, l1_budget: int | None = None, split: Sequence[int] | None = None) -> None:
        if l1_budget is not None and split is not None:
            raise ValueError("give either l1_budget or split, not both")
        if split is not None and len(split) not in (2, 3):
            raise ValueError(f"split is (rows, columns) or (images, rows, columns), not {split}")
        self.window = window
        self.l1_budget = DEFAULT_L1_BUDGET if l1_budget is None else operator.index(l1_budget)
        self._split = None if split is None else Split(*[1, *map(operator.index, split)][-3:])
        self._programs: dict[tuple[int, Shape], _SplitProgram] = {}

    def __call__(self, x: FeatureMap) -> FeatureMap:
        """The first call for a shape writes the pieces' pixel lists to the device, so make it outside a trace."""
        _check(x.tensor)
        program = self._program(x.tensor.device(), (x.batch, x.height, x.width, x.channels))
        plan = program.plan
        pixels = ttnn.to_layout(x.tensor, ttnn.ROW_MAJOR_LAYOUT)
        if any(plan.added):
            pixels = ttnn.pad(pixels, [(0, added) for added in (0, 0, *plan.added)], -math.inf)
        if program.sources:
            result = self._pool_in_pieces(pixels, program)
        else:
            result = unsplit_max_pool(FeatureMap(pixels, x.batch, x.height, x.width, plan.padded_channels), self.window)
        result = ttnn.slice(result, [0, 0, 0, 0], [1, 1, result.shape[2], x.channels])
        return FeatureMap(result, *plan.output_size, x.channels)

    def split_for(self, device: ttnn.MeshDevice, shape: Shape) -> Split:
        """The split that was given, or the one that fits the budget on this device's cores."""
        return self._split or self._plan(device, shape).split_within(self.l1_budget)

    def exact(self, images: Array) -> Array:
        """The result for [..., height, width, channels] on the host."""
        return max_pool(images, self.window)

    def release(self) -> None:
        """Free the pixel lists on the device. A later call writes them again."""
        for program in self._programs.values():
            for sources in program.sources:
                ttnn.deallocate(sources)
        self._programs.clear()

    def _plan(self, device: ttnn.MeshDevice, shape: Shape) -> PoolPlan:
        batch, height, width, channels = shape
        grid = device.compute_with_storage_grid_size()
        return PoolPlan(batch, *self.window.axes(height, width), channels, grid.x * grid.y)

    def _program(self, device: ttnn.MeshDevice, shape: Shape) -> _SplitProgram:
        key = device.id(), shape
        if key not in self._programs:
            plan, split = self._plan(device, shape), self.split_for(device, shape)
            pieces = plan.pieces(split)
            gathered = [] if plan.is_plain(split) else pieces
            lists = (torch.from_numpy(plan.sources(piece)[None]).int() for piece in gathered)
            sources = [ttnn.from_torch(each, ttnn.uint32, device=device) for each in lists]
            self._programs[key] = _SplitProgram(plan, split, pieces, sources)
        return self._programs[key]

    def _pool_in_pieces(self, pixels: ttnn.Tensor, program: _SplitProgram) -> ttnn.Tensor:
        parts = [self._pool(pixels, *each) for each in zip(program.pieces, program.sources, strict=True)]
        split = program.split
        if split.columns > 1:
            parts = _join(parts, split.columns, dim=2)
        if split.rows > 1 and split.images < program.plan.batch:
            parts = _join(parts, split.rows, dim=1)
        # What is left follows one another in memory, whether as bands of one image or as whole images.
        runs = [ttnn.reshape(part, (1, 1, -1, program.plan.padded_channels)) for part in parts]
        return _join(runs, len(runs), dim=2)[0]

    def _pool(self, pixels: ttnn.Tensor, piece: PoolPiece, sources: ttnn.Tensor) -> ttnn.Tensor:
        channels = pixels.shape[-1]
        gathered = ttnn.reshape(ttnn.embedding(sources, pixels, layout=ttnn.ROW_MAJOR_LAYOUT), (1, 1, -1, channels))
        images = FeatureMap(gathered, len(piece.images), piece.rows.size, piece.columns.size, channels)
        pooled = unsplit_max_pool(images, Window(self.window.kernel, (piece.rows.stride, piece.columns.stride)))
        return ttnn.reshape(pooled, (*piece.output_size, channels))


def _join(parts: list[ttnn.Tensor], count: int, *, dim: int) -> list[ttnn.Tensor]:
    return [ttnn.concat(parts[first : first + count], dim) for first in range(0, len(parts), count)]


def _check(tensor: ttnn.Tensor) -> None:
    require_interleaved("SplitMaxPool", tensor)
    if tensor.dtype not in (ttnn.bfloat16, ttnn.bfloat8_b):
        raise ValueError(
            f"SplitMaxPool takes bfloat16 or bfloat8_b, not {tensor.dtype}: ttnn's pool would round it. "
            "RowTileMaxPool is exact in float32"
        )
