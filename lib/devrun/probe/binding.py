"""Whether a bound binds: whether a kernel that computes something else would be outside it.

A bound need not be below every result. A sum may cancel to nothing, and its honest bound goes by its terms.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from devrun.reference.chunks import Array

_NEARLY_ALL = 0.99
_CANCELLATION = 32
"""A bound may be this many times a result, which may have cancelled."""


class Binding(NamedTuple):
    """Of one output, for one set of inputs."""

    why_loose: str | None
    all_zero: bool
    """No finite result is other than zero, as for a relu of negative inputs."""

    @classmethod
    def of(cls, results: Array, atol: Array, rtol: float, inputs: Sequence[Array]) -> Binding:
        return cls(_why_loose(results, atol, rtol, inputs), _all_zero(results))


def why_unjudged(for_each_set: Sequence[Binding]) -> str | None:
    """Why no set of inputs has judged this output. Zeros count only for an output that is never anything else."""
    telling = [each for each in for_each_set if not each.all_zero] or for_each_set
    return telling[0].why_loose if all(each.why_loose for each in telling) else None


def _all_zero(values: Array) -> bool:
    return not np.any(values, where=np.isfinite(values))


def _why_loose(results: Array, atol: Array, rtol: float, inputs: Sequence[Array]) -> str | None:
    if not rtol and not atol.any():
        return None
    size = np.abs(results, dtype=np.float64).ravel()
    allowed = np.broadcast_to(atol, results.shape).ravel()
    if not (finite := np.isfinite(size)).all():  # the others must be matched whatever the bound
        size, allowed = size[finite], allowed[finite]
    allowed = allowed + rtol * size if rtol else allowed
    nonzero = size > 0
    if not nonzero.any():
        # Zeros have no size of their own to hold the bound against.
        small = min((_small(values) for values in inputs if not _all_zero(values)), default=1.0)
        return _too_many(allowed >= small, "zeros")
    if 2 * np.count_nonzero((allowed < size) & nonzero) <= np.count_nonzero(nonzero):
        return "zeros would be within it for half or more of the results that are not zero"
    loose = allowed >= _CANCELLATION * size
    return _too_many_of_either(loose, nonzero) and _too_many_of_either(loose & (allowed >= _small(size)), nonzero)


def _too_many_of_either(loose: Array, nonzero: Array) -> str | None:
    """Among sparse results the zeros would outvote the others, so those are also counted alone."""
    return _too_many(loose, "results") or _too_many(loose[nonzero], "results that are not zero")


def _small(values: Array) -> float:
    """The lower quartile of the sizes. The median of a masked tensor may be the mask's value."""
    return float(np.quantile(np.abs(values[np.isfinite(values) & (values != 0)]), 0.25))


def _too_many(loose: Array, what: str) -> str | None:
    count = np.count_nonzero(loose)
    if count <= (1 - _NEARLY_ALL) * loose.size:
        return None
    return f"it is far wider than {count} of the {loose.size} {what}"
