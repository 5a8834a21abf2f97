"""`generic_op`. No C++ runs here, so a kernel needs a Python stand-in beside it: NAME_emu.py for NAME.cpp."""

from __future__ import annotations

import functools
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from devrun.emu.sharding import CoreRangeSet
from devrun.emu.spec import TILE_SIZE, DataType, Spec
from devrun.emu.strict import NotModelledError, Options, modelled, require
from devrun.emu.tensor import Tensor, launch

_FACE = TILE_SIZE // 2


@dataclass
class ReaderConfigDescriptor(Options):
    pass


@dataclass
class WriterConfigDescriptor(Options):
    pass


@dataclass(kw_only=True)
class KernelDescriptor(Options):
    kernel_source: str
    core_ranges: CoreRangeSet
    compile_time_args: Sequence[int]
    runtime_args: Sequence[object]
    common_runtime_args: Sequence[int] = ()
    config: ReaderConfigDescriptor | WriterConfigDescriptor


@dataclass
class CBFormatDescriptor(Options):
    buffer_index: int
    data_format: DataType
    page_size: int


@dataclass
class CBDescriptor(Options):
    total_size: int
    core_ranges: CoreRangeSet
    format_descriptors: Sequence[CBFormatDescriptor]


@dataclass
class ProgramDescriptor(Options):
    kernels: Sequence[KernelDescriptor]
    semaphores: Sequence[object]
    cbs: Sequence[CBDescriptor]


@modelled
def generic_op(io_tensors: Sequence[Tensor], program_descriptor: ProgramDescriptor) -> Tensor:
    """The stand-in of the first kernel does the work of the whole program, and writes the last tensor."""
    require(len(io_tensors) >= 2, "io_tensors must contain at least one input tensor and one output tensor")
    first, kernels = program_descriptor.kernels[0], program_descriptor.kernels
    emulate, specs = _stand_in(first.kernel_source), [tensor.spec for tensor in io_tensors]
    arguments = list(first.compile_time_args), list(first.common_runtime_args)

    def kernel(out: torch.Tensor, *inputs: torch.Tensor) -> None:
        views = [_in_page_order(values, spec) for values, spec in zip((*inputs, out), specs, strict=True)]
        pages = [view.flatten(2).flatten(0, 1).clone() for view in views]
        emulate(pages, *arguments)
        views[-1].copy_(pages[-1].view(views[-1].shape))

    program = tuple((each.kernel_source, tuple(each.compile_time_args)) for each in kernels)
    return launch("GenericOp", io_tensors[:-1], io_tensors[-1], kernel, attributes=program)


@functools.cache
def _stand_in(kernel_source: str) -> Callable[..., None]:
    path = Path(f"{kernel_source.removesuffix('.cpp')}_emu.py")
    emulate = runpy.run_path(str(path)).get("emulate") if path.is_file() else None
    if emulate is None:
        raise NotModelledError(f"ttnn.generic_op with a C++ kernel, unless {path} has a function `emulate`")
    return emulate


def _in_page_order(values: torch.Tensor, spec: Spec) -> torch.Tensor:
    """A view with the padding that `values` was cut from. Its first two dimensions count the pages."""
    padded = values.as_strided([torch.Size(spec.padded).numel()], [1])
    if not spec.tiled:
        return padded.view(1, -1, *spec.padded[-1:] or [1])
    return padded.view(-1, 2, _FACE, spec.padded[-1] // TILE_SIZE, 2, _FACE).permute(0, 3, 1, 4, 2, 5)
