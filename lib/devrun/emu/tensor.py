"""Tensors, and `launch`, through which every device operation runs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import NoReturn

import torch

from devrun.emu import storage
from devrun.emu.device import MeshDevice
from devrun.emu.memory import Buffer
from devrun.emu.spec import DataType, Layout, MemoryConfig, Shape, Spec, StorageType, Tile
from devrun.emu.strict import NotModelledError, Strict, require


class Tensor(Strict):
    """Bytes on the host or a buffer on the device, read according to a `Spec`."""

    def __init__(self, spec: Spec, data: torch.Tensor | Buffer, device: MeshDevice | None = None) -> None:
        if not isinstance(spec, Spec):
            raise NotModelledError("the constructor of ttnn.Tensor (it has ttnn.from_torch)")
        self.spec = spec
        self._data: torch.Tensor | Buffer | None = data
        self._device = device
        if isinstance(data, Buffer):
            data.holders.add(self)

    @property
    def shape(self) -> Shape:
        return Shape(self.spec.shape)

    @property
    def padded_shape(self) -> Shape:
        return Shape(self.spec.padded)

    @property
    def dtype(self) -> DataType:
        return self.spec.dtype

    @property
    def layout(self) -> Layout:
        return self.spec.layout

    @property
    def tile(self) -> Tile:
        return Tile()

    def memory_config(self) -> MemoryConfig:
        return self.spec.memory_config

    def is_sharded(self) -> bool:
        return self.spec.memory_config.is_sharded()

    def logical_volume(self) -> int:
        return math.prod(self.spec.shape)

    def device(self) -> MeshDevice | None:
        return self._device

    def storage_type(self) -> StorageType:
        return StorageType.HOST if self._device is None else StorageType.DEVICE

    def is_allocated(self) -> bool:
        return self._data.allocated if isinstance(self._data, Buffer) else self._data is not None

    def buffer_address(self) -> int:
        return self._buffer().address

    def deallocate(self, force: bool = False) -> None:
        """Without `force`, a buffer that other tensors share stays theirs."""
        if isinstance(self._data, Buffer):
            self._data.holders.discard(self)
            if force or not self._data.holders:
                self._data.free()
            self._data = None

    def __repr__(self) -> str:
        return f"ttnn.Tensor(shape={self.shape}, dtype={self.dtype}, layout={self.layout})"

    def _operator(self, *others: object) -> NoReturn:
        raise NotModelledError("indexing, or operators other than + - * @ with a tensor on the left")

    __radd__ = __rsub__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = __neg__ = __getitem__ = _operator
    __lt__ = __le__ = __gt__ = __ge__ = _operator

    def __eq__(self, other: object) -> bool:
        """In ttnn this is an operation on the values, so Python's answer by identity would be a wrong one."""
        return other is self or self._operator()

    __hash__ = object.__hash__

    def _buffer(self) -> Buffer:
        require(self._device, "The tensor must be on the device, but it is on the host")
        require(self.is_allocated(), "Buffer must be allocated on device! The tensor has been deallocated.")
        assert isinstance(self._data, Buffer)
        return self._data


def allocate(spec: Spec, device: MeshDevice | None) -> Tensor:
    """A tensor that holds whatever its memory held."""
    if device is None:
        return Tensor(spec, torch.empty(spec.nbytes, dtype=torch.uint8))
    return Tensor(spec, device.allocate(spec), device)


def view(tensor: Tensor, spec: Spec) -> Tensor:
    """Another tensor on the same bytes."""
    data = tensor._data if isinstance(tensor._data, torch.Tensor) else tensor._buffer()
    return Tensor(spec, data, tensor.device())


def locate(tensor: Tensor) -> Callable[[], torch.Tensor]:
    """How to get a tensor's bytes. On the device that goes by address, and does not keep the buffer alive."""
    data = tensor._data
    if isinstance(data, torch.Tensor):
        return lambda: data
    buffer = tensor._buffer()
    return functools.partial(buffer.memory.raw, buffer.address, tensor.spec.nbytes)


def launch(
    name: str,
    inputs: Sequence[Tensor],
    output: Spec | Tensor,
    kernel: Callable[..., object],
    *,
    attributes: Hashable = (),
    padding: float | None = None,
) -> Tensor:
    """Run one device operation, or record it in the open trace.

    `kernel(out, *inputs)` gets torch tensors without their padding, and assigns to `out`. It must not refer to a
    `Tensor`, or a trace would keep that tensor's buffer from being reused. `attributes` are the arguments that make
    this a different program. `padding` is what the operation writes to the tile padding, if it promises anything.
    """
    for tensor in inputs:
        tensor._buffer()
    device = inputs[0].device()
    assert device is not None
    require(all(tensor.device() is device for tensor in inputs), f"Operands to {name} need to be on the same device")
    result = output if isinstance(output, Tensor) else allocate(output, device)
    result._buffer()
    sources = [(locate(tensor), tensor.spec) for tensor in inputs]
    target, spec = locate(result), result.spec

    def command() -> None:
        with storage.one_thread(), storage.writing(target(), spec, padding) as out:
            kernel(out, *(storage.read(source(), source_spec) for source, source_spec in sources))

    device.enqueue(name, (tuple(tensor.spec for tensor in inputs), spec, attributes), command)
    return result
