"""Thirty faults, of the kinds that real ttnn ops have had, each in one call of one op of the distilgpt2 example."""

from __future__ import annotations

import importlib.util
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F

from devrun.opcheck import hook
from devrun.opcheck.checker import checking

import ttnn

_spec = importlib.util.spec_from_file_location("distilgpt2", Path(__file__).parents[2] / "docs/examples/distilgpt2.py")
example = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(example)

TEXT = (
    "The engineer had spent three days looking for the one kernel that gave wrong numbers, and on the morning of "
    "the fourth day she finally found it in the"
)


class Site(NamedTuple):
    """What a fault is given. All are float32 tensors of its own."""

    result: torch.Tensor
    inputs: list[torch.Tensor]
    tensors: list
    """The inputs on the device."""


class ModelFault(NamedTuple):
    op: str
    call: int
    """Which of the op's calls in one pass, from 0."""
    what: str
    spoil: Callable[[Site], torch.Tensor]


def _set(values, where, to):
    values[where] = to
    return values


def _without_a_tile_of_k(site):
    x, weight, *_ = site.inputs
    return site.result - x[..., -32:] @ weight[..., -32:, :]


def _with_weights_of_five_bits(site):
    x, weight, bias = site.inputs
    return x @ (weight.view(torch.int32) & -(1 << 19)).view(torch.float32) + bias


def _with_a_zero_in_each_row(site):
    return F.pad(site.inputs[0], (0, 1)).softmax(-1)[..., :-1]


def _normalised(site, centred, variance):
    _, weight, bias = site.inputs
    return centred / (variance + 1e-5).sqrt() * weight + bias


def _uncentred(site):
    x = site.inputs[0]
    return _normalised(site, x, x.square().mean(-1, keepdim=True))


def _with_a_tile_of_padding_counted(site):
    centred = site.inputs[0] - site.inputs[0].mean(-1, keepdim=True)
    return _normalised(site, centred, centred.square().sum(-1, keepdim=True) / (centred.shape[-1] + 32))


def _with_the_first_variance(site):
    centred = site.inputs[0] - site.inputs[0].mean(-1, keepdim=True)
    return _normalised(site, centred, centred[:, :1].square().mean(-1, keepdim=True))


def _overwrite_input(site):
    tensor = site.tensors[1]
    damaged = _set(site.inputs[1], (..., slice(32), slice(32)), 0)
    ttnn.copy_host_to_device_tensor(ttnn.from_torch(damaged, dtype=tensor.dtype, layout=tensor.layout), tensor)
    return site.result


