"""What a hunt found, for the terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

from devrun import terminal
from devrun.report.markup import counted
from devrun.results.hunt import HuntFailure, HuntResult, Params
from devrun.results.record import Run, Verdict
from devrun.targets import NOT_HARDWARE
from devrun.wire import rows


def render(run: Run, result: HuntResult, page: Path) -> str:
    lines = [tally(result) if result.failures or run.verdict is Verdict.PASS else f"{result.probe}: {run.reason}"]
    for failure in result.failures:
        lines += ["", f"{failure.signature}: {failure.rule}"]
        lines += (f"  {name:<14}{textwrap.indent(text, ' ' * 16).lstrip()}" for name, text in facts(failure))
    lines += ["", *(f"Refused {counted(count, 'time')}: {reason}" for reason, count in result.refusals.items())]
    lines += (f"Outside any case: {trouble}" for trouble in result.troubles)
    if result.stopped and result.tried:
        lines.append(f"It ended early: {result.stopped}. --resume goes on from there.")
    if place := NOT_HARDWARE.get(run.target):
        lines.append(
            f"This ran on {place}; {'no value was checked' if run.target == 'dry' else 'nothing ran on hardware'}."
        )
    return terminal.plain("\n".join([*lines, f"Report: {page}"]))


def tally(result: HuntResult) -> str:
    found = counted(len(result.failures), "failure") if result.failures else "no failure"
    return f"{result.probe}: {found} in {counted(result.tried, 'case')}, of which ttnn refused {result.refused:,}"


def facts(failure: HuntFailure) -> Iterator[tuple[str, str]]:
    yield "smallest", _spelled(failure.smallest)
    if failure.before:
        yield "after", "\n".join(map(_spelled, failure.before))
    elif near := failure.nearest_pass:
        yield "passes with", _spelled({key: value for key, value in near.items() if failure.smallest.get(key) != value})
    yield "seen in", f"{counted(failure.runs, 'case')}, of which {failure.failing_runs:,} failed"
    yield "reason", "\n".join(failure.reason.splitlines()[:6])
    yield "reproduce", failure.reproduce


def _spelled(case: Params) -> str:
    return " ".join(f"{key}={value if isinstance(value, str) else rows.dumps(value)}" for key, value in case.items())
