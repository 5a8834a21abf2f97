"""The up-samplers' float64 model beside torch's."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from benchmarks.measure import Line, call_cost

from devrun.ops import bilinear

# Batch, side of the input, side of the output, channels: the model sizes, then each with ten times the images.
SIZES = [(1, 64, 128, 512), (1, 16, 64, 640), (10, 64, 128, 512), (10, 16, 64, 640)]


def measure() -> Iterator[Line]:
    for batch, side, side_out, channels in SIZES:
        images = np.random.default_rng(0).standard_normal((batch, side, side, channels))
        ours = call_cost(partial(bilinear, images, (side_out, side_out)), repeats=9)
        channels_last = torch.from_numpy(images).permute(0, 3, 1, 2)
        for layout, tensor in [("default layout", channels_last.contiguous()), ("channels last", channels_last)]:
            resize = partial(torch.nn.functional.interpolate, tensor, side_out, mode="bilinear", align_corners=True)
            theirs = call_cost(resize, repeats=9)
            work = f"float64 up-sampling, {batch}x{side}x{side}x{channels} to {side_out}x{side_out}"
            yield Line(work, ours, f"torch, {layout}", theirs, "half its time", ours.seconds <= theirs.seconds / 2)
        floor = call_cost(partial(np.ones, (batch, side_out, side_out, channels)), repeats=9)
        yield Line("", "", "the floor: filling an array of the result's size", floor, "", None)
