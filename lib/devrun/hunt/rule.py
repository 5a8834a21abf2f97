"""The simplest rule that holds for every failing case and for no passing one."""

from __future__ import annotations

import itertools
import json
import math
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from devrun.hunt.space import Point, Space

_COMPARE = {
    "==": operator.eq, "!=": operator.ne, ">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le,
    "in": np.isin,
}  # fmt: skip
_POWERS = [1 << bits for bits in range(1, 13)]
_MOST_COST = 6.5
"""About four conditions. Any set of runs fits a rule that is long enough."""


class Condition(NamedTuple):
    """`w % 32 == 8`, `h * w > 1024`, `h - w == 0`, or for other values `dtype in {places}`."""

    axes: tuple[int, ...]
    joint: str
    modulus: int
    comparison: str
    value: Any

    def quantity(self, values: Any) -> Any:
        """`values` has a row for each parameter."""
        first, last = values[self.axes[0]], values[self.axes[-1]]
        joined = first * last if self.joint == "*" else first - last if self.joint == "-" else first
        return joined % self.modulus if self.modulus else joined

    def holds(self, values: Any) -> Any:
        return _COMPARE[self.comparison](self.quantity(values), self.value)  # type: ignore[operator]

    def words(self, space: Space) -> str:
        first, last = (space.parameters[axis] for axis in (self.axes[0], self.axes[-1]))
        if self.comparison == "in":
            names = [each if first.is_number else first.values[each] for each in self.value]
            return f"{first.name} is " + " or ".join(name if type(name) is str else json.dumps(name) for name in names)
        if self.joint == "-":
            return f"{first.name} {self.comparison} {last.name}"
        quantity = f"{first.name} * {last.name}" if self.joint else first.name
        return f"{quantity}{f' % {self.modulus}' * bool(self.modulus)} {self.comparison} {self.value}"


class FailureRule(NamedTuple):
    space: Space
    conditions: Sequence[Condition]

    @property
    def axes(self) -> list[int]:
        return sorted({axis for condition in self.conditions for axis in condition.axes})

    def covers(self, point: Point) -> bool:
        values = _values(self.space, [point])
        return all(condition.holds(values)[0] for condition in self.conditions)

    def __str__(self) -> str:
        ordered = sorted(self.conditions, key=lambda each: (each.axes, each.modulus, "<" in each.comparison))
        return " and ".join(condition.words(self.space) for condition in ordered)


def fit(space: Space, failing: Collection[Point], passing: Collection[Point]) -> FailureRule | None:
    """Of rules that are as simple, the widest: a passing run can narrow it, and only a failing one could widen it."""
    fails, passes = _values(space, failing), _values(space, passing)
    options: list[tuple[float, int, Condition]] = []
    for cost, condition in sorted(_candidates(space, fails), key=lambda option: option[0]):
        excluded = int.from_bytes(np.packbits(~condition.holds(passes), bitorder="little").tobytes(), "little")
        if excluded and not any(excluded | other == other for _, other, _ in options):
            options.append((cost, excluded, condition))
    if (chosen := _cheapest_cover(options, (1 << len(passing)) - 1, _MOST_COST)) is None:
        return None
    for position, condition in enumerate(chosen):
        left = passes[:, np.all([each.holds(passes) ^ (each is condition) for each in chosen], axis=0)]
        chosen[position] = _rounded(space, condition, left)
    return FailureRule(space, chosen)


def _values(space: Space, points: Collection[Point]) -> Any:
    """Numbers as they are, and other values by their place."""
    table = np.array(list(points), np.int64).reshape(len(points), len(space.sizes)).T
    for axis in space.numbers:
        values = space.parameters[axis].values
        if isinstance(values, range):
            table[axis] = values.start + table[axis] * values.step
        else:
            table[axis] = np.array(values)[table[axis]]
    return table


