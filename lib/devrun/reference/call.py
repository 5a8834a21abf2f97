"""A ttnn call as plain values on the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from devrun.reference.formats import Format
from devrun.reference.release import Release, running_release
from devrun.reference.uncertainty import Uncertainty

_SETTINGS = (
    *("math_fidelity", "math_approx_mode", "fp32_dest_acc_en", "packer_l1_acc"),
    *("fused_activation", "op_type", "params", "activation", "weights_dtype"),
)
"""The attributes of ttnn's configuration objects that bear on values."""


@dataclass(frozen=True, eq=False)
class HostTensor:
    values: torch.Tensor
    """float64, in the logical shape."""
    format: Format
    error: Uncertainty = field(default_factory=Uncertainty)
    """How far the device's tensor may be from `values`. None of it, if they were read from the device."""
    tiled: bool = True

    def moved(self, move: Callable[[torch.Tensor], torch.Tensor]) -> HostTensor:
        """The values and their errors, both rearranged."""
        error = self.error.map(lambda part: move(part.expand(self.values.shape)))
        return replace(self, values=move(self.values), error=error)

    def centred(self) -> HostTensor:
        """The same range, with its middle as the values."""
        even = self.error.around_shift
        return self if even is self.error else replace(self, values=self.values + self.error.shift, error=even)


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    """Such as `ttnn.add`."""
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    release: Release = field(default_factory=running_release)

    @classmethod
    def of(cls, name: str, args: Any, kwargs: Mapping[str, Any], read: Callable[[Any], HostTensor]) -> Call:
        """From ttnn's own arguments. `read` is given each ttnn tensor among them."""
        return cls(name, plain(tuple(args), read), plain(dict(kwargs), read))

    @property
    def tensors(self) -> list[HostTensor]:
        return list(tensors_in((self.args, self.kwargs)))


def plain(value: Any, read: Callable[[Any], HostTensor]) -> Any:
    """A data type becomes a `Format`, another enum its name, a shape a tuple, and a configuration a dict."""
    kind = type(value).__name__
    if value is None or isinstance(value, bool | int | float | str | slice | torch.Tensor | type(...)):
        return value
    if kind == "Tensor":
        return read(value)
    if isinstance(value, dict):
        return {key: plain(each, read) for key, each in value.items()}
    if isinstance(value, list | tuple) or kind == "Shape":
        return tuple(plain(each, read) for each in value)
    if hasattr(type(value), "__members__"):
        return Format.__members__.get(value.name, value.name) if kind == "DataType" else value.name
    if hasattr(value, "__array__"):
        return value.tolist()
    if kind == "MemoryConfig":
        return {"type": kind, "is_sharded": value.is_sharded()}
    return {"type": kind} | {name: plain(getattr(value, name), read) for name in _SETTINGS if hasattr(value, name)}


def tensors_in(value: Any) -> Iterator[HostTensor]:
    if isinstance(value, HostTensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each)


def with_tensors(value: Any, convert: Callable[[HostTensor], Any]) -> Any:
    """The same arguments, with each tensor converted."""
    if isinstance(value, HostTensor):
        return convert(value)
    if isinstance(value, dict):
        return {key: with_tensors(each, convert) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(with_tensors(each, convert) for each in value)
    return value
