"""What a night's folder holds about one problem. The folder may come from anywhere, so nothing outside it is read."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.errors import UserError
from devrun.night.load import StoredNight
from devrun.night.model import SLOWDOWNS, CaseResult, Problem, ProblemKind
from devrun.report import vanished
from devrun.report.markup import clipped
from devrun.report.ops import OpChart, op_chart, op_lines
from devrun.report.reproduce import Invocation, invocation
from devrun.results import hunt
from devrun.results.finding import Finding
from devrun.results.folder import OPS, OUTPUT, RECORD, read_run
from devrun.results.hunt import HuntResult
from devrun.results.ops import read_ops
from devrun.results.output_log import last_lines
from devrun.results.record import Run
from devrun.results.secrets import Secrets
from devrun.triage.ranking import rank
from devrun.wire.rows import Status, failed_checks

_OUTPUT_LINES = 25
_MOST_FINDINGS = 5
_WATCHER_PULSE = "Watcher checking device"
"""Printed all through a hang, where it would push out the last real words."""


class Details(NamedTuple):
    reason: str = ""
    """In full, where the problem's message has only the first line."""
    findings: Sequence[Finding] = ()
    run: Path | None = None
    record: Run = Run()
    invocation: Invocation | None = None
    output: str = ""
    """The end of it."""
    error_map: Path | None = None
    bisection: Invocation | None = None

    @property
    def bisect(self) -> str | None:
        return self.bisection.line() if self.bisection else None

    @property
    def reproduce(self) -> str | None:
        if self.invocation is None or (self.record.options is None and not self.invocation.gate):
            return self.record.reproduce  # such a run has its settings in that line alone
        return self.invocation.line()


class CheckedRun(NamedTuple):
    """A run under --check-ops."""

    name: str
    record: Run
    ops_file: Path | None

    @property
    def lines(self) -> list[str]:
        return list(op_lines(self.record))

    @property
    def chart(self) -> OpChart:
        return op_chart(read_ops(self.ops_file) if self.ops_file else ())


def checked_runs(source: StoredNight) -> Iterator[CheckedRun]:
    probes = {case.attempt.run: case.probe for case in source.night.cases if case.attempt}
    for run, name in (probes if source.is_suite else {".": source.night.suite}).items():
        with contextlib.suppress(UserError):
            if (path := inside(source.folder, run, RECORD)) and (record := read_run(path.parent)).ops:
                yield CheckedRun(name, record, inside(source.folder, run, OPS))


def hunts(source: StoredNight) -> Iterator[HuntResult]:
    runs = dict.fromkeys(case.attempt.run for case in source.night.cases if case.attempt) if source.is_suite else ["."]
    for run in runs:
        with contextlib.suppress(UserError):
            if file := inside(source.folder, run, hunt.FILE):
                yield hunt.read_hunt(file)


def inside(folder: Path, *relative: object) -> Path | None:
    """The file, unless it is missing or a path or a link leads out of the folder."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        path = folder.joinpath(*map(str, relative)).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    return None


def gather(source: StoredNight, problem: Problem, case: CaseResult | None) -> Details:
    folder = source.folder
    failed = case if case and case.status.is_failure and not problem.metric else None
    attempts = [attempt for attempt in (failed.with_watcher, failed.attempt) if attempt] if failed else []
    findings = rank(finding for attempt in attempts for finding in attempt.findings)
    went_away = failed and failed.with_watcher and failed.with_watcher.status is Status.PASS
    if went_away:
        findings = vanished.advised(findings)
    details = Details(failed.reason if failed else "", findings[:_MOST_FINDINGS])
    if failed and isinstance(artifacts := failed.row.get("artifacts"), dict):
        details = details._replace(error_map=inside(folder, artifacts.get("error_map")))
    # The run with the watcher knows more, if it hung again.
    runs = [attempt.run for attempt in attempts if attempt.status is not Status.PASS]
    name = next(filter(None, (*runs, problem.run, case.attempt.run if case and case.attempt else None)), None)
    if name is None or (path := inside(folder, name, RECORD)) is None:
        return details
    try:
        run, of_the_case = read_run(path.parent), list[Finding]()
        # A hunt, and a command that --keep-going started again, have a run for each case that went wrong.
        for start in run.starts:
            if {problem.case, str(problem.case).partition("/")[2]} & {*start.failed} and (
                own := inside(folder, name, start.folder, RECORD)
            ):
                name, path, run = f"{name}/{start.folder}", own, read_run(own.parent)
                of_the_case = run.findings if problem.kind.value == run.verdict.value != Status.FAIL else []
                break
    except UserError:
        return details
    # The end of a probe's output is about its last case, and a failed check speaks for itself.
    ended_it = problem.kind is ProblemKind.PROBE or (failed and not failed_checks(failed.row))
    again = _invocation(source, problem, run) if run.command else None
    return details._replace(
        run=Path(os.path.normpath(folder / name)),
        record=run,
        findings=details.findings or (of_the_case if case else run.findings)[:_MOST_FINDINGS],
        invocation=again.without("--watcher") if again and went_away else again,
        bisection=_bisection(source, problem, run) if run.command else None,
        output=output_tail(path.parent) if ended_it else "",
    )


def output_tail(run: Path) -> str:
    log, secrets = inside(run, OUTPUT), Secrets(os.environ)
    lines = [line for line in (last_lines(log) if log else ()) if _WATCHER_PULSE not in line]
    return "\n".join(clipped(secrets.hide(line), 300) for line in lines[-_OUTPUT_LINES:])


def _invocation(source: StoredNight, problem: Problem, run: Run) -> Invocation:
    """Many cases may share a run, and the run's own line is for its last or first bad one."""
    probe, case = problem.probe or "", problem.case or ""
    own = _own_name(case, run)
    if not problem.kind.is_from_gate:
        return invocation(run, own)
    is_command = any(each.key == (probe, probe) for each in source.night.cases)
    entry = f"--as-command={probe}" if is_command else f"--as-probe={probe}"
    return invocation(run, own).with_gate(f"--baseline={source.night.history}", entry, f"--case={case}")


def _bisection(source: StoredNight, problem: Problem, run: Run) -> Invocation | None:
    """For a failed case or a worse number, between the last good night's commit and the first bad one's."""
    is_number = problem.kind in (*SLOWDOWNS, ProblemKind.LESS_ACCURATE)
    commits = source.night.commits_around(problem)
    if not (commits and problem.is_red and (problem.signature or is_number)):
        return None
    case = problem.case or ""
    own = _own_name(case, run)
    arguments = [f"--good={commits[0][:12]}", f"--bad={commits[1][:12]}"]
    # A hang that comes only sometimes may come in an earlier case, and a command as a whole is no case.
    if (own or case != problem.probe) and not (problem.signature and problem.signature.ends_the_run):
        arguments.append(f"--case={own or case}")
    arguments += [f"--metric={problem.metric}"] * is_number
    return invocation(run, own).as_bisect(*arguments, watcher=run.watcher)


def _own_name(case: str, run: Run) -> str | None:
    """A command that runs a probe has its cases under that probe's name."""
    return next((name for name in (case, case.partition("/")[2]) if name in run.planned), None)
