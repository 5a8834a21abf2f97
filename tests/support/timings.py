"""Seeded histories of times, and how a detector is scored on them. The gate's tests and benchmarks share these."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from devrun.gate.judge import judge
from devrun.results.history import StoredBaseline
from devrun.results.rows import RowSet

Times = NDArray[np.float64]
"""A series in each row and a night in each column. The last is tonight."""


class Flagged(NamedTuple):
    found: NDArray[np.bool_]
    named: NDArray[np.bool_]
    """Findings and suspects."""


Detector = Callable[[Times], Flagged]

SERIES = 200
SLOWED = 10
"""Series that get slower on a bad night. Half of all nights are bad, and the others clean."""
SPIKES = 0.03
"""The share of the history's values that are 10% to 100% too slow."""
DRIFT = 0.005
HISTORY = 30


class FirstNight(NamedTuple):
    caught: float
    """The share of slowdowns that are a finding or a suspect."""
    found: float
    alarmed: float
    """The share of clean nights with a finding."""
    suspected: float
    """The share of clean nights with a finding or a suspect."""
    errors: float
    """Missed slowdowns and series that were named wrongly, per night."""

    def __str__(self) -> str:
        return (
            f"{self.caught:.1%} caught, {self.alarmed:.1%} false nights ({self.suspected:.1%} with suspects),"
            f" {self.errors:.2f} errors a night"
        )


class SecondNight(NamedTuple):
    found: float
    alarmed: float
    trials: int

    def __str__(self) -> str:
        return f"{self.alarmed:.1%} false alarms, {self.found:.1%} caught"


def by_devrun(times: Times) -> Flagged:
    *history, tonight = (
        RowSet([{"case": str(case), "ms_kernel": ms} for case, ms in enumerate(night)]) for night in times.T.tolist()
    )
    judgement = judge(tonight, StoredBaseline(history))
    found, suspected = (
        np.isin(np.arange(len(times)), [int(each.case or "") for each in listed])
        for listed in (judgement.findings, judgement.suspects)
    )
    return Flagged(found, found | suspected)


def by_fixed_threshold(times: Times, nights: int = 1) -> Flagged:
    """The last `nights` against the median of history, which serves it better than the night before does."""
    found = times[:, -nights:].min(axis=1) > 1.05 * np.median(times[:, :-nights], axis=1)
    return Flagged(found, found)


def steady_times(
    rng: np.random.Generator, nights: int, *, heavy_tails: bool = False, spikes: float = SPIKES
) -> tuple[Times, Times]:
    """`nights` of history with spikes, then a night without, and each series' noise."""
    shape, sigma = (SERIES, nights + 1), rng.uniform(0.003, 0.03, (SERIES, 1))
    # Student's t with 3 degrees of freedom, scaled to the same standard deviation.
    noise = rng.standard_t(3, shape) / np.sqrt(3) if heavy_tails else rng.standard_normal(shape)
    times = 10 ** rng.uniform(-2, 1, (SERIES, 1)) * np.exp(sigma * noise)
    times[:, :-1] *= np.where(rng.random((SERIES, nights)) < spikes, rng.uniform(1.1, 2, (SERIES, nights)), 1)
    return times, sigma[:, 0]


def restless_times(rng: np.random.Generator, series: int = 100, nights: int = 240) -> Times:
    """Nothing changes for good, but there are spikes, lucky nights, slow runs, two speeds and a slow machine."""
    shape = (series, nights)

    def sometimes(share: float, low: float, high: float, shape: tuple[int, int] = shape) -> Times:
        return np.where(rng.random(shape) < share, rng.uniform(low, high, shape), 1)

    times = np.exp(rng.uniform(0.003, 0.03, (series, 1)) * rng.standard_normal(shape))
    times *= sometimes(0.01, 1.1, 2) * sometimes(0.005, 0.8, 0.95) * sometimes(0.03, 1.05, 1.3, (1, nights))
    runs = sometimes(0.0001, 1.1, 1.3)
    times *= runs * np.roll(runs, 1, axis=1) * np.roll(runs, 2, axis=1)
    return times * np.where(rng.random(shape) < 0.25, sometimes(0.05, 1.08, 1.3, (series, 1)), 1)  # two speeds


def first_night_rates(
    detect: Detector, nights: int, trials: int, *, heavy_tails: bool = False, spikes: float = SPIKES
) -> FirstNight:
    """Each trial is a clean night and a bad one. A slowdown is the least that must be caught: max(5%, 8 sigma)."""
    rng = np.random.default_rng([nights, heavy_tails])
    scores = []
    for _ in range(trials):
        times, sigma = steady_times(rng, nights, heavy_tails=heavy_tails, spikes=spikes)
        clean = detect(times)
        times[:SLOWED, -1] *= 1 + np.maximum(0.05, 8 * sigma[:SLOWED])
        bad = detect(times)
        errors = (~bad.named[:SLOWED]).sum() + bad.named[SLOWED:].sum() + clean.named.sum()
        caught, found = bad.named[:SLOWED].mean(), bad.found[:SLOWED].mean()
        scores.append((caught, found, clean.found.any(), clean.named.any(), errors / 2))
    return FirstNight(*np.mean(scores, axis=0).tolist())


def steady_stretches(times: Times, most: int = 120) -> Iterator[Times]:
    """30 nights and the two to judge, of the series whose median stays within 3% until 10 nights later."""
    starts = range(times.shape[1] - HISTORY - 11)
    for start in starts[:: 1 + len(starts) // most]:
        window = times[:, start : start + HISTORY + 12]
        parts = (*np.split(window[:, :HISTORY], 3, axis=1), window[:, HISTORY + 2 :])
        medians = np.array([np.median(part, axis=1) for part in parts])
        steady = (medians.max(axis=0) <= 1.03 * medians.min(axis=0)) & ~np.isnan(window).any(axis=1)
        if steady.sum() >= 10:
            yield window[steady, : HISTORY + 2]


def second_night_rates(detect: Detector, times: Times, *, share: float = 0.1) -> SecondNight:
    """For history without labels. A `share` of the series, or one, is slowed on two nights by max(10%, 8 sigma)."""
    rng = np.random.default_rng(0)
    alarms: list[bool] = []
    found: list[bool] = []
    for stretch in steady_stretches(times):
        alarms.append(bool(detect(stretch).found.any()))
        slowed = rng.permutation(len(stretch))[: max(1, int(share * len(stretch)))]
        relative = stretch[slowed, :HISTORY] / np.median(stretch[slowed, :HISTORY], axis=1, keepdims=True)
        sigma = 1.4826 * np.median(np.abs(relative - 1), axis=1, keepdims=True)
        stretch[slowed, HISTORY:] *= 1 + np.maximum(0.1, 8 * sigma)
        found += detect(stretch).found[slowed].tolist()
    return SecondNight(sum(found) / max(len(found), 1), sum(alarms) / max(len(alarms), 1), len(alarms))


def drift_when_caught(detect: Detector, steady_nights: int = 30) -> Times:
    """For each series, how far a drift has come when it is found for good: on three nights in a row, the first."""
    times, _ = steady_times(np.random.default_rng(steady_nights), steady_nights + 45)
    drift = (1 + DRIFT) ** np.clip(np.arange(times.shape[1]) - steady_nights + 1, 0, None)
    flagged = np.array(
        [detect(times[:, : night + 1] * drift[: night + 1]).found for night in range(steady_nights, len(drift))]
    )
    held = flagged[:-2] & flagged[1:-1] & flagged[2:]
    return np.where(held.any(axis=0), drift[steady_nights + held.argmax(axis=0)] - 1, np.inf)
