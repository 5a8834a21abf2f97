"""What a change of number format does to prepared weights, which are otherwise only moved.

Every function takes the float64 matrix of `WeightLayout`, since bfloat8_b shares exponents along its rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from devrun.ops.formats import SMALLEST_NORMAL, Array, half_bfloat16_step

import ttnn

_BLOCK, _LARGEST_MAGNITUDE = 16, 127
_HOST_TIE = 2.0**-17
"""The host drops anything below this share of a step before it rounds to bfloat8_b."""


@dataclass(frozen=True)
class Conversion:
    source: ttnn.DataType
    target: ttnn.DataType

    def reference(self, matrix: Array) -> Array:
        """The device's rounding on the host: to nearest, ties to even."""
        if self.target != ttnn.bfloat8_b:
            return torch.tensor(matrix).bfloat16().double().numpy() if self.target == ttnn.bfloat16 else matrix
        steps, step = _in_steps(matrix)
        rounded = np.minimum(np.rint(steps), _LARGEST_MAGNITUDE) * step
        return np.copysign(rounded.reshape(matrix.shape), matrix)

    def bound(self, matrix: Array) -> Array:
        """How far a right result can lie from `matrix`. Zeros stay zeros, and denormals may become zeros."""
        size = np.abs(matrix)
        if self.target == ttnn.bfloat8_b:
            # Half a step, or more for a value above the largest magnitude.
            steps, step = _in_steps(matrix)
            allowed = (np.maximum(steps - _LARGEST_MAGNITUDE, 0.5) * step).reshape(matrix.shape)
        else:
            allowed = np.abs(matrix - self.reference(matrix))
        return np.where(size < SMALLEST_NORMAL, size, np.minimum(allowed, size))

    def gap_to_host(self, matrix: Array) -> Array:
        """How far a right result can lie from ttnn's own, which in bfloat8_b takes a near tie for a tie."""
        if (self.source, self.target) == (ttnn.float32, ttnn.bfloat16):
            return 2 * half_bfloat16_step(matrix) * (self.bound(matrix) > 0)  # older releases cut the low bits
        if self.target != ttnn.bfloat8_b:
            return self.bound(matrix)
        steps, step = _in_steps(matrix)
        past_even = steps % 2
        return (((past_even > 0.5) & (past_even < 0.5 + _HOST_TIE)) * step).reshape(matrix.shape)


def _in_steps(matrix: Array) -> tuple[Array, Array]:
    """Magnitudes in units of their bfloat8_b block's step, [blocks, 16], and that step, [blocks, 1]."""
    blocks = np.abs(matrix).reshape(-1, _BLOCK)
    blocks[blocks < SMALLEST_NORMAL] = 0
    step = np.ldexp(1.0, np.frexp(blocks.max(axis=1, keepdims=True))[1] - _LARGEST_MAGNITUDE.bit_length())
    blocks /= step
    return blocks, step
