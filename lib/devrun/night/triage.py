"""Triage of run folders, nights and logs."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.results import folder
from devrun.results.finding import Finding, Kind
from devrun.results.record import Run, Verdict
from devrun.triage import runs, text
from devrun.triage.logs import read_logs
from devrun.triage.ranking import rank


class Triage(NamedTuple):
    findings: list[Finding]
    runs: list[tuple[Path, Run]]
    """Each run folder that was read, with its record."""


def triage(paths: Sequence[Path]) -> Triage:
    """The logs are taken to be of one event."""
    sources = [_source(path) for path in paths]
    read = [(path, folder.read_run(path)) for path in sources if path.is_dir()]
    found = [finding for path, run in read for finding in _of_red_night(path, run) or runs.of_run(path, run)]
    return Triage(rank([*found, *read_logs(path for path in sources if not path.is_dir())]), read)


def _source(path: Path) -> Path:
    """People also name a run's record, the folder of all runs, or the watcher's folder."""
    if path.is_dir() and not folder.is_run(path):
        return next((path / name for name in ("latest", "watcher.log") if (path / name).exists()), path)
    return folder.locate(path)


def _of_red_night(path: Path, run: Run) -> list[Finding]:
    """A red night has no logs of its own, and its verdict is `fail` whatever happened, a hang included."""
    from devrun.night.model import ProblemKind, is_night, read_night

    if run.verdict is not Verdict.FAIL or not is_night(path):
        return []
    night = read_night(path)
    advice = "summary.md in the night's folder says since when."
    if any(problem.kind.is_acceptable for problem in night.problems):
        command = shlex.join(["devrun", "gate", str(path), "--baseline", night.history])
        advice += f" This prints the command that accepts an intended change: {command}"
    rest = [
        Finding(Kind.OTHER, text.quote(f"{problem.kind.value}: {problem.subject}: {problem.message}"), advice)
        for problem in night.problems
        if problem.is_red and problem.kind not in (ProblemKind.FAIL, ProblemKind.ERROR)
    ]
    return [*run.findings, *runs.failed_cases(path, run), *rest[: runs.MAX_CASES]]
