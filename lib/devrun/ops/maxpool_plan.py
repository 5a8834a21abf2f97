"""Cutting a max-pool into pieces: which pixels each one needs, and how much L1 it takes. Nothing here touches ttnn.

A piece is gathered pixel by pixel into an image of its own, which a plain pool, with no padding, dilation or ceil_mode,
turns into the right outputs. A tap in the padding gets another pixel of the same window, which changes no maximum.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from devrun.ops.formats import TILE, Array, tiles
from devrun.ops.pooling import NO_PIXEL, Axis

MAX_PIECES = 1024

_BFLOAT16_BYTES = 2
_TILE_BYTES = TILE * TILE * _BFLOAT16_BYTES
_PAD_BYTES = 40 << 10
# The pool's circular buffers: four for windows, each as wide as the channels up to 8 tiles, and a few single tiles.
_WINDOW_BUFFERS, _MAX_BUFFER_TILES, _OTHER_TILES = 4, 8, 4


class Split(NamedTuple):
    """Into how many parts the batch, and the output's height and width, are cut."""

    images: int = 1
    rows: int = 1
    columns: int = 1

    @property
    def pieces(self) -> int:
        return math.prod(self)


class Strip(NamedTuple):
    """Some consecutive outputs of an axis, and the pixels gathered for them."""

    axis: Axis
    outputs: range

    @property
    def shares_pixels(self) -> bool:
        """Whether neighbouring windows overlap or touch in a run of pixels. If not, each gets its own copies."""
        return self.axis.span == self.axis.kernel >= self.axis.stride

    @property
    def stride(self) -> int:
        return self.axis.stride if self.shares_pixels else self.axis.kernel

    @property
    def size(self) -> int:
        return (len(self.outputs) - 1) * self.stride + self.axis.kernel

    def positions(self) -> Array:
        if self.shares_pixels:
            return (self.axis.start(self.outputs.start) + np.arange(self.size)).clip(0, self.axis.size - 1)
        return self.axis.taps(self.outputs).ravel()


class PoolPiece(NamedTuple):
    images: range
    rows: Strip
    columns: Strip

    @property
    def output_size(self) -> tuple[int, int, int]:
        return len(self.images), len(self.rows.outputs), len(self.columns.outputs)


