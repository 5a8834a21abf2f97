"""Operations across the chips of a mesh. Each works within the lines of chips along one axis."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import torch

from devrun.emu.spec import DataType, MemoryConfig, Spec
from devrun.emu.storage import pack
from devrun.emu.strict import NotModelledError, modelled, require
from devrun.emu.tensor import Tensor, launch_across_chips

Combine = Callable[[Sequence[torch.Tensor]], Sequence[torch.Tensor]]
"""From what each chip of a line holds to what each gets."""


@modelled
def all_gather(
    input_tensor: Tensor, dim: int, *, cluster_axis: int | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    lines = _lines("all_gather", input_tensor, cluster_axis)
    shape = list(input_tensor.shape)
    shape[dim] *= len(lines[0])
    gathered = input_tensor.spec.but(shape=shape, memory_config=memory_config)
    return _launch("AllGather", input_tensor, gathered, lines, lambda held: [torch.cat(list(held), dim)] * len(held))


@modelled
def reduce_scatter(
    input_tensor: Tensor, dim: int, *, cluster_axis: int | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    lines = _lines("reduce_scatter", input_tensor, cluster_axis)
    shape = list(input_tensor.shape)
    shape[dim], rest = divmod(shape[dim], len(lines[0]))
    if rest:
        raise NotModelledError("ttnn.reduce_scatter of a dimension that the chips do not divide")
    scattered = input_tensor.spec.but(shape=shape, memory_config=memory_config)
    return _launch("ReduceScatter", input_tensor, scattered, lines, lambda held: _sum(held).chunk(len(held), dim))


@modelled
def all_reduce(
    input_tensor: Tensor, *, cluster_axis: int | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    lines = _lines("all_reduce", input_tensor, cluster_axis)
    reduced = input_tensor.spec.but(shape=input_tensor.shape, memory_config=memory_config)
    return _launch("AllReduce", input_tensor, reduced, lines, lambda held: [_sum(held)] * len(held))


def _lines(name: str, tensor: Tensor, axis: int | None) -> list[list[int]]:
    device = tensor.device()
    require(device, f"The input of {name} must be on the device")
    assert device is not None
    require(device.has_fabric, "Trying to get un-initialized fabric context")
    if not tensor.spec.tiled or (name != "all_gather" and tensor.dtype is not DataType.BFLOAT16):
        raise NotModelledError(f"ttnn.{name} of anything but {'' if name == 'all_gather' else 'bfloat16 '}tiles")
    chips = torch.arange(device.get_num_devices()).view(*device.shape)
    if axis is None and min(device.shape) > 1:
        require(name != "all_gather", "1D fabric on a 2D mesh_device requires cluster_axis to be set")
        raise NotModelledError(f"ttnn.{name} over both axes of a mesh")
    lines = chips.view(1, -1) if axis is None else chips.movedim(axis, -1)
    require(lines.shape[1] > 1, f"{name} collective will only work for num_devices > 1, got 1")
    return lines.tolist()


def _sum(held: Sequence[torch.Tensor]) -> torch.Tensor:
    """The partial sum is rounded each time it travels to the next chip."""

    def add(total: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        rounded = torch.empty_like(total)
        pack(rounded, total.float() + values.float())
        return rounded

    return functools.reduce(add, held)


def _launch(name: str, tensor: Tensor, output: Spec, lines: list[list[int]], combine: Combine) -> Tensor:
    def kernel(outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]) -> None:
        for line in lines:
            for chip, values in zip(line, combine([inputs[chip] for chip in line]), strict=True):
                outputs[chip].copy_(values)

    return launch_across_chips(name, [tensor], output, kernel, attributes=tuple(map(tuple, lines)))
