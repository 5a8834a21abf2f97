"""A night before the gate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from devrun.errors import UserError
from devrun.gate.findings import HOW_TO_SETTLE, GateFinding, GateKind, GateVerdict, Judgement
from devrun.gate.rules import Rules
from devrun.night import outcomes
from devrun.night.cases import CountedCases, SlowMetrics
from devrun.night.journal import Purpose
from devrun.night.model import (
    SLOWDOWNS,
    Blame,
    CaseKey,
    GateRecord,
    GateSummary,
    Improvement,
    MetricHistory,
    Problem,
    ProblemKind,
    Severity,
    UngatedMetric,
)
from devrun.night.state import NightState
from devrun.results.accepted import Acceptance
from devrun.results.folder import locate, read_run
from devrun.results.history import load_baseline
from devrun.results.origin import Origin
from devrun.results.rows import RowSet, read_rows
from devrun.wire.rows import Status

_NIGHTS_DRAWN = 90


class GatedNight(NamedTuple):
    judgement: Judgement | None
    """None if the baseline cannot be read."""
    problems: list[Problem]
    suspects: Sequence[Problem] = ()
    accepted: Sequence[Acceptance] = ()
    all_new: bool = False
    """The baseline knows none of tonight's cases."""

    @property
    def slow(self) -> SlowMetrics:
        found: dict[CaseKey, list[str]] = {}
        for problem in (*self.problems, *self.suspects):
            if problem.kind in SLOWDOWNS and problem.probe and problem.case and problem.metric:
                found.setdefault((problem.probe, problem.case), []).append(problem.metric)
        return found

    @property
    def lacks_baseline(self) -> bool:
        if self.judgement is None or not self.all_new:
            return self.judgement is not None and self.judgement.verdict is GateVerdict.NO_BASELINE
        # A shard may happen to hold only new cases, so an earlier night of the same kind is enough.
        *past, tonight = self.judgement.nights
        return not any(_kind(night) == _kind(tonight) for night in past)


def gate(counted: CountedCases, state: NightState, history: Path, slow: SlowMetrics) -> GatedNight:
    """`slow` is what was to be measured again."""
    # numpy and scipy: every worker forked after this import pays for their pages.
    from devrun.gate.judge import judge

    tonight = RowSet(counted.rows, state.origin)
    confirmed = {(*case.key, metric) for case in counted.cases if case.measured_again for metric in slow[case.key]}
    try:
        baseline = load_baseline(history, tonight)
        judgement = judge(tonight, baseline, state.rules, only=_scope(counted, state), confirmed=confirmed)
    except (UserError, OSError) as error:
        return GatedNight(None, [baseline_problem(f"the baseline cannot be read, so nothing was gated: {error}")])
    runs = {case.key: case.attempt.run for case in counted.cases if case.attempt}
    failed = {case.key for case in counted.cases if case.status.is_failure}

    def as_problem(found: GateFinding) -> Problem:
        probe, case = found.probe or "", found.case or ""
        run = runs.get((probe, case)) or runs.get((probe, probe))
        problem = Problem(ProblemKind(found.kind.value), found.message, found.probe, found.case, found.metric)
        return replace(problem, since=found.since, last_good=found.last_good, run=run)

    # What failed is among the counted cases already.
    problems = [
        as_problem(found)
        for found in judgement.findings
        if not (
            found.kind in (GateKind.FAILED, GateKind.BAD_RUN)
            or (found.kind.is_failure and (found.probe, found.case) in failed)
        )
    ]
    problems += [baseline_problem(f"the baseline is damaged: {damage}") for damage in judgement.damaged]
    suspects = [replace(as_problem(found), weight=Severity.WARNING) for found in judgement.suspects]
    new = {(case.probe, case.name) for case in judgement.new_cases}
    all_new = bool(new) and all(case.key in new for case in counted.cases if case.status is not Status.SKIPPED)
    return GatedNight(judgement, problems, suspects, baseline.accepted, all_new)


def as_entry(results: Path, rules: Rules, *, entry: str, is_probe: bool) -> RowSet:
    """A plain run, with its rows named as a night names those of that entry, so that it meets the suite's history."""
    run, stored = read_run(locate(results)), read_rows(results)
    if is_probe:
        rows = [outcomes.under_entry(entry, str(row.get("case")), row, run) for row in stored.rows]
    else:
        rows = outcomes.rows_of_command(entry, run, stored.rows, rules)
    return replace(stored, rows=rows, planned=[], probes=frozenset({entry}))


def baseline_problem(message: str) -> Problem:
    return Problem(ProblemKind.BASELINE, message, blame=Blame.MACHINE)


def record_of(judgement: Judgement) -> GateRecord:
    series = []
    for each in judgement.series:
        points = [(night, value) for night, value in enumerate(each.values.tolist()) if value == value]
        names = (each.subject.probe or "", each.subject.name, each.metric, each.role.value)
        series.append(MetricHistory(*names, each.level, each.band, points[-_NIGHTS_DRAWN:], list(each.accepted)))
    summary = GateSummary(
        judgement.compared,
        [Improvement(found.probe, found.case, found.metric, found.message) for found in judgement.improvements],
        [UngatedMetric(metric.reason) for metric in judgement.not_gated],
        [note for note in judgement.notes if note != HOW_TO_SETTLE],  # a night measures again by itself
    )
    return GateRecord(summary, judgement.nights, series)


def _kind(night: Origin) -> tuple[object, ...]:
    return night.target, night.target_variant, night.board, night.watcher


def _scope(counted: CountedCases, state: NightState) -> Callable[[str | None, str], bool]:
    """What has a row tonight, and what this night has to miss if it has none."""
    present = {case.key for case in counted.cases}
    elsewhere = state.planned.elsewhere if state.planned else dict.fromkeys(state.has_cases)
    others = {probe: None if cases is None else set(cases) for probe, cases in elsewhere.items()}
    # A case that has left the suite belongs to no shard, so the first one answers for it.
    answers_for_strays = state.opened.part.number == 1

    def covers(probe: str | None, case: str) -> bool:
        name = probe or ""
        if (name, case) in present:
            return True
        if state.has_cases.get(name) is False:
            outcome = state.outcomes[Purpose.RUN].get((name, name))
            return outcome is not None and outcome.status is Status.PASS
        theirs = others.get(name, set())
        return answers_for_strays and theirs is not None and case not in theirs

    return covers
