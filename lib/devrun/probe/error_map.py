"""A PNG of where a result is wrong, with the tile grid drawn on it."""

from __future__ import annotations

import math
import struct
import zlib

import numpy as np

from devrun.reference.chunks import TILE, Array, Operand, chunks
from devrun.reference.comparison import bound_of, match_non_finite

# Each pixel shows the highest of its elements' levels.
_PADDING, _EXACT, _WITHIN, _OUTSIDE, _FAR_OUTSIDE, _NON_FINITE, _GRID, _GAP = range(8)
_PALETTE = bytes.fromhex("d9d9d9 ffffff d6e6f5 f5a623 d0021b 6a1b9a 8c8c8c 333333")
_FAR = 4
_SIDE = 1024
"""The picture is about this many pixels each way, or more if tiles would be smaller than `_SMALLEST_TILE`."""
_SMALLEST_TILE = 4
_MOST_PADDED = 1 << 26


def error_map(actual: Array, expected: Array, atol: Array, rtol: float) -> bytes:
    """The last two dimensions are drawn as rows and columns, one plane under another. A long, thin picture is cut
    into strips, which are laid side by side if it is tall and one under another if it is wide."""
    levels = _levels(actual, expected, atol, rtol)
    *planes, height, width = levels.shape
    if math.prod(planes) * (height + TILE) * (width + TILE) > max(_MOST_PADDED, 4 * levels.size):
        # Millions of tiny planes would be gigabytes of padding, so the elements are drawn in plain order.
        levels = np.pad(levels.reshape(-1), (0, -levels.size % _SIDE)).reshape(-1, _SIDE)
        height, width = levels.shape
    padding = [(0, 0), (0, -height % TILE), (0, -width % TILE)]
    levels = np.pad(levels.reshape(-1, height, width), padding, constant_values=_PADDING)
    levels = levels.reshape(-1, levels.shape[-1])
    side = int(np.clip(2 ** math.floor(math.log2(_SIDE * TILE / math.sqrt(levels.size))), _SMALLEST_TILE, 8 * TILE))
    picture = _with_grid(_resized(levels, side), side)
    tall = picture.shape[0] >= picture.shape[1]
    return _png(_folded(picture, side + 1) if tall else _folded(picture.T, side + 1).T)


def _levels(actual: Array, expected: Array, atol: Array, rtol: float) -> Array:
    levels = np.empty(actual.size, np.uint8)
    with np.errstate(all="ignore"):
        for chunk in chunks(Operand.of(actual), Operand.of(expected), np.broadcast_to(atol, actual.shape)):
            match_non_finite(chunk)
            error, bound = np.abs(chunk.error), bound_of(chunk, rtol)
            level = levels[chunk.start : chunk.start + error.size]
            level[:] = _EXACT
            for passed in (error > 0, error > bound, error > _FAR * bound):
                level += passed
            level[np.isinf(error)] = _NON_FINITE
    return np.atleast_2d(levels.reshape(actual.shape))


def _resized(levels: Array, side: int) -> Array:
    """To `side` pixels a tile."""
    if side >= TILE:
        return levels.repeat(side // TILE, axis=0).repeat(side // TILE, axis=1)
    step = TILE // side
    return levels.reshape(-1, step, levels.shape[1]).max(axis=1).reshape(len(levels) // step, -1, step).max(axis=2)


def _with_grid(picture: Array, side: int) -> Array:
    """The lines go between the tiles, where they hide no element."""
    for axis in (0, 1):
        picture = np.insert(picture, np.arange(0, picture.shape[axis] + 1, side), _GRID, axis=axis)
    return picture


def _folded(picture: Array, pitch: int) -> Array:
    height, width = picture.shape
    strips = round(math.sqrt(height / width))
    length = pitch * math.ceil((height - 1) / pitch / strips)
    gap = 4
    parts = [picture[start : start + length + 1] for start in range(0, height - 1, length)]
    parts = [np.pad(part, [(0, length + 1 - len(part)), (0, gap)], constant_values=_GAP) for part in parts]
    return np.hstack(parts)[:, :-gap]


def _png(picture: Array) -> bytes:
    """Written by hand because a probe's Python need have no imaging library."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", picture.shape[1], picture.shape[0], 8, 3, 0, 0, 0)  # 8-bit palette indices
    unfiltered = np.pad(picture, [(0, 0), (1, 0)]).tobytes()
    chunks = [(b"IHDR", header), (b"PLTE", _PALETTE), (b"IDAT", zlib.compress(unfiltered)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)
