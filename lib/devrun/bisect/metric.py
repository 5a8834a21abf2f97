"""A slowdown or a loss of accuracy as the thing sought. The gate says which way is worse, and what is only noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from devrun.bisect.graph import Floats
from devrun.bisect.steps import STRIKES, BisectStep, EndsNotConfirmed, Observation, StepOutcome, TryCommit
from devrun.gate import noise
from devrun.gate.rules import SPEEDS, Role, Rules
from devrun.gate.table import costs_of, value_of

_MEDIAN_ERROR = math.sqrt(math.pi / 2)
"""The standard error of a median, in those of a mean."""
_USUAL_SIGMAS = 6
_LEAST_STEP = 1 / 3
"""Of the whole change. A commit that brought less is not blamed."""
_LEAST_SHARE = 0.5
"""Of what the gate allows. A change that was just over its limit at night may be just under it now."""


@dataclass(frozen=True)
class SoughtChange:
    metric: str
    role: Role
    good: float
    bad: float
    """The levels of the two ends."""

    def __str__(self) -> str:
        return f"{self.metric} {change(self.good, self.bad)}"

    def judge(self, seen: Observation) -> BisectStep:
        """By the end that the value is nearer to. A wild one then counts no more than any other."""
        if seen.value is None:
            return seen.as_step(StepOutcome.NOT_JUDGED)
        is_bad = self.share(self.good, seen.value) > 0.5
        return seen.as_step(StepOutcome.BAD if is_bad else StepOutcome.GOOD, f"{self.metric} is {seen.value:.4g}")

    def lies_between(
        self, before: str, after: str, earlier: Sequence[BisectStep], step: Callable[[str], BisectStep]
    ) -> bool:
        """Measures there and back again. A machine that was busy for a while makes any commit look like the one."""
        readings = {(each.commit, each.outcome) for each in earlier if each.value is not None}
        is_steady = len(readings) == len({commit for commit, _ in readings})
        runs = noise.FEWEST_NIGHTS if is_steady else noise.ENOUGH_NIGHTS
        best: dict[str, list[float]] = {before: [], after: []}
        for commit in (after, before, after) if earlier[-1].commit == after else (before, after, before):
            values = [value for _ in range(runs) if (value := step(commit).value) is not None]
            if len(values) < 2 or (self.share(self.good, level(values, self.role)) > 0.5) != (commit == after):
                return False
            # A busy spell would have to cover nearly all runs to move the second best.
            best[commit].append(sorted(self.share(self.good, value) for value in values)[1])
        return min(best[after]) - max(best[before]) >= _LEAST_STEP

    def share(self, before: float, after: float) -> float:
        """How much of the whole change lies between two values."""
        start, end, good, bad = costs([before, after, self.good, self.bad], self.role)
        return float((end - start) / (bad - good))


def costs(values: list[float], role: Role) -> Floats:
    """Higher is worse. NaN for a value that such a metric cannot have."""
    return costs_of(np.array([values], float), np.array([role.value]))[0]


def level(values: list[float], role: Role) -> float:
    return value_of(float(np.median(_undisturbed(costs(values, role), role))), role)


def _undisturbed(measured: Floats, role: Role) -> Floats:
    """Without the times of a busy spell, which may be most of them. The gate's noise of the better half tells which."""
    if role not in SPEEDS or len(measured) < noise.FEWEST_NIGHTS:
        return measured
    better = measured[measured <= np.median(measured)]
    return measured[measured <= np.quantile(measured, 0.25) + _USUAL_SIGMAS * _sigma(better, role)]


def change(before: float, after: float) -> str:
    return f"{before:.4g} -> {after:.4g}" + (f" ({after / before - 1:+.1%})" if before else "")


def learn_change(good: str, bad: str, try_commit: TryCommit, metric: str, rules: Rules) -> SoughtChange:
    role, before, after = rules.role(metric), list[float](), list[float]()
    for most in (noise.ENOUGH_NIGHTS, noise.NIGHTS):
        _measure(after, most, lambda: try_commit(bad), "bad", role, rules)
        _measure(before, most, lambda: try_commit(good), "good", role, rules)
        sought = SoughtChange(metric, role, level(before, role), level(after, role))
        start, end = costs([sought.good, sought.bad], role)
        if end - start <= _least(start, role, rules):
            raise EndsNotConfirmed(f"the bad end is no worse than the good end: {sought}", is_alike=True)
        if end - start > math.hypot(*(_doubt(costs(values, role), role) for values in (before, after))):
            return sought
    raise EndsNotConfirmed(f"{len(before) + len(after)} runs cannot tell the change at the ends from noise: {sought}")


def _measure(
    values: list[float], most: int, run: Callable[[], Observation], end: str, role: Role, rules: Rules
) -> None:
    """Until the level is known well enough to show the smallest change that counts. Coming back costs a build."""
    strikes = 0
    while len(values) < most and not _is_settled(costs(values, role), role, rules):
        seen = run()
        if seen.value is not None:
            values.append(seen.value)
        elif (strikes := strikes + 1) >= STRIKES + len(values) or seen.run_s is None:
            raise EndsNotConfirmed(f"the {end} end cannot be judged: {seen.why_not_judged}")


def _is_settled(measured: Floats, role: Role, rules: Rules) -> bool:
    if role not in SPEEDS and len(measured) == 2 and measured[0] == measured[1]:
        return True
    return len(measured) >= noise.FEWEST_NIGHTS and _doubt(measured, role) <= _least(min(measured), role, rules)


def _least(cost: float, role: Role, rules: Rules) -> float:
    return _LEAST_SHARE * (math.log1p(rules.threshold / 100) if role in SPEEDS else cost * rules.error_tolerance / 100)


def _doubt(measured: Floats, role: Role) -> float:
    """How far noise may have put the level from the true one."""
    kept = _undisturbed(measured, role)
    return float(noise.sigmas(np.array([len(kept)]))[0] * _MEDIAN_ERROR * _sigma(kept, role) / math.sqrt(len(kept)))


def _sigma(measured: Floats, role: Role) -> float:
    series = measured[None, :]
    return float(noise.of_speeds(series, series, measured[-1:])[0][0] if role in SPEEDS else measured.std(ddof=1))
