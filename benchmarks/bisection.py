"""Runs, builds and wrong answers of devrun bisect on seeded made-up histories, beside `git bisect run`."""

from __future__ import annotations

import itertools
import math
import os
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from benchmarks.measure import Line, call_cost
from tests.support.histories import Act, PlantedHistory, hangs, line, slows, slows_on_a_busy_machine

COMMITS = 64
QUICK_BUILDS = {"build_s": 1, "good_s": 10, "bad_s": 10}
SLOW_BUILDS = {"build_s": 600, "good_s": 10, "bad_s": 70}


class Tally(NamedTuple):
    right: float
    wrong: float
    runs: float
    failures: float
    builds: float
    seconds: float

    def __str__(self) -> str:
        work = f"{self.runs:.1f} runs, {self.failures:.1f} failing, {self.builds:.1f} builds"
        return f"{self.right:.1%} right, {self.wrong:.1%} wrong; {work}; {self.seconds / 60:.1f} min"


def gits_choices() -> dict[tuple[int, int], int]:
    """For each good and bad end in a line of commits, the commit that the real git would try next."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}

        def git(*words: str, text: str = "") -> list[str]:
            done = subprocess.run(["git", *words], cwd=folder, env=env, input=text, capture_output=True, text=True)
            done.check_returncode()
            return done.stdout.split()

        git("init")
        commits = (f"commit refs/heads/line\ncommitter a <a> {n} +0000\ndata 0\n" for n in range(COMMITS + 1))
        git("fast-import", text="".join(commits))
        hashes = git("rev-list", "--reverse", "line")
        # In a line its choice depends only on how far apart the ends are.
        offsets = {
            span: hashes.index(git("rev-list", "--bisect", hashes[span], f"^{hashes[0]}")[0])
            for span in range(2, COMMITS + 1)
        }
    return {(good, good + span): good + offset for span, offset in offsets.items() for good in range(COMMITS)}


def by_git(choices: dict[tuple[int, int], int], repeats: int, *, ends: bool) -> Callable[[PlantedHistory], str | None]:
    """Its script runs the command up to `repeats` times, and stops at the first failure."""

    def bisect(history: PlantedHistory) -> str | None:
        def is_bad(commit: int) -> bool:
            return any(history.try_commit(str(commit)).failures for _ in range(repeats))

        good, bad = 0, COMMITS
        if ends and (not is_bad(bad) or is_bad(good)):
            return None
        while bad - good > 1:
            middle = choices[good, bad]
            good, bad = (good, middle) if is_bad(middle) else (middle, bad)
        return str(bad)

    return bisect


def best_repeats(rate: float) -> int:
    """The fewest with which halving is right 99 times in 100. Each of its steps meets a bad commit half the time."""
    return next(n for n in itertools.count(1) if (1 - (1 - rate) ** n / 2) ** math.log2(COMMITS) >= 0.99)


def tally(bisect: Callable[[PlantedHistory], str | None], act: Act, trials: int, costs: dict[str, int]) -> Tally:
    results = []
    for seed in range(trials):
        planted = str(1 + seed % COMMITS)
        history = PlantedHistory(line(COMMITS), planted, act, seed, **costs)
        found = bisect(history)
        spent = history.runs, history.failures, history.builds, history.seconds
        results.append((found == planted, found not in (planted, None), *spent))
    return Tally(*np.mean(results, axis=0))


def branching(length: int) -> dict[str, list[str]]:
    """Every fifth commit merges a branch of two that began up to 100 commits earlier."""
    parents, chance = line(length), random.Random(0)
    for merge in range(5, length + 1, 5):
        parents[str(merge - 2)] = [str(max(0, merge - 5 * chance.randint(1, 20)))]
        parents[str(merge)] = [str(merge - 3), str(merge - 1)]
    return parents


def measure() -> Iterator[Line]:
    choices = gits_choices()
    plans = [(0.3, QUICK_BUILDS, 1920), (0.3, SLOW_BUILDS, 960), (1, SLOW_BUILDS, 64)]
    for rate, costs, trials in [*plans, (0.7, QUICK_BUILDS, 960), (0.1, QUICK_BUILDS, 320)]:
        ours = tally(lambda history: history.bisect().first_bad, hangs(rate), trials, costs)
        work = f"bisect, fails at {rate:.0%}, builds of {costs['build_s']} s, {trials:,} trials"
        # Whoever does not know the rate has to allow for a low one, as devrun does.
        for repeats, ends in dict.fromkeys(
            [(best_repeats(rate), True), (best_repeats(rate), False), (best_repeats(0.1), False)]
        ):
            theirs = tally(by_git(choices, repeats, ends=ends), hangs(rate), trials, costs)
            peer = f"git bisect run, {repeats} repeats, ends {'tried' if ends else 'trusted'}"
            met = ours.right >= 0.99 and ours.seconds < theirs.seconds
            yield Line(work, ours, peer, theirs, "99% right, in less time", bool(met))
    slowdowns = {f"10% slower, {noise:.0%} noise, 5% spikes": slows(0.1, noise, 0.05) for noise in (0.02, 0.05)}
    for name, act in (slowdowns | {"16% slower on a busy machine": slows_on_a_busy_machine(0.16)}).items():
        ours = tally(lambda history: history.bisect("ms_a").first_bad, act, 320, SLOW_BUILDS)
        yield Line(f"bisect, {name}, 320 trials", ours, "", "", "at most 1% wrong", bool(ours.wrong <= 0.01))
    for length in (2_000, 20_000):
        history = PlantedHistory(branching(length), str(length // 3), hangs(1))
        cost = call_cost(history.bisect, repeats=1)
        shown = f"{cost.seconds / history.runs * 1000:.0f} ms a run, {cost.peak_mb:.0f} MB"
        yield Line(f"bisect's own work, {length:,} commits with merges", shown, "", "", "", None)
