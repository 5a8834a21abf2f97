"""From a failing case to the smallest that fails alike.

A failing run may cost a reset and a passing one costs little. So every step tries its candidates from the smallest up,
and stops at the first that fails: one failing run, where halving the distance would spend one on every other try.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

from devrun.hunt.space import TILE, Point, Space, with_place

Fails = Callable[[Point], bool]
ONE_BY_ONE = 4 * TILE + 2
"""So many of a parameter's values are all tried. Past them, a rule is taken to repeat within `_PERIOD` values."""
_PERIOD = 2 * TILE
_MOST_SUBSETS = 100


def shrink(space: Space, point: Point, fails: Fails) -> Point:
    """`fails` may be asked the same twice."""
    point = first_failing(_with_few_kept(point), fails) or point
    while True:
        before = point
        for axis in range(len(point)):
            point = _lowered(point, axis, fails)
        if point == before:
            point = first_failing(_traded(space, point), fails) or point
        if point == before:
            return point


def shortest_sequence(earlier: Sequence[Point], last: Point, fails: Callable[[list[Point]], bool]) -> list[Point]:
    """Those of `earlier` that `last` needs before it. It fails after all of them, and not alone."""
    kept, candidates = [last], list(earlier)
    while candidates:
        # The shortest start of the candidates that will do ends with one that is needed. A cache keeps its first entry.
        enough, too_few = len(candidates), 0
        while enough - too_few > 1:
            count = min(2 * too_few + 1, (too_few + enough) // 2)
            enough, too_few = (count, too_few) if fails([*candidates[:count], *kept]) else (enough, count)
        kept.insert(0, candidates[enough - 1])
        candidates = [] if enough == 1 or fails(kept) else candidates[: enough - 1]
    for axis in range(len(last)):
        lower = [with_place(point, axis, 0) for point in kept]
        kept = lower if lower != kept and fails(lower) else kept
    return kept


def first_failing(candidates: Iterable[Point], fails: Fails) -> Point | None:
    return next(filter(fails, candidates), None)


def _with_few_kept(point: Point) -> Iterable[Point]:
    """All parameters that do not matter go to their smallest in one step."""
    raised = [axis for axis, place in enumerate(point) if place]
    subsets = (kept for count in range(len(raised)) for kept in itertools.combinations(raised, count))
    for kept in itertools.islice(subsets, _MOST_SUBSETS):
        yield tuple(place * (axis in kept) for axis, place in enumerate(point))


def _lowered(point: Point, axis: int, fails: Fails) -> Point:
    def lowest(places: Iterable[int]) -> int | None:
        return next((place for place in places if fails(with_place(point, axis, place))), None)

    place, step = point[axis], TILE
    if (found := lowest(range(min(place, ONE_BY_ONE)))) is not None:
        return with_place(point, axis, found)
    while place > ONE_BY_ONE:
        # In strides that keep its remainder, coarse ones first. Then each value just below.
        stride = step << max(0, math.ceil(math.log2(place / step / _PERIOD)))
        strides = sorted({stride, step}, reverse=True)
        ranges = (range(place - min(_PERIOD, (place - ONE_BY_ONE) // each) * each, place, each) for each in strides)
        found = lowest(itertools.chain(*ranges, range(max(place - _PERIOD, ONE_BY_ONE), place)))
        if found is None:
            break
        place, step = found, step if (place - found) % step == 0 or place - found < 3 else place - found
    return with_place(point, axis, place)


def _traded(space: Space, point: Point) -> Iterable[Point]:
    """For a rule about two sizes together, such as their product or their being equal."""
    for first, second in itertools.combinations([axis for axis in space.numbers if point[axis]], 2):
        values, other = space.parameters[first].values, space.parameters[second]
        value, partner = values[point[first]], other.values[point[second]]
        for place in range(min(point[first], ONE_BY_ONE)):
            same_product = -(-value * partner // (values[place] or 1))
            for wanted in (partner + values[place] - value, same_product):
                yield with_place(with_place(point, first, place), second, other.place_near(wanted))
