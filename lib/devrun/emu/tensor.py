"""Tensors, and `launch`, through which every device operation runs."""

from __future__ import annotations

import contextlib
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
    """A buffer on the device, or on the host the bytes of one chip or of each, read according to a `Spec`."""

    def __init__(
        self, spec: Spec, data: list[torch.Tensor] | Buffer, device: MeshDevice | None = None, chip: int | None = None
    ) -> None:
        if not isinstance(spec, Spec):
            raise NotModelledError("the constructor of ttnn.Tensor (it has ttnn.from_torch)")
        self.spec = spec
        self._data: list[torch.Tensor] | Buffer | None = data
        self._device = device
        self._chip = chip
        """Set if this is one chip's part of a buffer."""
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
        raise NotModelledError("this operator of ttnn.Tensor")

    __rsub__ = __rtruediv__ = __pow__ = __neg__ = _operator

    def __eq__(self, other: object) -> bool:
        """In ttnn this is an operation on the values, so Python's answer by identity would be a wrong one."""
        return other is self or self._operator()

    __hash__ = object.__hash__

    def _buffer(self) -> Buffer:
        require(self._device, "The tensor must be on the device, but it is on the host")
        require(self.is_allocated(), "Buffer must be allocated on device! The tensor has been deallocated.")
        assert isinstance(self._data, Buffer)
        return self._data


def allocate(spec: Spec, device: MeshDevice | None, shards: int = 1) -> Tensor:
    """A tensor that holds whatever its memory held. On a device it has a shard on every chip."""
    if device is None:
        return Tensor(spec, [torch.empty(spec.nbytes, dtype=torch.uint8) for _ in range(shards)])
    return Tensor(spec, device.allocate(spec), device)


def view(tensor: Tensor, spec: Spec) -> Tensor:
    """Another tensor on the same bytes."""
    data = tensor._data if isinstance(tensor._data, list) else tensor._buffer()
    return Tensor(spec, data, tensor.device(), tensor._chip)


def locate(tensor: Tensor) -> Callable[[], list[torch.Tensor]]:
    """How to get each shard's bytes. On the device that goes by address, and does not keep the buffer alive."""
    data, chip = tensor._data, tensor._chip
    if isinstance(data, list):
        return lambda: data
    buffer = tensor._buffer()
    on_each_chip = functools.partial(buffer.memory.raw, buffer.address, tensor.spec.nbytes)
    return on_each_chip if chip is None else lambda: [on_each_chip()[chip]]


def launch(
    name: str,
    inputs: Sequence[Tensor],
    output: Spec | Tensor,
    kernel: Callable[..., object],
    *,
    attributes: Hashable = (),
    padding: float | None = None,
    takes_shards: bool = False,
) -> Tensor:
    """Run one device operation on each chip, or record it in the open trace.

    `kernel(out, *inputs)` gets torch tensors without their padding, and assigns to `out`. It must not refer to a
    `Tensor`, or a trace would keep that tensor's buffer from being reused. `attributes` are the arguments that make
    this a different program. `padding` is what the operation writes to the tile padding, if it promises anything.
    """
    specs = [each.spec if isinstance(each, Tensor) else each for each in (*inputs, output)]
    if not takes_shards and any(spec.memory_config.is_sharded() for spec in specs):
        raise NotModelledError(f"{name} with sharded tensors")

    def on_each_chip(*tensors: Sequence[torch.Tensor]) -> None:
        for on_one_chip in zip(*tensors, strict=True):
            kernel(*on_one_chip)

    return launch_across_chips(name, inputs, output, on_each_chip, attributes=attributes, padding=padding)


def launch_across_chips(
    name: str,
    inputs: Sequence[Tensor],
    output: Spec | Tensor,
    kernel: Callable[..., object],
    *,
    attributes: Hashable = (),
    padding: float | None = None,
) -> Tensor:
    """As `launch`, but for each tensor the kernel gets a list, with every chip's values."""
    for tensor in inputs:
        tensor._buffer()
    if any(isinstance(tensor, Tensor) and tensor._chip is not None for tensor in (*inputs, output)):
        raise NotModelledError("an operation on one chip's part of a tensor")
    device = inputs[0].device()
    assert device is not None
    require(all(tensor.device() is device for tensor in inputs), f"Operands to {name} need to be on the same device")
    result = output if isinstance(output, Tensor) else allocate(output, device)
    result._buffer()
    sources = [(locate(tensor), tensor.spec) for tensor in inputs]
    target, spec = locate(result), result.spec

    def command() -> None:
        with storage.one_thread(), contextlib.ExitStack() as writes:
            outputs = [writes.enter_context(storage.writing(raw, spec, padding)) for raw in target()]
            kernel(outputs, *([storage.read(raw, its_spec) for raw in source()] for source, its_spec in sources))

    device.enqueue(name, (tuple(tensor.spec for tensor in inputs), spec, attributes), command)
    return result