def _candidates(space: Space, fails: Any) -> Iterator[tuple[float, Condition]]:
    """Every condition that all failing cases meet, with how far-fetched it is."""
    for axis, count in enumerate(space.sizes):
        seen = np.unique(fails[axis]).tolist()
        if axis not in space.numbers or count <= 8:
            yield 1 + (axis in space.numbers) * 0.2 + len(seen) / 100, Condition((axis,), "", 0, "in", seen)
        if axis in space.numbers:
            yield from _about_a_number(Condition((axis,), "", 0, "", 0), seen, space.parameters[axis].values[-1])
    for pair in itertools.combinations(space.numbers, 2):
        largest = math.prod(space.parameters[axis].values[-1] for axis in pair)
        product = Condition(pair, "*", 0, "", 0)
        for cost, condition in _about_a_number(product, np.unique(product.quantity(fails)).tolist(), largest):
            if condition.modulus in (0, 32) and (condition.modulus or condition.comparison != "=="):
                yield cost + 0.7, condition
        for comparison in ("==", "!=", ">", "<", ">=", "<="):
            if (condition := Condition(pair, "-", 0, comparison, 0)).holds(fails).all():
                yield 1.4 + (comparison != "==") * 0.4, condition


def _about_a_number(blank: Condition, seen: list[int], largest: int) -> Iterator[tuple[float, Condition]]:
    def condition(comparison: str, value: int, modulus: int = 0) -> Condition:
        return blank._replace(comparison=comparison, value=value, modulus=modulus)

    yield 1, condition(">=", seen[0])
    yield 1.4, condition("<=", seen[-1])
    if len(seen) == 1:
        yield 1.9, condition("==", seen[0])
    period = math.gcd(*(value - seen[0] for value in seen))
    for modulus in {*_POWERS, *range(3, 131 if period else 8)}:
        if period % modulus == 0 and (rest := seen[0] % modulus) + modulus * (1 + (not rest)) <= largest:
            yield (
                1.3 + 0.2 * bool(rest) + 0.3 * (modulus not in _POWERS) + modulus / 1e5,
                condition("==", rest, modulus),
            )
    for modulus in (3, *_POWERS[1:6]):
        rests = [value % modulus for value in seen]
        if min(rests) and modulus <= largest:
            yield 1.35 + 0.3 * (modulus == 3) + abs(modulus - 32) / 1e5, condition("!=", 0, modulus)
        if 16 <= modulus < largest:
            yield 1.7 + abs(modulus - 32) / 1e5, condition(">=", min(rests), modulus)
            yield 1.7 + abs(modulus - 32) / 1e5, condition("<=", max(rests), modulus)


def _cheapest_cover(options: list[tuple[float, int, Condition]], left: int, budget: float) -> list[Condition] | None:
    """Each option excludes the passing cases whose bits it has. Together they must exclude all that are `left`."""
    best: list[Condition] | None = None

    def extend(chosen: list[Condition], left: int, spent: float, options: list[tuple[float, int, Condition]]) -> None:
        nonlocal best, budget
        if not left:
            best, budget = chosen, spent
            return
        options = [option for option in options if option[1] & left and spent + option[0] < budget]
        # Branch on a case that few can exclude: `layers[n]` has those that more than n of them do.
        layers = [0] * 4
        for _, excluded, _ in options:
            layers = [layers[0] | excluded, *(now | below & excluded for below, now in itertools.pairwise(layers))]
        hard = next(filter(None, (left & ~layer for layer in layers)), left)
        for option in [option for option in options if option[1] & hard & -hard]:
            options = [other for other in options if other is not option]
            if spent + option[0] < budget:
                extend([*chosen, option[2]], left & ~option[1], spent + option[0], options)

    extend([], left, 0, options)
    return best


def _rounded(space: Space, condition: Condition, passes: Any) -> Condition:
    """A limit lies anywhere between the failing cases and the passing ones that it alone excludes."""
    if condition.comparison not in (">=", "<=") or condition.joint == "-" or not passes.size:
        return condition
    quantities, edge = condition.quantity(passes), condition.value
    is_plain = not (condition.joint or condition.modulus)
    if condition.comparison == ">=":
        low = int(quantities.max())
        choices = [(">", _roundest(low, edge - 1)), (">=", _roundest(low + 1, edge))]
    elif is_plain and edge == space.parameters[condition.axes[0]].values[0] == quantities.min() - 1:
        choices = [("==", edge)]
    else:
        high = int(quantities.min())
        choices = [("<=", _roundest(edge, high - 1)), ("<", _roundest(edge + 1, high))]
    comparison, value = max(choices, key=lambda choice: choice[1] & -choice[1])
    return condition._replace(comparison=comparison, value=value)


def _roundest(low: int, high: int) -> int:
    return next(high >> bits << bits for bits in range(62, -1, -1) if high >> bits << bits >= low)
