"""Turns nights of rows into columns of numbers.

This runs over every row of history, so a row is only looked up: what it means is worked out once for each
distinct set of identifying values, and remembered.
"""

from __future__ import annotations

import itertools
import marshal
import math
from collections.abc import Callable, Iterable
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from devrun.gate import cases
from devrun.gate.cases import Case, Conditions
from devrun.gate.noise import Floats
from devrun.gate.rules import NUMBERS, SPEEDS, Role, Rules
from devrun.results.origin import Origin
from devrun.results.rows import RowSet
from devrun.wire.rows import Row, Status, status_of

Scope = Callable[[str | None, str], bool]
"""Whether a probe's case is to be judged."""

ABSENT, FAILED, PASSED, SKIPPED = 0, -1, 1, 2
ANOTHER_SEED = "another"
NOWHERE = 0
"""The case and the series that take whatever is not judged."""
_LARGEST = 1e100


class SeriesKey(NamedTuple):
    case: int
    metric: str
    seed: str | None


class _Slot(NamedTuple):
    """Where the values of all rows with the same identifying values go."""

    passed: int
    failed: int
    skipped: int
    numbers: tuple[int, ...]
    true_flags: tuple[int, ...]


class Table:
    """Tonight is added first, since it decides which conditions and seeds matter, and comes last in the results."""

    def __init__(self, tonight: RowSet, rules: Rules, scope: Scope | None) -> None:
        self.rules, self._scope = rules, scope
        self.cases: dict[Case, int] = {Case(None, "", Conditions("", None, False)): NOWHERE}
        self.series: dict[SeriesKey, int] = {SeriesKey(NOWHERE, "", None): NOWHERE}
        self.roles = [Role.OTHER]
        self.nights: list[Origin] = []
        self.other_conditions: set[Conditions] = set()
        self.first_rows: dict[int, Row] = {}
        self.second_rows: dict[int, Row] = {}
        self.last_rows: dict[int, Row] = {}
        """By case, of the history's rows that passed."""
        self._slots: dict[object, dict[bytes, _Slot]] = {}
        self._states: list[NDArray[np.int8]] = []
        self._values: list[Floats] = []
        self._conditions = {cases.conditions_of(row, tonight.origin) for row in tonight.rows or [{}]}
        self._tonight_series: set[SeriesKey] | None = None
        self.tonight_rows: dict[int, list[Row]] = {}
        for row, slot in zip(*self._add(tonight), strict=True):
            self.tonight_rows.setdefault(slot.passed or slot.failed or slot.skipped, []).append(row)
        self.tonight_rows.pop(NOWHERE, None)
        self._tonight_series = set(self.series)

    def add_history(self, night: RowSet) -> None:
        rows, slots = self._add(night)
        passed = dict(zip(map(attrgetter("passed"), slots), rows, strict=True))
        for case in passed.keys() - self.second_rows.keys():
            (self.second_rows if case in self.first_rows else self.first_rows)[case] = passed[case]
        self.last_rows.update(passed)

    def finish(self) -> tuple[list[Origin], NDArray[np.int8], Floats]:
        """The nights, each case's state on them, and each series' values. A flag that was true is 1."""
        states = np.full((len(self.nights), len(self.cases)), ABSENT, np.int8)
        values = np.full((len(self.nights), len(self.series)), np.nan)
        for night in reversed(range(len(self.nights))):
            state, column = self._states.pop(), self._values.pop()
            states[night - 1, : len(state)], values[night - 1, : len(column)] = state, column
        states[:, NOWHERE], values[:, NOWHERE] = ABSENT, np.nan
        return [*self.nights[1:], self.nights[0]], states.T, values.T

    def case_number(self, case: Case) -> int:
        """0 for a case that is out of scope, or under conditions that tonight does not have."""
        if self._scope and not self._scope(case.probe, case.name):
            return NOWHERE
        if case.conditions not in self._conditions:
            # History that does not say its card type serves for any one type.
            alike = [each for each in self._conditions if each._replace(board=None) == case.conditions]
            if len(alike) != 1 or alike[0].has_default_board:
                self.other_conditions.add(case.conditions)
                return NOWHERE
            case = case._replace(conditions=alike[0])
        return self.cases.setdefault(case, len(self.cases))

    def series_number(self, case: int, metric: str, role: Role, seed: str | None) -> int:
        key = SeriesKey(case, metric, seed if role in (Role.ERROR, Role.BIAS) else None)
        if role in (Role.ERROR, Role.BIAS) and self._tonight_series is not None and key not in self._tonight_series:
            key = key._replace(seed=ANOTHER_SEED)  # Such values only show that the metric existed.
        if key not in self.series:
            self.series[key] = len(self.roles)
            self.roles.append(role)
        return self.series[key]

    def _add(self, night: RowSet) -> tuple[list[Row], list[_Slot]]:
        by_keys: dict[tuple[str, ...], list[Row]] = {}
        for keys, run in itertools.groupby(night.rows, tuple):
            by_keys.setdefault(keys, []).extend(run)
        rows: list[Row] = []
        slots: list[_Slot] = []
        numbers: list[Any] = []
        for keys, alike in by_keys.items():
            rows += alike
            slots += self._look_up(keys, alike, night.origin)
            metrics = [key for key, role in cases.keys_by_role(keys, self.rules).items() if role in NUMBERS]
            if metrics:
                found = map(itemgetter(*metrics), alike)
                numbers += itertools.chain.from_iterable(found) if metrics[1:] else found

        state = np.full(len(self.cases), ABSENT, np.int8)
        state[_numbers(map(attrgetter("skipped"), slots))] = SKIPPED
        state[_numbers(map(attrgetter("passed"), slots))] = PASSED
        state[_numbers(map(attrgetter("failed"), slots))] = FAILED
        column = self._column(_numbers(itertools.chain.from_iterable(map(attrgetter("numbers"), slots))), numbers)
        column[_numbers(itertools.chain.from_iterable(map(attrgetter("true_flags"), slots)))] = 1
        self.nights.append(night.origin)
        self._states.append(state)
        self._values.append(column)
        return rows, slots

    def _look_up(self, keys: tuple[str, ...], rows: list[Row], origin: Origin) -> list[_Slot]:
        roles = cases.keys_by_role(keys, self.rules)
        named = "case" in keys and None not in map(itemgetter("case"), rows)
        telling = (Role.FLAG,) if named else (Role.FLAG, Role.PARAMETER)
        identifying = [key for key, role in roles.items() if key in cases.IDENTIFYING_KEYS or role in telling]
        # marshal is the quickest way to make lists hashable, and keeps 1 apart from true.
        values = map(itemgetter(*identifying), rows) if identifying else [()] * len(rows)
        identities = list(map(marshal.dumps, values, itertools.repeat(2)))
        distrusted = origin.ended_badly and self._tonight_series is not None
        known = self._slots.setdefault((keys, named, cases.conditions_of({}, origin), distrusted), {})
        try:
            return list(map(known.__getitem__, identities))
        except KeyError:
            for identity, row in zip(identities, rows, strict=True):
                if identity not in known:
                    known[identity] = self._slot(row, roles, origin, distrusted)
            return list(map(known.__getitem__, identities))

    def _slot(self, row: Row, roles: dict[str, Role], origin: Origin, distrusted: bool) -> _Slot:
        case = self.case_number(cases.case_of(row, origin, self.rules))
        metrics = [(key, role) for key, role in roles.items() if role in NUMBERS]
        status = status_of(row, self.rules.ignore)
        # Of a run that ended badly, only the rows that vouch for themselves serve as history.
        unvouched = distrusted and row.get("status") is None
        if case == NOWHERE or unvouched or status is not Status.PASS:
            failed, skipped = (NOWHERE, case) if status is Status.SKIPPED else (case, NOWHERE)
            return _Slot(NOWHERE, failed, skipped, (NOWHERE,) * len(metrics), ())
        seed = cases.text_or_none(row.get("seed"))
        flags = [(key, role) for key, role in roles.items() if role is Role.FLAG and row[key] is True]
        numbers, true_flags = (tuple(self.series_number(case, *key, seed) for key in keys) for keys in (metrics, flags))
        return _Slot(case, NOWHERE, NOWHERE, numbers, true_flags)

    def _column(self, series: NDArray[np.intp], numbers: list[Any]) -> Floats:
        if not set(map(type, numbers)) <= {float, type(None)}:
            numbers = [number if is_number(number) else None for number in numbers]
        values = np.array(numbers, float)
        kept = (series != NOWHERE) & (np.abs(values) < _LARGEST)
        series, values = series[kept], values[kept]
        column = np.full(len(self.series), np.nan)
        column[series] = values
        if np.count_nonzero(~np.isnan(column)) < len(series):
            repeated = np.bincount(series)[series] > 1
            pairs = sorted(zip(series[repeated].tolist(), values[repeated].tolist(), strict=True))
            for number, group in itertools.groupby(pairs, itemgetter(0)):
                column[number] = _one_value([value for _, value in group], self.roles[number])
        return column


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < _LARGEST


