"""The statistics: the level that a series is held to, how far a night may stray from it, and when one night is proof.

Everything here is a cost, so higher is worse, and speeds are logarithms, so a difference is a ratio. Arrays hold a
series in each row and a night in each column, with NaN where there is no value.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from devrun.gate import noise
from devrun.gate.noise import LASTING, Flags, Floats, first, last, median

PROOF_NIGHTS = 7
"""A series that is slow for so many nights in a row is slower, whatever it has done before."""
_DRIFT_NIGHTS = 15
_HABIT_NIGHTS = 30
_SECOND_SPEED = 0.2
"""A time that a series has on this share of its nights is not proved slow by measuring it twice."""
_LUCKIEST_NIGHT = float(np.log(1.3))
_WORTH = 2 / np.pi
"""A median is as sure as the mean of this share of its nights."""
_ROUNDING = 1e-12
_CORRELATION_GROWTH, _LEAST_FALL = 3, 1e-4
"""What a correlation lacks of 1 goes with the square of the error, so this allows other inputs twice the error."""

Number = TypeVar("Number")
Flag = TypeVar("Flag")


class Past(NamedTuple):
    costs: Floats
    """All history, for the noise."""
    since_accepted: Floats
    """The accepted level or NaN, then the nights after it."""


@dataclass(frozen=True)
class Bounds(Generic[Number, Flag]):
    """Of one series, or of many as arrays."""

    level: Number
    margin: Number
    """How far above the level tonight may be."""
    worse: Flag
    """Shown to be worse, by tonight alone or with the nights before."""
    suspect: Flag
    """Over the limit, and not shown to be worse."""
    twice: Flag
    """High on the night before too."""
    nights: Number
    """How many are behind the estimate of the noise."""


def speed_bounds(past: Past, tonight: Floats, threshold: float, confirmed: Flags) -> Bounds[Floats, Flags]:
    """Where `confirmed`, tonight's value is a second measurement."""
    recent, threshold = last(past.costs, noise.NIGHTS), float(np.log1p(threshold))
    sigma, core, nights = noise.of_speeds(recent, past.since_accepted, tonight)
    sigmas = noise.sigmas(nights)
    # A slowdown of exactly the threshold reads below it on half of all nights, so noise gets a little room there.
    least = threshold - np.where(nights < noise.FEWEST_NIGHTS, 0, np.minimum(2 * sigma, 0.15 * threshold)) + _ROUNDING
    spike, dip = (noise.usual_spike(each, np.maximum(least, sigmas * sigma)) for each in (recent, -recent))
    level, support = _levels(past.since_accepted, sigma, luck=2 * max(spike, dip), first_luck=_LUCKIEST_NIGHT)
    margin, pair_margin = (np.maximum(least, sigmas * each * np.sqrt(1 + 1 / support)) for each in (sigma, core))

    rises = last(np.column_stack([past.since_accepted, tonight])) - level[:, None]
    over = rises[:, -1] > margin
    pair = np.where(confirmed & over, rises[:, -1], rises[:, -2:].min(axis=1))
    twice, share = pair > pair_margin, _share_of_slow_nights(rises, pair - least, pair_margin)
    worse = over & ((spike == 0) | (confirmed & (share < _SECOND_SPEED)))
    # A step gives two like nights. Two unlike ones may be spikes, even in a series that has had none.
    alike = rises[:, -2:].max(axis=1) < 1.5 * pair
    worse |= _beyond_chance(np.where(twice, np.maximum(share, np.where(alike, 0, 0.1)) ** 2, np.inf))
    # A run of nights is surer than one, so each needs only a part of the margin.
    worse |= last(rises, PROOF_NIGHTS).min(axis=1) > np.maximum(least, margin / 4)
    drift = np.median(last(rises, _DRIFT_NIGHTS), axis=1)
    unexplained = sigmas * sigma * np.sqrt(1 / (_WORTH * _DRIFT_NIGHTS) + 1 / support)
    # Tonight must agree, or a slowdown would stay red for some nights after it was fixed.
    still_there = rises[:, -1] > np.maximum(drift - 3 * sigma, drift / 2)
    worse |= still_there & (drift > np.maximum(threshold + _ROUNDING, unexplained))
    return Bounds(level, margin, worse, over & ~worse & ~confirmed, twice, nights)


