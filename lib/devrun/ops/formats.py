"""The device's number formats on the host: tile sizes, rounding, and how far rounding can move a value."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TILE = 32
BFLOAT16_ROUNDING = 2.0**-8
"""The largest relative error of rounding to the nearest bf16, which has 8 significant bits."""
FLOAT32_STEP = 2.0**-23
SMALLEST_NORMAL = 2.0**-126
"""The device reads and writes anything smaller as zero."""

_FLOAT64_EXPONENT = 0x7FF << 52


def tiles(size: int) -> int:
    """How many tiles cover `size` rows or columns."""
    return -(-size // TILE)


def round_to_bfloat16(values: Array) -> Array:
    """What the device packs from a float32 accumulator: the nearest bf16, ties away from zero. As float32."""
    bits = np.asarray(values, np.float32).view(np.uint32) + np.uint32(0x8000)
    bits &= np.uint32(0xFFFF0000)
    return bits.view(np.float32)


def split_into_bfloat16(values: Array, terms: int) -> Array:
    """bf16 terms, largest first along a new first axis, whose sum is within BFLOAT16_ROUNDING ** terms of `values`."""
    parts = np.empty((terms, *values.shape))
    for index in range(terms):
        parts[index] = round_to_bfloat16(values - parts[:index].sum(axis=0))
    return parts


def half_bfloat16_step(values: Array) -> Array:
    """The most that rounding to the nearest bf16 moves a float64 of this size, whichever way it breaks ties."""
    power_of_two = (values.view(np.int64) & _FLOAT64_EXPONENT).view(np.float64)
    power_of_two *= BFLOAT16_ROUNDING
    return power_of_two
