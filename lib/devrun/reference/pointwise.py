"""Errors of element-wise functions: their own accuracy, and what they make of their operands' errors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from devrun.reference.call import HostTensor
from devrun.reference.formats import SMALLEST
from devrun.reference.uncertainty import ELEMENT_DEVIATIONS, Uncertainty


@dataclass(frozen=True)
class Accuracy:
    """How far the device's approximation of a function is from it, before the result is stored."""

    relative: float = 0.0
    absolute: float = 0.0
    of_input: float = 0.0
    """A further absolute error, as a share of the input."""
    growth: float = 0.0
    """A further relative error for each unit of the input."""
    within: tuple[float, float] = (-torch.inf, torch.inf)
    """Nothing is promised for inputs outside this range."""

    def at(self, x: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
        if self == Accuracy():
            return torch.zeros(())
        # Subnormal values are flushed to zero, in the input and on the way.
        limit = self.relative * exact.abs() + (self.absolute + 256 * SMALLEST)
        limit.masked_fill_((x.abs() < SMALLEST) & (x != 0), torch.inf)
        if self.of_input:
            limit += self.of_input * x.abs()
        if self.growth:
            limit += self.growth * (x * exact).abs()
        low, high = self.within
        return limit if low == -high == -torch.inf else limit.masked_fill((x < low) | (x > high), torch.inf)


def carried(function: Callable[..., torch.Tensor], operands: Sequence[HostTensor], exact: torch.Tensor) -> Uncertainty:
    """How far the function moves when each operand in turn goes to the ends of its range."""
    values = [operand.values for operand in operands]

    def reach(index: int, step: torch.Tensor) -> torch.Tensor:
        ends = (function(*values[:index], values[index] + each, *values[index + 1 :]) for each in (step, -step))
        return torch.maximum(*((end.double() - exact).abs() for end in ends)).nan_to_num(torch.inf, torch.inf)

    total = Uncertainty()
    for index, operand in enumerate(operands):
        if operand.error:
            limit = reach(index, operand.error.limit)
            total += limit
            if operand.error.noise.any():
                beyond = (reach(index, operand.error.bound) - limit).clamp(min=0).nan_to_num(0, torch.inf)
                total += Uncertainty(noise=beyond / ELEMENT_DEVIATIONS)
    return total