LAST_TILE = (..., slice(-32, None), slice(-32, None))
SPLIT, JOIN = "transformer.split_query_key_value_and_split_heads", "transformer.concatenate_heads"
FAULTS = [
    ModelFault("embedding", 0, "indices pass through bfloat16", lambda s: s.inputs[1][s.inputs[0].bfloat16().long()]),
    ModelFault("embedding", 0, "the last tile of each row is zero", lambda s: _set(s.result, LAST_TILE, 0)),
    ModelFault("embedding", 1, "each index is one too high", lambda s: s.inputs[1][s.inputs[0].long() + 1]),
    ModelFault("add", 0, "one element is not added", lambda s: _set(s.result, (0, 3, 138), s.inputs[0][0, 3, 138])),
    ModelFault("add", 1, "the mask reaches only the first head", lambda s: _set(s.inputs[0], (0, 0), s.result[0, 0])),
    ModelFault("add", 2, "it overwrites a tile of its input", _overwrite_input),
    ModelFault("add", 6, "the second operand is read from the first's buffer", lambda s: 2 * s.inputs[0]),
    ModelFault("layer_norm", 1, "the mean is not subtracted", _uncentred),
    ModelFault("layer_norm", 2, "every row gets the first row's variance", _with_the_first_variance),
    ModelFault("layer_norm", 3, "the bias is left out", lambda s: s.result - s.inputs[2]),
    ModelFault("linear", 0, "the last tile of K is dropped", _without_a_tile_of_k),
    ModelFault("linear", 1, "the result is scaled by 0.95", lambda s: s.result * 0.95),
    ModelFault("linear", 2, "the bias is added twice", lambda s: s.result + s.inputs[2]),
    ModelFault("linear", 3, "the last tile of K is dropped, of 96", _without_a_tile_of_k),
    ModelFault("linear", 4, "one tile is never written", lambda s: _set(s.result, LAST_TILE, 0)),
    ModelFault("linear", 5, "the last row ends in 3.39e38", lambda s: _set(s.result, (0, -1, -1), 3.3895e38)),
    ModelFault("linear", 6, "the weights are cut to 5 bits, as at LoFi", _with_weights_of_five_bits),
    ModelFault("linear", 22, "one element is NaN", lambda s: _set(s.result, (0, 7, 100), torch.nan)),
    ModelFault(SPLIT, 0, "two heads of the query change places", lambda s: s.result[:, [1, 0, *range(2, 12)]]),
    ModelFault("matmul", 0, "the last head repeats the first", lambda s: _set(s.result, (0, -1), s.result[0, 0])),
    ModelFault("matmul", 1, "the result is all zeros", lambda s: s.result * 0),
    ModelFault("matmul", 2, "1 is added to every element", lambda s: s.result + 1),
    ModelFault("multiply", 0, "the scalar of another call is kept", lambda s: s.inputs[0] * 0.25),
    ModelFault("softmax", 0, "a padding of zero joins each row", _with_a_zero_in_each_row),
    ModelFault("softmax", 1, "it runs down the columns", lambda s: s.inputs[0].softmax(-2)),
    ModelFault(JOIN, 0, "the heads are reshaped and not moved", lambda s: s.inputs[0].reshape(s.result.shape)),
    ModelFault("gelu", 0, "it computes silu", lambda s: F.silu(s.inputs[0])),
    ModelFault("gelu", 1, "the last row is missing", lambda s: s.result[:, :-1]),
    ModelFault("slice", 0, "it starts at the tile's first row", lambda s: s.inputs[0][:, :1]),
    ModelFault("argmax", 0, "the index passes through bfloat16", lambda s: s.result.bfloat16().float()),
]  # fmt: skip
TOO_SMALL = ModelFault("layer_norm", 2, "a tile of padding counts in the variance", _with_a_tile_of_padding_counted)
"""It scales the result by 1.02, which is within what the bound allows a right kernel."""


def spoilt(fault, result, operands):
    """What the op returns with this fault, in place of its right result."""
    first, *rest = hook.flat([result])
    tensors = [each for each in operands if isinstance(each, ttnn.Tensor)]
    values = [ttnn.to_torch(tensor).as_subclass(torch.Tensor).float() for tensor in (first, *tensors)]
    wrong = fault.spoil(Site(values[0], values[1:], tensors)).contiguous()
    wrong = wrong.int() if first.dtype == ttnn.uint32 else wrong
    first = ttnn.from_torch(wrong, dtype=first.dtype, layout=first.layout, device=first.device())
    return (first, *rest) if rest else first


class Blame(NamedTuple):
    struck: int | None
    """The number of the op that had the fault, from 0."""
    blamed: list[int]
    """The numbers of the ops that were found wrong."""


class _Struck(Exception):
    pass


def blame(fault, model, tokens, *, to_the_end=False):
    """One checked pass of the model with the fault in it. It ends at the faulty call, unless told to go on."""
    calls, struck, blamed = Counter(), [], []

    def judged(call, proceed):
        number, wrong = tally.judged + tally.not_judged.total(), tally.wrong
        result = proceed()
        blamed.extend([number] * (tally.wrong - wrong))
        if struck and not to_the_end:
            raise _Struck
        return result

    def faulty(call, proceed):
        result = proceed()
        calls[call.name] += 1
        if (call.name, calls[call.name] - 1) != (f"ttnn.{fault.op}", fault.call):
            return result
        struck.append(tally.judged + tally.not_judged.total())
        return spoilt(fault, result, call.operands)

    # A later listener is nearer to ttnn, so the check takes the fault for the op's own work.
    with hook.listening(judged), checking() as tally, hook.listening(faulty):
        try:
            model.next_token(tokens)
        except (_Struck, RuntimeError):  # a later op may refuse a wrong shape
            if not struck:
                raise
    return Blame(next(iter(struck), None), blamed)
