"""How precisely the matrix unit computes, and the error of a sum of products on it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from devrun.reference.call import HostTensor
from devrun.reference.entry import Evaluation, covered
from devrun.reference.formats import Format, leading
from devrun.reference.release import NEWEST
from devrun.reference.uncertainty import DEVIATIONS, Uncertainty

Product = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")
TF32_BITS = 11
BF16_ULP, TF32_ULP = 2.0**-7, 2.0**-10
"""The most that a unit in the last place is of a value."""
_TERMS_A_STEP = 16
"""The matrix unit adds this many products to its accumulator at a time."""
_DEVIATION = 0.26
"""Of a rounding in a 16-bit accumulator, in `BF16_ULP`s of the running sum. Measured, as is `_GROWTH`."""
_GROWTH = BF16_ULP / 32
"""That accumulator rounds to 11 bits and then to 8, ties away from zero, so a step adds up to this share to a sum."""


@dataclass(frozen=True)
class Precision:
    """The fields of a compute kernel configuration."""

    math_fidelity: str = "HiFi4"
    math_approx_mode: bool = True
    fp32_dest_acc_en: bool = False
    packer_l1_acc: bool = False
    is_old: bool = False
    """Of the release, whose approximations are then coarser."""

    def unless_given(self, call: Evaluation) -> Precision:
        given = call["compute_kernel_config"] or call["compute_config"] or {}
        chosen = replace(
            self, is_old=call.release < NEWEST, **{name: value for name, value in given.items() if hasattr(self, name)}
        )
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
        return self.sum_bias(terms) + self.sum_chance(terms)

    def sum_bias(self, terms: int) -> float:
        """The part of that loss which all rows may have alike."""
        factor_is_exact = terms.bit_count() == 1
        return self.product_loss + BF16_ULP * (not factor_is_exact) + self.ulp * math.ceil(terms / _TERMS_A_STEP) / 16

    def sum_chance(self, terms: int) -> float:
        steps = math.ceil(terms / _TERMS_A_STEP)
        return self.ulp * (min(steps, 2 * math.sqrt(steps)) / 2 + 1)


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
    lost = Uncertainty()
    if not uses_every_bit:
        lost = Uncertainty.up_to(product_at(precision.math_fidelity, a, b, product) - exact)
        if left.error or right.error:  # then the device holds other last bits than these
            lost += Uncertainty(noise=size * precision.product_loss / 3)
    # Products are aligned to 11 bits before they are added. A kernel may also be more exact than it was asked to be.
    aligned = Uncertainty(TF32_ULP * exact.abs(), size * (TF32_ULP if precision.passes > 2 else BF16_ULP / 2))
    return aligned + lost + _accumulation(exact, size, terms, precision) + _carried(left, right, product)


def _accumulation(exact: torch.Tensor, size: torch.Tensor, terms: int, precision: Precision) -> Uncertainty:
    """`size` is the root of the summed squares of the terms."""
    steps = math.ceil(terms / _TERMS_A_STEP)
    # On its way to `exact`, the running sum is a random walk that is tied down at both ends.
    running = ((exact.square() + size.square()) / 3).sqrt()
    # Terms of one sign are all rounded the same way once they are small beside the sum.
    drift = (exact.abs() - 4 * size).clamp(min=0)
    if precision.fp32_dest_acc_en:
        # Between blocks, of one tile at the least, the sum may be cut to TF32, unless the packer adds them up.
        cuts = min(steps / 2, 2) if precision.packer_l1_acc else steps / 2
        return Uncertainty(cuts * TF32_ULP * (exact.abs() / 4 + drift / 4), running * TF32_ULP * math.sqrt(cuts))
    roundings, growth, worst = steps * min(precision.passes, 2), steps * _GROWTH, steps * BF16_ULP / 4
    # The later passes add so little that all of it may be rounded away.
    stalled = min(1, worst) + min(worst, 2**-4) * (precision.passes > 1)
    # What grows is the running sum, whose mean along the way is not half of the result.
    noise = torch.hypot(running * (_DEVIATION * BF16_ULP * math.sqrt(roundings + 2)), size * (growth / 2))
    return Uncertainty.up_to(growth * exact) + Uncertainty(stalled * drift, noise)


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
