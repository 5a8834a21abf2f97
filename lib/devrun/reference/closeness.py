"""Two figures that ttnn's users know: the largest error in ULPs, and the correlation. Neither decides anything."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from devrun.reference.chunks import Array, Operand, chunks
from devrun.reference.formats import Format


class Closeness(NamedTuple):
    max_ulp: float
    """In units in the last place of the larger of the two values. Values that are not finite are left out."""
    pcc: float
    """Pearson's. NaN if either side is constant."""


def closeness(results: Iterable[tuple[Array, Array, Format]]) -> Closeness:
    """Over several results, each with its exact values and its format."""
    largest, count, sums, origin = 0.0, 0, np.zeros(5), None
    with np.errstate(all="ignore"):
        for actual, exact, held_as in results:
            if held_as.is_block:
                sizes = np.fmax(np.abs(actual), np.abs(exact)).astype(np.float64)
                steps = held_as.spacing(torch.from_numpy(np.nan_to_num(sizes, posinf=0))).numpy()
            else:
                steps = np.ones(())
            for chunk in chunks(Operand.of(actual), Operand.of(exact), steps):
                x, error, step = chunk.expected.astype(np.float64), chunk.error.astype(np.float64), chunk.atol
                if not (held_as.is_block or held_as.is_integer):
                    step = held_as.spacing(torch.from_numpy(np.maximum(np.abs(x), np.abs(x + error)))).numpy()
                ulps = np.abs(error) / step
                if not np.isfinite(error.sum()):
                    finite = np.isfinite(error)
                    x, error, ulps = x[finite], error[finite], ulps[finite]
                if x.size:
                    # Sums about one of the values do not cancel, however far from zero all of them are.
                    origin = (x[0], error[0]) if origin is None else origin
                    x -= origin[0]
                    y = x + (error - origin[1])
                    sums += x.sum(), y.sum(), *(np.einsum("i,i", *pair) for pair in ((x, x), (y, y), (x, y)))
                    largest, count = max(largest, float(ulps.max())), count + x.size
        of_x, of_y, xx, yy, xy = sums
        pcc = (count * xy - of_x * of_y) / np.sqrt((count * xx - of_x**2) * (count * yy - of_y**2))
    return Closeness(largest if count else math.nan, float(np.clip(pcc, -1, 1)) if np.isfinite(pcc) else math.nan)
