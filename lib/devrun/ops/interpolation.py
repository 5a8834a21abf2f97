"""Linear interpolation on the host, in float64."""

from typing import NamedTuple

import numpy as np

from devrun.ops.formats import Array

Size = tuple[int, int]


class Taps(NamedTuple):
    """For each output, the inputs that it is made from and their weights. Both have the shape [outputs, taps]."""

    sources: Array
    weights: Array


def linear_taps(size_in: int, size_out: int, *, align_corners: bool = True) -> Taps:
    if min(size_in, size_out) < 1:
        raise ValueError(f"cannot interpolate from {size_in} to {size_out} points: both must be at least 1")
    # Positions are kept as fractions, so that an output that falls on an input has a weight of exactly 1.
    outputs = np.arange(size_out)
    if align_corners:
        numerators, denominator = outputs * (size_in - 1), max(size_out - 1, 1)
    else:
        denominator = 2 * size_out
        numerators = np.clip((2 * outputs + 1) * size_in - size_out, 0, (size_in - 1) * denominator)
    low, rest = np.divmod(numerators, denominator)
    sources = np.stack([low, np.minimum(low + 1, size_in - 1)], axis=1)
    return Taps(sources, np.stack([denominator - rest, rest], axis=1) / denominator)


def bilinear_taps(size_in: Size, size_out: Size, batch: int) -> Taps:
    """The four taps of every output pixel, with pixels numbered through the batch in row-major order."""
    down, across = (linear_taps(*sizes) for sizes in zip(size_in, size_out, strict=True))
    rows = np.arange(batch)[:, None, None] * size_in[0] + down.sources
    sources = rows[:, :, None, :, None] * size_in[1] + across.sources[:, None, :]
    weights = down.weights[:, None, :, None] * across.weights[:, None, :]
    return Taps(sources.reshape(-1, 4), np.tile(weights.reshape(-1, 4), (batch, 1)))


def interp_matrix(size_in: int, size_out: int, *, mode: str = "linear", align_corners: bool = True) -> Array:
    """The float64 matrix of shape [size_out, size_in] that resizes one axis as `torch.nn.functional.interpolate`."""
    if mode != "linear":
        raise ValueError(f"interp_matrix knows the mode 'linear', not {mode!r}")
    taps = linear_taps(size_in, size_out, align_corners=align_corners)
    matrix = np.zeros((size_out, size_in))
    np.add.at(matrix, (np.arange(size_out)[:, None], taps.sources), taps.weights)
    return matrix


def bilinear(images: Array, size: Size) -> Array:
    """Resize [..., height, width, channels] with aligned corners."""
    down, across = (linear_taps(*sizes) for sizes in zip(images.shape[-3:-1], size, strict=True))
    rows = np.einsum("...htwc,ht->...hwc", images[..., down.sources, :, :], down.weights)
    return np.einsum("...wtc,wt->...wc", rows[..., across.sources, :], across.weights, order="C")
