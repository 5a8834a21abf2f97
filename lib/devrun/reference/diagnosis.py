"""Words for a failed comparison: where the wrong elements lie, and what they look like."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from devrun.reference.chunks import TILE, Array, Chunk, Operand

_SAMPLES_PER_CHUNK = 64
_LISTED = 6
_FEWEST_FOR_A_PATTERN = 8
_FEWEST_FOR_STATISTICS = 32


class _Worst(NamedTuple):
    excess: float
    position: int
    actual: float
    expected: float
    bound: float


class Diagnosis:
    """Gathers the wrong elements chunk by chunk. The arrays are seen as planes of rows and columns, cut into tiles."""

    def __init__(self, actual: Operand, expected: Operand) -> None:
        self._actual, self._expected = actual, expected
        self._shape = actual.data.shape
        *self._planes, self._height, self._width = (1, 1, *self._shape)[-max(2, len(self._shape)) :]
        self._rows = np.zeros((math.prod(self._planes), self._height), bool)
        self._columns = np.zeros(self._width, bool)
        self._tiles = np.zeros((len(self._rows), -(-self._height // TILE), -(-self._width // TILE)), bool)
        self._worst = _Worst(-1, 0, 0, 0, 0)
        self._samples: list[Array] = []
        self._zeros = self._nans = self._infinities = 0
        self.count = 0

    def add(self, chunk: Chunk, wrong: Array, bound: Array) -> None:
        """`chunk.error` holds absolute errors by now."""
        places = np.flatnonzero(wrong)
        self.count += places.size
        self._zeros += int(np.count_nonzero(wrong & (chunk.actual == 0)))
        self._locate(chunk.start, wrong)

        bound = np.broadcast_to(bound, wrong.shape)
        excess = chunk.error - bound
        at = int(excess.argmax())
        if not np.isfinite(excess[at]):
            excess = np.where(np.isinf(chunk.error), np.inf, np.where(wrong, excess, -1))
            at = int(excess.argmax())
            self._nans += int(np.count_nonzero(wrong & np.isnan(chunk.actual)))
            self._infinities += int(np.count_nonzero(wrong & np.isinf(chunk.actual)))
        if excess[at] > self._worst.excess:
            got, wanted = chunk.actual[at].item(), chunk.expected[at].item()
            self._worst = _Worst(excess[at], chunk.start + at, got, wanted, float(bound[at]))
        some = places[:: -(-places.size // _SAMPLES_PER_CHUNK) | 1]  # an odd step visits every column
        self._samples.append(np.array([chunk.actual[some], chunk.expected[some], bound[some]], np.float64))

    def _locate(self, start: int, wrong: Array) -> None:
        """A chunk is at most three rectangles: the end of one row, whole rows, and the start of another."""
        while wrong.size:
            line, column = divmod(start, self._width)
            width = min(self._width - column, wrong.size)
            height = wrong.size // width if width == self._width else 1
            block = wrong[: height * width].reshape(height, width)
            start, wrong = start + block.size, wrong[block.size :]

            first_tile = column // TILE
            cuts = np.arange(first_tile * TILE - column, width, TILE).clip(min=0)
            lines, tile_columns = np.nonzero(np.logical_or.reduceat(block, cuts, axis=1))
            planes, rows = np.divmod(line + lines, self._height)
            self._tiles[planes, rows // TILE, first_tile + tile_columns] = True
            self._rows[planes, rows] = True
            self._columns[column : column + width] |= block.any(axis=0)

    def text(self) -> str:
        size, worst = self._actual.data.size, self._worst
        index = [int(i) for i in np.unravel_index(worst.position, self._shape)]
        share = f"{100 * self.count / size:.3g}%"
        lines = [
            f"{self.count} of {size} elements ({share}) are wrong",
            f"worst: {index} is {_number(worst.actual)}, expected {_number(worst.expected)}"
            + (f" within {worst.bound:.3g}" if 0 < worst.bound < math.inf else ""),
            f"where: {self.where()}",
        ]
        if looks := self._looks():
            lines.append(f"looks like: {'; '.join(looks)}")
        return "\n".join(lines)

    def where(self) -> str:
        places = []
        planes = np.reshape(self._rows.any(axis=1), self._planes)
        for axis in range(planes.ndim):
            along = planes.any(axis=tuple(other for other in range(planes.ndim) if other != axis))
            places.append(_some(f"dimension {axis} at", along))
        places += [_some("rows", self._rows.any(axis=0)), _some("columns (channels)", self._columns)]
        if not self._tiles.all():
            wrong = np.flatnonzero(self._tiles)
            names = ", ".join(self._tile_name(tile) for tile in wrong[:_LISTED])
            places.append(f"{wrong.size} of {self._tiles.size} tiles: {names}{', ...' * (wrong.size > _LISTED)}")
        return "; ".join(filter(None, places)) or "in every row, column and tile"

    def _tile_index(self, tile: int) -> tuple[int, ...]:
        return tuple(int(i) for i in np.unravel_index(tile, (*self._planes, *self._tiles.shape[1:])))

    def _tile_name(self, tile: int) -> str:
        index = self._tile_index(tile)
        return str(index[-2:] if len(self._tiles) == 1 else index)

    def _looks(self) -> list[str]:
        counted = [
            (self._nans, "non-finite values ({} NaN)"),
            (self._infinities, "non-finite values ({} infinite)"),
            # A few zeros are ordinary wrong values.
            (self._zeros if 2 * self._zeros > self.count else 0, "zeros ({} of the wrong elements)"),
        ]
        looks = [words.format(count) for count, words in counted if count]
        samples = np.concatenate(self._samples, axis=1)
        samples = samples[:, np.isfinite(samples).all(axis=0)]
        if not looks and samples.shape[1] >= _FEWEST_FOR_A_PATTERN:
            looks += filter(None, [self._moved_tiles(samples[2].max()) or _pattern(self._spread(), *samples)])
        return looks

    def _spread(self) -> float:
        """Of all expected values. The wrong ones alone may all be small, as in the tail of an activation."""
        size = self._expected.data.size
        some = self._expected.numbers(self._expected.data.flat[np.arange(0, size, size // 4096 | 1)]).astype(np.float64)
        return float(np.std(some[np.isfinite(some)])) if np.isfinite(some).any() else 0.0

    def _moved_tiles(self, bound: float) -> str | None:
        moves = []
        for tile in np.flatnonzero(self._tiles)[:_LISTED]:
            if (origin := self._origin(tile, bound)) is not None:
                moves.append(f"{self._tile_name(tile)} holds what belongs in {self._tile_name(origin)}")
        return f"moved tiles: {', '.join(moves)}" if moves else None

    def _origin(self, tile: int, bound: float) -> int | None:
        """The other tile whose expected values this one holds."""
        found = self._tile(self._actual, tile)
        # The bounds of the tile's origin are not known here, so allow for them generously.
        slack = 4 * bound
        if found.size < _FEWEST_FOR_A_PATTERN or not np.ptp(found) > 8 * slack:
            return None
        corners = self._expected.numbers(np.atleast_2d(self._expected.data)[..., ::TILE, ::TILE])
        distances = np.abs(corners.astype(np.float64) - found[0, 0]).reshape(-1)
        for other in np.argsort(distances)[:256]:
            candidate = self._tile(self._expected, other)
            if other != tile and candidate.shape == found.shape and np.abs(candidate - found).max() <= slack:
                return int(other)
        return None

    def _tile(self, operand: Operand, tile: int) -> Array:
        *plane, row, column = self._tile_index(tile)
        rows, columns = slice(row * TILE, (row + 1) * TILE), slice(column * TILE, (column + 1) * TILE)
        return operand.numbers(np.atleast_2d(operand.data)[tuple(plane)][rows, columns]).astype(np.float64)


def _pattern(spread_of_all: float, got: Array, wanted: Array, bound: Array) -> str | None:
    """The simplest rule that explains a sample of the wrong elements."""
    if np.ptp(got) == 0:
        return f"one value, {_number(got[0])}"
    spread = np.abs(got - wanted).mean()
    if np.ptp(wanted) > 0:
        offset = (got - wanted).mean()
        scale = got @ wanted / (wanted @ wanted)
        centred = wanted - wanted.mean()
        slope = centred @ got / (centred @ centred)
        intercept = got.mean() - slope * wanted.mean()
        rules = [
            (wanted + offset, f"offset by {offset:.4g}"),
            (wanted * scale, f"scaled by {scale:.4g}"),
            (wanted * slope + intercept, f"scaled by {slope:.4g} and offset by {intercept:.4g}"),
        ]
        for predicted, words in rules:
            left = np.abs(got - predicted).mean()
            if left < spread / 4 and left < np.std(got) / 20:
                return words
    if np.all(np.abs(got - wanted) <= 4 * bound + np.abs(wanted) / 64):
        return "lost precision (rounding, math fidelity, or a narrower format on the way)"
    if got.size < _FEWEST_FOR_STATISTICS or np.ptp(wanted) == 0:
        return None
    if (got < wanted).all() or (got > wanted).all():
        return f"always too {'low' if got[0] < wanted[0] else 'high'}, as when terms are missing or extra"
    # A value from elsewhere is off by about as much as the values differ from each other.
    off = np.abs(got - wanted)
    if np.quantile(off, 0.99) < spread_of_all / 4 or (off <= np.abs(wanted) / 16).all():
        return "near the right values, as from an approximation, a similar function or lost precision"
    correlation = np.corrcoef(got, wanted)[0, 1]
    if abs(correlation) < 3 / math.sqrt(got.size):
        return "unrelated values, as from another address, format or layout"
    return f"related values (correlation {correlation:.3g}), as from other positions or weights"


def _some(name: str, flags: Any) -> str | None:
    """Which of them are set, as ranges. None if all are."""
    if flags.all():
        return None
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    ranges = [f"{start}" if end == start + 1 else f"{start}-{end - 1}" for start, end in edges[:_LISTED]]
    more = f", ... ({np.count_nonzero(flags)} in all)" if len(edges) > _LISTED else ""
    return f"{name} {', '.join(ranges)}{more} of {flags.size}"


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{float(value):.9g}"
