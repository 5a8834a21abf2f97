"""The findings that need no statistics: what failed, what is missing, and what is not what it claims to be."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from devrun.gate import cases
from devrun.gate.cases import Case
from devrun.gate.findings import GateFinding, GateKind
from devrun.gate.history import History
from devrun.gate.rules import NUMBERS, SPEEDS, Role
from devrun.gate.table import ABSENT, FAILED, Scope, is_number
from devrun.results.record import Verdict
from devrun.results.rows import RowSet
from devrun.wire.rows import (
    STATUS_WORDS,
    Row,
    Status,
    failed_checks,
    failing_keys,
    not_finite,
    stated_status,
    status_of,
)

_EXPECTED = {
    Role.TIME: "a number above zero",
    Role.RATE: "a number above zero",
    Role.ERROR: "a number from zero up",
    Role.BIAS: "a number",
    Role.FLAG: "true or false",
}


def run_findings(tonight: RowSet, history: History) -> Iterator[GateFinding]:
    origin = tonight.origin
    for damage in tonight.damage:
        if damage.hides_rows:
            yield GateFinding(GateKind.BAD_RUN, None, None, f"{damage.message}; a failed case may have been there")
    a_case_explains_it = origin.verdict == Verdict.FAIL and (history.states[:, -1] == FAILED).any()
    if origin.ended_badly and not a_case_explains_it:
        ending = "has not finished" if origin.verdict == Verdict.RUNNING else f"ended as {origin.verdict}"
        yield GateFinding(
            GateKind.BAD_RUN, None, None, f"the run {ending}" + (f": {origin.reason}" if origin.reason else "")
        )
    elif not tonight.rows:
        yield GateFinding(GateKind.BAD_RUN, None, None, "the results hold no rows")


def missing_cases(tonight: RowSet, history: History, scope: Scope | None) -> Iterator[GateFinding]:
    present = [history.cases[case] for case in history.table.tonight_rows]
    names = {case.name for case in present}
    reported = {history.cases[case][:2] for case in np.flatnonzero(history.states[:, -1] == FAILED)}
    for probe, name in tonight.planned:
        if name not in names and (scope is None or scope(probe, name)):
            reported.add((probe, name))
            planned = Case(probe, name, cases.setting_of({}, tonight.origin))
            yield GateFinding(GateKind.FAILED, planned, None, "not_run: it was planned, and has no result")
    # A nightly job gives a case to whichever card is free, so one that ran on another type is not missing.
    ran = {_on_any_board(case) for case in present}
    for case in sorted(history.known_cases):
        subject = history.cases[case]
        if _on_any_board(subject) not in ran and subject[:2] not in reported and tonight.should_have(*subject[:2]):
            since, last_good = history.case_went_bad(case)
            message = "in the baseline, but not in these results"
            yield GateFinding(
                GateKind.MISSING_CASE, subject, None, message, history.params(case), since=since, last_good=last_good
            )


def _on_any_board(case: Case) -> tuple[object, ...]:
    return case.probe, case.name, case.setting.target, case.setting.watcher


def case_findings(history: History, case: int) -> list[GateFinding]:
    """For a case that has rows tonight."""
    rows, subject = history.table.tonight_rows[case], history.cases[case]
    if history.states[case, -1] == FAILED:
        since, last_good = history.case_went_bad(case)
        failures = dict(failure for row in rows for failure in _failures(row, history))
        invalid_keys = {key for row in rows for key in not_finite(row)}
        return [
            GateFinding(
                GateKind.INVALID if metric in invalid_keys else GateKind.FAILED,
                subject,
                metric,
                message,
                history.params(case),
                since=since,
                last_good=last_good,
            )
            for metric, message in failures.items()
        ]
    rows = [row | not_finite(row) for row in rows]
    invalid = {
        key: f"is {_shown(row[key])}, and must be {_EXPECTED[role]}"
        for row in rows
        for key, role in cases.keys_by_role(tuple(row), history.rules).items()
        if not _is_valid(row[key], role, timed=subject.setting.keeps_time)
    }
    found = [GateFinding(GateKind.INVALID, subject, key, message) for key, message in invalid.items()]
    if changes := history.changed_params(case):
        listed = ", ".join(f"{key} from {_shown(old)} to {_shown(new)}" for key, (old, new) in changes.items())
        found.append(GateFinding(GateKind.CHANGED, subject, None, f"its parameters changed: {listed}"))
    else:
        found += _missing_metrics(history, case, rows)
    return [finding._replace(params=history.params(case)) for finding in found]


def _failures(row: Row, history: History) -> list[tuple[str | None, str]]:
    keys: list[tuple[str | None, str]] = [*failing_keys(row, history.rules.ignore).items()]
    status = status_of(row, history.rules.ignore)
    if not status.is_failure or (keys and status is Status.FAIL):
        return keys
    cause = str(row.get("error") or ", ".join(failed_checks(row))).strip().partition("\n")[0]
    said = stated_status(row) if STATUS_WORDS.get(stated_status(row) or "pass") is not Status.PASS else status.value
    return [(None, f"{said}: {cause}" if cause else str(said)), *keys]


def _is_valid(value: Any, role: Role, *, timed: bool) -> bool:
    if value is None or (role in SPEEDS and not timed):
        return True
    if role is Role.FLAG:
        return isinstance(value, bool)
    if role in NUMBERS:
        return is_number(value) and (role is Role.BIAS or value > 0 or (value == 0 and role is Role.ERROR))
    return True


def _missing_metrics(history: History, case: int, rows: list[Row]) -> list[GateFinding]:
    subject, found = history.cases[case], {}
    for series in history.series_of_case.get(case, ()):
        metric, role = history.series[series].metric, history.roles[series]
        expected = (
            history.has_level[series] and role in _EXPECTED and (role not in SPEEDS or subject.setting.keeps_time)
        )
        if expected and all(row.get(metric) is None for row in rows):
            since, last_good = history.around(~np.isnan(history.values[series]), history.states[case] != ABSENT)
            was, now = "true" if role is Role.FLAG else "measured", "null" if metric in rows[-1] else "absent"
            message = f"was {was}, and is now {now}"
            found[metric] = GateFinding(
                GateKind.MISSING_METRIC, subject, metric, message, since=since, last_good=last_good
            )
    return list(found.values())


def _shown(value: object) -> str:
    return str(value) if value in ("NaN", "Infinity", "-Infinity") else json.dumps(value)[:80]
