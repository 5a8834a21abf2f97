"""The search, from the two ends to the answer. It touches nothing: trying a commit is a function that is passed in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

import numpy as np

from devrun.bisect.belief import FAILURES, MEASUREMENTS, Belief
from devrun.bisect.failure import SoughtFailure
from devrun.bisect.graph import GOOD_END, CommitGraph
from devrun.bisect.metric import SoughtChange
from devrun.bisect.steps import BisectStep, EndsNotConfirmed, Observation, StepOutcome, TryCommit
from devrun.gate.rules import SPEEDS

SURE = 0.99
_MOST_CHECKS = 3
_UNSTEADY = (
    "measured in turn, the likeliest commit and the one before it did not differ as the ends did."
    " The machine's speed may be changing, or many commits may each have cost a little"
)

Sought = SoughtFailure | SoughtChange
Learn = Callable[[str, str, TryCommit], Sought]
"""Confirms the good end and the bad one."""


class BisectResult(str, Enum):
    FOUND = "found"
    RANGE = "range"
    NOT_CONFIRMED = "not_confirmed"
    INTERRUPTED = "interrupted"


@dataclass
class SearchLog:
    """All that a search needs to go on."""

    failure: SoughtFailure | None = None
    change: SoughtChange | None = None
    steps: list[BisectStep] = field(default_factory=list)
    skips_older_branches: bool = False
    """Set once a branch has proved bad from its start. It lacks a fix that the good end has, and so tells nothing."""

    @property
    def sought(self) -> Sought | None:
        return self.failure or self.change


class Conclusion(NamedTuple):
    result: BisectResult
    reason: str = ""
    candidates: tuple[str, ...] = ()
    """Parents first."""
    confidence: float = 0
    """That the first bad commit is among them."""
    shown_in: tuple[int, int] | None = None
    ends_alike: bool = False
    can_go_on: bool = False
    """More runs would narrow the range."""
    likeliest: tuple[str, float] = ("", 0)

    @property
    def first_bad(self) -> str | None:
        return self.candidates[0] if self.result is BisectResult.FOUND else None


def search(
    graph: CommitGraph,
    known: SearchLog,
    learn: Learn,
    try_commit: TryCommit,
    most_steps: int,
    on_step: Callable[[Conclusion], None] = lambda _: None,
) -> Conclusion:
    """Adds to `known`, and tells `on_step` the answer so far after each addition."""
    built, limit = None, most_steps + (len(known.steps) if known.sought else 0)
    if known.sought is None:
        try:
            _confirm_ends(graph, known, learn, try_commit)
        except EndsNotConfirmed as error:
            return Conclusion(BisectResult.NOT_CONFIRMED, str(error), ends_alike=error.is_alike)
        built = known.steps[-1].commit

    def step(commit: str) -> BisectStep:
        nonlocal built
        assert known.sought is not None
        known.steps.append(known.sought.judge(try_commit(built := commit)))
        return known.steps[-1]

    checks_left, checked = _MOST_CHECKS, None
    graph = graph.without_older_branches() if known.skips_older_branches else graph
    while True:
        belief = Belief(graph, FAILURES if known.failure else MEASUREMENTS, known.steps)
        if _points_to_an_older_branch(graph, belief):
            graph, known.skips_older_branches = graph.without_older_branches(), True
            continue
        answer = _final(graph, belief)
        is_timed = known.change and known.change.role in SPEEDS
        if answer and not (is_timed and answer.candidates and answer.candidates != checked):
            return answer
        on_step(so_far := _so_far(graph, belief))
        if len(known.steps) >= limit:
            return so_far._replace(result=BisectResult.RANGE, reason="it reached --max-runs", can_go_on=True)
        if not (answer and known.change):
            step(belief.best_run(built))
        elif known.change.lies_between(*belief.around(answer.candidates[0]), known.steps, step):
            checked = answer.candidates
        elif not (checks_left := checks_left - 1):
            return Conclusion(BisectResult.NOT_CONFIRMED, _UNSTEADY)


def _confirm_ends(graph: CommitGraph, known: SearchLog, learn: Learn, try_commit: TryCommit) -> None:
    """Until it is known what is sought, a step says only whether anything failed."""
    seen: list[Observation] = []

    def noted(commit: str) -> Observation:
        seen.append(last := try_commit(commit))
        plain = StepOutcome.NOT_JUDGED if last.why_not_judged or last.value is not None else StepOutcome.GOOD
        known.steps.append(last.as_step(StepOutcome.BAD if last.failures else plain))
        return last

    known.steps.clear()
    sought = learn(graph.commits[GOOD_END], graph.commits[-1], noted)
    known.steps[:] = map(sought.judge, seen)
    known.failure, known.change = (sought, None) if isinstance(sought, SoughtFailure) else (None, sought)


def _points_to_an_older_branch(graph: CommitGraph, belief: Belief) -> bool:
    if graph.first_candidate == GOOD_END + 1:
        return False
    group, chances = belief.inseparable(), belief.chances
    is_older = chances[: graph.first_candidate].sum() >= SURE
    return bool(is_older or (group[0] < graph.first_candidate and chances[group].sum() >= SURE))


def _final(graph: CommitGraph, belief: Belief) -> Conclusion | None:
    if belief.chances[: graph.first_candidate].sum() >= SURE:
        return Conclusion(
            BisectResult.NOT_CONFIRMED, "the good end is bad too, as more runs of it showed", ends_alike=True
        )
    group = belief.inseparable()
    if belief.chances[group].sum() < SURE:
        return None
    if group[0] < graph.first_candidate:
        return Conclusion(BisectResult.NOT_CONFIRMED, "the good end could no longer be judged, and may be bad too")
    # Runs that a commit had before it was skipped may have cleared it.
    answer = _so_far(graph, belief)
    if len(answer.candidates) == 1:
        return answer._replace(result=BisectResult.FOUND)
    return answer._replace(result=BisectResult.RANGE, reason="the commits that would tell them apart were skipped")


def _so_far(graph: CommitGraph, belief: Belief) -> Conclusion:
    """The fewest commits that hold the first bad one surely enough. Of two that are as likely, never only one."""
    chances = belief.chances[graph.first_candidate :]
    ranked = np.sort(chances)[::-1]
    least = ranked[min(int(np.searchsorted(np.cumsum(ranked), SURE)), len(ranked) - 1)]
    kept = np.flatnonzero(chances >= max(least, 1e-100))
    commits = tuple(graph.commits[graph.first_candidate + number] for number in kept.tolist())
    likeliest = graph.commits[graph.first_candidate + int(chances.argmax())], float(ranked[0])
    confidence = min(float(chances[kept].sum()), 1)
    return Conclusion(BisectResult.INTERRUPTED, "", commits, confidence, belief.shown_in, likeliest=likeliest)
