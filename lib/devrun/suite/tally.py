"""A night's cases and rows as they count, after second measurements and known failures."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from devrun.errors import did_you_mean
from devrun.results.night import Blame, CaseResult, KnownFailure, Problem, Weight
from devrun.suite import outcomes
from devrun.suite.file import Excuse
from devrun.suite.journal import Purpose
from devrun.suite.ledger import Key, Ledger
from devrun.suite.outcomes import NO_RESULT, Outcome
from devrun.wire.rows import Row, Status

Suspects = Mapping[Key, Sequence[str]]
"""The metrics that looked slower, by the probe and case of their row."""


class Tally(NamedTuple):
    rows: list[Row]
    cases: list[CaseResult]
    problems: list[Problem]
    """One for each case that did not pass."""
    notes: list[str]


def count(ledger: Ledger, excuses: Sequence[Excuse], suspects: Suspects, why_not_run: str) -> Tally:
    tally = Tally([], [], [], [])
    today = datetime.date.fromisoformat(ledger.opened.record["started"][:10])
    for key in planned_keys(ledger):
        first = ledger.outcomes[Purpose.RUN].get(key)
        first = first or Outcome([outcomes.without_result(*key, Status.NOT_RUN, why_not_run)], blame=Blame.MACHINE)
        again = ledger.outcomes[Purpose.MEASURE_AGAIN].get(key)
        outcome = _after_second_measurement(first, again, suspects)
        tally.rows.extend(outcome.rows)
        for case in _cases(key, outcome, ledger):
            if again and (case.probe, case.case) in suspects:
                case = case._replace(measured_again=again.attempt)
            if case.status is not Status.PASS:
                case = case._replace(known=_known(case, excuses, today))
                tally.problems.append(_problem(case, outcome.blame))
            tally.cases.append(case)
    tally.notes.extend(_idle_excuses(excuses, tally.cases, ledger))
    return tally


def planned_keys(ledger: Ledger) -> list[Key]:
    planned = ledger.planned.cases if ledger.planned else ledger.listed
    return [(probe, case) for probe, cases in planned.items() for case in cases]


def _after_second_measurement(first: Outcome, again: Outcome | None, suspects: Suspects) -> Outcome:
    """Only what was suspect is replaced. Nothing else gets a second chance to pass, or to be slow by chance."""
    if again is None or again.status in NO_RESULT:
        return first
    if again.status is not Status.PASS:
        return again if first.status is Status.PASS else first
    later: dict[str, list[Row]] = {}
    for row in again.rows:
        later.setdefault(row["case"], []).append(row)
    rows = []
    for row in first.rows:
        second = later[row["case"]].pop(0) if later.get(row["case"]) else row
        metrics = [name for name in suspects.get((row["probe"], row["case"]), ()) if second.get(name) is not None]
        merged = row | {metric: second[metric] for metric in metrics}
        if isinstance(row.get("samples"), dict) and isinstance(second.get("samples"), dict):
            merged["samples"] = row["samples"] | {name: second["samples"].get(name) for name in metrics}
        rows.append(second if row["status"] == Status.PASS != second["status"] else merged)
    return first._replace(rows=rows)


def _cases(key: Key, outcome: Outcome, ledger: Ledger) -> Iterator[CaseResult]:
    by_case: dict[str, Row] = {}
    for row in outcome.rows:
        if by_case.setdefault(row["case"], row)["status"] == Status.PASS:
            by_case[row["case"]] = row
    watched = ledger.outcomes[Purpose.WATCH].get(key)
    for name, row in by_case.items():
        status = Status(row["status"])
        case = CaseResult(key[0], name, status, "" if status is Status.PASS else outcomes.reason_of(row, ledger.rules))
        if name == key[1]:
            with_watcher = watched.attempt if watched else None
            yield case._replace(row=row, duration_s=outcome.seconds, attempt=outcome.attempt, with_watcher=with_watcher)
        else:
            attempt = outcome.attempt and outcome.attempt._replace(status=status, findings=[])
            yield case._replace(row=row, attempt=attempt)


def _known(case: CaseResult, excuses: Sequence[Excuse], today: datetime.date) -> KnownFailure | None:
    covering = [excuse for excuse in excuses if excuse.covers(case.probe, case.case)]
    if not covering or case.status in NO_RESULT:
        return None
    excuse = max(covering, key=lambda excuse: excuse.expires)
    return KnownFailure(excuse.reason, excuse.expires.isoformat(), excuse.expires < today)


def _problem(case: CaseResult, blame: Blame) -> Problem:
    message = case.reason.strip().partition("\n")[0] or case.status.value
    if case.with_watcher and case.with_watcher.status is Status.PASS:
        message += "; it passed when run again with the watcher"
    if case.known and case.known.expired:
        message += f"; as a known failure it expired on {case.known.expires}"
    weight = Weight.KNOWN if case.known and not case.known.expired else Weight.RED
    run = case.attempt.run if case.attempt else None
    return Problem(case.probe, case.case, None, case.status.value, message, blame, weight, run=run)


def _idle_excuses(excuses: Sequence[Excuse], cases: Sequence[CaseResult], ledger: Ledger) -> Iterator[str]:
    for excuse in excuses:
        what = f"the known failure {excuse.name} {excuse.case}".removesuffix(" *")
        statuses = {case.status for case in cases if excuse.covers(case.probe, case.case)}
        listed = ledger.listed.get(excuse.name, []) if ledger.entries[excuse.name].has_cases else []
        if statuses == {Status.PASS}:
            yield f"{what} passed; if it is fixed, take it out of the suite file"
        elif listed and not any(excuse.covers(excuse.name, case) for case in listed):
            yield f"{what} matches no case; {did_you_mean(excuse.case, listed)[:300]}"
