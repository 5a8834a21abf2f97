"""Holding an entry to a device: one of its samples is run and judged. The caller brings ttnn."""

from __future__ import annotations

import functools
from typing import Any

import torch

from devrun.reference.call import Call, HostTensor, plain, tensors_in
from devrun.reference.entry import lookup
from devrun.reference.formats import Format
from devrun.reference.samples import Drawn, FromTtnn, Sample


def run_sample(
    ttnn: Any,
    device: Any,
    name: str,
    sample: Sample,
    held_as: Format = Format.BFLOAT16,
    seed: int = 0,
    *,
    reads: bool = True,
    **more: Any,
) -> tuple[Call, list[HostTensor]]:
    """The call as it was made, with `more` keywords, and its results. Unless it `reads`, all tensors hold zeros."""
    generator = torch.Generator().manual_seed(seed)

    def made(value: Any) -> Any:
        if isinstance(value, list):
            return [made(each) for each in value]
        if isinstance(value, FromTtnn):
            return value.make(ttnn, device)
        if not isinstance(value, Drawn):
            return value
        return ttnn.from_torch(
            value.draw(generator),
            dtype=getattr(ttnn.DataType, (value.format or held_as).name),
            layout=ttnn.TILE_LAYOUT if value.tiled else ttnn.ROW_MAJOR_LAYOUT,
            device=device if value.on_device else None,
            memory_config=made(value.memory_config),
        )

    def read(tensor: Any) -> HostTensor:
        values = ttnn.to_torch(tensor).as_subclass(torch.Tensor) if reads else torch.zeros(tuple(tensor.shape))
        return HostTensor(values.double(), Format[tensor.dtype.name], tiled=tensor.layout == ttnn.TILE_LAYOUT)

    args, kwargs = made(list(sample.args)), {key: made(value) for key, value in sample.kwargs.items()} | more
    call, entry = Call.of(name, args, kwargs, read), lookup(name)
    returned = plain(operation_of(ttnn, name)(*args, **kwargs), read)
    if returned is None and entry:  # some that work in place
        return call, entry.overwritten(Call.of(name, args, kwargs, read))
    return call, list(tensors_in(returned))


def operation_of(ttnn: Any, name: str) -> Any:
    """None if this release lacks it."""
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split(".")[1:], ttnn)
