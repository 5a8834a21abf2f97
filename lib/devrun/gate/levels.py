"""The statistics: the noise of a series, the level that it is held to, and how far a night may stray from it.

Everything here is a cost, so higher is worse, and speeds are logarithms, so a difference is a ratio. Arrays hold a
series in each row and a night in each column, with NaN where there is no value.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]

FALSE_ALARMS = 0.003
"""The share of nights on which noise alone may turn the gate red, however many series there are."""
NIGHTS_FOR_NOISE = 5
"""With fewer, a series cannot tell its own noise from a spike or a step."""
NIGHTS_FOR_FULL_CONFIDENCE = 20
"""With fewer, holding FALSE_ALARMS would take a limit so wide that it hid real slowdowns."""
ASSUMED_NOISE = 0.01
MOST_BORROWED_NOISE = 0.02
LASTING = 4
"""Nights for which an improvement must hold to become the level."""
DRIFT_WINDOWS = (7, 21)

_NOISE_NIGHTS = 60
_MEDIAN_OF_SIZES = float(special.ndtri(0.75))
_SERIES_AT_ONCE = 2000


class Bounds(NamedTuple):
    level: Floats
    margin: Floats
    """How far above the level tonight may be."""
    drifted: NDArray[np.bool_]
    short: NDArray[np.bool_]
    """Too few nights to know its own noise."""


def speed_bounds(costs: Floats, since_accepted: Floats, tonight: Floats, threshold: float) -> Bounds:
    """`costs` is all history, for the noise. `since_accepted` is any accepted level and the nights after it."""
    noise, nights = _noise(costs)
    short = nights < NIGHTS_FOR_NOISE
    # The fewer nights a series has, the more it leans on what the others show.
    own_weight = np.where(short, 0, nights - 1)
    borrowed_weight = np.clip((11 - nights) / 2, 0, None)
    if borrowed_weight.any():
        borrowed = _borrowed_noise(np.column_stack([costs, tonight]))
        noise = np.sqrt((own_weight * noise**2 + borrowed_weight * borrowed**2) / (own_weight + borrowed_weight))
    sigmas = _sigmas(len(costs), nights)
    # A slowdown of exactly the threshold reads below it on half of all nights, so noise gets a little room there.
    least = np.log1p(threshold) - np.where(short, 0, np.minimum(2 * noise, 0.1 * np.log1p(threshold)))
    level, support = _levels(since_accepted, noise, _deepest_fluke(costs, noise))
    margin = np.maximum(least, sigmas * noise * np.sqrt(1 + 1 / support))

    drifted = np.zeros(len(costs), bool)
    for rows, values in _by_length(np.column_stack([since_accepted, tonight]), last=max(DRIFT_WINDOWS)):
        for window in (window for window in DRIFT_WINDOWS if window <= values.shape[1]):
            recent = _without_outliers(values[:, -window:], noise[rows]).mean(axis=1)
            unexplained = sigmas[rows] * noise[rows] * np.sqrt(1 / window + 1 / support[rows])
            # Tonight must agree, or a slowdown would stay red for some nights after it was fixed.
            still_there = tonight[rows] > np.maximum(recent - 3 * noise[rows], (level[rows] + recent) / 2)
            drifted[rows] |= still_there & (recent - level[rows] > np.maximum(np.log1p(threshold), unexplained))
    return Bounds(level, margin, drifted, short)


def error_bounds(costs: Floats, since_accepted: Floats, tolerance: float) -> Bounds:
    """At one seed an error repeats exactly, so its noise is zero unless a script draws new inputs every night."""
    noise, nights = _noise(costs)
    level, support = _levels(since_accepted, noise, 0)
    margin = np.maximum(tolerance * level, _sigmas(len(costs), nights) * noise * np.sqrt(1 + 1 / support))
    never = np.zeros(len(costs), bool)
    return Bounds(level, margin, never, never)


def first_bad_night(costs: Floats, level: float) -> int:
    """Where a series that ends in a bad night left its level: the split that misplaces the fewest nights."""
    votes = np.nan_to_num(np.sign(costs - (level + costs[-1]) / 2))
    return len(costs) - 1 - int(np.argmax(np.cumsum(votes[::-1])))


def _sigmas(series: int, nights: Floats) -> Floats:
    """Student's t, with the chance of a false alarm shared among the series."""
    freedom, position = np.unique(np.maximum(nights, NIGHTS_FOR_FULL_CONFIDENCE) - 1, return_inverse=True)
    return -special.stdtrit(freedom, FALSE_ALARMS / series)[position]


