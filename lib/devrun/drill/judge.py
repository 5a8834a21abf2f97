"""Compares what devrun reported with what the kernel is known to do. No side effects."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from pathlib import PurePath
from typing import Any, NamedTuple

from devrun.drill.exercises import Exercise
from devrun.results.record import CardState, RunRecord, Verdict

LAUNCHER = "launch.py"


class Result(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    NOT_EXERCISED = "not_exercised"


class Run(NamedTuple):
    """One devrun, seen from outside."""

    record: RunRecord
    folder: str
    left: Sequence[str]
    """Its processes that were still alive when it returned."""


class Check(NamedTuple):
    name: str
    expected: object
    found: object

    @property
    def ok(self) -> bool:
        return self.expected == self.found


class Judged(NamedTuple):
    exercise: Exercise
    checks: Sequence[Check] = ()
    folder: str | None = None
    why_not: str | None = None
    """Why it was not exercised."""

    @property
    def result(self) -> Result:
        if not self.checks:
            return Result.NOT_EXERCISED
        return Result.PASS if all(check.ok for check in self.checks) else Result.FAIL


class Drill(NamedTuple):
    target: str
    kernels: Sequence[Judged]
    out_of_reach: Sequence[str]
    """Parts of the protocol that this target cannot show."""

    @property
    def result(self) -> Result:
        results = {kernel.result for kernel in self.kernels}
        if Result.FAIL in results:
            return Result.FAIL
        return Result.PASS if results == {Result.PASS} else Result.NOT_EXERCISED


def judge(exercise: Exercise, wreck: Run, after: Run) -> Judged:
    record = wreck.record
    # On a card the dispatch timeout may be listed first, and it names no core.
    finding: dict[str, Any] = next((each for each in record.get("findings", []) if each.get("core")), {})
    python_line = record.get("python_line")
    checks = [
        Check("verdict", exercise.verdict, record.get("verdict")),
        Check("kind", exercise.kind, finding.get("kind")),
        Check("core", list(exercise.core), finding.get("core")),
        Check("processor", exercise.risc, finding.get("risc")),
        Check("waypoint", exercise.waypoint, finding.get("waypoint")),
        Check("kernel", exercise.kernel.name, finding.get("kernel") and PurePath(finding["kernel"]).name),
        Check("python_stack", LAUNCHER, LAUNCHER if f"{LAUNCHER}:" in (python_line or "") else python_line),
        Check("processes_left", [], [*wreck.left, *after.left]),
    ]
    if record.get("target") == "card":
        states = sorted({card["state"] for card in record.get("cards", [])})
        checks.append(Check("card_after_reset", [CardState.HEALTHY.value], states))
    checks.append(Check("next_run", Verdict.PASS.value, after.record.get("verdict")))
    return Judged(exercise, checks, wreck.folder)
