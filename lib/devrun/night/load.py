"""Reading a folder as a night, whatever made it: a suite that finished, one that was killed, or a plain run."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from devrun.errors import UserError
from devrun.gate.cases import case_of
from devrun.gate.rules import Rules
from devrun.night import cases, jobs, journal, outcomes
from devrun.night.journal import JobStarted, Opened, Planned, Purpose
from devrun.night.model import Attempt, Blame, CaseResult, Night, Problem, ProblemKind, is_night, read_night
from devrun.night.state import NightState
from devrun.results.folder import NIGHT, is_run, locate, read_run
from devrun.results.origin import Origin
from devrun.results.record import Run, Verdict
from devrun.results.rows import RowSet, read_rows
from devrun.wire.rows import Status, reason_of, status_of

_DEEPEST = 3
_UNFINISHED = {
    Verdict.RUNNING: "{} has no verdict: it is still going, or devrun was killed or the host went down",
    Verdict.INTERRUPTED: "{} was cut short: {}",
    Verdict.UNAVAILABLE: "nothing could be run: {1}",
}


class StoredNight(NamedTuple):
    folder: Path
    night: Night
    """Unless its verdict is `pass`, one of its problems is red."""
    is_suite: bool
    label: str | None
    """--night."""

    @property
    def is_dated(self) -> bool:
        """Whether its problems were held against earlier nights, which happens as a night ends."""
        return self.is_suite and self.night.verdict is not Verdict.RUNNING


def load_all(paths: Sequence[Path]) -> tuple[list[StoredNight], list[str]]:
    """What could be read, and why the rest could not. Nothing at all is an error."""
    nights, unreadable = [], []
    for folder in (folder for path in paths for folder in list(_run_folders(path, _DEEPEST)) or [path]):
        try:
            nights.append(load(folder))
        except UserError as error:
            unreadable.append(str(error))
    if not nights:
        raise UserError("; ".join(unreadable[:3]))
    return nights, unreadable


def load(folder: Path) -> StoredNight:
    is_suite = is_night(folder)
    night = read_night(folder) if is_suite else _of_plain_run(folder)
    if is_suite and night.verdict is Verdict.RUNNING:
        night = _replayed(night, folder)
    opened = journal.read_opening(folder)
    return StoredNight(folder, _explained(night, is_suite=is_suite), is_suite, opened.label if opened else None)


def is_loadable(folder: Path) -> bool:
    return is_run(folder) or is_night(folder)


def _run_folders(path: Path, depth: int) -> Iterator[Path]:
    """People also name a run's record, a log folder, or the folder that they downloaded the shards into."""
    path = path.parent if path.name == NIGHT else locate(path)
    if is_loadable(path):
        yield path
    elif is_loadable(path / "latest"):
        yield path / "latest"
    elif depth and path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _run_folders(child, depth - 1) if child.is_dir() else ()


def _explained(night: Night, *, is_suite: bool) -> Night:
    """With a problem for each failed case that has none, as in a plain run, and for a verdict that nothing explains."""
    listed = {problem.case_key for problem in night.problems}
    problems = night.problems + [
        cases.problem_of(case, Blame.MACHINE if case.status in outcomes.NO_RESULT else Blame.CODE)
        for case in night.cases
        if case.status.is_failure and case.key not in listed
    ]
    name = f"shard {night.shard}" if night.shard.of > 1 else "the night" if is_suite else "the run"
    has_red = any(problem.is_red for problem in problems)
    if night.verdict in _UNFINISHED and (is_suite or not has_red):
        message = _UNFINISHED[night.verdict].format(name, night.reason)
        problems.insert(0, Problem(ProblemKind.UNFINISHED, message, blame=Blame.MACHINE))
    elif night.verdict is not Verdict.PASS and not has_red:
        problems.insert(0, Problem(ProblemKind.FAIL, f"{name} did not pass: {night.reason}"))
    # Earlier releases stored `pass` for a run that exited 0 and printed a failed row.
    return replace(
        night, problems=problems, verdict=Verdict.FAIL if has_red and night.verdict is Verdict.PASS else night.verdict
    )


def _replayed(night: Night, folder: Path) -> Night:
    """A night that was killed wrote night.json only as it began. This is it as `--resume` would find it."""
    events = list(journal.read_events(folder))
    plan = next((event for event in events if isinstance(event, Planned)), None)
    if plan is None or not isinstance(events[0], Opened):
        return night
    probes = {event.probe for event in events if isinstance(event, JobStarted) and event.purpose is Purpose.LIST}
    state = NightState({name: name in probes for name in (*plan.cases, *probes)}, Rules())
    for event in events:
        state.hear(event)
    for job in list(state.running.values()):
        state.hear(jobs.read_job(job.started, folder))
    counted = cases.count(state, (), {}, lambda _: "the night ended before it")
    problems = [*counted.problems, *state.troubles]
    return replace(state.so_far(), duration_s=None, cases=counted.cases, problems=problems, history=night.history)


def _of_plain_run(folder: Path) -> Night:
    run = read_run(folder)
    run.reason = run.reason or "the run has not finished"
    origin, name = Origin.of_run(run), run.probe or shlex.join(run.command) or "command"
    try:
        printed = read_rows(folder)
        lost = [damage.message for damage in printed.damage if damage.hides_rows]
    except UserError as error:
        printed, lost = RowSet([]), [str(error)]
    results = []
    for row in printed.rows:
        status, case = status_of(row), case_of(row, origin, Rules())
        reason = "" if status is Status.PASS else reason_of(row)
        results.append(CaseResult(case.probe or name, case.name, status, reason, row=row, attempt=Attempt(".", status)))
    results += _without_rows(run, name, results)
    # The run's findings belong to the case that ended it, unless they name another that failed.
    ended = [
        index for index, case in enumerate(results) if case.status.is_failure and case.status is not Status.NOT_RUN
    ]
    named = {results[index].case: index for index in ended}
    for index in ended:
        own = [finding for finding in run.findings if named.get(finding.case or run.case or "", ended[-1]) == index]
        attempt = Attempt(".", results[index].status, findings=own)
        results[index] = replace(results[index], attempt=attempt)
    return Night(
        name,
        origin,
        run.verdict if run.verdict in (*_UNFINISHED, Verdict.PASS) else Verdict.FAIL,
        run.reason,
        host=run.host,
        duration_s=run.duration_s,
        cards=run.cards,
        cases=results,
        problems=[Problem(ProblemKind.RESULTS, message, blame=Blame.MACHINE) for message in lost],
        why_not_gated="a plain run is not held against history; devrun gate does that",
    )


def _without_rows(run: Run, name: str, results: Sequence[CaseResult]) -> list[CaseResult]:
    """The run itself, unless a row tells how it ended, and the cases that it never came to."""
    status, statuses = outcomes.own_status(run), {case.status for case in results}
    own = []
    if not results or not (status in (Status.PASS, *statuses) or (status is Status.FAIL and Status.ERROR in statuses)):
        case = run.case or name if status is not Status.PASS else name
        own = [CaseResult(name, case, status, "" if status is Status.PASS else run.reason, run.duration_s)]
    reached = {case.case for case in (*results, *own)}
    left = (case for case in run.planned if case not in reached)
    return [*own, *(CaseResult(name, case, Status.NOT_RUN, "the run ended before it") for case in left)]
