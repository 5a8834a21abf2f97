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

FALSE_ALARMS = 0.004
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
_OUTLIER = 3.5
"""In standard deviations."""
_MEDIAN_OF_SIZES = float(special.ndtri(0.75))
_SERIES_AT_ONCE = 2000


class Bounds(NamedTuple):
    level: Floats
    margin: Floats
    """How far above the level tonight may be."""
    drifted: NDArray[np.bool_]
    nights: Floats
    """How many are behind the estimate of the noise."""


def speed_bounds(costs: Floats, since_accepted: Floats, tonight: Floats, threshold: float) -> Bounds:
    """`costs` is all history, for the noise. `since_accepted` is any accepted level and the nights after it."""
    noise, nights = _noise(costs, since_accepted)
    if len(young := np.flatnonzero(nights < NIGHTS_FOR_FULL_CONFIDENCE)):
        with_tonight = np.column_stack([costs, tonight])
        borrowed = _borrowed_noise(with_tonight)
        own = _moderated(costs[young], noise[young], borrowed)
        noise[young] = np.where(_only_worsens(with_tonight[young]), np.minimum(own, borrowed), own)
    short, sigmas = nights < NIGHTS_FOR_NOISE, _sigmas(len(costs), nights)
    # A slowdown of exactly the threshold reads below it on half of all nights, so noise gets a little room there.
    least = np.log1p(threshold) - np.where(short, 0, np.minimum(2 * noise, 0.15 * np.log1p(threshold)))
    level, support = _levels(since_accepted, noise, _deepest_fluke(costs, noise))
    margin = np.maximum(least, sigmas * noise * np.sqrt(1 + 1 / support))

    drifted = np.zeros(len(costs), bool)
    for rows, values in _by_length(np.column_stack([since_accepted, tonight]), last=max(DRIFT_WINDOWS)):
        for window in (window for window in DRIFT_WINDOWS if window <= values.shape[1]):
            steady = _without_outliers(values[:, -window:], noise[rows])
            # The mean is the sharper, but a burst of spikes can raise it.
            recent = np.minimum(steady.mean(axis=1), _median(steady) + noise[rows] / 2)
            unexplained = sigmas[rows] * noise[rows] * np.sqrt(1 / window + 1 / support[rows])
            # Tonight must agree, or a slowdown would stay red for some nights after it was fixed.
            still_there = tonight[rows] > np.maximum(recent - 3 * noise[rows], (level[rows] + recent) / 2)
            drifted[rows] |= still_there & (recent - level[rows] > np.maximum(np.log1p(threshold), unexplained))
    return Bounds(level, margin, drifted, nights)


def error_bounds(costs: Floats, since_accepted: Floats, tolerance: float) -> Bounds:
    """At one seed an error repeats exactly, so its noise is zero unless a script draws new inputs every night."""
    noise, nights = _noise(costs, since_accepted)
    noise[_only_worsens(costs)] = 0
    level, support = _levels(since_accepted, noise, 0)
    margin = np.maximum(tolerance * level, _sigmas(len(costs), nights) * noise * np.sqrt(1 + 1 / support))
    return Bounds(level, margin, np.zeros(len(costs), bool), nights)


def first_bad_night(costs: Floats, level: float) -> int:
    """Where a series that ends in a bad night left its level: the split that misplaces the fewest nights."""
    votes = np.nan_to_num(np.sign(costs - (level + costs[-1]) / 2))
    return len(costs) - 1 - int(np.argmax(np.cumsum(votes[::-1])))


def _sigmas(series: int, nights: Floats) -> Floats:
    """Student's t, with the chance of a false alarm shared among the series."""
    lengths, position = np.unique(np.maximum(nights, NIGHTS_FOR_NOISE - 1), return_inverse=True)
    as_if = np.maximum(lengths, NIGHTS_FOR_FULL_CONFIDENCE)
    chance = FALSE_ALARMS * np.minimum((as_if / lengths) ** 2 / series, 1)
    return -special.stdtrit(as_if - 1, chance)[position]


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


