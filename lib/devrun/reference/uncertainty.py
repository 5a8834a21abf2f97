"""How far a computed tensor may be from its exact value."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

DEVIATIONS = 7
"""Noise may reach this many standard deviations. A normal variable does so once in 4e11 draws."""


def _zero() -> torch.Tensor:
    return torch.zeros((), dtype=torch.float64)


@dataclass(frozen=True)
class Uncertainty:
    """Two parts for each element. Both broadcast to the tensor."""

    limit: torch.Tensor = field(default_factory=_zero)
    """The most that errors can be which may all point the same way. Infinite where nothing is promised."""
    noise: torch.Tensor = field(default_factory=_zero)
    """The standard deviation of the errors that are independent from element to element, as a long sum's are."""

    def __bool__(self) -> bool:
        return bool(self.limit.any() or self.noise.any())

    def __add__(self, other: Uncertainty | torch.Tensor | float) -> Uncertainty:
        """A plain number or tensor adds to the limit."""
        if not isinstance(other, Uncertainty):
            return Uncertainty(self.limit + other, self.noise)
        return Uncertainty(self.limit + other.limit, torch.hypot(self.noise, other.noise))

    def __mul__(self, factor: torch.Tensor | float) -> Uncertainty:
        return self.map(lambda part: (part * factor).abs())

    def map(self, function: Callable[[torch.Tensor], torch.Tensor]) -> Uncertainty:
        """Applies a function that keeps zeros zero."""
        return Uncertainty(*(function(part) if part.any() else _zero() for part in (self.limit, self.noise)))

    @property
    def bound(self) -> torch.Tensor:
        """The most that one element may be off."""
        return self.limit + DEVIATIONS * self.noise
