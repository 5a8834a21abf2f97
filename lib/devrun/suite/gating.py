"""A night before the gate."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from devrun.errors import UserError
from devrun.gate.findings import GateKind, Judgement
from devrun.results.history import load_baseline
from devrun.results.night import Blame, Gate, Problem, Series
from devrun.results.origin import Origin
from devrun.results.rows import RowSet
from devrun.suite.journal import Purpose
from devrun.suite.ledger import Ledger
from devrun.suite.tally import Suspects, Tally
from devrun.wire.rows import Status

_NIGHTS_DRAWN = 90


class Gated(NamedTuple):
    judgement: Judgement | None
    """None if the baseline cannot be read."""
    problems: list[Problem]
    all_new: bool = False
    """The baseline knows none of tonight's cases."""

    @property
    def suspects(self) -> Suspects:
        found: dict[tuple[str, str], list[str]] = {}
        for probe, case, metric, kind, *_ in self.problems:
            if kind in (GateKind.SLOWER, GateKind.DRIFT) and probe and case and metric:
                found.setdefault((probe, case), []).append(metric)
        return found

    @property
    def lacks_baseline(self) -> bool:
        """A shard may happen to hold only new cases, so an earlier night of the same kind is enough."""
        if self.judgement is None or not self.all_new:
            return False
        *past, tonight = self.judgement.nights
        return not any(_kind(night) == _kind(tonight) for night in past)


def gate(tally: Tally, origin: Origin, history: Path, ledger: Ledger) -> Gated:
    # numpy and scipy: every worker forked after this import pays for their pages.
    from devrun.gate.judge import judge

    tonight = RowSet(tally.rows, origin)
    try:
        judgement = judge(tonight, load_baseline(history, tonight), ledger.rules, only=_scope(tally, ledger))
    except (UserError, OSError) as error:
        return Gated(None, [baseline_problem(f"the baseline cannot be read, so nothing was gated: {error}")])
    runs = {(case.probe, case.case): case.attempt.run for case in tally.cases if case.attempt}
    problems = [
        Problem(found.probe, found.case, found.metric, found.kind.value, found.message)._replace(
            since=found.since, last_good=found.last_good, run=runs.get((found.probe or "", found.case or ""))
        )
        for found in judgement.findings
        # The tally has these already.
        if found.kind not in (GateKind.FAILED, GateKind.BAD_RUN)
    ]
    problems += [baseline_problem(f"the baseline is damaged: {damage}") for damage in judgement.damaged]
    new = {(case.probe, case.name) for case in judgement.new_cases}
    return Gated(judgement, problems, bool(new) and all((case.probe, case.case) in new for case in tally.cases))


def baseline_problem(message: str) -> Problem:
    return Problem(None, None, None, "baseline", message, Blame.MACHINE)


def for_drawing(judgement: Judgement) -> Gate:
    series = []
    for each in judgement.series:
        points = [(night, value) for night, value in enumerate(each.values.tolist()) if value == value]
        names = (each.subject.probe or "", each.subject.name, each.metric, each.role.value)
        series.append(Series(*names, each.level, each.band, points[-_NIGHTS_DRAWN:], list(each.accepted)))
    return Gate(judgement.to_json(), judgement.nights, series)


def _kind(night: Origin) -> tuple[object, ...]:
    return night.target, night.board, night.watcher


def _scope(tally: Tally, ledger: Ledger) -> Callable[[str | None, str], bool]:
    """What has a row tonight, and what this night has to miss if it has none."""
    present = {(row["probe"], row["case"]) for row in tally.rows}
    elsewhere = ledger.planned.elsewhere if ledger.planned else dict.fromkeys(ledger.entries)
    others = {probe: None if cases is None else set(cases) for probe, cases in elsewhere.items()}
    # A case that has left the suite belongs to no shard, so the first one answers for it.
    answers_for_strays = ledger.opened.shard[0] == 1

    def covers(probe: str | None, case: str) -> bool:
        name = probe or ""
        if (name, case) in present:
            return True
        if name in ledger.entries and not ledger.entries[name].has_cases:
            outcome = ledger.outcomes[Purpose.RUN].get((name, name))
            return outcome is not None and outcome.status is Status.PASS
        theirs = others.get(name, set())
        return answers_for_strays and theirs is not None and case not in theirs

    return covers
