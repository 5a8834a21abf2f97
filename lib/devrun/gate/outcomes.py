"""The findings that need no statistics: what failed, what is missing, and what is not what it claims to be."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from devrun.gate import cases
from devrun.gate.cases import Case
from devrun.gate.findings import GateFinding, GateKind
from devrun.gate.matrix import NightMatrix
from devrun.gate.rules import NUMBERS, SPEEDS, Role
from devrun.gate.table import ABSENT, FAILED, SKIPPED, Scope, is_number
from devrun.results.record import Verdict
from devrun.results.rows import RowSet
from devrun.wire.rows import (
    STATUS_WORDS,
    Row,
    Status,
    failed_checks,
    failing_keys,
    not_finite,
    reason_of,
    stated_status,
    status_of,
)

_EXPECTED = {
    Role.TIME: "a number above zero",
    Role.RATE: "a number above zero",
    Role.ERROR: "a number from zero up",
    Role.BIAS: "a number",
    Role.CORRELATION: "a number",
    Role.FLAG: "true or false",
}


def run_findings(tonight: RowSet, matrix: NightMatrix) -> Iterator[GateFinding]:
    origin = tonight.origin
    for damage in tonight.damage:
        if damage.hides_rows:
            yield GateFinding(GateKind.BAD_RUN, None, None, f"{damage.message}; a failed case may have been there")
    a_case_explains_it = origin.verdict == Verdict.FAIL and matrix.tonight(FAILED)
    if origin.ended_badly and not a_case_explains_it:
        ending = "has not finished" if origin.verdict == Verdict.RUNNING else f"ended as {origin.verdict}"
        yield GateFinding(
            GateKind.BAD_RUN, None, None, f"the run {ending}" + (f": {origin.reason}" if origin.reason else "")
        )
    elif not tonight.rows:
        yield GateFinding(GateKind.BAD_RUN, None, None, "the results hold no rows")


def cases_not_run(tonight: RowSet, matrix: NightMatrix, scope: Scope | None) -> Iterator[GateFinding]:
    names = {matrix.cases[case].name for case in matrix.table.tonight_rows}
    reported = {(matrix.cases[case].probe, matrix.cases[case].name) for case in matrix.tonight(FAILED)}
    for probe, name in tonight.planned:
        if name not in names and (scope is None or scope(probe, name)):
            reported.add((probe, name))
            planned = Case(probe, name, cases.conditions_of({}, tonight.origin))
            yield GateFinding(GateKind.FAILED, planned, None, "not_run: it was planned, and has no result")
    # A nightly job gives a case to whichever card is free, so one that ran on another type is not missing.
    skips = matrix.tonight(SKIPPED)
    ran = {_on_any_board(matrix.cases[case]) for case in matrix.table.tonight_rows.keys() - skips}
    skipped = {_on_any_board(matrix.cases[case]): matrix.table.tonight_rows[case][-1] for case in skips}
    for case in sorted(matrix.known_cases):
        subject = matrix.cases[case]
        if _on_any_board(subject) in ran or (subject.probe, subject.name) in reported:
            continue
        if row := skipped.get(_on_any_board(subject)):
            reason = reason_of(row).strip().partition("\n")[0] or "no reason given"
            kind, message = GateKind.SKIPPED, f"ran in the baseline, and is now skipped: {reason}"
        elif tonight.should_have(subject.probe, subject.name):
            kind, message = GateKind.MISSING_CASE, "in the baseline, but not in these results"
        else:
            continue
        since, last_good = matrix.case_went_bad(case)
        yield GateFinding(kind, subject, None, message, matrix.params(case), since=since, last_good=last_good)


def _on_any_board(case: Case) -> tuple[object, ...]:
    return case.probe, case.name, case.conditions._replace(board=None)


def case_findings(matrix: NightMatrix, case: int) -> list[GateFinding]:
    """For a case that ran tonight."""
    rows, subject = matrix.table.tonight_rows[case], matrix.cases[case]
    if matrix.states[case, -1] == FAILED:
        since, last_good = matrix.case_went_bad(case)
        failures = dict(failure for row in rows for failure in _failures(row, matrix))
        invalid_keys = {key for row in rows for key in not_finite(row)}
        return [
            GateFinding(
                GateKind.INVALID if metric in invalid_keys else GateKind.FAILED,
                subject,
                metric,
                message,
                matrix.params(case),
                since=since,
                last_good=last_good,
            )
            for metric, message in failures.items()
        ]
    rows = [row | not_finite(row) for row in rows]
    invalid = {
        key: f"is {_shown(row[key])}, and must be {_EXPECTED[role]}"
        for row in rows
        for key, role in cases.keys_by_role(tuple(row), matrix.rules).items()
        if not _is_valid(row[key], role, timed=subject.conditions.keeps_time)
    }
    found = [GateFinding(GateKind.INVALID, subject, key, message) for key, message in invalid.items()]
    if changes := matrix.changed_params(case):
        listed = ", ".join(f"{key} from {_shown(old)} to {_shown(new)}" for key, (old, new) in changes.items())
        found.append(GateFinding(GateKind.CHANGED, subject, None, f"its parameters changed: {listed}"))
    else:
        found += _missing_metrics(matrix, case, rows)
    return [finding._replace(params=matrix.params(case)) for finding in found]


def _failures(row: Row, matrix: NightMatrix) -> list[tuple[str | None, str]]:
    keys: list[tuple[str | None, str]] = [*failing_keys(row, matrix.rules.ignore).items()]
    status = status_of(row, matrix.rules.ignore)
    if not status.is_failure or (keys and status is Status.FAIL):
        return keys
    cause = str(row.get("error") or ", ".join(failed_checks(row))).strip().partition("\n")[0]
    said = stated_status(row) if STATUS_WORDS.get(stated_status(row) or "pass") is not Status.PASS else status.value
    return [(None, f"{said}: {cause}" if cause else str(said)), *keys]


def _is_valid(value: Any, role: Role, *, timed: bool) -> bool:
    # Scripts also put the text of tt-metal's comparison under `pcc`.
    if value is None or (role in SPEEDS and not timed) or role is Role.CORRELATION:
        return True
    if role is Role.FLAG:
        return isinstance(value, bool)
    if role in NUMBERS:
        return is_number(value) and (role is Role.BIAS or value > 0 or (value == 0 and role is Role.ERROR))
    return True


def _missing_metrics(matrix: NightMatrix, case: int, rows: list[Row]) -> list[GateFinding]:
    subject, found = matrix.cases[case], {}
    for series in matrix.series_of_case.get(case, ()):
        metric, role = matrix.series[series].metric, matrix.roles[series]
        expected = (
            matrix.has_level[series] and role in _EXPECTED and (role not in SPEEDS or subject.conditions.keeps_time)
        )
        if expected and all(row.get(metric) is None for row in rows):
            since, last_good = matrix.around(~np.isnan(matrix.values[series]), matrix.states[case] != ABSENT)
            was, now = "true" if role is Role.FLAG else "measured", "null" if metric in rows[-1] else "absent"
            message = f"was {was}, and is now {now}"
            found[metric] = GateFinding(
                GateKind.MISSING_METRIC, subject, metric, message, since=since, last_good=last_good
            )
    return list(found.values())


def _shown(value: object) -> str:
    return str(value) if value in ("NaN", "Infinity", "-Infinity") else json.dumps(value)[:80]
