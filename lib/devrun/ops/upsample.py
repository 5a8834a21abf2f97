"""Bilinear up-sampling with aligned corners, from tiles to tiles, with one rounding."""

from __future__ import annotations

import abc
import math
import operator
from typing import Any, NamedTuple

import numpy as np
import torch

from devrun.ops import block_matmul, formats
from devrun.ops.block_matmul import Grid, Tiles
from devrun.ops.device_tensors import require_interleaved, view
from devrun.ops.feature_map import FeatureMap
from devrun.ops.formats import TILE, Array, tiles
from devrun.ops.interpolation import Size, bilinear, bilinear_taps
from devrun.ops.upsample_plan import UpsamplePlan

import ttnn

MAX_TERMS = 3
"""Three bf16 terms hold as many bits as the float32 accumulator."""
MAX_KRONECKER_ENTRIES = 1 << 28
_MAX_BLOCK_TILES = 8
_TAPS, _FIDELITY_PASSES = 4, 4


class _UpsampleProgram(NamedTuple):
    """What one batch size needs on one device."""

    sources: ttnn.Tensor
    weights: ttnn.Tensor
    config: Any


def _positive(name: str, value: int) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return int(value)


class _Upsampler(abc.ABC):
    """Gathers the sources of each block of output pixels, then multiplies each block by its weights."""

    def __init__(
        self, size_in: Size, size_out: Size, *, channels: int, terms: int = 2, max_cores: int | None = None
    ) -> None:
        (height_in, width_in), (height_out, width_out) = size_in, size_out
        self.size_in = _positive("the input's height", height_in), _positive("the input's width", width_in)
        self.size_out = _positive("the output's height", height_out), _positive("the output's width", width_out)
        self.channels = _positive("channels", channels)
        self.terms = _positive("terms", terms)
        if terms > MAX_TERMS:
            raise ValueError(f"terms must be at most {MAX_TERMS}, not {terms}: the accumulator holds no more bits")
        self.max_cores = None if max_cores is None else _positive("max_cores", max_cores)
        self._programs: dict[tuple[int, int], _UpsampleProgram] = {}

    def __call__(self, x: FeatureMap) -> FeatureMap:
        """The first call for a batch size writes the weights to the device, so make it outside a trace."""
        self._check(x)
        program = self._program(x.tensor.device(), x.batch)
        # Seen as whole tiles, any number of channels takes the gather's direct route to tile layout.
        pixels = view(x.tensor, list(x.tensor.padded_shape))
        gathered = ttnn.embedding(program.sources, pixels, layout=ttnn.TILE_LAYOUT)
        blocks = ttnn.matmul(
            program.weights,
            gathered,
            program_config=program.config,
            compute_kernel_config=block_matmul.exact_products(),
        )
        ttnn.deallocate(gathered)
        result = view(blocks, [1, 1, x.batch * math.prod(self.size_out), self.channels])
        return FeatureMap(result, x.batch, *self.size_out, self.channels)

    def release(self) -> None:
        """Free the weights on the device. A later call writes them again."""
        for program in self._programs.values():
            ttnn.deallocate(program.sources)
            ttnn.deallocate(program.weights)
        self._programs.clear()

    def exact(self, images: Array) -> Array:
        """The float64 interpolation of [..., height, width, channels]."""
        return bilinear(self._images(images), self.size_out)

    def reference(self, images: Array) -> Array:
        """The device's arithmetic on the host: the split weights, a float32 sum, and one rounding to bf16."""
        images = self._images(images)
        taps = bilinear_taps(self.size_in, self.size_out, math.prod(images.shape[:-3]))
        weights = formats.split_into_bfloat16(taps.weights, self.terms).transpose(1, 0, 2)
        sums = torch.nn.functional.embedding_bag(
            torch.from_numpy(np.tile(taps.sources, self.terms)),
            torch.from_numpy(images.reshape(-1, self.channels).astype(np.float32)),
            per_sample_weights=torch.from_numpy(weights.reshape(len(weights), -1)).float(),
            mode="sum",
        )
        return formats.round_to_bfloat16(sums.numpy()).reshape(*images.shape[:-3], *self.size_out, self.channels)

    def bound(self, images: Array) -> Array:
        """For each element, how far a right result can lie from `exact`."""
        # Each pass of each product is one addition, which can lose a float32 step or flush a tiny product.
        additions = _TAPS * self.terms * _FIDELITY_PASSES
        share = formats.BFLOAT16_ROUNDING**self.terms + additions * formats.FLOAT32_STEP
        before_rounding = self.exact(np.abs(images, dtype=np.float64) * share + additions * 4 * formats.SMALLEST_NORMAL)
        largest = self.exact(images)
        np.abs(largest, out=largest)
        largest += before_rounding
        before_rounding += formats.half_bfloat16_step(largest)
        return before_rounding

    @abc.abstractmethod
    def _choose(self, batch: int, grid: Grid) -> tuple[UpsamplePlan, Any]:
        """How to cut the output into blocks, and the matmul's program config."""

    def _plan(self, batch: int, block_tiles: int) -> UpsamplePlan:
        return UpsamplePlan(self.size_in, self.size_out, batch, self.terms, block_tiles)

    def _product(self, plan: UpsamplePlan) -> Tiles:
        return Tiles(plan.block_tiles, plan.inner_tiles, tiles(self.channels))

    def _program(self, device: ttnn.MeshDevice, batch: int) -> _UpsampleProgram:
        key = device.id(), batch
        if key not in self._programs:
            plan, config = self._choose(batch, block_matmul.largest_grid(device, self.max_cores))
            sources, weights = torch.from_numpy(plan.sources()), torch.from_numpy(plan.weights()).bfloat16()
            self._programs[key] = _UpsampleProgram(
                ttnn.from_torch(sources, dtype=ttnn.uint32, layout=ttnn.ROW_MAJOR_LAYOUT, device=device),
                ttnn.from_torch(weights, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device),
                config,
            )
        return self._programs[key]

    def _images(self, images: Array) -> Array:
        if tuple(images.shape[-3:]) != (*self.size_in, self.channels):
            raise ValueError(f"expected images that end in {(*self.size_in, self.channels)}, not {images.shape}")
        return np.asarray(images)

    def _check(self, x: FeatureMap) -> None:
        name, tensor = type(self).__name__, x.tensor
        if (x.height, x.width, x.channels) != (*self.size_in, self.channels):
            raise ValueError(
                f"this {name} takes {self.size_in[0]}x{self.size_in[1]} with {self.channels} channels, "
                f"not {x.height}x{x.width} with {x.channels}"
            )
        require_interleaved(name, tensor)
        if tensor.layout != ttnn.TILE_LAYOUT or tensor.dtype != ttnn.bfloat16:
            raise ValueError(f"{name} takes bfloat16 in tile layout, not {tensor.dtype} in {tensor.layout}")