def error_bounds(
    past: Past, tonight: Floats, tolerance: float, *, seeded: Flags, signed: Flags, scale: Floats, correlation: Flags
) -> Bounds[Floats, Flags]:
    """An error may grow by `tolerance` of its level or its `scale`. Only one without a seed can have noise too."""
    most = np.where(signed, np.inf, noise.most_from_new_inputs(past.since_accepted))[:, None]
    costs, since = (np.where(each > most, np.nan, each) for each in past)
    sigma, nights = noise.of_errors(last(costs, noise.NIGHTS), since)
    sigma[seeded] = 0
    level, support = _levels(since, sigma)
    # What a seed gave once it can give again.
    level = np.where(seeded, np.nanmin(past.since_accepted, axis=1), level)
    margin = np.maximum(tolerance * np.fmax(level, scale), noise.sigmas(nights) * sigma * np.sqrt(1 + 1 / support))
    margin = np.maximum(margin, correlation * np.maximum(_CORRELATION_GROWTH * level, _LEAST_FALL))
    margin += _ROUNDING * np.maximum(1, level)
    never = np.zeros(len(level), bool)
    return Bounds(level, margin, tonight - level > margin, never, never, nights)


def first_bad_night(costs: Floats, level: float) -> int:
    """Where a series that ends in a bad night left its level: the split that misplaces the fewest nights."""
    votes = np.nan_to_num(np.sign(costs - (level + costs[-1]) / 2))
    return len(costs) - 1 - int(np.argmax(np.cumsum(votes[::-1])))


def _levels(since_accepted: Floats, sigma: Floats, luck: float = 0, first_luck: float = 0) -> tuple[Floats, Floats]:
    """The best level that each series has really held, and how many nights that knowledge is worth.

    Of all stretches of history, the one that is most surely low wins. In a steady series that is all of it. A later,
    worse stretch can never win, which is why a regression does not become the level by lasting. A short stretch
    must be lower by more than `luck`, which is how far this history strays by itself.
    """
    values, opening = last(since_accepted), first(since_accepted, LASTING + 1)
    count, accepted = (~np.isnan(values)).sum(axis=1), ~np.isnan(since_accepted[:, 0])
    # Once a week of nights has contradicted it, a lone first night was luck, unless it is too far off for that.
    lone = np.where(accepted, 0, luck + first_luck * (count > PROOF_NIGHTS))
    early = luck * (count > noise.ENOUGH_NIGHTS)
    stretches = [
        (median(values), np.clip(_WORTH * count, np.minimum(count, 2), noise.ENOUGH_NIGHTS), 0),
        *((noise.held_for(values, size).min(axis=1), size, 0) for size in (noise.ENOUGH_NIGHTS, 2 * LASTING)),
        (noise.held_for(values, LASTING).min(axis=1), LASTING, luck),
        (opening.max(axis=1), LASTING + 1, 0),
        *((opening[:, :size].max(axis=1), size, early if size > 1 else lone) for size in range(1, LASTING + 1)),
    ]
    levels, sizes, doubts = (np.array(np.broadcast_arrays(sigma, *each)[1:]) for each in zip(*stretches, strict=True))
    best = np.nanargmin(levels + 6 * sigma / np.sqrt(sizes) + doubts, axis=0)
    return np.choose(best, levels), np.choose(best, sizes)


def _share_of_slow_nights(rises: Floats, height: Floats, margin: Floats) -> Floats:
    """How often each series has risen to `height` by itself."""
    good = rises <= margin[:, None]
    # Only slow nights between good ones have passed by themselves. And only early ones count, or a regression
    # that comes and goes would become a habit.
    counted = np.logical_or.accumulate(good, axis=1) & np.logical_or.accumulate(good[:, ::-1], axis=1)[:, ::-1]
    counted &= np.cumsum(counted, axis=1) <= _HABIT_NIGHTS
    return (counted & (rises >= height[:, None])).sum(axis=1) / np.maximum(counted.sum(axis=1), 1)


def _beyond_chance(chances: Floats) -> Flags:
    """Benjamini and Hochberg's rule: the least likely events, as many as chance explains at most a third of."""
    ranked = np.sort(chances)
    return chances <= ranked[ranked <= np.arange(1, len(ranked) + 1) / len(ranked) / 3].max(initial=-1)
