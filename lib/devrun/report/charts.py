"""Where the marks of one metric's history go. x counts nights from the first, and y runs down from 0 to HEIGHT."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from devrun.gate.rules import Role
from devrun.report.item import ChartData
from devrun.results.accepted import Acceptance
from devrun.results.origin import Origin

HEIGHT = 100
"""Also a percentage, for the labels that HTML puts beside the picture."""
_MARGIN = 8


class Dot(NamedTuple):
    x: int
    y: int
    value: float
    night: Origin


class Accepted(NamedTuple):
    x: float
    until: float
    y: int
    acceptance: Acceptance


class Chart(NamedTuple):
    width: int
    xs: Sequence[int]
    ys: Sequence[int]
    values: Sequence[float]
    nights: Sequence[Origin]
    """For each x."""
    level: int | None
    band: tuple[int, int] | None
    """Top and bottom."""
    accepted: Sequence[Accepted]
    ticks: Sequence[tuple[int, float]]
    change: float | None
    """Tonight against the level, in percent."""

    @property
    def path(self) -> str:
        """Relative steps in small whole numbers, since a page may hold a million of them."""
        xs, ys = self.xs, self.ys
        steps = (f" {x - x0}{y - y0:+d}" for x0, x, y0, y in zip(xs, xs[1:], ys, ys[1:], strict=False))
        return f"m{xs[0]} {ys[0]}{''.join(steps)}"

    @property
    def dots(self) -> list[Dot]:
        return [Dot(x, y, value, self.nights[x]) for x, y, value in zip(self.xs, self.ys, self.values, strict=True)]


def chart(history: ChartData) -> Chart | None:
    """None if it has no point to draw."""
    series = history.series
    # The band of a signed error is about its size. What JSON could not hold is stored as None.
    size: Callable[[float], float] = abs if series.role == Role.BIAS else float
    points = [(night, size(value)) for night, value in series.points if value is not None]
    if not points:
        return None
    first = points[0][0]
    nights, values = history.nights[first : points[-1][0] + 1], [value for _, value in points]
    level = None if series.level is None else size(series.level)
    edges = [edge for edge in series.band or () if edge is not None]
    accepted = [(entry, size(entry.value)) for entry in series.accepted if entry.value is not None]
    marks = [*values, *edges, *(value for _, value in accepted), *([] if level is None else [level])]
    low, high = min(marks), max(marks)
    scale = (HEIGHT - 2 * _MARGIN) / (high - low) if high > low else 0
    scale = scale if math.isfinite(scale) else 0

    def y(value: float) -> int:
        return round(_MARGIN + (high - value) * scale) if scale else HEIGHT // 2

    width = max(1, len(nights) - 1)
    # One that no night has followed yet still gets a short mark.
    starts = [min(width * 0.95, _first_night_after(entry, nights)) for entry, _ in accepted]
    spans = zip(starts, [*starts[1:], width], accepted, strict=False)
    return Chart(
        width,
        [night - first for night, _ in points],
        list(map(y, values)),
        values,
        nights,
        None if level is None else y(level),
        (y(edges[1]), y(edges[0])) if len(edges) == 2 else None,
        [Accepted(x, until, y(value), entry) for x, until, (entry, value) in spans],
        [(y(value), value) for value in {high, low}],
        100 * (values[-1] / level - 1) if level else None,
    )


def _first_night_after(entry: Acceptance, nights: Sequence[Origin]) -> int:
    after = entry.after.order
    return next((x + 1 for x in reversed(range(len(nights))) if nights[x].order <= after), 0)
