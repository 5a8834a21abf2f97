"""The geometry of a pooling window, by torch's rules, and max-pooling on the host."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from devrun.ops.formats import Array

Pair = int | Sequence[int]
"""One number for both axes, or (height, width)."""

NO_PIXEL = -1


class Axis(NamedTuple):
    """A window's way along one axis of `size` pixels."""

    size: int
    kernel: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        room = self.size + 2 * self.padding - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        # The last window may hang over the end, but not start in the padding.
        return min(-(-room // self.stride), (self.size + self.padding - 1) // self.stride) + 1

    @property
    def has_empty_window(self) -> bool:
        """A dilated window can step over the whole image. torch then gives -inf."""
        return bool(self.taps(range(self.outputs)).min() == NO_PIXEL)

    def start(self, output: int) -> int:
        """Where this output's window begins: in the padding, if negative."""
        return output * self.stride - self.padding

    def taps(self, outputs: range) -> Array:
        """[output, tap]: the pixel that each reads, or NO_PIXEL throughout an empty window.

        A tap in the padding reads another pixel of its window, which changes no maximum.
        """
        starts = self.start(outputs.start) + np.arange(len(outputs)) * self.stride
        taps = starts[:, None] + np.arange(self.kernel) * self.dilation
        inside = (taps >= 0) & (taps < self.size)
        return np.where(inside, taps, np.where(inside, taps, NO_PIXEL).max(axis=1, keepdims=True))


@dataclass(frozen=True, init=False)
class Window:
    """The arguments of `torch.nn.MaxPool2d`."""

    kernel: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]
    ceil_mode: bool

    def __init__(
        self, kernel: Pair, stride: Pair | None = None, padding: Pair = 0, dilation: Pair = 1, ceil_mode: bool = False
    ) -> None:
        vars(self).update(
            kernel=_pair("kernel", kernel, 1),
            stride=_pair("stride", kernel if stride is None else stride, 1),
            padding=_pair("padding", padding, 0),
            dilation=_pair("dilation", dilation, 1),
            ceil_mode=bool(ceil_mode),
        )
        if any(2 * pad > size for pad, size in zip(self.padding, self.kernel, strict=True)):
            raise ValueError(f"padding must be at most half of the kernel {self.kernel}, not {self.padding}")

    def axes(self, height: int, width: int) -> tuple[Axis, Axis]:
        down, across = (
            Axis(size, self.kernel[i], self.stride[i], self.padding[i], self.dilation[i], self.ceil_mode)
            for i, size in enumerate((height, width))
        )
        if min(height, width, down.outputs, across.outputs) < 1:
            raise ValueError(
                f"a window that spans {down.span}x{across.span} does not fit {height}x{width} pixels "
                f"with padding {self.padding}"
            )
        return down, across


def _pair(name: str, value: Pair, least: int) -> tuple[int, int]:
    numbers = [operator.index(number) for number in np.ravel(value)]
    if len(numbers) not in (1, 2) or min(numbers) < least:
        raise ValueError(f"{name} must be one or two whole numbers of at least {least}, not {value}")
    return numbers[0], numbers[-1]


def max_pool(images: Array, window: Window) -> Array:
    """torch's result for floating-point [..., height, width, channels], in the same type."""
    down, across = window.axes(*images.shape[-3:-1])
    # A stride more at the end, because with ceil_mode the last window may hang over the padding.
    margins = [(axis.padding, axis.padding + axis.stride) for axis in (down, across)]
    padded = np.pad(images, [*[(0, 0)] * (images.ndim - 3), *margins, (0, 0)], constant_values=-np.inf)
    windows = sliding_window_view(padded, (down.span, across.span), axis=(-3, -2))
    taps = windows[..., :: down.stride, :: across.stride, :, :: down.dilation, :: across.dilation]
    return taps[..., : down.outputs, : across.outputs, :, :, :].max(axis=(-2, -1))
