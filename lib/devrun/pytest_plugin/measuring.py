"""The two tensors of one of a test's comparisons: how close they are, and where they differ."""

from __future__ import annotations

import math
import sys
import zlib
from typing import Any, NamedTuple

import numpy as np
import torch

from devrun.probe.artifacts import ArtifactStore, WrongResult
from devrun.reference.chunks import Operand, as_array, chunks
from devrun.reference.closeness import closeness
from devrun.reference.comparison import compare
from devrun.reference.formats import Format
from devrun.wire.rows import Row

_SAMPLE = 4096
_ROUNDING = 2.0**-7
_store = ArtifactStore("pytest")


class ComparedPair(NamedTuple):
    expected: Any
    actual: Any
    threshold: Any
    in_ulps: bool

    @classmethod
    def of(cls, function: str, expected: Any, actual: Any, threshold: Any = 0.99) -> ComparedPair:
        return cls(_on_host(expected), _on_host(actual), threshold, function.endswith("ulp"))

    @property
    def has_one_shape(self) -> bool:
        return tuple(self.expected.shape) == tuple(self.actual.shape)

    def added_to(self, earlier: Row) -> Row:
        """A test's worst figures so far. Its `seed` is a checksum of what it expects, which stands for its inputs."""
        wanted, got = self.expected, self.actual.reshape(self.expected.shape)
        _, pcc = closeness([(got, wanted, Format.INT32)])  # in that format the ULPs, which are not kept, cost nothing
        # tt-metal leaves out what is not finite too. A test that cares about it has to fail by itself.
        with np.errstate(all="ignore"):
            errors = (chunk.error for chunk in chunks(Operand.of(got), Operand.of(wanted), np.zeros(())))
            largest = max(float(np.abs(error).max(initial=0, where=np.isfinite(error))) for error in errors)
        row = earlier | {
            "seed": zlib.crc32(Operand.of(wanted).data.flat[:_SAMPLE].tobytes(), earlier.get("seed", 0)),
            "max_err_kernel": max(largest, earlier.get("max_err_kernel", 0)),
        }
        # A constant has no correlation with anything.
        return row | {"pcc": min(pcc, earlier.get("pcc", 1.0))} if math.isfinite(pcc) else row

    def explain(self, case: str) -> tuple[str, Row]:
        """The threshold is for the whole, so an element counts as wrong if all being so far off would miss it."""
        wanted, got = as_array(self.expected), as_array(self.actual)
        got = got.reshape(wanted.shape) if got.size == wanted.size else got
        if self.in_ulps:
            atol, rtol = 0.0, self.threshold * torch.finfo(self.actual.dtype).eps / 2
        else:
            spread = float(np.nan_to_num(np.std(wanted[np.isfinite(wanted)], dtype=float)))
            atol, rtol = spread * math.sqrt(2 * max(1 - self.threshold, 0)), _ROUNDING
        comparison = compare(got, wanted, atol=atol, rtol=rtol)
        if comparison:  # the error is spread so evenly that no element stands out
            atol = rtol = 0.0
            comparison = compare(got, wanted)
        if not comparison.wrong:
            return str(comparison), {}
        kept = _store.keep(case, WrongResult(got, wanted, np.array(atol), rtol, []))
        return str(comparison), {"artifacts": kept} if kept else {}


def _on_host(values: Any) -> Any:
    ttnn = sys.modules.get("ttnn")
    return ttnn.to_torch(values) if ttnn and isinstance(values, ttnn.Tensor) else values
