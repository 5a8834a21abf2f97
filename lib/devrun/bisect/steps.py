"""What one try of a commit shows, and what that means for the search."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from devrun.results.signature import CaseFailure


class StepOutcome(str, Enum):
    GOOD = "good"
    """This run did not show it. If it comes only sometimes, the commit may be bad all the same."""
    BAD = "bad"
    NOT_JUDGED = "not_judged"
    """It failed in another way, or did not get to the case."""
    NOT_BUILT = "not_built"


@dataclass(frozen=True)
class BisectStep:
    commit: str
    outcome: StepOutcome
    reason: str = ""
    value: float | None = None
    """Of the metric."""
    run_s: float | None = None
    """With the card's recovery. None if nothing was run."""
    build_s: float | None = None
    """With the checkout. None if the commit was built already."""
    folder: str | None = None


class Observation(NamedTuple):
    """One try of a commit, before anyone knows which failure is sought."""

    commit: str
    failures: Sequence[CaseFailure] = ()
    passed: Collection[str] = ()
    """The cases that did."""
    value: float | None = None
    why_not_judged: str = ""
    """Set if nothing was run, every case was skipped, or the metric is missing."""
    run_s: float | None = None
    build_s: float | None = None
    folder: str | None = None
    judged_no_op: bool = False
    """Although it ran under --check-ops."""

    @property
    def reason(self) -> str:
        return str(self.failures[0]) if self.failures else self.why_not_judged

    def as_step(self, outcome: StepOutcome, reason: str = "") -> BisectStep:
        outcome = StepOutcome.NOT_BUILT if self.run_s is None else outcome
        reason = "" if outcome is StepOutcome.GOOD else reason or self.reason
        return BisectStep(self.commit, outcome, reason, self.value, self.run_s, self.build_s, self.folder)


TryCommit = Callable[[str], Observation]
"""Builds the commit, unless it was the last one tried, and runs the command once."""

STRIKES = 2
"""A commit is skipped once it has so many more runs that could not be judged than runs that could."""


class EndsNotConfirmed(Exception):
    def __init__(self, reason: str, *, is_alike: bool = False) -> None:
        super().__init__(reason)
        self.is_alike = is_alike
        """Both ends behave alike, as they do when the command does not use what is checked out."""
