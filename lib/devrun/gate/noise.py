"""How much series move by themselves. Arrays are as in `levels`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

NIGHTS = 60
"""The noise is that of the last so many."""
FEWEST_NIGHTS = 5
"""With fewer, a series cannot tell its own noise from a spike or a step."""
ENOUGH_NIGHTS = 20
"""With fewer, holding FALSE_ALARMS would take a limit so wide that it hid real slowdowns."""
FALSE_ALARMS = 0.004
"""The share of nights on which normal noise alone may put a series over its limit, however many there are."""
LASTING = 4
"""What lasts fewer nights is a spike, and not a step."""
ASSUMED = 0.01
MOST_BORROWED = 0.02
_MEDIAN_OF_SIZES = float(special.ndtri(0.75))


def of_speeds(recent: Floats, since_accepted: Floats, tonight: Floats) -> tuple[Floats, Floats, Floats]:
    """Each series' standard deviation, that of its middle half alone, and the number of nights behind them."""
    sigma, nights = _own(_spread, recent, since_accepted)
    if (young := nights < ENOUGH_NIGHTS).any():
        with_tonight = np.column_stack([recent, tonight])
        # The fewer nights a series has, the more its noise leans on that of the others.
        borrowed, trust = _borrowed(with_tonight), FEWEST_NIGHTS / np.maximum(nights, 1)
        # In very few, only the others' noise can say which of them were spikes.
        plausible = np.abs(recent - median(recent)[:, None]) <= 5 * borrowed
        own = np.where(few := nights < FEWEST_NIGHTS, _deviation(recent, plausible), sigma)
        weight = np.maximum(np.where(few, plausible.sum(axis=1), nights) - 1, 0)
        mixed = np.sqrt((weight * own**2 + trust * borrowed**2) / (weight + trust))
        mixed = np.where(_only_worsens(with_tonight) & (nights >= LASTING - 1), np.minimum(mixed, borrowed), mixed)
        sigma = np.where(young, mixed, sigma)
    return sigma, np.where(young, sigma, np.minimum(sigma, _core(recent))), nights


def of_errors(recent: Floats, since_accepted: Floats) -> tuple[Floats, Floats]:
    sigma, nights = _own(_jitter, recent, since_accepted)
    return np.where(_only_worsens(recent), 0, sigma), nights


def most_from_new_inputs(since_accepted: Floats) -> Floats:
    """New inputs do not make an error many times its accepted level, or the least of its first nights."""
    early = first(since_accepted, ENOUGH_NIGHTS)
    is_count = ~(early % 1 > 0).any(axis=1)
    return 8 * np.fmax(np.maximum(np.nanmin(early, axis=1), is_count), since_accepted[:, 0])


def sigmas(nights: Floats) -> Floats:
    """Student's t, with the chance of a false alarm shared among the series."""
    lengths, position = np.unique(np.maximum(nights, FEWEST_NIGHTS - 1), return_inverse=True)
    as_if = np.maximum(lengths, ENOUGH_NIGHTS)
    chance = FALSE_ALARMS * np.minimum((as_if / lengths) ** 2 / len(nights), 1)
    return -special.stdtrit(as_if - 1, chance)[position]


