"""Element-wise arithmetic, comparison and selection, with broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from devrun.reference.call import HostTensor
from devrun.reference.entry import Evaluation, OpEntry, covered, register
from devrun.reference.families.unary import activated, activated_error
from devrun.reference.formats import Format
from devrun.reference.pointwise import carried
from devrun.reference.precision import BF16_ULP, TF32_ULP
from devrun.reference.release import NEWEST
from devrun.reference.samples import Drawn, Sample, constant, named, sharded
from devrun.reference.uncertainty import Uncertainty

OwnError = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
_X, _ROW = Drawn((64, 64)), Drawn((1, 64))
_WHOLE = Drawn((64, 64), (0, 3), then=torch.floor)
_FLOAT32_ULP = 2.0**-23


def _operand(value: Any, like: HostTensor) -> HostTensor:
    """A number may be brought to the format of the tensor beside it, and by cutting."""
    if isinstance(value, HostTensor):
        return value
    number = torch.tensor(value, dtype=torch.float64)
    held = number.float() if like.format is Format.FLOAT32 else number.bfloat16()
    if like.format.is_integer or held == number:
        return HostTensor(number, like.format)
    step = (like.format if like.format is Format.FLOAT32 else Format.BFLOAT16).spacing(number)
    return HostTensor(number, like.format, Uncertainty(step))


def _tensors(*values: Any) -> list[torch.Tensor]:
    return [each if torch.is_tensor(each) else torch.tensor(each, dtype=torch.float64) for each in values]


def _ulp(call: Evaluation) -> float:
    """Only float32 with float32 stays clear of the matrix unit and of 16-bit registers."""
    formats = {tensor.format for tensor in call.tensors}
    if all(each.is_integer for each in formats):
        return 0.0
    return 2 * _FLOAT32_ULP if formats == {Format.FLOAT32} else BF16_ULP


def _rounds_once(call: Evaluation) -> bool:
    """The newest release multiplies bf16 on the vector unit, unless it is asked to be fast."""
    in_bf16 = {call.format, *(tensor.format for tensor in call.tensors)} == {Format.BFLOAT16}
    return in_bf16 and call.release >= NEWEST and not (call["fast_and_approximate_mode"] or call["use_legacy"])


def _one(activations: Sequence[Any] | None) -> Any:
    covered(len(activations or ()) < 2, "several fused activations")
    return activations[0] if activations else None


def _binary(
    name: str,
    function: Callable[..., torch.Tensor],
    own: OwnError | None,
    samples: Sequence[Sample],
    aliases: Sequence[str] = (),
    in_place_too: bool = True,
) -> None:
    """`own` gives, from the operands and the result, the size of which the op may lose one unit in the last place."""

    def exact(
        input_tensor_a: torch.Tensor,
        input_tensor_b: Any,
        *,
        activations: Any = None,
        input_tensor_a_activations: Any = None,
    ) -> torch.Tensor:
        a, b = _tensors(input_tensor_a, input_tensor_b)
        return activated(function(activated(a, _one(input_tensor_a_activations)), b), _one(activations))

    def error(call: Evaluation) -> Uncertainty:
        a, b = (_operand(call[each], call.tensors[0]) for each in ("input_tensor_a", "input_tensor_b"))
        if first := _one(call["input_tensor_a_activations"]):
            values = activated(a.values, first)
            a = HostTensor(values, a.format, activated_error(a, first, call.release) + a.format.spacing(values))
        last = _one(call["activations"])
        result = function(a.values, b.values).double() if last else call.exact
        found = carried(function, [a, b], result)
        if own is None:
            found = Uncertainty(found.bound)  # a step has no small noise
        elif call.format.is_integer:
            covered(result.abs().max() < 2**31 and torch.equal(result, result.round()), "overflow or fractions")
            covered(call.format is Format.INT32 or result.min() >= 0, "unsigned integers that wrap around")
        elif not (function is torch.mul and _rounds_once(call)):
            found += _ulp(call) * own(a.values, b.values, result)
        return activated_error(HostTensor(result, call.format, found), last, call.release)

    for suffix in ("", "_") if in_place_too else ("",):
        others = [f"ttnn.{alias}{suffix}" for alias in aliases]
        kept, ignores = samples[:1] if suffix else samples, ["use_legacy", "fast_and_approximate_mode"]
        register(OpEntry(f"ttnn.{name}{suffix}", exact, error, kept, bool(suffix), others, ignores))


def _aligned(a: torch.Tensor, b: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
    """The smaller term is rounded to the 11 bits of the larger, which shows where they cancel."""
    return torch.maximum(a.abs(), b.abs()) * (TF32_ULP / BF16_ULP)


def _of_result(a: torch.Tensor, b: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    return result.abs()


_ARITHMETIC = [Sample(_X, _X), Sample(_X, _ROW), Sample(_X, 0.3)]
_SHARDS = Drawn(_X.shape, memory_config=sharded((32, 64), cores=2))
_binary("add", torch.add, _aligned, [*_ARITHMETIC, Sample(_SHARDS, _SHARDS)])
_binary("subtract", torch.sub, _aligned, _ARITHMETIC[:1], ["sub"])
_GATED = Sample(_X, _X, input_tensor_a_activations=[named("UnaryOpType.SILU")])
_binary("multiply", torch.mul, _of_result, [*_ARITHMETIC, _GATED], ["mul"])
_binary("divide", torch.div, lambda a, b, result: 2 * result.abs(), _ARITHMETIC[:1], ["div"], in_place_too=False)
for _name in ("maximum", "minimum"):
    _binary(_name, getattr(torch, _name), lambda a, b, result: torch.zeros(()), _ARITHMETIC[:1], in_place_too=False)
for _name in ("eq", "ne", "gt", "ge", "lt", "le", "logical_and", "logical_or"):
    _binary(_name, getattr(torch, _name), None, [Sample(_WHOLE, _WHOLE)], in_place_too=False)


def _where(predicate: torch.Tensor, true_value: Any, false_value: Any) -> torch.Tensor:
    if_true, if_false = _tensors(true_value, false_value)
    return torch.where(predicate != 0, if_true, if_false)


def _where_error(call: Evaluation) -> Uncertainty:
    predicate, *chosen = (_operand(call[name], call.tensors[-1]) for name in ("predicate", "true_value", "false_value"))
    unsure = predicate.error.bound >= predicate.values.abs().clamp(min=torch.finfo(torch.float64).tiny)
    gap = (chosen[0].values - chosen[1].values).abs() + chosen[0].error.bound + chosen[1].error.bound
    return carried(lambda *values: _where(predicate.values, *values), chosen, call.exact) + torch.where(unsure, gap, 0)


register(OpEntry("ttnn.where", _where, _where_error, [Sample(_WHOLE, _X, _X)]))


def _broadcast(input_a: torch.Tensor, input_b: torch.Tensor, math_op: str, dim: str) -> torch.Tensor:
    return _BROADCAST[math_op][0](input_a, _first_of(input_b, dim))


def _first_of(values: torch.Tensor, dim: str) -> torch.Tensor:
    return values[..., : 1 if "H" in dim else None, : 1 if "W" in dim else None]


def _broadcast_error(call: Evaluation) -> Uncertainty:
    a, b = call["input_a"], call["input_b"].moved(lambda values: _first_of(values, call["dim"]))
    function, own = _BROADCAST[call["math_op"]]
    return carried(function, [a, b], call.exact) + BF16_ULP * own(a.values, b.values, call.exact)


_BROADCAST: dict[str, tuple[Callable[..., torch.Tensor], OwnError]] = {
    "ADD": (torch.add, _aligned),
    "SUB": (torch.sub, _aligned),
    "MUL": (torch.mul, _of_result),
}
_SPREAD = Sample(Drawn((1, 1, 64, 64)), Drawn((1, 1, 1, 64)), named("BcastOpMath.MUL"), named("BcastOpDim.H"))
register(OpEntry("ttnn.bcast", _broadcast, _broadcast_error, [_SPREAD]))


def _plus_one(input_tensor: torch.Tensor, *, skip_negative_entries: bool = False) -> torch.Tensor:
    covered(input_tensor.max() < 2**31 - 1, "overflow")
    return input_tensor + (input_tensor >= 0 if skip_negative_entries else 1)


register(OpEntry("ttnn.plus_one", _plus_one, lambda call: call.tensors[0].error, [Sample(constant([3, -1, 70]))], True))
