"""A ttnn call in the form that the reference takes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from devrun.opcheck.hook import TtnnCall, is_on_device
from devrun.opcheck.waits import WAITS, slices_for
from devrun.reference import Call, Format, HostTensor

import ttnn

_UNSIGNED_BITS = {Format.UINT8: 8, Format.UINT16: 16, Format.UINT32: 32}


class Snapshot(NamedTuple):
    """What a ttnn tensor held when it was read."""

    shards: list[torch.Tensor]
    """One for each chip, or one for all, in the type that ttnn gave."""
    format: Format
    tiled: bool

    @classmethod
    def of(cls, tensor: Any, chips: int = 1) -> Snapshot:
        on_device = is_on_device(tensor)
        with WAITS.on("reading a tensor" if on_device else None, chips * slices_for(math.prod(tensor.shape))):
            shards = [ttnn.to_torch(part) for part in (ttnn.get_device_tensors(tensor) if chips > 1 else [tensor])]
        WAITS.queued *= not on_device
        # Some releases return a subclass of their own, which only they could load again.
        shards = [shard.as_subclass(torch.Tensor) for shard in shards]
        return cls(shards, Format[tensor.dtype.name], tensor.layout == ttnn.TILE_LAYOUT)

    def as_read(self, chip: int = 0) -> HostTensor:
        """Floating-point values are not converted yet."""
        values = self.shards[chip if len(self.shards) > 1 else 0]
        if self.format.is_integer:
            values = values.double()
        if bits := _UNSIGNED_BITS.get(self.format):  # some releases hand these over in torch's signed types
            values = values.remainder(2.0**bits)
        return HostTensor(values, self.format, tiled=self.tiled)

    def on_chip(self, chip: int = 0) -> HostTensor:
        tensor = self.as_read(chip)
        return replace(tensor, values=tensor.values.double())

    def has_bits_of(self, other: Snapshot) -> bool:
        return all(map(_same_bits, self.shards, other.shards))


def _same_bits(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.shape != other.shape:
        return False
    word = torch.int64 if one.numel() * one.element_size() % 8 == 0 else torch.uint8
    return torch.equal(one.reshape(-1).view(word), other.reshape(-1).view(word))


def tensors_among(values: Iterable[Any]) -> dict[int, Any]:
    """By `id`, since `==` of two ttnn tensors is an operation."""
    return {id(value): value for value in values if isinstance(value, ttnn.Tensor)}


def device_of(call: TtnnCall) -> Any:
    devices = (each.device() if is_on_device(each) else each for each in call.operands)
    return next(each for each in devices if isinstance(each, ttnn.MeshDevice))


def host_call(call: TtnnCall, tensors: Mapping[int, HostTensor]) -> Call:
    """`tensors` stands for each of the call's ttnn tensors, by its `id`."""
    return Call.of(call.name, call.arguments, call.keywords, lambda tensor: tensors[id(tensor)])
