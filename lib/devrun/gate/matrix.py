"""Tonight beside its history, with the accepted changes applied."""

from __future__ import annotations

import bisect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from devrun.gate import cases
from devrun.gate.cases import Case
from devrun.gate.rules import Rules
from devrun.gate.table import ABSENT, FAILED, PASSED, Scope, Table, costs_of
from devrun.results.accepted import Acceptance
from devrun.results.history import StoredBaseline
from devrun.results.origin import Origin
from devrun.results.rows import RowSet


class NightMatrix:
    """Cases and series are known by their row in the arrays. Columns are nights, and the last is tonight."""

    def __init__(self, tonight: RowSet, baseline: StoredBaseline, rules: Rules, scope: Scope | None) -> None:
        self.rules = rules
        self.table = table = Table(tonight, rules, scope)
        self.damaged = [damage.message for damage in tonight.damage]
        for night in baseline.nights:
            self.damaged += [damage.message for damage in night.damage]
            if night.rows:
                table.add_history(night)
        entries = []
        for entry in baseline.accepted:
            if case := table.case_number(Case.of_acceptance(entry)):
                series = entry.metric and table.series_number(case, entry.metric, rules.role(entry.metric), entry.seed)
                entries.append((entry, case, series or None))
        self.nights, self.states, self.values = table.finish()
        self.cases, self.series, self.roles = list(table.cases), list(table.series), table.roles
        self.series_of_case: dict[int, list[int]] = {}
        for number, key in enumerate(self.series):
            self.series_of_case.setdefault(key.case, []).append(number)

        self.accepted: dict[int, list[Acceptance]] = {}
        self._accepted_params: dict[int, dict[str, Any]] = {}
        self._case_starts = np.zeros(len(self.cases), int)
        self._starts = np.zeros(len(self.series), int)
        accepted_values = np.full(len(self.series), np.nan)
        orders = [night.order for night in self.nights[:-1]]
        for entry, case, series in entries:
            self._apply(entry, case, series, bisect.bisect_right(orders, entry.after.order), accepted_values)

        role_names = np.array([role.value for role in self.roles])
        self.costs = costs_of(self.values, role_names)
        past = np.arange(len(self.nights) - 1)
        counted = np.where(past >= self._starts[:, None], self.costs[:, :-1], np.nan)
        self.since_accepted = np.hstack([costs_of(accepted_values[:, None], role_names), counted])
        """The accepted level, if there is one, then the cost on each night after it."""
        self.has_level: list[bool] = (~np.isnan(self.since_accepted)).any(axis=1).tolist()
        known = (np.isin(self.states[:, :-1], (PASSED, FAILED)) & (past >= self._case_starts[:, None])).any(axis=1)
        self.known_cases = {*np.flatnonzero(known).tolist(), *self._accepted_params}
        self.known_cases.update(key.case for key, held in zip(self.series, self.has_level, strict=True) if held)

    def _apply(self, entry: Acceptance, case: int, series: int | None, start: int, values: NDArray[np.float64]) -> None:
        if series is None:
            restarted = self.series_of_case.get(case, [])
            self._case_starts[case] = start
            self._accepted_params.pop(case, None)
            if entry.params is not None:
                self._accepted_params[case] = entry.params
        elif entry.value is None:
            restarted = [number for number in self.series_of_case[case] if self.series[number].metric == entry.metric]
        else:
            restarted = [series]
            self.accepted.setdefault(series, []).append(entry)
        self._starts[restarted] = start
        values[restarted] = np.nan if entry.value is None else entry.value

    def tonight(self, state: int) -> set[int]:
        return set(np.flatnonzero(self.states[:, -1] == state).tolist())

    def params(self, case: int) -> dict[str, Any]:
        """Tonight's, or else the last that were seen."""
        rows = self.table.tonight_rows.get(case) or [self.table.last_rows.get(case, {})]
        return cases.params_of(rows[-1], self.rules)

    def changed_params(self, case: int) -> dict[str, tuple[Any, Any]]:
        """Old and new values. A key that differs from night to night, such as a duration, does not define the case."""
        first, second, last = (
            rows.get(case, {}) for rows in (self.table.first_rows, self.table.second_rows, self.table.last_rows)
        )
        defined = self._accepted_params.get(case, first) if case in self.known_cases else {}
        changes = {}
        for key, new in self.params(case).items():
            old = defined.get(key, new)
            varies = first.get(key) != second.get(key) and last.get(key) != new if second else isinstance(new, float)
            if old != new and not varies:
                changes[key] = (old, new)
        return changes

    def unknown_numbers(self, case: int) -> list[str]:
        """Keys that look like measurements, since they differ from the last night's, but have no metric's name."""
        last = self.table.last_rows.get(case, {})
        return [key for key, new in self.params(case).items() if isinstance(new, float) and last.get(key, new) != new]

    def case_went_bad(self, case: int) -> tuple[Origin | None, Origin | None]:
        """The first of the bad nights that end tonight, if it was before tonight, and the last good night."""
        states = self.states[case]
        return self.around(states == PASSED, states != ABSENT if states[-1] != ABSENT else None)

    def around(
        self, good: NDArray[np.bool_], present: NDArray[np.bool_] | None = None
    ) -> tuple[Origin | None, Origin | None]:
        """As `case_went_bad`. Only nights that are `present` can be bad: the others belong to other shards."""
        last_good = int(np.flatnonzero(good[:-1]).max(initial=-1))
        later = (night for night in range(last_good + 1, len(self.nights) - 1) if present is None or present[night])
        since = next(later, None)
        return None if since is None else self.nights[since], self.nights[last_good] if last_good >= 0 else None
