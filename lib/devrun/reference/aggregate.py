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

_SURPRISE = DEVIATIONS**2 / 2
"""A right group is outside its bound with a probability below exp(-_SURPRISE)."""


class GroupError(NamedTuple):
    share: float
    where: str
    text: str


def worst_group(error: torch.Tensor, exact: torch.Tensor, allowed: Uncertainty) -> GroupError:
    parts = [torch.atleast_2d(each.expand(exact.shape)) for each in (error, exact, allowed.limit, allowed.noise)]
    worst = _worst(*parts)
    if worst.share <= 1:
        return worst
    # Equal inputs give equal errors, which do not average out. They are one piece of evidence.
    _, first = np.unique((parts[1].float() + 1j * parts[0].float()).numpy(), return_index=True)
    counted = torch.zeros(exact.numel()).index_fill_(0, torch.from_numpy(first), 1).view(parts[0].shape)
    return _worst(*(part * counted for part in parts))


def _worst(error: torch.Tensor, exact: torch.Tensor, limit: torch.Tensor, noise: torch.Tensor) -> GroupError:
    variance, energy = noise.square(), exact.square()
    terms = error.square(), limit.square(), variance, variance.square(), energy
    terms += error * exact, limit * exact.abs(), variance * energy  # type: ignore[assignment]
    strips = torch.stack([_sum_runs(term, -1) for term in terms])
    groups: list[tuple[torch.Tensor, Callable[[tuple[int, ...]], str]]] = [
        (strips.flatten(1).sum(1), lambda _: "the whole result"),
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
    errors, limits, variance, variance_squared, energy, along, limit_along, variance_along = sums

    def worst(found: torch.Tensor, allowed: torch.Tensor) -> tuple[float, tuple[int, ...]]:
        shares = (found.abs() / allowed).nan_to_num(0)
        return float(shares.max()), tuple(int(i) for i in np.unravel_index(int(shares.argmax()), shares.shape))

    allowed = limit_along + DEVIATIONS * variance_along.sqrt()
    share, at = worst(along, allowed)
    slope, slack = 1 + along[at] / energy[at], allowed[at] / energy[at]
    yield GroupError(share, name(at), f"{name(at)} is scaled by {slope:.4g}; rounding explains 1 +- {slack:.2g}")

    # Laurent and Massart's tail bound for a weighted sum of squares of normal variables, with the root of the
    # summed squares of the weights in place of the largest weight, which is what a group of one element needs.
    spread = variance_squared.sqrt()
    largest = torch.minimum(spread, 4 * variance_squared / variance).nan_to_num(0)
    allowed = limits.sqrt() + (variance + 2 * _SURPRISE**0.5 * spread + 2 * _SURPRISE * largest).sqrt()
    share, at = worst(errors.sqrt(), allowed)
    size, slack = (errors[at] / energy[at]).sqrt(), allowed[at] / energy[at].sqrt()
    yield GroupError(share, name(at), f"the errors in {name(at)} are {size:.2%} of its values; {slack:.2%} is allowed")