def _by_length(costs: Floats, last: int | None = None) -> Iterator[tuple[NDArray[np.intp], Floats]]:
    """Row numbers and their values without gaps, in groups of equal length that are small enough to stay in cache."""
    present = ~np.isnan(costs)
    lengths = present.sum(axis=1)
    for length in np.unique(lengths[lengths > 0]):
        group = np.flatnonzero(lengths == length)
        for rows in np.array_split(group, 1 + len(group) // _SERIES_AT_ONCE):
            yield rows, costs[rows][present[rows]].reshape(len(rows), length)[:, -(last or length) :]


def _median(values: Floats) -> Floats:
    """Along the last axis. Of two middle values, the better."""
    return np.sort(values, axis=-1)[..., (values.shape[-1] - 1) // 2]


def _noise(costs: Floats) -> tuple[Floats, Floats]:
    """Each series' standard deviation and the number of nights behind it.

    It comes from differences between nearby nights, which a step or a spike disturbs only where it happens.
    """
    noise, nights = np.zeros(len(costs)), np.zeros(len(costs))
    for rows, values in _by_length(costs, last=_NOISE_NIGHTS):
        nights[rows] = count = values.shape[1]
        if count < NIGHTS_FOR_NOISE:
            continue
        lags = range(1, min(4, count // 4) + 1)
        gaps = np.hstack([np.abs(values[:, lag:] - values[:, :-lag]) for lag in lags]) / np.sqrt(2)
        spread = np.median(gaps, axis=1) / _MEDIAN_OF_SIZES
        for _ in range(2):
            usual = gaps <= 3.5 * spread[:, None]
            spread = np.sqrt((gaps**2 * usual).sum(axis=1) / usual.sum(axis=1))
        noise[rows] = spread
    return noise, nights


def _borrowed_noise(costs: Floats) -> float:
    """The noise of all series together. Only speed-ups between nights count, so no slowdown can excuse itself."""
    changes = np.concatenate([np.diff(values).ravel() for _, values in _by_length(costs, last=10)])
    drops = -changes[changes < 0]
    if len(drops) < 20:
        return ASSUMED_NOISE
    # The upper quartile, since it is the noisier series that raise false alarms.
    return min(float(np.quantile(drops, 0.75) / special.ndtri(0.875) / np.sqrt(2)), MOST_BORROWED_NOISE)


def _deepest_fluke(costs: Floats, noise: Floats) -> float:
    """How much too fast a single night comes out by accident, in a history where that happens again and again."""
    depths = np.minimum(costs[:, :-2], costs[:, 2:]) - costs[:, 1:-1]
    flukes = np.sort(depths[depths > 5 * noise[:, None]])
    recurring = max(2, costs.shape[1] // 20)
    return float(flukes[-recurring]) if len(flukes) >= recurring else 0


def _without_outliers(values: Floats, noise: Floats) -> Floats:
    """Whatever lasted fewer than LASTING nights is replaced by the nights around it. Steps stay."""
    width = min(2 * LASTING - 1, values.shape[1])
    around = _median(sliding_window_view(values, width, axis=1))
    around = np.pad(around, ((0, 0), (width // 2, (width - 1) // 2)), mode="edge")
    return np.where(np.abs(values - around) > 3.5 * noise[:, None], around, values)


def _levels(costs: Floats, noise: Floats, fluke: float) -> tuple[Floats, Floats]:
    """The best level that each series has really held, and for how many nights.

    Of all stretches of history, the one whose mean is most surely low wins. In a steady series that is all of it.
    A later, worse stretch can never win, which is why a regression does not become the level by lasting.
    """
    level, support = np.zeros(len(costs)), np.ones(len(costs))
    for rows, values in _by_length(costs):
        count, sigma, each = values.shape[1], noise[rows], np.arange(len(rows))
        steady = _without_outliers(values, sigma)
        # Sums are taken from the lowest value, so that a series that repeats exactly gets exactly its value.
        lowest = steady.min(axis=1)
        sums = np.pad(np.cumsum(steady - lowest[:, None], axis=1), ((0, 0), (1, 0)))
        sizes = np.array([count, *(LASTING << shift for shift in range(20) if LASTING << shift < count)])
        means = np.column_stack([(sums[:, size:] - sums[:, :-size]).min(axis=1) / size for size in sizes])
        best = np.argmin(means + 6 * sigma[:, None] / np.sqrt(sizes), axis=1)
        held, nights = lowest + means[each, best], sizes[best]
        # A regression that came before the first level could prove itself is still a regression.
        for size in range(1, min(LASTING, count)):
            opening = values[:, :size].max(axis=1)
            lower = held - opening > np.maximum(4.5 * sigma / np.sqrt(size), 2 * fluke if size == 1 else 0)
            held, nights = np.where(lower, opening, held), np.where(lower, size, nights)
        level[rows], support[rows] = held, nights
    return level, support