class UpsampleK(_Upsampler):
    """Small blocks, each with the few pixels that it needs: the work is in proportion to the output."""

    def _choose(self, batch: int, grid: Grid) -> tuple[UpsamplePlan, Any]:
        rows = tiles(batch * math.prod(self.size_out))
        # Taller blocks gather fewer pixels twice, but have more weights, and there must be a block for each core.
        heights = block_matmul.divisors(rows, min(_MAX_BLOCK_TILES, max(rows // grid.cores, 1)))
        plans = [self._plan(batch, height) for height in heights]
        if fitting := [plan for plan in plans if self._product(plan).fits_l1]:
            plan = min(fitting, key=self._tiles_moved)
            return plan, block_matmul.product_per_core(self._product(plan), grid)
        return plans[0], block_matmul.product_across_cores(self._product(plans[0]), grid)

    def _tiles_moved(self, plan: UpsamplePlan) -> int:
        """Weights are read once. Gathered pixels are read, written and read again."""
        m, k, n = self._product(plan)
        return plan.blocks * k * (m + 3 * n)


class KronUpsample(_Upsampler):
    """One matmul by the Kronecker product of the two axes' matrices. The work grows with input times output."""

    def _choose(self, batch: int, grid: Grid) -> tuple[UpsamplePlan, Any]:
        pixels = math.prod(self.size_out)
        plan = self._plan(batch, block_matmul.divisors(tiles(batch * pixels), tiles(pixels))[-1])
        columns = plan.inner_tiles * TILE
        if not Tiles(1, plan.inner_tiles, 1).fits_l1:
            raise ValueError(f"a row of the Kronecker matrix has {columns} entries, too many for L1; use UpsampleK")
        if batch * pixels * columns > MAX_KRONECKER_ENTRIES:
            raise ValueError(
                f"the Kronecker matrix would be {batch * pixels}x{columns}, "
                f"more than {MAX_KRONECKER_ENTRIES} entries; use UpsampleK"
            )
        return plan, block_matmul.product_across_cores(self._product(plan), grid)