def _noise(costs: Floats, since_accepted: Floats) -> tuple[Floats, Floats]:
    """Each series' standard deviation and the number of nights behind it."""
    noise, nights = np.zeros(len(costs)), np.zeros(len(costs))
    for rows, values in _by_length(costs, last=_NOISE_NIGHTS):
        nights[rows] = values.shape[1]
        if values.shape[1] >= NIGHTS_FOR_NOISE:
            noise[rows] = _spread(values)
    # A regression that comes and goes looks like noise, and must not hide behind that by lasting.
    for rows, values in _by_length(since_accepted):
        if values.shape[1] > NIGHTS_FOR_FULL_CONFIDENCE:
            noise[rows] = np.minimum(noise[rows], 2.5 * _spread(values[:, :NIGHTS_FOR_FULL_CONFIDENCE]))
    return noise, nights


def _only_worsens(costs: Floats) -> NDArray[np.bool_]:
    """Noise goes down as often as up. What hardly ever does is a staircase, and its steps excuse nothing."""
    worsens = np.zeros(len(costs), bool)
    for rows, values in _by_length(costs, last=_NOISE_NIGHTS):
        if values.shape[1] >= LASTING:
            worsens[rows] = (np.diff(values) < 0).mean(axis=1) < 1 / 8
    return worsens


def _spread(values: Floats) -> Floats:
    """From differences between nearby nights, which a step or a spike disturbs only where it happens."""
    lags = range(1, min(4, values.shape[1] // 3) + 1)
    gaps = np.hstack([np.abs(values[:, lag:] - values[:, :-lag]) for lag in lags]) / np.sqrt(2)
    nearby = np.median(gaps, axis=1) / _MEDIAN_OF_SIZES
    offsets = values - _median(values)[:, None]
    if values.shape[1] < 12:
        # In so few nights a spike or two spoil half of the gaps, but not half of the values.
        nearby = np.minimum(nearby, 3 * np.median(np.abs(offsets), axis=1) / _MEDIAN_OF_SIZES)
    for _ in range(2):
        usual = gaps <= np.maximum(_OUTLIER * nearby, gaps.min(axis=1))[:, None]
        nearby = np.sqrt((gaps**2 * usual).sum(axis=1) / usual.sum(axis=1))
    # Where there is no step, the plain deviation gets more out of the same nights. Spikes are mostly slow ones.
    plain = nearby
    for _ in range(2):
        plain = _deviation(offsets, (offsets <= 3.2 * plain[:, None]) & (offsets >= -5 * plain[:, None]))
    return np.where(plain < 1.4 * nearby, plain, nearby)


def _deviation(values: Floats, counted: NDArray[np.bool_]) -> Floats:
    count = counted.sum(axis=1)
    mean = (values * counted).sum(axis=1) / count
    return np.sqrt(((values - mean[:, None]) ** 2 * counted).sum(axis=1) / np.maximum(count - 1, 1))


def _moderated(costs: Floats, own: Floats, borrowed: float) -> Floats:
    """The fewer nights a series has, the more its noise leans on that of the others."""
    noise = np.full(len(costs), borrowed)
    for rows, values in _by_length(costs):
        count = values.shape[1]
        deviation, weight = own[rows], np.full(len(rows), count - 1)
        if count < NIGHTS_FOR_NOISE:
            # Too few nights to tell a spike or a step by themselves, so the others' noise says which are plausible.
            offsets = values - _median(values)[:, None]
            plausible = np.abs(offsets) <= 5 * borrowed
            deviation, weight = _deviation(offsets, plausible), plausible.sum(axis=1) - 1
        trust = NIGHTS_FOR_NOISE / count
        noise[rows] = np.sqrt((weight * deviation**2 + trust * borrowed**2) / (weight + trust))
    return noise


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
    return np.where(np.abs(values - around) > _OUTLIER * noise[:, None], around, values)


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
            lower = held - opening > np.maximum(4.5 * sigma / np.sqrt(size), 2 * fluke if size <= 2 else 0)
            held, nights = np.where(lower, opening, held), np.where(lower, size, nights)
        level[rows], support[rows] = held, nights
    return level, support
