"""A night's cases and rows as they count, after second measurements and known failures."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from devrun.errors import did_you_mean
from devrun.night.journal import Purpose
from devrun.night.model import (
    Blame,
    CaseKey,
    CaseResult,
    KnownFailure,
    KnownFailureRule,
    Problem,
    ProblemKind,
    Severity,
)
from devrun.night.outcomes import NO_RESULT, CaseOutcome, without_result
from devrun.night.state import NightState
from devrun.results.signature import Signature, signature_of
from devrun.wire.rows import Row, Status, not_finite, reason_of, status_of

SlowMetrics = Mapping[CaseKey, Sequence[str]]
"""The metrics that looked slower, by the probe and case of their row."""


class CountedCases(NamedTuple):
    rows: list[Row]
    cases: list[CaseResult]
    problems: list[Problem]
    """One for each case that failed."""
    notes: list[str]


def count(
    state: NightState, known: Sequence[KnownFailureRule], slow: SlowMetrics, why_not_run: Callable[[str], str]
) -> CountedCases:
    counted = CountedCases([], [], [], [])
    today = datetime.date.fromisoformat(str(state.opened.record.started)[:10])
    planned = state.planned.cases if state.planned else state.listed
    for key in ((probe, case) for probe, cases in planned.items() for case in cases):
        first = state.outcomes[Purpose.RUN].get(key)
        first = first or CaseOutcome([without_result(*key, Status.NOT_RUN, why_not_run(key[0]))], blame=Blame.MACHINE)
        again = state.outcomes[Purpose.MEASURE_AGAIN].get(key)
        outcome = _after_second_measurement(first, again, slow)
        counted.rows.extend(outcome.rows)
        repeated = {row["case"] for row in again.rows if status_of(row) is Status.PASS} if again else ()
        for case in _cases(key, outcome, state):
            if again and again.status is Status.PASS and case.key in slow and case.case in repeated:
                case = replace(case, measured_again=again.attempt)
            if case.status.is_failure:
                case = replace(case, known=_known(case, known, today))
                counted.problems.append(problem_of(case, outcome.blame))
            counted.cases.append(case)
    counted.notes.extend(_idle_rules(known, counted.cases, state))
    return counted


def problem_of(case: CaseResult, blame: Blame) -> Problem:
    message = case.reason.strip().partition("\n")[0] or case.status.value
    if case.with_watcher and case.with_watcher.status is Status.PASS:
        message += "; it passed when run again with the watcher"
    if case.known and case.known.expired:
        message += f"; as a known failure it expired on {case.known.expires}"
    weight = Severity.KNOWN if case.known and not case.known.expired else Severity.RED
    run = case.attempt.run if case.attempt else None
    problem = Problem(ProblemKind(case.status.value), message, *case.key, blame=blame, weight=weight, run=run)
    return (
        problem if blame is Blame.MACHINE or case.status in NO_RESULT else replace(problem, signature=_signature(case))
    )


def _signature(case: CaseResult) -> Signature:
    """The run with the watcher names the kernel, if it ended as the first did."""
    attempts = (each for each in (case.with_watcher, case.attempt) if each and each.status is case.status)
    findings = next((attempt.findings for attempt in attempts if attempt.findings), [])
    return signature_of(case.row | {"status": case.status.value}, findings)


def _after_second_measurement(first: CaseOutcome, again: CaseOutcome | None, slow: SlowMetrics) -> CaseOutcome:
    """Only what was slow is replaced. Nothing else gets a second chance to pass, or to be slow by chance."""
    if again is None or again.status in (*NO_RESULT, Status.SKIPPED):
        return first
    if again.status.is_failure:
        return again if first.status is Status.PASS else first
    later: dict[str, list[Row]] = {}
    for row in again.rows:
        later.setdefault(row["case"], []).append(row)
    rows = []
    for row in first.rows:
        second = later[row["case"]].pop(0) if later.get(row["case"]) else row
        metrics = [name for name in slow.get((row["probe"], row["case"]), ()) if second.get(name) is not None]
        merged = row | {metric: second[metric] for metric in metrics}
        if isinstance(row.get("samples"), dict) and isinstance(second.get("samples"), dict):
            merged["samples"] = row["samples"] | {name: second["samples"].get(name) for name in metrics}
        went_wrong = status_of(row) is Status.PASS and (status_of(second).is_failure or not_finite(second))
        rows.append(second if went_wrong and second is not row else merged)
    # A failure that only the second run printed is a failure all the same.
    return first._replace(rows=[*rows, *(row for left in later.values() for row in left if status_of(row).is_failure)])


def _cases(key: CaseKey, outcome: CaseOutcome, state: NightState) -> Iterator[CaseResult]:
    probe, planned_case = key
    by_case: dict[str, Row] = {}
    for row in outcome.rows:
        if not status_of(by_case.setdefault(row["case"], row)).is_failure:
            by_case[row["case"]] = row
    watched = state.outcomes[Purpose.WATCH].get(key)
    for name, row in by_case.items():
        status = status_of(row)
        case = CaseResult(probe, name, status, "" if status is Status.PASS else reason_of(row), row=row)
        if name == planned_case:
            with_watcher = watched.attempt if watched else None
            yield replace(case, duration_s=outcome.seconds, attempt=outcome.attempt, with_watcher=with_watcher)
        else:
            yield replace(case, attempt=outcome.attempt and replace(outcome.attempt, status=status, findings=[]))


def _known(case: CaseResult, rules: Sequence[KnownFailureRule], today: datetime.date) -> KnownFailure | None:
    covering = [rule for rule in rules if rule.covers(case.probe, case.case)]
    if not covering or case.status in NO_RESULT:
        return None
    rule = max(covering, key=lambda rule: rule.expires)
    return KnownFailure(rule.reason, rule.expires.isoformat(), rule.expires < today)


def _idle_rules(rules: Sequence[KnownFailureRule], cases: Sequence[CaseResult], state: NightState) -> Iterator[str]:
    for rule in rules:
        what = f"the known failure {rule.name} {rule.case}".removesuffix(" *")
        statuses = {case.status for case in cases if rule.covers(case.probe, case.case)}
        listed = state.listed.get(rule.name, []) if state.has_cases[rule.name] else []
        if statuses == {Status.PASS}:
            yield f"{what} passed; if it is fixed, take it out of the suite file"
        elif listed and not any(rule.covers(rule.name, case) for case in listed):
            yield f"{what} matches no case; {did_you_mean(rule.case, listed)[:300]}"
