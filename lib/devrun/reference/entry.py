"""What is known about one op, and the table of all of them."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from devrun.reference.aggregate import GroupError
from devrun.reference.call import Call, HostTensor, tensors_in, with_tensors
from devrun.reference.formats import Format
from devrun.reference.release import NEWEST, Release
from devrun.reference.samples import Sample
from devrun.reference.uncertainty import Uncertainty

COMPUTE = "compute_kernel_config"
OUTPUT_KEYWORDS = ("output_tensor", "optional_output_tensor", "optional_tensor", "output")
PLACEMENT_KEYWORDS = frozenset(
    {"memory_config", "dtype", COMPUTE, "program_config", "core_grid", "sub_core_grids", "global_cb", "output_tile"}
    | {"queue_id", "cq_id", "sub_device_id", "use_multicore", *OUTPUT_KEYWORDS}
)
"""They say where and how precisely an op computes, not what. Every entry accepts them without listing them."""


class CannotJudgeError(Exception):
    """Raised by an entry for arguments that it does not cover."""


def covered(condition: object, what: str) -> None:
    if not condition:
        raise CannotJudgeError(what)


@dataclass(frozen=True)
class Evaluation:
    """What an error model is given."""

    arguments: Mapping[str, Any]
    """By the names of the exact function's parameters, with its defaults. Tensors are `HostTensor`s."""
    exact: torch.Tensor
    format: Format
    """Of the result."""
    release: Release = NEWEST

    def __getitem__(self, name: str) -> Any:
        return self.arguments.get(name)

    @property
    def tensors(self) -> list[HostTensor]:
        return list(tensors_in({name: each for name, each in self.arguments.items() if name not in OUTPUT_KEYWORDS}))


@dataclass(frozen=True)
class OpEntry:
    name: str
    """Such as `ttnn.add`."""
    exact: Callable[..., Any]
    """Has the op's parameters, and gets float64 torch tensors. Returns a new tensor or a view, or a tuple of them."""
    error: Callable[[Evaluation], Uncertainty] | None = None
    """The error before the result is stored, with what the operands carry. None if the op only moves values."""
    samples: Sequence[Sample] = ()
    in_place: bool = False
    """The result is written over the first tensor."""
    aliases: Sequence[str] = ()
    ignores: Sequence[str] = ()
    """More keywords that have no bearing on the exact result."""
    precision_keyword: str | None = None
    """The keyword that takes a compute kernel configuration, if the op has one."""
    overwrites: str | None = None
    """The parameter that the result is written over, if that is not the first."""
    since: Release = (0, 0)
    """Earlier releases compute something else under this name."""
    law: Callable[[Evaluation], GroupError] | None = None
    """Tests the first result for what holds more exactly than its elements do, such as that a row adds up to 1.
    It finds that result in place of the exact one."""

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.exact)

    def bind(self, call: Call) -> inspect.BoundArguments:
        """An argument that the entry does not know may change the result, so it is never passed over."""
        covered(call.release >= self.since, "this release of ttnn")
        known, ignored = self.signature.parameters, PLACEMENT_KEYWORDS.union(self.ignores)
        takes_any = any(each.kind is each.VAR_KEYWORD for each in known.values())
        kwargs = {
            name: value
            for name, value in call.kwargs.items()
            if takes_any or name in known or (name not in ignored and value is not None)
        }
        try:
            bound = self.signature.bind(*call.args, **kwargs)
        except TypeError as error:
            raise CannotJudgeError(f"these arguments: {error}") from None
        bound.apply_defaults()
        return bound

    def overwritten(self, call: Call) -> list[HostTensor]:
        """The tensors that the op may change."""
        outputs = list(tensors_in([call.kwargs.get(name) for name in OUTPUT_KEYWORDS]))
        if written := self.overwrites or (self.in_place and next(iter(self.signature.parameters))):
            names = list(self.signature.parameters)
            given = dict(zip(names, call.args, strict=False)) | dict(call.kwargs)
            return [*tensors_in(given.get(str(written), call.tensors[:1])), *outputs]
        return outputs

    def compute(self, call: Call, part: Callable[[HostTensor], torch.Tensor] | None = None) -> list[torch.Tensor]:
        """The exact results. `part` gives what to take in place of each tensor's values."""
        bound = self.bind(call)
        args, kwargs = with_tensors((bound.args, bound.kwargs), part or (lambda tensor: tensor.values))
        results = self.exact(*args, **kwargs)
        return list(results) if isinstance(results, list | tuple) else [results]

    def expect(self, call: Call, formats: Sequence[Format]) -> list[HostTensor]:
        """The exact results, each with the error that it may have once it is stored in its format."""
        arguments = {**call.kwargs, **self.bind(call).arguments}
        expected = []
        for index, (exact, stored_as) in enumerate(zip(self.compute(call), formats, strict=False)):
            exact = exact.double()
            evaluation = Evaluation(arguments, exact, stored_as, call.release)
            error = self.error(evaluation) if self.error else self._moved(call, index)
            expected.append(HostTensor(exact, stored_as, error + self._rounding(call, exact, error, stored_as)))
        return expected

    def broken_law(self, call: Call, result: HostTensor) -> GroupError | None:
        if self.law is None:
            return None
        arguments = {**call.kwargs, **self.bind(call).arguments}
        found = self.law(Evaluation(arguments, result.values, result.format, call.release))
        return found if found.share > 1 else None

    def _moved(self, call: Call, index: int) -> Uncertainty:
        """Errors go where their values go."""
        if not any(tensor.error for tensor in call.tensors):
            return Uncertainty()
        covered(not any(each.format.is_integer and each.error for each in call.tensors), "integers that may be off")

        def moved(part: Callable[[HostTensor], torch.Tensor]) -> torch.Tensor:
            def spread(tensor: HostTensor) -> torch.Tensor:
                return tensor.values if tensor.format.is_integer else part(tensor).expand(tensor.values.shape)

            return self.compute(call, spread)[index]

        constants = moved(lambda _: torch.zeros((), dtype=torch.float64))  # such as the value of a padding
        limit, noise = moved(lambda tensor: tensor.error.limit), moved(lambda tensor: tensor.error.noise)
        return Uncertainty(*(torch.where(constants == 0, part, 0) for part in (limit, noise)))

    def _rounding(self, call: Call, exact: torch.Tensor, error: Uncertainty, stored_as: Format) -> torch.Tensor | float:
        """A whole unit in the last place, because some of the device's paths cut and do not round."""
        if stored_as.is_integer:
            return 0.0
        # A block's largest value may be rounded up to the next power of two, which doubles the step for all of it.
        reach = exact.abs() + error.bound
        step = stored_as.spacing(reach * (1 + 2.0**-stored_as.bits) if stored_as.is_block else reach)
        if self.error:
            return step
        converted = stored_as.is_block or any(each.error and each.format is not stored_as for each in call.tensors)
        return step if converted and error else torch.where((exact.fmod(step) != 0) & exact.isfinite(), step, 0)


_TABLE: dict[str, OpEntry] = {}


@functools.cache
def _table() -> dict[str, OpEntry]:
    importlib.import_module("devrun.reference.families")  # they register themselves
    return _TABLE


def register(entry: OpEntry) -> OpEntry:
    """Add an entry, or replace the one of that name."""
    _table().update(dict.fromkeys([entry.name, *entry.aliases], entry))
    return entry


def lookup(name: str) -> OpEntry | None:
    return _table().get(name)


def entries() -> list[OpEntry]:
    return [entry for name, entry in _table().items() if name == entry.name]
