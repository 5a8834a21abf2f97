"""The float64 model of prepared convolution weights, beside the same layout made with torch in float64."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from benchmarks.measure import Line, call_cost

from devrun.ops import Convolution
from devrun.ops.conv_layout import WeightLayout

# Input channels, output channels, kernel side, groups: model sizes, then each with about ten times the weights.
SIZES = [
    (512, 512, 3, 1),
    (1024, 2048, 1, 1),
    (512, 512, 3, 32),
    (1536, 1792, 3, 1),
    (4096, 5120, 1, 1),
    (1536, 1792, 3, 32),
]
SHARDS = 8


def by_torch(layout: WeightLayout, weight: torch.Tensor) -> torch.Tensor:
    """It makes only the copies that these sizes need: none of them has any padding."""
    conv = layout.conv
    if conv.groups > 1:
        weight = torch.block_diag(*weight.flatten(1).chunk(conv.groups))
    ordered = weight.view(conv.out_channels, layout.shards, layout.shard_channels, conv.taps).permute(1, 3, 2, 0)
    return ordered.contiguous().view(1, 1, layout.rows, layout.columns)


def measure() -> Iterator[Line]:
    for inputs, outputs, side, groups in SIZES:
        conv = Convolution(inputs, outputs, (side, side), (14, 14), groups=groups)
        layout = WeightLayout(conv, SHARDS, inputs // SHARDS, outputs)
        weight = np.random.default_rng(0).standard_normal(conv.weight_shape)
        model, peer = partial(layout.weight, weight), partial(by_torch, layout, torch.from_numpy(weight))
        if not np.array_equal(model(), peer().numpy()):
            raise RuntimeError(f"the model and torch disagree on {conv}")
        ours, theirs = call_cost(model, repeats=9), call_cost(peer, repeats=9)
        work = f"float64 conv weights, {inputs} to {outputs} channels, {side}x{side}" + f", {groups} groups" * (
            groups > 1
        )
        yield Line(work, ours, "torch", theirs, "half its time", ours.seconds <= theirs.seconds / 2)
