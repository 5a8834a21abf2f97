"""Compares what devrun reported with what the kernel is known to do. No side effects."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from pathlib import PurePath
from typing import NamedTuple

from devrun.drill.exercises import Exercise
from devrun.results.finding import Kind
from devrun.results.record import CardState, Run, Verdict

LAUNCHER = "launch.py"


class Result(str, Enum):
    PASS = "pass"
    FAIL = "fail"
    NOT_EXERCISED = "not_exercised"


class DrillRun(NamedTuple):
    """One devrun, seen from outside."""

    record: Run
    folder: str
    left: Sequence[str]
    """Its processes that were still alive when it returned."""


class Expectation(NamedTuple):
    name: str
    expected: object
    found: object

    @property
    def ok(self) -> bool:
        return self.expected == self.found


class Judged(NamedTuple):
    exercise: Exercise
    checks: Sequence[Expectation] = ()
    folder: str | None = None
    why_not: str | None = None
    """Why it was not exercised."""
    dispatch_timed_out: bool = False
    is_untraced: bool = False
    """The target cannot show who is guilty, so only the hang itself was judged."""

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


def judge(exercise: Exercise, wreck: DrillRun, after: DrillRun) -> Judged:
    record = wreck.record
    # On a card the dispatch timeout may be listed first, and it names no core.
    finding = next((each for each in record.findings if each.core), None)
    python_line = record.python_line
    place = [
        Expectation("core", list(exercise.core), finding and finding.core and list(finding.core)),
        Expectation("processor", exercise.risc, finding and finding.risc),
        Expectation("waypoint", exercise.waypoint, finding and finding.waypoint),
        Expectation("kernel", exercise.kernel.name, finding and finding.kernel and PurePath(finding.kernel).name),
    ]
    is_traceable = exercise.tt_triage_sees_it if record.target == "card" else not record.target_variant
    if is_untraced := bool(exercise.replaces and not is_traceable):
        kept = [PurePath(kernel).name for kernel in (finding.kernels if finding else ())]
        place = [Expectation("kernel_kept", True, exercise.kernel.name in kept)]
    checks = [
        Expectation("verdict", exercise.verdict, record.verdict.value),
        Expectation("kind", exercise.kind, finding and finding.kind.value),
        *place,
        Expectation("python_stack", LAUNCHER, LAUNCHER if f"{LAUNCHER}:" in (python_line or "") else python_line),
        Expectation("processes_left", [], [*wreck.left, *after.left]),
    ]
    if record.target == "card":
        states = sorted({card.state.value for card in record.cards})
        checks.append(Expectation("card_after_reset", [CardState.HEALTHY.value], states))
    checks.append(Expectation("next_run", Verdict.PASS.value, after.record.verdict.value))
    timed_out = any(each.kind is Kind.DISPATCH_TIMEOUT for each in record.findings)
    return Judged(exercise, checks, wreck.folder, dispatch_timed_out=timed_out, is_untraced=is_untraced)
