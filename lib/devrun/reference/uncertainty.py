"""How far a computed tensor may be from its exact value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import torch

DEVIATIONS = 7
"""Noise may reach this many standard deviations. A normal variable does so once in 4e11 draws."""
ELEMENT_DEVIATIONS = 9
"""The same for one element. The size of its noise is itself a matter of chance, which gives it longer tails."""


def _zero() -> torch.Tensor:
    return torch.zeros((), dtype=torch.float64)


def _joined(one: torch.Tensor, other: torch.Tensor, join: Callable[..., torch.Tensor] = torch.add) -> torch.Tensor:
    """Most parts are a plain zero, which needs no pass over the other."""
    if not (one.dim() or one):
        return other
    return join(one, other) if other.dim() or other else one


@dataclass(frozen=True)
class Uncertainty:
    """Each part broadcasts to the tensor."""

    limit: torch.Tensor = field(default_factory=_zero)
    """The most that errors can be which may all point the same way. Infinite where nothing is promised."""
    noise: torch.Tensor = field(default_factory=_zero)
    """The standard deviation of the errors that are independent from element to element, as a long sum's are."""
    shift: torch.Tensor = field(default_factory=_zero)
    """The middle of the range that `limit` stands for, where that is one-sided. `limit` reaches to its far end, so
    whoever passes over the shift only allows more."""
    by_row: torch.Tensor = field(default_factory=_zero)
    """The part of `limit` that is chance, but the same chance along a row, as the rounding of a row's sum is."""

    @classmethod
    def shifted(cls, shift: torch.Tensor) -> Uncertainty:
        return cls(shift.abs(), shift=shift)

    @classmethod
    def up_to(cls, end: torch.Tensor) -> Uncertainty:
        """Anything from no error to this one, with its sign."""
        return cls(end.abs(), shift=end / 2)

    @classmethod
    def of_rows(cls, limit: torch.Tensor) -> Uncertainty:
        return cls(limit, by_row=limit)

    @property
    def around_shift(self) -> Uncertainty:
        if not (self.shift.dim() or self.shift):
            return self
        return Uncertainty(self.limit - self.shift.abs(), self.noise, by_row=self.by_row)

    def __bool__(self) -> bool:
        return bool(self.limit.any() or self.noise.any())

    def __add__(self, other: Uncertainty | torch.Tensor | float) -> Uncertainty:
        """A plain number or tensor adds to the limit."""
        if not isinstance(other, Uncertainty):
            return replace(self, limit=self.limit + other)
        shift, noise = _joined(self.shift, other.shift), _joined(self.noise, other.noise, torch.hypot)
        if shift is self.shift or shift is other.shift:
            limit = _joined(self.limit, other.limit)
        else:
            limit = self.around_shift.limit + other.around_shift.limit + shift.abs()
        return Uncertainty(limit, noise, shift, _joined(self.by_row, other.by_row))

    def __mul__(self, factor: torch.Tensor | float) -> Uncertainty:
        def scaled(part: torch.Tensor) -> torch.Tensor:
            return (part * factor).abs() if part.dim() or part else part

        return Uncertainty(scaled(self.limit), scaled(self.noise), by_row=scaled(self.by_row))

    def map(self, function: Callable[[torch.Tensor], torch.Tensor]) -> Uncertainty:
        """Applies a function that keeps zeros zero."""
        return Uncertainty(*(function(part) if part.any() else _zero() for part in (self.limit, self.noise)))

    @property
    def bound(self) -> torch.Tensor:
        """The most that one element may be off."""
        return torch.add(self.limit, self.noise, alpha=ELEMENT_DEVIATIONS)
