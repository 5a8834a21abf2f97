"""A failure as the thing sought: learning it from the two ends, and knowing it again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from devrun.bisect.steps import STRIKES, BisectStep, EndsNotConfirmed, Observation, StepOutcome, TryCommit
from devrun.results.finding import Kind
from devrun.results.signature import CaseFailure, Signature

PATIENCE = 44
"""Runs of the bad end. A failure that comes once in ten shows in so many, 99 times in 100."""
_MOST_FAILURES = 5


@dataclass(frozen=True)
class SoughtFailure:
    signature: Signature
    case: str | None = None
    """None if it comes outside the cases, or in any of them."""

    def __str__(self) -> str:
        return str(CaseFailure(self.case, self.signature))

    def judge(self, seen: Observation) -> BisectStep:
        alike = [failure.case for failure in seen.failures if failure.signature == self.signature]
        if alike and self.case in (None, *alike):
            return seen.as_step(StepOutcome.BAD, str(self))
        if seen.judged_no_op and self.signature.check == Kind.WRONG_OP:
            return seen.as_step(StepOutcome.NOT_JUDGED, seen.reason or "no op was judged")
        if self.case is None:
            return seen.as_step(StepOutcome.NOT_JUDGED if seen.reason else StepOutcome.GOOD)
        # Other cases may fail as they like. But a like hang in a later one may be this hang, come late.
        if self.case in seen.passed and not (alike and self.signature.ends_the_run):
            return seen.as_step(StepOutcome.GOOD)
        return seen.as_step(StepOutcome.NOT_JUDGED, seen.reason or f"{self.case} did not run")


def learn_failure(good: str, bad: str, try_commit: TryCommit, case: str | None) -> SoughtFailure:
    """The first failure of the bad end that the good end does not have."""
    candidates = _of_bad_end(bad, try_commit, case)
    for _ in range(STRIKES):
        seen = try_commit(good)
        steps = {candidate: candidate.judge(seen) for candidate in candidates}
        if found := next((each for each, step in steps.items() if step.outcome is StepOutcome.GOOD), None):
            return found
        if all(step.outcome is StepOutcome.BAD for step in steps.values()):
            raise EndsNotConfirmed(f"the good end fails in the same way: {candidates[0]}", is_alike=True)
        if seen.run_s is None:
            break
    raise EndsNotConfirmed(f"the good end cannot be judged: {steps[candidates[0]].reason}")


def _of_bad_end(bad: str, try_commit: TryCommit, case: str | None) -> list[SoughtFailure]:
    """Those that come twice, so that a stray failure of another kind does not lead the whole search astray."""
    earlier: list[list[CaseFailure]] = []
    passes = strikes = 0
    while passes < PATIENCE and len(earlier) < _MOST_FAILURES:
        seen = try_commit(bad)
        if failures := [failure for failure in seen.failures if case in (None, failure.case)]:
            if again := _repeated([failure for run in earlier for failure in run], failures):
                return again
            earlier.append(failures)
            passes = 0
        elif case in seen.passed or not (case or seen.reason):
            passes += 1
        elif (strikes := strikes + 1) >= STRIKES + passes or seen.run_s is None:
            raise EndsNotConfirmed(f"the bad end cannot be judged: {seen.reason or f'it has no case {case}'}")
    if not earlier:
        raise EndsNotConfirmed(f"the bad end passed {PATIENCE} times out of {PATIENCE}", is_alike=True)
    if earlier[1:]:
        raise EndsNotConfirmed(f"the bad end fails differently each time: {'; '.join(str(run[0]) for run in earlier)}")
    return [SoughtFailure(failure.signature, failure.case) for failure in earlier[0]]


def _repeated(earlier: Sequence[CaseFailure], now: Sequence[CaseFailure]) -> list[SoughtFailure]:
    exact, signatures = set(earlier), {failure.signature for failure in earlier}
    same = [SoughtFailure(each.signature, each.case) for each in now if each in exact]
    wandering = [SoughtFailure(each.signature) for each in now if each not in exact and each.signature in signatures]
    return list(dict.fromkeys([*same, *wandering]))
