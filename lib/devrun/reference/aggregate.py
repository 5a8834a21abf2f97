"""The errors of each tile, each row and the whole result, taken together.

Noise averages out in a group, so a group shows faults that hide within the bounds of its elements.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from devrun.reference.chunks import TILE
from devrun.reference.uncertainty import DEVIATIONS, Uncertainty

_WHOLE = "the whole result"
_PIECE = 1 << 18
"""Elements whose terms are summed at a time."""
_SURPRISE = DEVIATIONS**2 / 2
"""A right group is outside its bound with a probability below exp(-_SURPRISE)."""


class GroupError(NamedTuple):
    share: float
    where: str
    text: str


def worst_group(error: torch.Tensor, exact: torch.Tensor, allowed: Uncertainty) -> GroupError:
    given = error, exact, allowed.around_shift.limit, allowed.noise, allowed.shift
    parts = [torch.atleast_2d(each.expand(exact.shape)) for each in given]
    worst = _worst(*parts)
    if worst.share <= 1:
        return worst
    # Equal inputs give equal errors, which do not average out. They are one piece of evidence.
    _, first = np.unique((parts[1].float() + 1j * parts[0].float()).numpy(), return_index=True)
    counted = torch.zeros(exact.numel()).index_fill_(0, torch.from_numpy(first), 1).view(parts[0].shape)
    return _worst(*(part * counted for part in parts))


def scale_of_rows(error: torch.Tensor, exact: torch.Tensor, allowed: Uncertainty) -> GroupError:
    """The slope of the whole result, in which what is chance for each row averages out."""
    size, even = exact.abs(), allowed.around_shift
    energy, rows = size.square().sum(), torch.atleast_2d(even.by_row * size).sum(-1).flatten()
    # Equal rows have equal errors, and count as one large row.
    _, kinds = torch.atleast_2d(size).sum(-1).flatten().unique(return_inverse=True)
    chance = torch.bincount(kinds, rows).norm() + DEVIATIONS * (even.noise * size).norm()
    slack, middle = (
        (((even.limit - even.by_row) * size).sum() + chance) / energy,
        (allowed.shift * exact).sum() / energy,
    )
    slope = (error * exact).sum() / energy
    text = _scaled(_WHOLE, 1 + slope, 1 + middle - slack, 1 + middle + slack)
    return GroupError(float(((slope - middle).abs() / slack).nan_to_num(0)), _WHOLE, text)


def _scaled(name: str, slope: torch.Tensor, low: torch.Tensor, high: torch.Tensor) -> str:
    return f"{name} is scaled by {slope:.4g}; rounding explains {low:.4g} to {high:.4g}"


def _terms(*parts: torch.Tensor) -> Iterator[torch.Tensor]:
    """`_tests` names their sums."""
    error, exact, limit, noise, shift = parts
    error, variance, energy = error - shift, noise.square(), exact.square()
    yield from (variance, energy)
    for one, other in ((error, error), (limit, limit), (variance, variance), (error, exact), (shift, exact)):
        yield one * other
    yield limit * exact.abs()
    yield variance * energy
    yield (limit * noise).square_()


def _worst(*parts: torch.Tensor) -> GroupError:
    rows = max(1, _PIECE * parts[0].shape[-2] // parts[0].numel())
    pieces = zip(*(part.split(rows, -2) for part in parts), strict=True)
    strips = torch.cat([torch.stack([_sum_runs(term, -1) for term in _terms(*piece)]) for piece in pieces], -2)
    groups: list[tuple[torch.Tensor, Callable[[tuple[int, ...]], str]]] = [
        (strips.flatten(1).sum(1), lambda _: _WHOLE),
        (_sum_runs(strips, -2), lambda index: f"tile {index}"),
        (strips.sum(-1), lambda index: f"row {index[0] if len(index) == 1 else index}"),
    ]
    found = [each for sums, name in groups for each in _tests(sums, name)]
    worst = max(found, key=lambda each: each.share)
    # Name the widest group that shows most of the fault.
    return next(each for each in found if each is worst or each.share > max(1, worst.share * 0.7))._replace(
        share=worst.share
    )


def _sum_runs(values: torch.Tensor, dim: int) -> torch.Tensor:
    """Sums over each tile's width or height."""
    if short := -values.shape[dim] % TILE:
        values = F.pad(values, (0, 0) * (-1 - dim) + (0, short))
    return values.unflatten(dim, (-1, TILE)).sum(dim)


def _tests(sums: torch.Tensor, name: Callable[[tuple[int, ...]], str]) -> Iterator[GroupError]:
    variance, energy, errors, limits, variance_squared, along, shift_along, limit_along, variance_along, mixed = sums

    def worst(found: torch.Tensor, allowed: torch.Tensor) -> tuple[float, tuple[int, ...]]:
        shares = (found.abs() / allowed).nan_to_num(0)
        return float(shares.max()), tuple(int(i) for i in np.unravel_index(int(shares.argmax()), shares.shape))

    allowed = limit_along + DEVIATIONS * variance_along.sqrt()
    share, at = worst(along, allowed)
    slope, low, high = (1 + (shift_along[at] + each) / energy[at] for each in (along[at], -allowed[at], allowed[at]))
    yield GroupError(share, name(at), _scaled(name(at), slope, low, high))

    # Laurent and Massart's tail bound for a weighted sum of squares of normal variables, with the root of the
    # summed squares of the weights in place of the largest weight, which is what a group of one element needs.
    spread = variance_squared.sqrt()
    largest = torch.minimum(spread, 4 * variance_squared / variance).nan_to_num(0)
    noises = variance + 2 * _SURPRISE**0.5 * spread + 2 * _SURPRISE * largest
    # Noise does not know which way the other errors point, so in a large group the two add as squares.
    allowed = (limits + noises + 2 * torch.minimum(DEVIATIONS * mixed.sqrt(), (limits * noises).sqrt())).sqrt()
    share, at = worst(errors.sqrt(), allowed)
    size, slack = (errors[at] / energy[at]).sqrt(), allowed[at] / energy[at].sqrt()
    yield GroupError(share, name(at), f"the errors in {name(at)} are {size:.2%} of its values; {slack:.2%} is allowed")
