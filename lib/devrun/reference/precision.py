"""How precisely the matrix unit computes, and the error of a sum of products on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from devrun.reference.call import HostTensor
from devrun.reference.entry import Evaluation, covered
from devrun.reference.formats import Format, leading
from devrun.reference.uncertainty import DEVIATIONS, Uncertainty

Product = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")
TF32_BITS = 11
BF16_ULP, TF32_ULP = 2.0**-7, 2.0**-10
"""The most that a unit in the last place is of a value."""
_TERMS_A_STEP = 16
"""The matrix unit adds this many products to its accumulator at a time."""
_DEVIATION = 0.22
"""Of a rounding to nearest, as a share of the value times the `ULP` above, averaged over the values of a binade."""


@dataclass(frozen=True)
class Precision:
    """The fields of a compute kernel configuration."""

    math_fidelity: str = "HiFi4"
    math_approx_mode: bool = True
    fp32_dest_acc_en: bool = False
    packer_l1_acc: bool = False

    def unless_given(self, call: Evaluation) -> Precision:
        given = call["compute_kernel_config"] or call["compute_config"] or {}
        chosen = replace(self, **{name: value for name, value in given.items() if hasattr(self, name)})
        # A configuration that names no fidelity has an invalid one, which runs as the lowest.
        return chosen if chosen.math_fidelity in FIDELITIES else replace(chosen, math_fidelity="LoFi")

    @property
    def passes(self) -> int:
        return FIDELITIES.index(self.math_fidelity) + 1

    @property
    def ulp(self) -> float:
        """Of an intermediate value. Even a float32 one is cut to TF32 when it is next used."""
        return TF32_ULP if self.fp32_dest_acc_en else BF16_ULP

    @property
    def product_loss(self) -> float:
        """The most that one product loses, as a share of itself."""
        return (2**-4 + 2**-6, 2**-6 + 2**-9, 2**-8, 2**-9)[self.passes - 1]

    def sum_loss(self, terms: int) -> float:
        """The same for a sum of terms of one sign along a row or column, times a factor that was cut to bf16."""
        steps = math.ceil(terms / _TERMS_A_STEP)
        return self.product_loss + BF16_ULP + self.ulp * (min(steps, 2 * math.sqrt(steps)) / 2 + steps / 16)


def product_at(fidelity: str, left: torch.Tensor, right: torch.Tensor, product: Product = torch.matmul) -> torch.Tensor:
    """The first pass takes 7 bits of the left operand and 5 of the right. Later passes add the rest."""
    if fidelity == "HiFi3":
        coarse = leading(left, 7)
        return product(coarse, leading(right, 10)) + product(leading(left, TF32_BITS) - coarse, leading(right, 5))
    left_bits = TF32_BITS if fidelity == "HiFi4" else 7
    return product(leading(left, left_bits), leading(right, 5 if fidelity == "LoFi" else 10))


def sum_of_products(
    left: HostTensor,
    right: HostTensor,
    exact: torch.Tensor,
    terms: int,
    precision: Precision,
    product: Product = torch.matmul,
) -> Uncertainty:
    """The error of `exact`, which is `product(left, right)` with `terms` products in each element."""
    covered(not (left.format.is_integer or right.format.is_integer), "integers")
    a, b = left.values.float(), right.values.float()
    squares = product(a.square(), b.square()).double()
    size = squares.sqrt()
    # The bits that the fidelity leaves out are known, and so is what they amount to.
    uses_every_bit = precision.passes == 4 and Format.FLOAT32 not in (left.format, right.format)
    lost = 0.0 if uses_every_bit else (product_at(precision.math_fidelity, a, b, product) - exact).abs()
    # Products are aligned to 11 bits before they are added. A kernel may also be more exact than it was asked to be.
    aligned = Uncertainty(TF32_ULP * exact.abs(), size * (TF32_ULP if precision.passes > 2 else BF16_ULP / 2))
    return aligned + lost + _accumulation(exact, size, terms, precision) + _carried(left, right, product)


def _accumulation(exact: torch.Tensor, size: torch.Tensor, terms: int, precision: Precision) -> Uncertainty:
    """`size` is the root of the summed squares of the terms."""
    steps = math.ceil(terms / _TERMS_A_STEP)
    # On its way to `exact`, the running sum is a random walk that is tied down at both ends.
    running = (exact.square() / 2 + size.square() / 6).sqrt()
    # Terms of one sign are all rounded the same way once they are small beside the sum.
    drift = (exact.abs() - 4 * size).clamp(min=0)
    if precision.fp32_dest_acc_en:
        # Between blocks, of one tile at the least, the sum may be cut to TF32.
        cuts = steps / 2
        return Uncertainty(cuts * TF32_ULP * (exact.abs() / 4 + drift / 4), running * TF32_ULP * math.sqrt(cuts))
    roundings = steps * min(precision.passes, 3)
    # The accumulator rounds to 11 bits and then to 8, ties away from zero, so a sum grows a little with each step.
    growth = steps * min(precision.passes, 2) * BF16_ULP / 40
    limit = growth * exact.abs() + min(1, roundings * BF16_ULP / 4) * drift
    return Uncertainty(limit, running * (_DEVIATION * BF16_ULP * math.sqrt(roundings + 2)))


def _carried(left: HostTensor, right: HostTensor, product: Product) -> Uncertainty:
    """An operand's errors add up as noise, but for any part that is an offset or a scale of the whole operand."""

    def through(operand: HostTensor, other: torch.Tensor, times: Product) -> Uncertainty:
        if not operand.error:
            return Uncertainty()
        limit, noise = (part.expand(operand.values.shape) for part in (operand.error.limit, operand.error.noise))
        together = torch.maximum(times(limit, other).abs(), times(limit * operand.values.sign(), other).abs())
        return Uncertainty(together, times(limit.square() / 3 + noise.square(), other.square()).sqrt())

    carried = through(left, right.values, product) + through(right, left.values, lambda b, a: product(a, b))
    if left.error and right.error:
        both = (each.error.bound.expand(each.values.shape).square() for each in (left, right))
        carried += Uncertainty(noise=product(*both).sqrt() / DEVIATIONS)
    return carried
