"""The cases that a probe says should work, and drawing from them where kernels break."""

from __future__ import annotations

import bisect
import random
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Point = tuple[int, ...]
"""A case, as the place of each value among its parameter's. The smaller of two cases is the one that sorts first."""

TILE = 32
_UNITS = (8, 16, 16, TILE, TILE, TILE)
"""Half a face, a face and a tile."""
_CORE_COUNTS = (56, 64, 72, 110, 130)
_DRAWS_TO_DOUBLE = 4


class Parameter(NamedTuple):
    name: str
    values: Sequence[Any]
    """Whole numbers ascend. Other values are in the probe's order, simplest first."""

    @property
    def is_number(self) -> bool:
        return isinstance(self.values, range) or all(type(value) is int for value in self.values)

    def place_near(self, value: int) -> int:
        return min(bisect.bisect_left(self.values, value), len(self.values) - 1)


class Space:
    def __init__(self, described: Mapping[str, Any]) -> None:
        """Each parameter has a list of values, or the `start`, `stop` and `step` of a range."""
        self.parameters = [
            Parameter(name, range(each["start"], each["stop"], each["step"]) if isinstance(each, dict) else each)
            for name, each in described.items()
        ]
        self.sizes = [len(parameter.values) for parameter in self.parameters]
        self.numbers = [axis for axis, parameter in enumerate(self.parameters) if parameter.is_number]

    def case(self, point: Point) -> dict[str, Any]:
        return {each.name: each.values[place] for each, place in zip(self.parameters, point, strict=True)}

    def point(self, case: Mapping[str, Any]) -> Point | None:
        """None if the space does not hold it, or no longer does."""
        try:
            return tuple(parameter.values.index(case[parameter.name]) for parameter in self.parameters)
        except (KeyError, ValueError):
            return None

    def draw(self, seed: int, number: int) -> Point:
        """The same for the same seed and number. The first is the smallest, and the sizes in reach then grow."""
        rng, point = random.Random(f"{seed} {number}"), []
        for axis, parameter in enumerate(self.parameters):
            count = self.sizes[axis]
            if not number or not parameter.is_number or count <= TILE // 2:
                point.append(rng.randrange(min(count, 1 + number)))
                continue
            reach = min(count, int(8 * 2 ** min(number / _DRAWS_TO_DOUBLE, 60)))
            # Half evenly, for a rule about large sizes. The rest are cheaper, with each order of magnitude alike.
            around = parameter.values[rng.randrange(reach) if rng.random() < 0.5 else int(reach ** rng.random()) - 1]
            if (remainder := _remainder(f"{seed} {axis}", number)) is not None:
                value = around // TILE * TILE + remainder
            else:
                others = [self.parameters[each].values[point[each]] for each in self.numbers if each < axis]
                value = _edge(rng, around, [parameter.values[0]] * 2 + [parameter.values[reach - 1], *others])
            point.append(parameter.place_near(value))
        return tuple(point)


def with_place(point: Point, axis: int, place: int) -> Point:
    return (*point[:axis], place, *point[axis + 1 :])


def _remainder(seed: str, number: int) -> int | None:
    """One of every two draws takes the next from a shuffled deck, so that each 64 draws have them all."""
    pair = number // 2
    if random.Random(f"{seed} pair {pair}").randrange(2) != number % 2:
        return None
    return random.Random(f"{seed} deck {pair // TILE}").sample(range(TILE), TILE)[pair % TILE]


def _edge(rng: random.Random, around: int, special: list[int]) -> int:
    kind = rng.random()
    if kind < 0.3:
        return rng.choice(special)
    if kind < 0.5:
        unit = 1 << max(around, 1).bit_length() - rng.randrange(2)
    else:
        # Work is shared among the cores by rows or by tiles.
        per_core = [cores * each for cores in _CORE_COUNTS for each in (1, TILE) if cores * each <= 2 * around]
        unit = rng.choice(per_core if kind < 0.6 and per_core else _UNITS)
    return max(1, round(around / unit)) * unit + rng.choice((-1, 0, 0, 1))
