"""Element-by-element comparison of a result with its model."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from devrun.reference.chunks import Array, Chunk, Operand, as_array, chunks
from devrun.reference.diagnosis import Diagnosis


@dataclass(frozen=True)
class Comparison:
    """True if `ok`. As text, it says where the errors lie and what they look like."""

    ok: bool
    text: str
    size: int = 0
    """How many elements were compared."""
    wrong: int = 0
    max_error: float = math.nan
    """The largest absolute error; infinite if a NaN or an infinity has no match."""
    mean_error: float = math.nan
    """The mean of `actual - expected`, with its sign: a bias."""
    where: str = ""
    """The rows, columns and tiles of the wrong elements."""
    bound: float = 0.0
    """What was allowed where the error is largest."""

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.text


def compare(actual: Any, expected: Any, *, rtol: float = 0, atol: Any = 0) -> Comparison:
    """Whether `|actual - expected| <= atol + rtol * |expected|` holds for every element.

    Takes numpy arrays and torch tensors of any real type. `atol` may be an array that broadcasts to them. A NaN or an
    infinity must be matched by the same in the same place. Different shapes, no elements, and nothing but NaN are
    not `ok`.
    """
    got, wanted = Operand.of(actual), Operand.of(expected)
    shape, size = wanted.data.shape, wanted.data.size
    if got.data.shape != shape:
        return Comparison(False, f"the shape is {got.data.shape}, expected {shape}")
    if size == 0:
        return Comparison(False, f"nothing to compare: the shape {shape} has no elements")
    if as_array(rtol).ndim:
        raise ValueError("rtol is one number; give a bound for each element as atol")
    rtol = float(rtol)
    allowed = _checked_tolerance(rtol, atol, shape)

    diagnosis: Diagnosis | None = None
    largest, its_bound, total, both_nan = 0.0, 0.0, 0.0, 0
    with np.errstate(all="ignore"):
        for chunk in chunks(got, wanted, allowed):
            chunk_total = float(np.einsum("i->", chunk.error))  # three times as fast as sum
            if not math.isfinite(chunk_total):
                both_nan += match_non_finite(chunk)
                chunk_total = float(chunk.error.sum())
            total += chunk_total
            distance = np.abs(chunk.error, out=chunk.error)
            chunk_largest = float(distance.max())
            if chunk_largest > largest:
                largest, at = chunk_largest, distance.argmax()
                its_bound = float(chunk.atol[at] if allowed.ndim else allowed) + rtol * abs(float(chunk.expected[at]))
            if chunk_largest == 0 or (not allowed.ndim and chunk_largest <= allowed and chunk_largest < math.inf):
                continue
            bound = bound_of(chunk, rtol)
            outside = distance > bound
            if chunk_largest == math.inf:
                outside |= np.isinf(distance)
            if outside.any():
                diagnosis = diagnosis or Diagnosis(got, wanted)
                diagnosis.add(chunk, outside, bound)
        if diagnosis:
            text, where = diagnosis.text(), diagnosis.where()
            return Comparison(False, text, size, diagnosis.count, largest, total / size, where, its_bound)
    if both_nan == size:
        return Comparison(False, "nothing to compare: every element is NaN on both sides", size)
    text = f"all {size} elements are within the bound; the largest error is {largest:.6g}"
    return Comparison(True, text, size, 0, largest, total / size, bound=its_bound)


def count_unequal(actual: Any, expected: Any) -> int:
    """How many elements of two arrays of one shape differ, without the cost of saying where."""
    with np.errstate(all="ignore"):
        unequal = 0
        for chunk in chunks(Operand.of(actual), Operand.of(expected), np.zeros(())):
            if not np.isfinite(chunk.error.max()):
                match_non_finite(chunk)
            unequal += int(np.count_nonzero(chunk.error != 0))
    return unequal


def bound_of(chunk: Chunk, rtol: float) -> Array:
    if not rtol:
        return chunk.atol
    bound = np.abs(chunk.expected, dtype=np.float64)
    bound *= rtol
    bound += chunk.atol
    return bound


def match_non_finite(chunk: Chunk) -> int:
    """Leave no NaN in the error: 0 where both sides hold the same, else infinity. Returns the NaNs that matched."""
    both_nan = np.isnan(chunk.actual) & np.isnan(chunk.expected)
    chunk.error[both_nan | (np.isinf(chunk.actual) & (chunk.actual == chunk.expected))] = 0
    chunk.error[np.isnan(chunk.error)] = np.inf
    return int(np.count_nonzero(both_nan))


def _checked_tolerance(rtol: float, atol: Any, shape: tuple[int, ...]) -> Array:
    """`atol` as an array. NaN is refused because nothing is ever greater than it, so it would pass everything."""
    allowed = as_array(atol)
    try:
        spread = np.broadcast_to(allowed, shape)
    except ValueError:
        raise ValueError(f"atol has the shape {allowed.shape}, which does not broadcast to {shape}") from None
    if not (0 <= rtol < math.inf and allowed.min() >= 0):
        raise ValueError(f"not a usable tolerance: rtol is {rtol}, the least atol {allowed.min()}")
    return spread if allowed.ndim else allowed.astype(np.float64)
