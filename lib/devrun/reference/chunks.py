"""Walking through large arrays in chunks that stay in the processor's cache, whatever their type and strides."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
TILE = 32
_CHUNK = 1 << 15


class Operand(NamedTuple):
    """A view of a numpy array or torch tensor. numpy has no bfloat16, so that is held as its bits."""

    data: Array
    bfloat16: bool

    @classmethod
    def of(cls, value: Any) -> Operand:
        bfloat16 = False
        if hasattr(value, "detach"):
            import torch

            value = value.detach().cpu().resolve_neg()
            if value.is_floating_point() and value.element_size() == 1:
                value = value.float()  # numpy has no 8-bit floats
            bfloat16 = value.dtype == torch.bfloat16
            value = value.view(torch.int16).numpy().view(np.uint16) if bfloat16 else value.numpy()
        data = np.asarray(value)
        if data.dtype.kind not in "biuf":
            hint = "; read a ttnn tensor with devrun.probe.read first" if data.dtype == object else ""
            raise TypeError(f"only real numbers can be compared, not {type(value).__name__} of {data.dtype}{hint}")
        return cls(data, bfloat16)

    def numbers(self, part: Array) -> Array:
        """A part of `data` as the numbers that it stands for."""
        return np.left_shift(part, 16, dtype=np.uint32).view(np.float32) if self.bfloat16 else part


def as_array(value: Any) -> Array:
    """A numpy array or torch tensor as a numpy array; bfloat16 is widened to float32."""
    operand = Operand.of(value)
    return np.asarray(operand.numbers(operand.data))


def same_bits(one: Array, other: Array) -> bool:
    """Stricter than equality, which misses the sign of a zero."""
    return one.dtype == other.dtype and np.array_equal(one.view(f"u{one.itemsize}"), other.view(f"u{one.itemsize}"))


class Chunk(NamedTuple):
    start: int
    """The position of its first element in the flattened array."""
    actual: Array
    expected: Array
    error: Array
    """`actual - expected`. The next chunk overwrites it."""
    atol: Array


def chunks(actual: Operand, expected: Operand, atol: Array) -> Iterator[Chunk]:
    """Runs of elements in row-major order."""
    # float64 would call 2**53 and 2**53 + 1 equal.
    wide = any(side.data.dtype.kind in "iu" and side.data.itemsize == 8 for side in (actual, expected))
    buffer: Array = np.empty(_CHUNK, np.longdouble if wide else np.float64)
    arrays = [actual.data, expected.data, *([atol] if atol.ndim else [])]
    start = 0
    for parts in np.nditer(arrays, ["external_loop", "buffered"], order="C", buffersize=_CHUNK):
        got, wanted = actual.numbers(parts[0]), expected.numbers(parts[1])
        error = buffer[: got.size]
        error[...] = got
        error -= wanted
        yield Chunk(start, got, wanted, error, parts[2] if atol.ndim else atol)
        start += got.size
