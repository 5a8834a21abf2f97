"""Ops whose values come from their entries in the reference. The emulation adds what is legal, and where it goes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from devrun.emu.spec import Spec
from devrun.emu.storage import pack
from devrun.emu.strict import NotModelledError, Operation, modelled
from devrun.emu.tensor import Tensor, launch, view
from devrun.reference import Call, CannotJudgeError, Format, HostTensor, OpEntry, lookup

Arguments = Mapping[str, Any]
Rules = Callable[[Spec, Arguments], Spec | None]
"""Gets the first tensor's spec and all arguments by name. It refuses a call, or may give the result another spec."""


def entry_of(name: str) -> OpEntry:
    entry = lookup(f"ttnn.{name}")
    assert entry is not None
    return entry


def working(values: torch.Tensor) -> torch.Tensor:
    """float32 is exact enough for any result that the device stores, and twice as fast as float64."""
    return values.float() if values.is_floating_point() else values


def floating_tiles(name: str, arguments: Arguments) -> None:
    for tensor in arguments.values():
        if isinstance(tensor, Tensor) and not (tensor.spec.tiled and tensor.dtype.held_as.is_floating_point):
            raise NotModelledError(f"ttnn.{name} of anything but floating-point tiles")


def computed(
    name: str, rules: Rules | None = None, keywords: Sequence[str] = (), *, takes_shards: bool = False
) -> Operation[..., Any]:
    """Takes the entry's parameters, `memory_config` and `keywords`. Without `rules`, floating-point tiles only."""
    entry = entry_of(name)
    parameters = dict(entry.signature.parameters)
    for keyword in ("memory_config", *keywords):
        parameters.setdefault(keyword, inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None))
    signature = inspect.Signature(list(parameters.values()))
    shapes: dict[str, list[torch.Size]] = {}

    def operation(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        tensors: list[Tensor] = []

        def stand_in(tensor: Tensor) -> HostTensor:
            tensors.append(tensor)
            return HostTensor(torch.zeros((), dtype=tensor.dtype.held_as).expand(tensor.spec.shape), Format.FLOAT32)

        call = Call.of(entry.name, args, kwargs, stand_in)
        if not tensors:
            raise TypeError(f"ttnn.{name} needs a ttnn tensor")
        first = tensors[0].spec
        spec = (rules(first, arguments) if rules else floating_tiles(name, arguments)) or first  # type: ignore[func-returns-value]
        program = repr([each.spec if isinstance(each, Tensor) else each for each in (*arguments, *arguments.values())])
        if program not in shapes:
            shapes[program] = [result.shape for result in _compute(entry, call, [each.values for each in call.tensors])]

        def output(index: int, shape: torch.Size) -> Tensor:
            def kernel(out: torch.Tensor, *values: torch.Tensor) -> None:
                pack(out, _compute(entry, call, values)[index])

            its_spec = spec.but(shape=shape, dtype=kwargs.get("dtype"), memory_config=kwargs.get("memory_config"))
            target = view(tensors[0], first) if entry.in_place else kwargs.get("output_tensor") or its_spec
            return launch(name, tensors, target, kernel, attributes=(program, index), takes_shards=takes_shards)

        outputs = tuple(output(index, shape) for index, shape in enumerate(shapes[program]))
        return list(outputs) if name == "split" else outputs if len(outputs) > 1 else outputs[0]

    operation.__name__ = name
    operation.__signature__ = signature  # type: ignore[attr-defined]
    return modelled(operation)


def _compute(entry: OpEntry, call: Call, values: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    by_tensor = dict(zip(call.tensors, values, strict=True))
    try:
        return entry.compute(call, lambda tensor: working(by_tensor[tensor]))
    except CannotJudgeError as error:
        raise NotModelledError(f"{entry.name} with {error}") from None
