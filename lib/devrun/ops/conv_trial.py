"""Judging prepared weights: against the float64 model, against ttnn's own preparation, and by running `conv2d`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from devrun.ops.block_matmul import exact_products
from devrun.ops.conv_rounding import Conversion
from devrun.ops.conv_weights import ConvWeights, whole
from devrun.ops.formats import Array, round_to_bfloat16, tiles
from devrun.probe import Baseline, Check, Comparison, Input, Outcome, Trial, compare, read

import ttnn

_TF32_BITS = 10
"""Of the mantissa."""
_PRODUCT_ROUNDING = 8 * 2.0**-11
"""The matrix unit rounds each of 8 neighbouring products to 11 bits of the largest."""
_OPERAND_CUT = 2.0**-9
"""It reads 9 bits of a weight's mantissa."""


def conv_trial(prepare: ConvWeights, inputs: Sequence[Input]) -> Trial:
    """`inputs` are the weight and, if there is one, the bias. Results must equal the model, padding included."""
    judge = _Judge(prepare, Conversion(inputs[0].dtype, prepare.dtype))
    models = prepare.layout.weight, prepare.layout.bias
    return Trial(
        inputs=inputs,
        kernel=judge.kernel,
        model=_each(*models, then=judge.conversion.reference),
        baselines={
            "host": Baseline(_each(prepare.weight_by_host, prepare.bias_by_host, then=whole), host=True),
            "upload": Baseline(judge.kernel, host=True, must_equal=True),
        },
        checks={
            "host_shape": Check(judge.host_shape, needs=[]),
            "host_values": Check(judge.host_values),
            "conv2d_accepts": Check(judge.conv2d_accepts, needs=["conv2d"]),
            "conv2d_values": Check(judge.conv2d_values, needs=["conv2d", "values"]),
        },
        metrics={"neq_host": None},
        release=prepare.release,
    )


def _each(*functions: Callable[[Any], Any], then: Callable[[Any], Any] = lambda x: x) -> Callable[..., tuple[Any, ...]]:
    """One function for the weight and one for the bias, which may be missing."""
    return lambda *operands: tuple(then(function(x)) for function, x in zip(functions, operands, strict=False))


class _Judge:
    """The probe's own checks. Each `_values` check judges what the one before it computed."""

    def __init__(self, prepare: ConvWeights, conversion: Conversion) -> None:
        self._prepare, self.conversion = prepare, conversion
        self._models = _each(prepare.layout.weight, prepare.layout.bias)
        self._shapes: list[ttnn.Shape] = []
        self._by_host: list[Array] = []
        self._convolved: Array = np.empty(0)

    def kernel(self, *operands: ttnn.Tensor) -> tuple[ttnn.Tensor, ...]:
        results = _each(self._prepare.weight, self._prepare.bias)(*operands)
        self._shapes = [result.shape for result in results]
        return tuple(map(whole, results))

    def _prepared(self, outcome: Outcome) -> list[ttnn.Tensor]:
        """The outputs in the shapes that the op gave them."""
        return [ttnn.reshape(x, shape, x.padded_shape) for x, shape in zip(outcome.outputs, self._shapes, strict=True)]

    def host_shape(self, outcome: Outcome) -> bool | str:
        prepare = self._prepare
        given = [ttnn.from_torch(torch.tensor(x).float(), dtype=self.conversion.source) for x in outcome.values]
        theirs = _each(prepare.weight_by_host, prepare.bias_by_host)(*given)
        self._by_host = [read(whole(tensor)) for tensor in theirs]
        mine, wanted = (list(map(_form, tensors)) for tensors in (self._prepared(outcome), theirs))
        return mine == wanted or f"the result is {' and '.join(mine)}; ttnn's own is {' and '.join(wanted)}"

    def host_values(self, outcome: Outcome) -> bool | str:
        results, matrices = [read(output) for output in outcome.outputs], self._models(*outcome.values)
        if [each.shape for each in results] != [each.shape for each in self._by_host]:
            return "the result and ttnn's own have different shapes"
        outcome.row["neq_host"] = sum(
            int(np.count_nonzero(a != b)) for a, b in zip(results, self._by_host, strict=True)
        )
        for name, result, theirs, matrix in zip(("weight", "bias"), results, self._by_host, matrices, strict=False):
            if not (comparison := compare(result, theirs, atol=self.conversion.gap_to_host(matrix))):
                return f"the {name} differs from ttnn's own: {comparison}"
        return True

    def conv2d_accepts(self, outcome: Outcome) -> bool | str:
        prepare, conv = self._prepare, self._prepare.conv
        pixels = self._images().reshape(1, 1, -1, conv.in_channels)
        padded = np.pad(pixels, [(0, 0)] * 3 + [(0, prepare.layout.channels - conv.in_channels)])
        images = ttnn.from_torch(
            torch.from_numpy(pixels if prepare.input_layout == ttnn.TILE_LAYOUT else padded).bfloat16(),
            layout=prepare.input_layout,
            device=prepare.device,
            memory_config=prepare.sharding,
        )
        given = dict(zip(("weight_tensor", "bias_tensor"), self._prepared(outcome), strict=False))
        result, used = ttnn.conv2d(
            input_tensor=images,
            dtype=ttnn.float32,  # so are the partial sums then
            compute_config=exact_products(),
            return_weights_and_bias=True,
            **given,
            **prepare.keywords(),
        )
        self._convolved = read(result)
        # What conv2d does not take for prepared, it quietly prepares itself.
        kept = all(a.buffer_address() == b.buffer_address() for a, b in zip(given.values(), used, strict=False))
        return kept or "conv2d did not use the tensors as they were, but prepared them again"

    def conv2d_values(self, outcome: Outcome) -> Comparison:
        if not self._convolved.size:
            self.conv2d_accepts(outcome)  # it was skipped, and this check is then skipped for the same reason
        conv, layout, images = self._prepare.conv, self._prepare.layout, self._images()
        # A partial sum is cut to TF32 after each block of the inner dimension, and before the bias is added.
        blocks = tiles(layout.rows) if conv.is_matmul else layout.shards * conv.kernel[0]
        share = (blocks + 1) * 2.0**-_TF32_BITS + _PRODUCT_ROUNDING + _OPERAND_CUT
        errors = [
            share * np.abs(values) + (1 + share) * self.conversion.bound(matrix).max()
            for values, matrix in zip(outcome.values, self._models(*outcome.values), strict=True)
        ]
        return compare(self._convolved, conv.exact(images, *outcome.values), atol=conv.exact(np.abs(images), *errors))

    def _images(self) -> Array:
        """Every channel is used, but few in each pixel: short sums keep the bound far below one weight's effect."""
        conv = self._prepare.conv
        pixels = conv.batch * math.prod(conv.image)
        used = np.subtract.outer(np.arange(pixels), np.arange(conv.in_channels)) % min(pixels, conv.in_channels) == 0
        values = round_to_bfloat16(np.random.default_rng(0).standard_normal(used.shape))
        return (values * used).reshape(conv.batch, *conv.image, conv.in_channels)


def _form(tensor: ttnn.Tensor) -> str:
    return f"{tensor.dtype.name} {list(tensor.shape)} in {list(tensor.padded_shape)}"
