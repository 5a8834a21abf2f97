"""A hang that goes away under the watcher."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from devrun.errors import UserError
from devrun.report.reproduce import invocation
from devrun.results.finding import Finding
from devrun.results.folder import read_run
from devrun.results.record import Run, Verdict

_ADVICE = (
    "That points to a race, such as a missing barrier before a push or a signal. "
    "Run it with --repeat 100 and no watcher; tt-triage or the built-in simulator then gives the line. "
    "Or make the watcher lighter, with TT_METAL_WATCHER_DISABLE_NOC_SANITIZE=1 and TT_METAL_WATCHER_DISABLE_ASSERT=1."
)
_RUNS_SEARCHED = 20


def advised(findings: list[Finding]) -> list[Finding]:
    """Of a hang that was run again with the watcher, and passed. Those that name no core would advise just that."""
    advice = f"The hang went away under the watcher. {_ADVICE}"
    return [finding if finding.core else replace(finding, next_step=advice) for finding in findings]


def notes(run: Run, folder: Path) -> list[str]:
    """For a pass under the watcher, if the same command last failed to pass by hanging without it."""
    for path in sorted((path for path in folder.parent.iterdir() if path < folder), reverse=True)[:_RUNS_SEARCHED]:
        with contextlib.suppress(UserError):
            earlier = read_run(path)
            if not _is_same(earlier, run) or (earlier.watcher and earlier.verdict is Verdict.PASS):
                continue
            if earlier.verdict is not Verdict.HANG or earlier.watcher:
                break
            return [
                f"this passed with the watcher, and hung without it in run {earlier.id}. "
                f"Unless you have changed it since, the watcher's timing hides the hang. {_ADVICE}"
            ]
    return []


def _is_same(earlier: Run, run: Run) -> bool:
    is_alike = (earlier.cwd, earlier.target, earlier.commit) == (run.cwd, run.target, run.commit)
    return is_alike and run.command in (earlier.command, list(invocation(earlier).command))
