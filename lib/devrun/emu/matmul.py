"""matmul, with the operand bits that each fidelity uses and the places where partial sums lose bits."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import torch

from devrun.emu.device import CoreCoord
from devrun.emu.movement import transpose
from devrun.emu.sharding import CoreGrid
from devrun.emu.spec import TILE_SIZE, DataType, MemoryConfig, Spec
from devrun.emu.storage import pack
from devrun.emu.strict import NotModelledError, Options, modelled, require
from devrun.emu.tensor import Tensor, launch
from devrun.reference import CannotJudgeError
from devrun.reference.families.unary import activated
from devrun.reference.formats import leading
from devrun.reference.precision import TF32_BITS, product_at

_CHUNK_ELEMENTS = 1 << 18
"""Batches are multiplied in pieces of about this many values, so that the float32 copies stay in the cache."""


class MathFidelity(enum.Enum):
    LoFi = 1
    HiFi2 = 2
    HiFi3 = 3
    HiFi4 = 4


@dataclass(frozen=True, kw_only=True)
class WormholeComputeKernelConfig(Options):
    math_fidelity: MathFidelity = MathFidelity.LoFi
    math_approx_mode: bool = True
    fp32_dest_acc_en: bool = False
    packer_l1_acc: bool = False


def init_device_compute_kernel_config(arch: object, **fields: Any) -> WormholeComputeKernelConfig:
    return WormholeComputeKernelConfig(**fields)


@dataclass(frozen=True, kw_only=True)
class ProgramConfig(Options):
    """Sizes are in tiles. Whether the blocks fit L1 is for the dry target to say."""

    compute_with_storage_grid_size: CoreCoord
    in0_block_w: int
    out_subblock_h: int
    out_subblock_w: int
    per_core_M: int
    per_core_N: int

    def check(self, m: int, k: int, n: int, compute: WormholeComputeKernelConfig) -> None:
        require(k % self.in0_block_w == 0, f"Kt ({k}) must be divisible by in0_block_w ({self.in0_block_w})")
        require(
            self.per_core_M % self.out_subblock_h == self.per_core_N % self.out_subblock_w == 0,
            "per_core_M and per_core_N must be divisible by out_subblock_h and out_subblock_w",
        )
        registers = 4 if compute.fp32_dest_acc_en else 8
        require(
            self.out_subblock_h * self.out_subblock_w <= registers,
            f"out_subblock_w times out_subblock_h needs to be at most {registers} to fit in hardware",
        )


class MatmulMultiCoreReuseProgramConfig(ProgramConfig):
    def check(self, m: int, k: int, n: int, compute: WormholeComputeKernelConfig) -> None:
        super().check(m, k, n, compute)
        require(n == self.per_core_N, f"N ({n}) must equal per_core_N ({self.per_core_N})")
        if m != self.per_core_M:
            raise NotModelledError("MatmulMultiCoreReuseProgramConfig with a per_core_M other than M")


@dataclass(frozen=True, kw_only=True)
class MatmulMultiCoreReuseMultiCastProgramConfig(ProgramConfig):
    out_block_h: int
    out_block_w: int
    transpose_mcast: bool
    fused_activation: None
    fuse_batch: bool = True

    def check(self, m: int, k: int, n: int, compute: WormholeComputeKernelConfig) -> None:
        if self.transpose_mcast or self.fused_activation or self.fuse_batch:
            raise NotModelledError("a multicast matmul with transpose_mcast, fused_activation or fuse_batch")
        super().check(m, k, n, compute)
        require(
            self.per_core_M % self.out_block_h == self.per_core_N % self.out_block_w == 0,
            "per_core_M and per_core_N must be divisible by out_block_h and out_block_w",
        )
        grid = self.compute_with_storage_grid_size
        require(m <= self.per_core_M * grid.y and n <= self.per_core_N * grid.x, "Num output blocks exceeds the grid")


def _accumulate(
    left: torch.Tensor, right: torch.Tensor, compute: WormholeComputeKernelConfig, block: int
) -> torch.Tensor:
    fidelity = compute.math_fidelity.name
    step = block if compute.fp32_dest_acc_en else TILE_SIZE
    total = product_at(fidelity, left[..., :step], right[..., :step, :])
    for start in range(step, left.shape[-1], step):
        if not compute.fp32_dest_acc_en:
            total = total.bfloat16().float()
        elif not compute.packer_l1_acc:
            total = leading(total, TF32_BITS)
        total += product_at(fidelity, left[..., start : start + step], right[..., start : start + step, :])
    return total


def _check_fused(bias: Tensor | None, activation: str | None, weights: Spec) -> None:
    if bias:
        require(bias.spec.tiled, "Unsupported input layout: the bias must be tilized")
        if not bias.logical_volume() == bias.shape[-1] == weights.shape[-1]:
            raise NotModelledError("a bias that is not one row as wide as the result")
    try:
        activated(torch.zeros(()), activation)
    except CannotJudgeError as error:
        raise NotModelledError(str(error)) from None


@modelled
def matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: str | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    core_grid: CoreGrid | None = None,
    compute_kernel_config: WormholeComputeKernelConfig | None = None,
) -> Tensor:
    return linear.function(**locals())


@modelled
def linear(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    bias: Tensor | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: str | None = None,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
    program_config: ProgramConfig | None = None,
    core_grid: CoreGrid | None = None,
    compute_kernel_config: WormholeComputeKernelConfig | None = None,
) -> Tensor:
    input_tensor_a = transpose(input_tensor_a, -2, -1) if transpose_a else input_tensor_a
    input_tensor_b = transpose(input_tensor_b, -2, -1) if transpose_b else input_tensor_b
    a, b = input_tensor_a.spec, input_tensor_b.spec
    _check_fused(bias, activation, b)
    require(a.tiled and b.tiled, "Inputs to matmul must be tilized")
    require(a.dtype.held_as.is_floating_point and b.dtype.held_as.is_floating_point, "Unsupported data format")
    if min(len(a.shape), len(b.shape)) < 2:
        raise NotModelledError("ttnn.matmul of a vector")
    require(
        a.shape[-1] == b.shape[-2],
        "The width of the first tensor must be equal to the height of the second tensor. "
        f"Mismatch: width={a.shape[-1]} height={b.shape[-2]}",
    )
    shared = all(size == 1 for size in b.shape[:-2])
    require(shared or a.shape[:-2] == b.shape[:-2], "bmm expects input tensors of shapes BCMK*BCKN=BCMN")
    fidelity = MathFidelity.LoFi if program_config or core_grid else MathFidelity.HiFi2
    compute = compute_kernel_config or WormholeComputeKernelConfig(math_fidelity=fidelity)
    if program_config:
        if device := input_tensor_a.device():
            wanted, grid = program_config.compute_with_storage_grid_size, device.compute_with_storage_grid_size()
            fits = wanted.x <= grid.x and wanted.y <= grid.y
            require(fits, f"compute_with_storage_grid_size must fit the {grid.x}x{grid.y} device grid")
        m, k, n = (size // TILE_SIZE for size in (*a.padded[-2:], b.padded[-1]))
        program_config.check(m, k, n, compute)
    block = TILE_SIZE * (program_config.in0_block_w if program_config else 1)

    def kernel(out: torch.Tensor, left: torch.Tensor, right: torch.Tensor, *row: torch.Tensor) -> None:
        out, left, right = (each.view(-1, *each.shape[-2:]) for each in (out, left, right))
        count = max(1, _CHUNK_ELEMENTS // max(out[0].numel(), left[0].numel(), right[0].numel()))
        for start in range(0, len(out), count):
            chunk = slice(start, start + count)
            total = _accumulate(left[chunk], right if shared else right[chunk], compute, block)
            pack(out[chunk], activated(total + row[0].flatten() if row else total, activation))

    inputs = [input_tensor_a, input_tensor_b, *([bias] if bias else [])]
    spec = a.but(shape=(*a.shape[:-1], b.shape[-1]), dtype=dtype, memory_config=memory_config or MemoryConfig())
    return launch("Matmul", inputs, spec, kernel, attributes=(program_config, compute, activation))