def costs_of(values: Floats, roles: NDArray[Any]) -> Floats:
    """Values on the scale of `levels`. NaN for one that its metric cannot have."""
    speed = ((roles == Role.TIME.value) | (roles == Role.RATE.value))[:, None]
    costs = np.where((roles == Role.BIAS.value)[:, None], np.abs(values), values)
    correlations = roles == Role.CORRELATION.value
    costs[correlations] = np.maximum(1 - costs[correlations], 0)  # rounding can give a little over 1
    costs[(costs < 0) | (speed & (costs == 0))] = np.nan
    np.log(costs, out=costs, where=speed)
    costs[roles == Role.RATE.value] *= -1
    return costs


def value_of(cost: float, role: Role) -> float:
    if role not in SPEEDS:
        return 1 - max(cost, 0) if role is Role.CORRELATION else max(cost, 0)
    return math.exp(min(cost if role is Role.TIME else -cost, 700))


def _one_value(ascending: list[float], role: Role) -> float:
    """For a case that a night holds more than once: the worst error, or the middle speed and of two the worse."""
    if role not in SPEEDS:
        return ascending[0] if role is Role.CORRELATION else max(ascending, key=abs)
    return ascending[(len(ascending) - (role is Role.RATE)) // 2]


def _numbers(items: Iterable[int]) -> NDArray[np.intp]:
    return np.fromiter(items, np.intp)
