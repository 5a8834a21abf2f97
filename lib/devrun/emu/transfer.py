"""Making tensors, moving them between host and device, and freeing them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from devrun.emu import storage
from devrun.emu.device import MeshDevice
from devrun.emu.distribution import MeshToTensor, TensorToMesh
from devrun.emu.spec import DRAM_MEMORY_CONFIG, DataType, Layout, MemoryConfig, Spec, Tile
from devrun.emu.strict import NotModelledError, modelled, require
from devrun.emu.tensor import Tensor, allocate, locate, view

_FROM_TORCH = {
    torch.bfloat16: DataType.BFLOAT16,
    torch.float32: DataType.FLOAT32,
    torch.int32: DataType.INT32,
    torch.int64: DataType.UINT32,
}


def from_values(values: torch.Tensor, spec: Spec, device: MeshDevice | None = None, padding: float = 0) -> Tensor:
    """On a mesh, every chip gets them."""
    return _from_shards([values], spec, device, padding)


def _from_shards(shards: list[torch.Tensor], spec: Spec, device: MeshDevice | None, padding: float) -> Tensor:
    if device is not None:
        device.forbid_in_capture("Writes are")
    tensor = allocate(spec, device, len(shards))
    for raw, values in _paired(locate(tensor)(), shards):
        with storage.writing(raw, spec, padding) as out:
            out.copy_(values)
    return tensor


def _paired(targets: list[torch.Tensor], shards: list[torch.Tensor]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    if len(shards) not in (1, len(targets)):
        raise NotModelledError(f"writing {len(shards)} shards to {len(targets)} chips")
    return zip(targets, itertools.cycle(shards))


def _shards_of(tensor: Tensor) -> list[torch.Tensor]:
    if device := tensor.device():
        device.forbid_in_capture("Reads are")
    return [storage.read(raw, tensor.spec) for raw in locate(tensor)()]


def values_of(tensor: Tensor) -> torch.Tensor:
    """A view of a tensor's values, which on the device counts as a read."""
    values, *others = _shards_of(tensor)
    if others:
        raise NotModelledError("this call on a tensor with a shard for each chip")
    return values


@modelled
def from_torch(
    tensor: torch.Tensor,
    dtype: DataType | None = None,
    *,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
    pad_value: float | None = None,
    tile: Tile | None = None,
    mesh_mapper: TensorToMesh | None = None,
) -> Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise NotModelledError(f"ttnn.from_torch of a {type(tensor).__name__}")
    dtype = dtype or _FROM_TORCH.get(tensor.dtype)
    if dtype is None:
        raise NotModelledError(f"ttnn.from_torch of {tensor.dtype} with no dtype")
    shards = mesh_mapper.shards(tensor.detach()) if mesh_mapper else [tensor.detach()]
    spec = Spec(tuple(shards[0].shape), dtype, layout or Layout.ROW_MAJOR, memory_config or DRAM_MEMORY_CONFIG)
    return _from_shards(shards, spec, device, pad_value or 0)


@modelled
def to_torch(
    tensor: Tensor, dtype: torch.dtype | None = None, *, mesh_composer: MeshToTensor | None = None
) -> torch.Tensor:
    shards = _shards_of(tensor)
    require(mesh_composer or len(shards) == 1, "Supply a mesh composer to concatenate multi-device shards.")
    values = torch.cat(shards, mesh_composer.dim) if mesh_composer else shards[0]
    return values.to(dtype or values.dtype, copy=True, memory_format=torch.contiguous_format)


@modelled
def get_device_tensors(tensor: Tensor) -> list[Tensor]:
    """Each chip's part, on the same bytes."""
    shards = locate(tensor)()
    if len(shards) == 1:
        return [view(tensor, tensor.spec)]
    if tensor.device():
        return [Tensor(tensor.spec, tensor._buffer(), tensor.device(), chip) for chip in range(len(shards))]
    return [Tensor(tensor.spec, [raw]) for raw in shards]


@modelled
def to_device(tensor: Tensor, device: MeshDevice, memory_config: MemoryConfig | None = None) -> Tensor:
    if tensor.device() is device:
        return view(tensor, tensor.spec)
    result = allocate(tensor.spec.but(memory_config=memory_config).padded_to(tensor.spec.padded), device)
    copy_host_to_device_tensor(tensor, result)
    return result


@modelled
def from_device(tensor: Tensor, blocking: bool = True) -> Tensor:
    if device := tensor.device():
        device.forbid_in_capture("Reads are")
    return Tensor(tensor.spec, [raw.clone() for raw in locate(tensor)()])


@modelled
def copy_host_to_device_tensor(host_tensor: Tensor, device_tensor: Tensor) -> None:
    device = device_tensor.device()
    require(device and not host_tensor.device(), "copy_host_to_device_tensor needs a host tensor, then a device tensor")
    assert device is not None
    device.forbid_in_capture("Writes are")
    for what in ("shape", "padded_shape", "dtype", "layout"):
        require(getattr(host_tensor, what) == getattr(device_tensor, what), f"Host tensor has different {what}")
    for raw, source in _paired(locate(device_tensor)(), locate(host_tensor)()):
        raw.copy_(source)


@modelled
def empty(
    shape: Sequence[int],
    dtype: DataType = DataType.BFLOAT16,
    layout: Layout = Layout.ROW_MAJOR,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    if device is None:
        raise TypeError("ttnn.empty needs a device")
    return allocate(Spec(tuple(shape), dtype, layout, memory_config or DRAM_MEMORY_CONFIG), device)


@modelled
def full(
    shape: Sequence[int],
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: MeshDevice | None = None,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """Filled on the host and then written, so not allowed in a trace."""
    spec = Spec(tuple(shape), DataType.BFLOAT16, Layout.ROW_MAJOR)
    return from_values(
        torch.tensor(fill_value), spec.but(dtype=dtype, layout=layout, memory_config=memory_config), device
    )


def zeros(shape: Sequence[int], *args: Any, **options: Any) -> Tensor:
    return full(shape, 0, *args, **options)


def ones(shape: Sequence[int], *args: Any, **options: Any) -> Tensor:
    return full(shape, 1, *args, **options)


@modelled
def deallocate(tensor: Tensor, force: bool = True) -> None:
    tensor.deallocate(force)


@modelled
def is_tensor_storage_on_device(tensor: Tensor) -> bool:
    return tensor.device() is not None