@dataclass(frozen=True)
class PoolPlan:
    batch: int
    down: Axis
    across: Axis
    channels: int
    cores: int

    @property
    def padded_channels(self) -> int:
        """Older releases pool 16 channels or whole tiles of them."""
        return TILE // 2 if self.channels <= TILE // 2 else tiles(self.channels) * TILE

    @property
    def pixels(self) -> int:
        return self.batch * self.down.size * self.across.size

    @property
    def output_size(self) -> tuple[int, int, int]:
        return self.batch, self.down.outputs, self.across.outputs

    @functools.cached_property
    def added(self) -> tuple[int, int]:
        """The pixels and channels of -inf that the feature map is padded with: one pixel serves all empty windows."""
        return int(self.down.has_empty_window or self.across.has_empty_window), self.padded_channels - self.channels

    def is_plain(self, split: Split) -> bool:
        """Whether ttnn's pool can be given the feature map as it is.

        Older releases take a dilation and return wrong values, and ceil_mode has given wrong sizes.
        """
        return split.pieces == 1 and all(
            axis.dilation == 1 and not axis.ceil_mode and axis.stride <= axis.kernel
            for axis in (self.down, self.across)
        )

    def pieces(self, split: Split) -> list[PoolPiece]:
        """In the order of the output. Their sizes differ by at most one along each axis."""
        if not all(1 <= parts <= most for parts, most in zip(split, self.output_size, strict=True)):
            raise ValueError(
                f"a split into {_times(split)} parts does not go into an output of {_times(self.output_size)} "
                "(images x rows x columns)"
            )
        if split.pieces > MAX_PIECES:
            raise ValueError(f"a split has at most {MAX_PIECES} pieces, not {split.pieces}")
        return [self._piece(*ranges) for ranges in itertools.product(*map(_cut, self.output_size, split))]

    def sources(self, piece: PoolPiece) -> Array:
        """For each pixel of the piece, its row in the feature map. An empty window reads the row after the last."""
        rows, columns = piece.rows.positions()[:, None], piece.columns.positions()
        found = (np.array(piece.images)[:, None, None] * self.down.size + rows) * self.across.size + columns
        return np.where((rows == NO_PIXEL) | (columns == NO_PIXEL), self.pixels, found).ravel()

    def l1_bytes(self, split: Split) -> int:
        """An upper estimate of what any step takes on one core."""
        sizes = [{size // parts, -(-size // parts)} for size, parts in zip(self.output_size, split, strict=True)]
        pools = [
            self._l1_bytes(self._piece(*map(range, each)), self.is_plain(split)) for each in itertools.product(*sizes)
        ]
        # Before them come a change of layout, with two buffers as wide as the channels, and perhaps `pad`.
        return max(*pools, 2 * tiles(self.channels) * _TILE_BYTES, _PAD_BYTES * any(self.added))

    def split_within(self, budget: int) -> Split:
        """The fewest pieces that fit, except that columns, which cost a second join, must halve their number."""
        # Images have no halo, so they are parted before rows are.
        ladder = [(images, 1) for images in range(1, self.batch + 1)]
        ladder += [(self.batch, rows) for rows in range(2, self.down.outputs + 1)]
        best, most = None, MAX_PIECES
        for columns in range(1, min(self.across.outputs, MAX_PIECES) + 1):
            steps = ladder[: bisect.bisect(ladder, most // columns, key=math.prod)]
            splits = [Split(*step, columns) for step in steps]
            found = bisect.bisect_left(splits, True, key=lambda split: self.l1_bytes(split) <= budget)
            if found < len(splits):
                best = splits[found]
                most = best.pieces // 2 if columns == 1 else best.pieces - 1
        if best is None:
            raise ValueError(
                f"no split into at most {MAX_PIECES} pieces fits an L1 budget of {budget} bytes; "
                f"a single window takes {self.l1_bytes(Split(*self.output_size))}"
            )
        return best

    def _piece(self, images: range, rows: range, columns: range) -> PoolPiece:
        return PoolPiece(images, Strip(self.down, rows), Strip(self.across, columns))

    def _l1_bytes(self, piece: PoolPiece, plain: bool) -> int:
        """A core holds its share of the input and of the output, and all the pixels that its windows lie between."""
        (images, rows, columns), down, across = piece.output_size, piece.rows, piece.columns
        height, width = (strip.axis.size + 2 * strip.axis.padding if plain else strip.size for strip in (down, across))
        pixels = images * height * width
        outputs = -(-images * rows * columns // self.cores)
        busy_cores = -(-images * rows * columns // outputs)
        # From one window to the next is a stride, more at the end of a row, and more again at the end of an image.
        new_rows = -(-(outputs - 1) // columns)
        new_images = min(-(-(outputs - 1) // (rows * columns)), images - 1)
        halo = (outputs - 1) * across.stride + (self.down.kernel - 1) * width + self.across.kernel
        halo += new_rows * (down.stride * width - columns * across.stride)
        halo += new_images * max(height - rows * down.stride, 0) * width
        held = -(-pixels // busy_cores) + min(halo, pixels) + outputs
        buffers = _WINDOW_BUFFERS * min(tiles(self.channels), _MAX_BUFFER_TILES) + _OTHER_TILES
        return held * self.padded_channels * _BFLOAT16_BYTES + buffers * _TILE_BYTES


def _cut(size: int, parts: int) -> list[range]:
    return [range(size * part // parts, size * (part + 1) // parts) for part in range(parts)]


def _times(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))
