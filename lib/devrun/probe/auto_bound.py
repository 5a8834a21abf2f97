"""`bound="auto"`: the ops of one call are recorded, and their errors are carried through them on the host.

The recording gives only the size of the error. What the result should be is for the probe's model to say.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from devrun.errors import UserError
from devrun.opcheck import hook
from devrun.opcheck.host import Snapshot, tensors_among
from devrun.probe.mesh import Part, split
from devrun.reference import Call, CannotJudgeError, Format, HostTensor, Uncertainty, lookup
from devrun.reference.chain import Chain, Link
from devrun.reference.chunks import Array

import ttnn

_READS = ("ttnn.to_torch", "ttnn.from_device")
_VIEWS = ("ttnn.get_device_tensors", "ttnn.to_device")
_WITHOUT_VALUES = (*_VIEWS, "ttnn.deallocate", "ttnn.empty_like", "ttnn.is_tensor_storage_on_device")
_CURE = "Name a stock ttnn function with as_accurate_as=, or give the bound yourself"


class AutoBound:
    """Follows tensors by their place in memory, since holding on to one would keep it allocated."""

    def __init__(self, inputs: Sequence[Any], chips: int) -> None:
        self._chips = chips
        self._known: dict[tuple[Any, int], HostTensor] = {}
        self._constants: dict[HostTensor, Snapshot] = {}
        self._links: list[Link] = []
        self._inputs = [self._new(tensor) for tensor in inputs]
        self._outputs: list[HostTensor] = []

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with hook.listening(self._record):
            yield

    def end(self, outputs: Sequence[Any]) -> None:
        self._outputs = [self._stand_in(tensor) for tensor in outputs]

    def errors(self, inputs: Sequence[Array], parts: Sequence[Sequence[Part]]) -> list[Uncertainty]:
        """Output by output, and within each chip by chip."""
        on_chips = []
        for chip in range(self._chips):
            constants = {tensor: snapshot.on_chip(chip).values for tensor, snapshot in self._constants.items()}
            held = [split([whole], its)[chip] for whole, its in zip(inputs, parts, strict=True)]
            values = [torch.tensor(each, dtype=torch.float64) for each in held]
            chain = Chain([*self._inputs, *constants], self._links, self._outputs)
            try:
                on_chips.append(chain.errors([*values, *constants.values()]))
            except CannotJudgeError as error:
                raise UserError(f'bound="auto" cannot be carried through {error}. {_CURE}') from None
        return [error for output in zip(*on_chips, strict=True) for error in output]

    def _record(self, call: hook.TtnnCall, proceed: Callable[[], Any]) -> Any:
        operands = tensors_among(call.operands)
        on_device = [each for each in operands.values() if hook.is_on_device(each)]
        if call.name in _READS and any(self._known.get(_place(each)) not in self._constants for each in on_device):
            raise UserError(f'bound="auto" cannot follow values that {call.name} takes to the host. {_CURE}')
        if call.name in (*_READS, *_WITHOUT_VALUES) or not on_device or call.name.startswith("ttnn.copy_host"):
            result = proceed()
            # What was uploaded or allocated is a constant, even at the address of an earlier result.
            written = on_device if call.name.startswith("ttnn.copy_host") else []
            for tensor in written if on_device and call.name in _VIEWS else [*written, *_on_device(result)]:
                self._known.pop(_place(tensor), None)
            return result
        stand_ins = {key: self._stand_in(tensor) for key, tensor in operands.items()}
        recorded = Call.of(call.name, call.arguments, call.keywords, lambda tensor: stand_ins[id(tensor)])
        result = proceed()
        written = _on_device(result)
        if not written and (entry := lookup(call.name)):  # some that work in place return nothing
            written = [operands[key] for key, each in stand_ins.items() if each in entry.overwritten(recorded)]
        self._links.append(Link(recorded, [self._new(tensor) for tensor in written]))
        return result

    def _new(self, tensor: Any) -> HostTensor:
        shaped = torch.zeros((), dtype=torch.float64).expand(tuple(tensor.shape))
        stand_in = HostTensor(shaped, Format[tensor.dtype.name], tiled=tensor.layout == ttnn.TILE_LAYOUT)
        if hook.is_on_device(tensor):
            self._known[_place(tensor)] = stand_in
        return stand_in

    def _stand_in(self, tensor: Any) -> HostTensor:
        known = self._known.get(_place(tensor)) if hook.is_on_device(tensor) else None
        if known is None or known.format.name != tensor.dtype.name or known.values.numel() != tensor.logical_volume():
            self._constants[constant := self._new(tensor)] = Snapshot.of(tensor, self._chips)
            return constant
        if known.values.shape == tuple(tensor.shape):
            return known
        self._links.append(Link(Call("ttnn.reshape", (known, tuple(tensor.shape))), [view := self._new(tensor)]))
        return view


def _on_device(result: Any) -> list[Any]:
    return [each for each in hook.flat([result]) if hook.is_on_device(each)]


def _place(tensor: Any) -> tuple[Any, int]:
    return tensor.memory_config().buffer_type, tensor.buffer_address()
