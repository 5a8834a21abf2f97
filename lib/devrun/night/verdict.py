"""The end of a night: its colour, which is decided here once, its place in the history, and its files."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from devrun.night import changes, gating, summaries
from devrun.night.cases import CountedCases
from devrun.night.gating import GatedNight
from devrun.night.model import Cases, Night, Problem, ProblemKind, write_night
from devrun.night.state import NightState
from devrun.night.summaries import NightSummary
from devrun.results import history
from devrun.results.folder import ROWS, write_run
from devrun.results.record import Verdict
from devrun.results.rows import RowSet
from devrun.wire import rows
from devrun.wire.files import replace_text
from devrun.wire.rows import Row, Status


class CutShort(NamedTuple):
    verdict: Verdict
    reason: str
    status: int
    """The exit status."""


def conclude(
    state: NightState,
    counted: CountedCases,
    gated: GatedNight,
    troubles: Sequence[Problem],
    baseline: Path,
    *,
    require_baseline: bool,
    cut_short: CutShort | None,
) -> Night:
    """Gives the night its colour, and adds it to the history unless it was cut short or is a rerun."""
    night = replace(state.so_far(), cases=counted.cases, history=str(baseline), suspects=list(gated.suspects))
    past = summaries.read_past(baseline, state.opened.record.target, night.origin.name)
    problems = [*counted.problems, *gated.problems, *state.troubles, *troubles]
    counts = not cut_short and not night.rerun_of
    passed = [case.key for case in counted.cases if case.status is Status.PASS]
    if require_baseline and gated.lacks_baseline and not cut_short:
        # Not recorded either: the next night would be green against a baseline that nobody chose.
        counts = False
        lack = "there is no baseline in {}" if gated.all_new else "the baseline in {} has nothing to compare with"
        problems.append(gating.baseline_problem(f"{lack.format(baseline)}, and one is required"))
    elif gated.all_new and not cut_short:
        recorded = "; those that passed tonight become it" if counts and passed else ""
        night = replace(night, why_not_gated=f"these cases have no baseline{recorded}")
    if state.planned and not counted.cases and not any(problem.is_red for problem in problems):
        why = f": the suite has fewer than {night.shard.of}" * (night.shard.of > 1)
        problems.append(Problem(ProblemKind.SUITE, f"there was no case to run{why}"))

    earlier = [summary for summary in past.summaries if summary.origin.order < night.origin.order]
    previous = next((summary for summary in earlier if summary.shard == state.opened.part), None)
    distinct = {(problem.subject, problem.kind, problem.message): problem for problem in problems}
    problems = changes.dated(list(distinct.values()), earlier, state.opened.part)
    fixed = changes.without_accepted(changes.fixed([*problems, *gated.suspects], passed, earlier), gated.accepted)
    night = replace(
        night,
        problems=problems,
        fixed=[problem for problem in fixed if gated.judgement or not problem.metric]
        + (changes.fixed_outside_cases(problems, previous) if previous and counts else []),
        notes=[*counted.notes, *past.unreadable],
        gate=gating.record_of(gated.judgement) if gated.judgement else None,
        previous=previous.origin if previous else None,
        last_green=previous.last_green if previous else None,
    )
    if counts:
        try:
            # Failures alone would pass for a baseline on the next night, with nothing in it to compare.
            if counted.rows and (passed or not gated.all_new):
                history.record_night(baseline, RowSet(counted.rows, night.origin))
            summaries.add_summary(baseline, _summary(night, state), past.summaries)
        except OSError as error:
            failure = gating.baseline_problem(f"tonight could not be added to {baseline}: {error.strerror}")
            night = replace(night, problems=[*problems, failure])
    return replace(night, verdict=cut_short.verdict, reason=cut_short.reason) if cut_short else _coloured(night)


def save(folder: Path, night: Night, state: NightState, kept_rows: Sequence[Row], status: int | None) -> None:
    attempts = [attempt for case in night.cases for attempt in (case.with_watcher, case.attempt) if attempt]
    run = replace(
        state.run,
        verdict=night.verdict,
        verdict_before_gate=_before_gate(night),
        reason=night.reason,
        exit_code=status,
        duration_s=None if status is None else night.duration_s,
        findings=list(dict.fromkeys(finding for attempt in attempts for finding in attempt.findings)),
    )
    replace_text(folder / ROWS, "".join(rows.dumps(row) + "\n" for row in kept_rows), durable=True)
    write_night(folder, night)
    write_run(folder, run, durable=True)


def _coloured(night: Night) -> Night:
    red = [problem for problem in night.problems if problem.is_red]
    if not red:
        return replace(night, verdict=Verdict.PASS, reason="the night is green")
    first = ": ".join(filter(None, (red[0].subject, red[0].message)))
    return replace(night, verdict=Verdict.FAIL, reason=first + (f" (and {len(red) - 1} more)" if red[1:] else ""))


def _before_gate(night: Night) -> Verdict:
    """A night that only the gate turned red must be able to pass once its levels are accepted."""
    if night.verdict is not Verdict.FAIL:
        return night.verdict
    own = (
        problem for problem in night.problems if not (problem.kind.is_from_gate or problem.kind is ProblemKind.BASELINE)
    )
    return Verdict.FAIL if any(problem.is_red for problem in own) else Verdict.PASS


def _summary(night: Night, state: NightState) -> NightSummary:
    seconds: dict[str, dict[str, float]] = {}
    passed: Cases = {}
    for case in night.cases:
        if case.duration_s is not None:
            seconds.setdefault(case.probe, {})[case.case] = case.duration_s
        if case.status is Status.PASS:
            passed.setdefault(case.probe, []).append(case.case)
    return NightSummary(
        night.origin,
        ended=night.origin.position_s + max(0, time.time() - night.origin.start_s),
        shard=state.opened.part,
        label=state.opened.label,
        basis=state.planned.basis if state.planned else None,
        seconds=seconds,
        passed=passed,
        problems=night.problems,
        last_green=night.last_green if any(problem.is_red for problem in night.problems) else night.origin,
    )
