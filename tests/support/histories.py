"""Made-up histories with a planted commit, on which a search runs in milliseconds."""

import functools
import math
import random
from collections.abc import Callable
from typing import Any

from devrun.bisect.failure import learn_failure
from devrun.bisect.graph import CommitGraph
from devrun.bisect.metric import learn_change
from devrun.bisect.search import Conclusion, Learn, SearchLog, search
from devrun.bisect.steps import Observation
from devrun.gate.rules import Rules
from devrun.results.signature import CaseFailure, Signature

HANG = CaseFailure(None, Signature("hang", kernel="reader.cpp", waypoint="CRBW"))
CRASH = CaseFailure(None, Signature("crash"))

Act = Callable[[str, bool, random.Random], dict[str, Any] | None]


def line(length: int) -> dict[str, list[str]]:
    """The commits "1" to the length, after the good end "0"."""
    return {str(number): [str(number - 1)] for number in range(1, length + 1)}


class PlantedHistory:
    """`act(commit, is_bad, random)` gives the fields of a run's Observation, or None for a build that fails."""

    def __init__(
        self,
        parents: dict[str, list[str]],
        first_bad: str,
        act: Act,
        seed: int = 0,
        build_s: float = 1,
        good_s: float = 1,
        bad_s: float = 1,
    ) -> None:
        self.graph = CommitGraph(parents, "0", list(parents)[-1])
        self.bad = {first_bad}
        for commit, its_parents in parents.items():
            self.bad |= {commit} if self.bad.intersection(its_parents) else set()
        self.runs = self.builds = self.failures = 0
        self.seconds = 0.0
        self._built: str | None = None
        self.log = SearchLog()
        self._act, self._random = act, random.Random(seed)
        self._build_s, self._good_s, self._bad_s = build_s, good_s, bad_s

    def try_commit(self, commit: str) -> Observation:
        build_s, self._built = None if commit == self._built else self._build_s, commit
        self.builds += build_s is not None
        self.seconds += build_s or 0
        if (fields := self._act(commit, commit in self.bad, self._random)) is None:
            return Observation(commit, why_not_judged="the build failed", build_s=build_s)
        run_s = self._bad_s if fields.get("failures") else self._good_s
        self.runs, self.seconds = self.runs + 1, self.seconds + run_s
        self.failures += bool(fields.get("failures"))
        return Observation(commit, run_s=run_s, build_s=build_s, **fields)

    def bisect(self, metric: str | None = None, most_steps: int = 1000) -> Conclusion:
        learn: Learn = functools.partial(learn_failure, case=None)
        if metric:
            learn = functools.partial(learn_change, metric=metric, rules=Rules())
        return search(self.graph, self.log, learn, self.try_commit, most_steps)


def hangs(rate: float) -> Act:
    return lambda _, is_bad, chance: {"failures": [HANG] * (is_bad and chance.random() < rate)}


def slows(step: float, noise: float, spikes: float = 0) -> Act:
    def act(_: str, is_bad: bool, chance: random.Random) -> dict[str, Any]:
        spike = 1.5 if chance.random() < spikes else 1
        return {"value": (1 + step * is_bad) * spike * math.exp(chance.gauss(0, noise))}

    return act


def slows_on_a_busy_machine(step: float) -> Act:
    """As measured on a shared host: four runs in ten take 80% longer, a few in a row."""
    is_busy = False

    def act(_: str, is_bad: bool, chance: random.Random) -> dict[str, Any]:
        nonlocal is_busy
        is_busy ^= chance.random() < (0.3 if is_busy else 0.18)
        return {"value": (1 + step * is_bad) * (1.8 if is_busy else 1) * math.exp(abs(chance.gauss(0, 0.08)))}

    return act
