"""Element-wise functions of one tensor. docs/accuracy.md says how their accuracies were measured."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F

from devrun.reference.call import HostTensor
from devrun.reference.entry import Evaluation, OpEntry, covered, register
from devrun.reference.pointwise import Accuracy, carried
from devrun.reference.precision import BF16_ULP
from devrun.reference.release import NEWEST, Release
from devrun.reference.samples import Drawn, Sample
from devrun.reference.uncertainty import Uncertainty

_EXACT = Accuracy()
_SHAPE = (64, 64)
_FAST = "fast_and_approximate_mode"


@dataclass(frozen=True)
class Unary:
    function: Callable[..., torch.Tensor]
    accuracy: Accuracy
    fast: Accuracy | None
    """In the approximate mode."""
    old: Accuracy | None
    """In 0.60, where that is coarser."""

    def error(self, x: HostTensor, exact: torch.Tensor, fast: bool, release: Release, *parameters: Any) -> Uncertainty:
        covered(self.fast or not fast, "the approximate mode")
        accuracy = (self.fast if fast else self.old if release < NEWEST else None) or self.accuracy
        covered(accuracy is _EXACT or not x.format.is_integer, "integers")
        return carried(lambda values: self.function(values, *parameters), [x], exact) + accuracy.at(x.values, exact)


UNARY: dict[str, Unary] = {}


def _unary(
    name: str,
    function: Callable[..., torch.Tensor],
    accuracy: Accuracy = _EXACT,
    fast: Accuracy | None = None,
    *,
    old: Accuracy | None = None,
    between: tuple[float, float] | None = None,
    parameters: Sequence[float] = (),
    aliases: Sequence[str] = (),
) -> None:
    """Without `parameters`, which are those of the samples, the op takes nothing but its tensor."""
    unary = UNARY[name] = Unary(function, accuracy, fast, old)

    def error(call: Evaluation) -> Uncertainty:
        given = [call[each] for each in list(entry.signature.parameters)[1:]]
        covered(len(call.tensors) == 1, "a tensor as a parameter")
        return unary.error(call["input_tensor"], call.exact, bool(call[_FAST]), call.release, *given)

    x = Drawn(_SHAPE, between)
    samples = [Sample(x, *parameters), *([Sample(x, **{_FAST: True})] if fast else [])]
    exact = function if parameters else lambda input_tensor: function(input_tensor)
    others = [f"ttnn.{alias}" for alias in aliases]
    entry = register(OpEntry(f"ttnn.{name}", exact, error, samples, aliases=others, ignores=[_FAST]))


def _clamp(input_tensor: torch.Tensor, min: float | None = None, max: float | None = None) -> torch.Tensor:
    return input_tensor.clamp(min, max)


_ONE_ULP, _TWO_ULPS = Accuracy(BF16_ULP), Accuracy(2 * BF16_ULP)
_POSITIVE = (0.01, 30.0)

_unary("abs", torch.abs)
_unary("neg", torch.neg)
_unary("relu", torch.relu)
_unary("relu6", F.relu6)
_unary("sign", torch.sign)
_unary("floor", torch.floor)
_unary("ceil", torch.ceil)
_unary("eqz", lambda x: x == 0, aliases=["logical_not"])
_unary("nez", lambda x: x != 0)
_unary("gtz", lambda x: x > 0)
_unary("ltz", lambda x: x < 0)
_unary("gez", lambda x: x >= 0)
_unary("lez", lambda x: x <= 0)
_unary("square", torch.square, _ONE_ULP)
_unary("clamp", _clamp, parameters=[-1.0, 1.5], aliases=["clip"])
_unary(
    "leaky_relu",
    lambda input_tensor, negative_slope=0.01: F.leaky_relu(input_tensor, negative_slope),
    _ONE_ULP,
    parameters=[0.1],
)
_unary("pow", lambda input_tensor, exponent: input_tensor**exponent, _TWO_ULPS, parameters=[2])
_unary("exp", torch.exp, _ONE_ULP, Accuracy(0.03, within=(-88, 88)), old=Accuracy(0.015, growth=0.02, within=(-88, 88)))
_unary("log", torch.log, _ONE_ULP, old=Accuracy(BF16_ULP, 0.016), between=_POSITIVE)
_unary("sqrt", torch.sqrt, _ONE_ULP, between=_POSITIVE)
_unary("rsqrt", torch.rsqrt, _ONE_ULP, _TWO_ULPS, old=_TWO_ULPS, between=_POSITIVE)
_unary("reciprocal", torch.reciprocal, _ONE_ULP)
_unary("sin", torch.sin, Accuracy(BF16_ULP, 0.001, within=(-100, 100)))
_unary("cos", torch.cos, Accuracy(BF16_ULP, 0.001, within=(-100, 100)))
_unary("erf", torch.erf, Accuracy(BF16_ULP, 0.0001), Accuracy(BF16_ULP, 0.0001))
_unary("tanh", torch.tanh, _ONE_ULP, old=Accuracy(absolute=0.15))
_unary("sigmoid", torch.sigmoid, _ONE_ULP, old=Accuracy(BF16_ULP, 0.009), aliases=["sigmoid_accurate"])
_unary("silu", F.silu, _ONE_ULP, old=Accuracy(BF16_ULP, of_input=0.009), aliases=["swish"])
_unary("gelu", F.gelu, Accuracy(BF16_ULP, 1e-5), Accuracy(BF16_ULP, 0.025), old=Accuracy(BF16_ULP, 0.016))
_unary("hardsigmoid", F.hardsigmoid, _ONE_ULP, old=Accuracy(BF16_ULP, 0.004))
_unary("hardswish", F.hardswish, _TWO_ULPS, old=Accuracy(BF16_ULP, 0.012))
_unary("mish", F.mish, _ONE_ULP, old=Accuracy(BF16_ULP, 0.085, of_input=0.001))
_unary("softplus", F.softplus, Accuracy(BF16_ULP, 0.007))


def _activation(given: Any) -> tuple[Unary, bool]:
    """A fused activation is a name, or an op type with or without parameters, the first of which says `fast`."""
    if isinstance(given, dict):
        given = given.get("op_type"), *given.get("params", [])
    name, *parameters = given if isinstance(given, tuple) else [given]
    plain = str(name).lower().removesuffix("_approx").replace("recip", "reciprocal")
    covered(plain in UNARY and plain not in ("clamp", "leaky_relu", "pow"), f"the fused activation {name}")
    # By name alone, some releases take the approximate form, where there is one.
    is_fast = parameters[0] if parameters else UNARY[plain].fast or str(name).endswith("_approx")
    return UNARY[plain], bool(is_fast)


def activated(values: torch.Tensor, activation: Any) -> torch.Tensor:
    return _activation(activation)[0].function(values).to(values.dtype) if activation else values


def activated_error(before: HostTensor, activation: Any, release: Release) -> Uncertainty:
    if not activation:
        return before.error
    unary, fast = _activation(activation)
    return unary.error(before, activated(before.values, activation), fast, release)
