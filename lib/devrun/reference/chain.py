"""A recorded sequence of calls, through which errors are carried from the inputs to the results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from devrun.reference.call import Call, HostTensor, with_tensors
from devrun.reference.entry import CannotJudgeError, lookup
from devrun.reference.uncertainty import Uncertainty


@dataclass(frozen=True)
class Link:
    """One call. Its tensors are constants, or stand for an input or for an earlier link's result."""

    call: Call
    results: Sequence[HostTensor]
    """Only their identity, shape and format count."""


@dataclass(frozen=True)
class Chain:
    inputs: Sequence[HostTensor]
    links: Sequence[Link]
    outputs: Sequence[HostTensor]

    def errors(self, values: Sequence[torch.Tensor]) -> list[Uncertainty]:
        """How far each output may be from what exact arithmetic makes of these inputs.

        An error model takes errors that are even on both sides. So a one-sided error moves the values that the next
        call is given, and the exact values are followed beside them.
        """
        exact = dict(zip(self.inputs, values, strict=True))
        centred = {tensor: replace(tensor, values=each) for tensor, each in exact.items()}
        links = self._needed()
        last_use = {tensor: link for link in links for tensor in link.call.tensors if tensor not in self.outputs}
        for link in links:
            call, entry = link.call, lookup(link.call.name)
            if entry is None:
                raise CannotJudgeError(f"{call.name}, which has no entry in the reference")
            args, kwargs = with_tensors((call.args, call.kwargs), lambda tensor: centred.get(tensor, tensor))
            has_moved = any(each in exact and exact[each] is not centred[each].values for each in call.tensors)
            try:
                found = entry.expect(replace(call, args=args, kwargs=kwargs), [each.format for each in link.results])
                true = entry.compute(call, lambda each: exact.get(each, each.values)) if has_moved else None
            except CannotJudgeError as error:
                raise CannotJudgeError(f"{call.name}, whose entry does not cover {error}") from None
            for index, (result, expected) in enumerate(zip(link.results, found, strict=False)):
                if expected.values.shape != result.values.shape:
                    raise CannotJudgeError(f"{call.name}, whose result has another shape than its entry gives")
                exact[result] = true[index].double() if true else expected.values
                centred[result] = replace(expected.centred(), tiled=result.tiled)
            if len(found) < len(link.results) and {*link.results[len(found) :]} & {*last_use, *self.outputs}:
                raise CannotJudgeError(f"{call.name}, whose entry gives only {len(found)} of its results")
            for tensor in call.tensors:
                if last_use.get(tensor) is link and tensor in exact:
                    del exact[tensor], centred[tensor]
        return [
            centred[each].error + Uncertainty.shifted((centred[each].values - exact[each]).nan_to_num(0, 0, 0))
            if each in exact
            else Uncertainty()
            for each in self.outputs
        ]

    def _needed(self) -> list[Link]:
        """A call on which no output depends needs no entry."""
        wanted, needed = set(self.outputs), []
        for link in reversed(self.links):
            if wanted.intersection(link.results):
                wanted.update(link.call.tensors)
                needed.append(link)
        return needed[::-1]
