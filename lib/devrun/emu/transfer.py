"""Making tensors, moving them between host and device, and freeing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from devrun.emu import storage
from devrun.emu.device import MeshDevice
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
    if device is not None:
        device.forbid_in_capture("Writes are")
    tensor = allocate(spec, device)
    with storage.writing(locate(tensor)(), spec, padding) as out:
        out.copy_(values)
    return tensor


def values_of(tensor: Tensor) -> torch.Tensor:
    """A view of a tensor's values, which on the device counts as a read."""
    if device := tensor.device():
        device.forbid_in_capture("Reads are")
    return storage.read(locate(tensor)(), tensor.spec)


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
) -> Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise NotModelledError(f"ttnn.from_torch of a {type(tensor).__name__}")
    dtype = dtype or _FROM_TORCH.get(tensor.dtype)
    if dtype is None:
        raise NotModelledError(f"ttnn.from_torch of {tensor.dtype} with no dtype")
    spec = Spec(tuple(tensor.shape), dtype, layout or Layout.ROW_MAJOR, memory_config or DRAM_MEMORY_CONFIG)
    return from_values(tensor.detach(), spec, device, pad_value or 0)


@modelled
def to_torch(tensor: Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    values = values_of(tensor)
    return values.to(dtype or values.dtype, copy=True, memory_format=torch.contiguous_format)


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
    return Tensor(tensor.spec, locate(tensor)().clone())


@modelled
def copy_host_to_device_tensor(host_tensor: Tensor, device_tensor: Tensor) -> None:
    device = device_tensor.device()
    require(device and not host_tensor.device(), "copy_host_to_device_tensor needs a host tensor, then a device tensor")
    assert device is not None
    device.forbid_in_capture("Writes are")
    for what in ("shape", "padded_shape", "dtype", "layout"):
        require(getattr(host_tensor, what) == getattr(device_tensor, what), f"Host tensor has different {what}")
    locate(device_tensor)().copy_(locate(host_tensor)())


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
