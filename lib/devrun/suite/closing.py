"""The end of a night: its colour, its files and its place in the history."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from devrun.results import history
from devrun.results.folder import RECORD, ROWS
from devrun.results.night import Problem, Shard, SuiteNight, Weight, write_suite_night
from devrun.results.origin import Origin
from devrun.results.record import Verdict
from devrun.results.rows import RowSet, origin_of_run
from devrun.suite import changes, gating, logbook
from devrun.suite.dispatch import Desk
from devrun.suite.gating import Gated
from devrun.suite.journal import Cases, Purpose
from devrun.suite.ledger import Ledger
from devrun.suite.logbook import Logbook, Page
from devrun.suite.request import Request
from devrun.suite.tally import Tally
from devrun.wire import rows
from devrun.wire.files import replace_text
from devrun.wire.rows import Status


class Ending(NamedTuple):
    verdict: Verdict
    reason: str
    status: int | None
    """The exit status."""


UNDER_WAY = Ending(Verdict.RUNNING, "the night has not finished", None)


def run_record(ledger: Ledger) -> dict[str, Any]:
    opening = ledger.opened.record
    return {**opening, "cards": list(ledger.cards.values()), "versions": opening["versions"] | ledger.versions}


def origin_of(ledger: Ledger) -> Origin:
    return replace(origin_of_run(run_record(ledger)), verdict=None)


def describe(request: Request, ledger: Ledger, tally: Tally) -> SuiteNight:
    """The night so far, before the gate."""
    opened, planned, origin = ledger.opened, ledger.planned, origin_of(ledger)
    return SuiteNight(
        opened.suite,
        origin,
        UNDER_WAY.verdict,
        UNDER_WAY.reason,
        host=opened.record["host"],
        duration_s=round(time.time() - origin.order[0], 1),
        cards=list(ledger.cards.values()),
        # A rerun is whole in itself, whichever shard it repeats.
        shard=Shard() if opened.rerun_of else request.shard,
        plan=planned.plan if planned else "",
        planned_in_all=planned.in_all if planned else 0,
        rerun_of=opened.rerun_of,
        cases=tally.cases,
        history=str(request.history),
    )


def conclude(
    request: Request,
    ledger: Ledger,
    tally: Tally,
    gated: Gated,
    book: Logbook,
    troubles: Sequence[Problem],
    cut_short: Ending | None,
) -> tuple[SuiteNight, Ending]:
    """Gives the night its colour, and adds it to the history unless it was cut short or is a rerun."""
    night = describe(request, ledger, tally)
    problems = [*tally.problems, *gated.problems, *_unlisted(ledger), *ledger.troubles, *troubles]
    notes = [*tally.notes, *book.unreadable]
    counts = not cut_short and not night.rerun_of
    passed = [(case.probe, case.case) for case in tally.cases if case.status is Status.PASS]
    # Failures alone would pass for a baseline on the next night, with nothing in it to compare.
    baseline_rows = tally.rows if passed or not gated.all_new else []
    if request.require_baseline and gated.lacks_baseline and not cut_short:
        # Not recorded either: the next night would be green against a baseline that nobody chose.
        counts = False
        problems.append(gating.baseline_problem(f"there is no baseline in {request.history}, and one is required"))
    elif gated.all_new and not cut_short:
        recorded = "; those that passed tonight become it" if counts and passed else ""
        notes.insert(0, f"nothing was gated: these cases have no baseline{recorded}")
    if ledger.planned and not tally.cases and not any(problem.weight is Weight.RED for problem in problems):
        why = f": the suite has fewer than {night.shard.of}" * (night.shard.of > 1)
        problems.append(Problem(None, None, None, "suite", f"there was no case to run{why}"))

    pages = [page for page in book.pages if page.origin.order < night.origin.order]
    previous = next((page for page in pages if page.shard == request.shard), None)
    problems = changes.dated(list({problem[:5]: problem for problem in problems}.values()), pages, request.shard)
    fixed = changes.fixed(problems, passed, pages)
    night = night._replace(
        problems=problems,
        fixed=[problem for problem in fixed if gated.judgement or not problem.metric]
        + (changes.fixed_outside_cases(problems, previous) if previous and counts else []),
        notes=notes,
        gate=gating.for_drawing(gated.judgement) if gated.judgement else None,
        previous=previous.origin if previous else None,
        last_green=previous.last_green if previous else None,
    )
    if counts:
        try:
            if baseline_rows:
                history.record_night(request.history, RowSet(baseline_rows, night.origin))
            _add_to_logbook(request, ledger, night, book)
        except OSError as error:
            failure = gating.baseline_problem(f"tonight could not be added to {request.history}: {error.strerror}")
            night = night._replace(problems=[*problems, failure])
    ending = cut_short or _colour(night.problems)
    return night._replace(verdict=ending.verdict, reason=ending.reason), ending


def save(desk: Desk, night: SuiteNight, tally: Tally, status: int | None) -> None:
    attempts = [attempt for case in night.cases for attempt in (case.with_watcher, case.attempt) if attempt]
    findings = {rows.dumps(finding): finding for attempt in attempts for finding in attempt.findings}
    record = run_record(desk.ledger) | {
        "verdict": night.verdict.value,
        "verdict_before_gate": _before_gate(night).value,
        "reason": night.reason,
        "exit_code": status,
        "duration_s": None if status is None else night.duration_s,
        "findings": list(findings.values()),
        "elsewhere": desk.ledger.planned.elsewhere if desk.ledger.planned else {},
    }
    replace_text(desk.folder / ROWS, "".join(rows.dumps(row) + "\n" for row in tally.rows), durable=True)
    write_suite_night(desk.folder, night)
    replace_text(desk.folder / RECORD, rows.dumps(record, indent=1) + "\n", durable=True)


def _unlisted(ledger: Ledger) -> list[Problem]:
    return [
        Problem(probe, None, None, "probe", outcome.rows[0]["error"], outcome.blame, run=outcome.attempt.run)
        for (probe, _), outcome in ledger.outcomes[Purpose.LIST].items()
        if outcome.attempt
    ]


def _colour(problems: Sequence[Problem]) -> Ending:
    red = [problem for problem in problems if problem.weight is Weight.RED]
    if not red:
        return Ending(Verdict.PASS, "the night is green", 0)
    first = " ".join(filter(None, dict.fromkeys(red[0][:3])))
    more = f" (and {len(red) - 1} more)" if red[1:] else ""
    return Ending(Verdict.FAIL, f"{first}{': ' * bool(first)}{red[0].message}{more}", 1)


def _before_gate(night: SuiteNight) -> Verdict:
    """What `devrun gate` takes the run's verdict to be: it judges the rows for itself."""
    if night.verdict is not Verdict.FAIL:
        return night.verdict
    own = {"probe", "suite", *(status.value for status in Status)}
    failed = any(problem.weight is Weight.RED and problem.kind in own for problem in night.problems)
    return Verdict.FAIL if failed else Verdict.PASS


def _add_to_logbook(request: Request, ledger: Ledger, night: SuiteNight, book: Logbook) -> None:
    seconds: dict[str, dict[str, float]] = {}
    passed: Cases = {}
    for case in night.cases:
        if case.duration_s is not None:
            seconds.setdefault(case.probe, {})[case.case] = case.duration_s
        if case.status is Status.PASS:
            passed.setdefault(case.probe, []).append(case.case)
    last_green = night.origin if _colour(night.problems).status == 0 else night.last_green
    identity = (request.shard, ledger.opened.label, ledger.planned.basis if ledger.planned else None)
    page = Page(night.origin, time.time(), *identity, seconds, passed, night.problems, last_green)
    logbook.add_page(request.history, page, book.pages)