def usual_spike(values: Floats, least: Floats) -> float:
    """The height over `least` that spikes, in any series, reach on two nights and on one night in twenty. Or 0."""
    heights = values - held_for(values, LASTING)
    high = heights > least[:, None]
    begins = high & ~np.roll(high, 1, axis=1)
    highest = np.sort(np.where(begins, heights, 0).max(axis=0))
    return float(highest[-max(2, int((~np.isnan(heights)).any(axis=0).sum()) // 20)])


def last(values: Floats, count: int | None = None) -> Floats:
    """The last `count` values of each series without gaps, or all. NaN fills the start of a series that has fewer."""
    present = ~np.isnan(values)
    packed, gaps = values.copy(), (present[:, :-1] > present[:, 1:]).any(axis=1)
    packed[gaps] = np.take_along_axis(values[gaps], np.argsort(present[gaps], axis=1, kind="stable"), axis=1)
    missing = max(0, (count or 0) - packed.shape[1])
    return np.pad(packed[:, -(count or 0) :], ((0, 0), (missing, 0)), constant_values=np.nan)


def first(values: Floats, count: int) -> Floats:
    return last(values[:, ::-1], count)[:, ::-1]


def median(values: Floats) -> Floats:
    """Of two middle values, the better."""
    return np.sort(values, axis=1)[np.arange(len(values)), ((~np.isnan(values)).sum(axis=1) - 1) // 2]


def held_for(values: Floats, nights: int) -> Floats:
    """A running median: the level that so many nights around each one held. Nights beyond the ends hold none."""
    padded = np.pad(np.where(np.isnan(values), np.inf, values), ((0, 0), (nights, nights)), constant_values=np.inf)
    # As one long row, for which scipy has a far quicker filter.
    return ndimage.median_filter(padded.ravel(), 2 * nights - 1).reshape(padded.shape)[:, nights:-nights]


def _own(spread: Callable[[Floats], Floats], recent: Floats, since_accepted: Floats) -> tuple[Floats, Floats]:
    # A regression that comes and goes looks like noise, and must not hide behind that by lasting.
    early = first(since_accepted, ENOUGH_NIGHTS)
    parts = 1 + len(recent) // 1000  # each small enough to stay in cache
    now, then = (np.concatenate([spread(part) for part in np.array_split(each, parts)]) for each in (recent, early))
    sigma = np.where(np.isnan(early[:, -1]), now, np.minimum(now, 2.5 * then))
    return sigma, (~np.isnan(recent)).sum(axis=1).astype(float)


def _core(values: Floats) -> Floats:
    return median(np.abs(values - median(values)[:, None])) / _MEDIAN_OF_SIZES


def _spread(values: Floats) -> Floats:
    """From differences between nearby nights, which a step or a spike disturbs only where it happens."""
    gaps = np.hstack([np.abs(values[:, lag:] - values[:, :-lag]) for lag in range(1, LASTING + 1)]) / np.sqrt(2)
    # In few nights a spike or two spoil half of the gaps, but not half of the values.
    offsets = values - median(values)[:, None]
    sigma = np.minimum(median(gaps), 3 * median(np.abs(offsets))) / _MEDIAN_OF_SIZES
    for _ in range(2):
        usual = gaps <= 3.5 * sigma[:, None]
        sigma = np.sqrt(np.where(usual, gaps**2, 0).sum(axis=1) / np.maximum(usual.sum(axis=1), 1))
    # The plain deviation gets more out of the same nights, unless a step or a drift widens it.
    plain = _deviation(values, (offsets <= 3.2 * sigma[:, None]) & (offsets >= -5 * sigma[:, None]))
    return np.minimum(plain, 1.1 * sigma)


def _jitter(values: Floats) -> Floats:
    """From every change between nights. Errors take few distinct values, so a robust measure would often see none."""
    changes = np.diff(values)
    return np.sqrt(np.nansum(changes**2, axis=1) / np.maximum(2 * (~np.isnan(changes)).sum(axis=1), 1))


def _deviation(values: Floats, counted: Flags) -> Floats:
    count = counted.sum(axis=1)
    mean = values.sum(axis=1, where=counted) / np.maximum(count, 1)
    return np.sqrt(((values - mean[:, None]) ** 2).sum(axis=1, where=counted) / np.maximum(count - 1, 1))


def _only_worsens(values: Floats) -> Flags:
    """Noise goes down as often as up. What hardly ever does is a staircase, and its steps excuse nothing."""
    changes = np.diff(values)
    return 8 * (changes < 0).sum(axis=1) < (~np.isnan(changes)).sum(axis=1)


def _borrowed(values: Floats) -> float:
    """The noise of all series together. Only speed-ups between nights count, so no slowdown can excuse itself."""
    changes = np.diff(values[:, -10:])
    drops = -changes[changes < 0]
    if len(drops) < 20:
        return ASSUMED
    # The upper quartile, since it is the noisier series that raise false alarms.
    return min(float(np.quantile(drops, 0.75) / special.ndtri(0.875) / np.sqrt(2)), MOST_BORROWED)
