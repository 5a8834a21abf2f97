"""How likely each commit is to be the first bad one, and which run tells most for its cost.

A commit is bad if the first bad one is among its ancestors. A run of a bad commit shows the symptom at some rate, and
one of a good commit at another. Neither rate is known, so each has a grid of values that Bayes' rule weighs too.
That the good end is bad as well is one more possibility, which has to be ruled out like the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from devrun.bisect.graph import BEFORE_ALL, GOOD_END, CommitGraph, Floats
from devrun.bisect.steps import STRIKES, BisectStep, StepOutcome

_STAYS = np.array([1, 2, 3, 5, 8, 13, 21, 34, 55])
"""A plan is to run one commit until it shows the symptom, at most so many times."""
_TINY = 1e-300


class RatePrior(NamedTuple):
    rates: Floats
    weights: Floats


class RunModel(NamedTuple):
    """How often a run shows the symptom."""

    if_bad: RatePrior
    if_good: RatePrior


def _evenly(rates: Floats) -> RatePrior:
    return RatePrior(rates, np.full(len(rates), 1 / len(rates)))


def _mostly_rare() -> RatePrior:
    """A tenth of all bugs show in every run. The rest follow Beta(1.5, 3), with a mean of one run in three.

    With even weights, a few early failures made the rate look high, and the search stopped too soon.
    """
    rates = np.linspace(0.025, 0.975, 20)
    weights = np.sqrt(rates) * (1 - rates) ** 2
    return RatePrior(np.append(rates, 1), np.append(0.9 * weights / weights.sum(), 0.1))


_MISREADINGS = np.geomspace(0.003, 0.4, 15)
FAILURES = RunModel(_mostly_rare(), _evenly(np.zeros(1)))
"""One failure proves a commit bad."""
MEASUREMENTS = RunModel(_evenly(1 - _MISREADINGS), _evenly(_MISREADINGS))
"""Noise can put a value on the wrong side, either way."""


class _Rates(NamedTuple):
    """What the runs say of one rate, if the first bad commit were each commit in turn."""

    log_likelihood: Floats
    unseen: Floats
    """For each of _STAYS, the chance that so many runs do not show the symptom."""
    runs: Floats
    """For each of _STAYS, how many runs that plan takes on average."""


def _weigh(prior: RatePrior, shown: Floats, not_shown: Floats) -> _Rates:
    # Most commits share their counts with their neighbours.
    counts, which = np.unique(shown + 1j * not_shown, return_inverse=True)
    log_hit, log_miss = np.log(np.maximum([prior.rates, 1 - prior.rates], _TINY))
    logs = np.log(prior.weights) + np.outer(counts.real, log_hit) + np.outer(counts.imag, log_miss)
    total = np.logaddexp.reduce(logs, axis=1)
    unseen = np.exp(logs - total[:, None]) @ (1 - prior.rates[:, None]) ** np.arange(_STAYS[-1] + 1)
    return _Rates(total[which], unseen[:, _STAYS][which], np.cumsum(unseen, axis=1)[:, _STAYS - 1][which])


class Belief:
    def __init__(self, graph: CommitGraph, model: RunModel, steps: Sequence[BisectStep]) -> None:
        self._graph, self._steps = graph, steps
        counts = {outcome: np.zeros(len(graph)) for outcome in StepOutcome}
        for step in steps:
            if step.commit in graph.position:
                counts[step.outcome][graph.position[step.commit]] += 1
        bad, good = counts[StepOutcome.BAD], counts[StepOutcome.GOOD]
        self._judged = bad + good > 0
        self.skipped = (counts[StepOutcome.NOT_BUILT] > 0) | (counts[StepOutcome.NOT_JUDGED] >= bad + good + STRIKES)
        self._can_run = ~self.skipped
        self._can_run[BEFORE_ALL] = False
        shown, not_shown = graph.sum_over_descendants(bad), graph.sum_over_descendants(good)
        self._if_bad = _weigh(model.if_bad, shown, not_shown)
        self._if_good = _weigh(model.if_good, bad.sum() - shown, good.sum() - not_shown)
        logs = self._if_bad.log_likelihood + self._if_good.log_likelihood
        logs[[BEFORE_ALL, GOOD_END]] -= np.log(2)
        self.chances: Floats = np.exp(logs - np.logaddexp.reduce(logs))
        """By position. Before the first candidate, that the symptom is older than the range."""
        best = int(self.chances.argmax())
        self.shown_in = int(shown[best]), int(shown[best] + not_shown[best])
        """So many of so many runs of the commits that are most likely bad."""

    def inseparable(self) -> NDArray[np.intp]:
        """The likeliest commit, and those that no run can tell from it because commits were skipped."""
        graph, best = self._graph, np.arange(len(self._graph)) == self.chances.argmax()
        after_best = self._can_run & (graph.sum_over_ancestors(best.astype(float)) > 0)
        shared, others = (
            graph.sum_over_descendants(each.astype(float)) for each in (after_best, self._can_run & ~after_best)
        )
        return np.flatnonzero((shared == after_best.sum()) & (others == 0))

    def around(self, commit: str) -> tuple[str, str]:
        """The nearest commits that can be run: one without this commit's change, and one with it."""
        graph, own = self._graph, np.arange(len(self._graph)) == self._graph.position[commit]
        older = np.flatnonzero(self._can_run & ~own & (graph.sum_over_descendants(own.astype(float)) > 0))
        newer = np.flatnonzero(self._can_run & (graph.sum_over_ancestors(own.astype(float)) > 0))
        return graph.commits[max(older, default=GOOD_END)], graph.commits[min(newer, default=-1)]

    def best_run(self, built: str | None) -> str:
        """The commit whose best plan brings most information a second, at the costs seen so far."""
        build_s, good_s, bad_s = _costs(self._steps)
        unseen, runs, doubt = (
            self._expected(self._if_bad.unseen, self._if_good.unseen),
            self._expected(self._if_bad.runs, self._if_good.runs),
            self._expected(_entropy(self._if_bad.unseen), _entropy(self._if_good.unseen)),
        )
        builds = np.arange(len(self._graph)) != self._graph.position.get(built or "")
        seconds = build_s * builds[:, None] + good_s * (runs - 1 + unseen) + bad_s * (1 - unseen)
        worth = ((_entropy(unseen) - doubt) / seconds).max(axis=1) * self._chance_to_work()
        return self._graph.commits[int(np.where(self._can_run, worth, -np.inf).argmax())]

    def _expected(self, if_bad: Floats, if_good: Floats) -> Floats:
        """For each commit that might be run, the mean over all that might be the first bad one."""
        return self.chances @ if_good + self._graph.sum_over_ancestors(self.chances[:, None] * (if_bad - if_good))

    def _chance_to_work(self) -> Floats:
        """Broken commits come in stretches, so a commit is the less promising the nearer it is to a skipped one."""
        if not self.skipped.any():
            return np.ones(len(self._graph))
        known = np.flatnonzero(self.skipped | self._judged)
        return np.interp(np.arange(len(self._graph)), known, np.where(self.skipped[known], 0.05, 1))


def _costs(steps: Sequence[BisectStep]) -> tuple[float, float, float]:
    """Seconds for a build, a good run and a bad one, which may include a time limit and a reset."""
    good, bad = ([step.run_s for step in steps if step.outcome is kind] for kind in (StepOutcome.GOOD, StepOutcome.BAD))
    known = ([each for each in times if each is not None] for times in ([step.build_s for step in steps], good, bad))
    build_s, good_s, bad_s = (max(sum(times) / max(len(times), 1), 1e-6) for times in known)
    return build_s, good_s, bad_s


def _entropy(chance: Floats) -> Floats:
    chance = np.clip(chance, 1e-15, 1 - 1e-15)
    return -chance * np.log(chance) - (1 - chance) * np.log1p(-chance)
