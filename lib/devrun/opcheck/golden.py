"""The looser test of an op that has no entry, against the function that ttnn itself offers as its model.

Such functions pass over arguments in silence, and some are simply wrong. So whatever is doubtful is not judged.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from devrun.opcheck.hook import TtnnCall, flat
from devrun.reference import Answer, CannotJudgeError, HostTensor, OpJudgement, Uncertainty, judge_values
from devrun.reference.entry import PLACEMENT_KEYWORDS
from devrun.wire.ops import GOLDEN_TEST, GOLDEN_TOLERANCE

import ttnn

_RANDOM = re.compile(r"rand|dropout|uniform|bernoulli|sampling|\.normal$")
_JUMPS = re.compile(r"fmod|remainder|floor_div")
_PILES_UP = re.compile(r"prod$|cumsum$|\.ema$")
"""On ttsim, a right product of 64 bfloat16 values is off by 10%."""


def has_golden_function(call: TtnnCall) -> bool:
    return getattr(call.operation, "golden_function", None) is not None


def judge_by_golden_function(
    call: TtnnCall, inputs: Mapping[int, HostTensor], results: Sequence[HostTensor]
) -> OpJudgement:
    try:
        expected = _expected(call, inputs, results[0])
    except CannotJudgeError as error:
        return OpJudgement(Answer.NOT_JUDGED, f"it has no entry, and {error}")
    finite = expected[expected.isfinite()]
    typical = finite.square().mean().sqrt() if finite.numel() else 0.0
    allowed = GOLDEN_TOLERANCE * (expected.abs() + typical) + results[0].format.spacing(expected)
    found = judge_values(results[0].values, HostTensor(expected, results[0].format, Uncertainty(allowed)))
    if found.answer is Answer.WRONG:
        text = f"it is not {GOLDEN_TEST} by ttnn's golden function, which may itself be wrong\n{found.text}"
        return OpJudgement(Answer.WRONG, text, found.share, found.where, found.max_error, found.relative_error)
    return found


def _expected(call: TtnnCall, inputs: Mapping[int, HostTensor], result: HostTensor) -> torch.Tensor:
    """The first result, since later ones are mostly indices."""
    if _RANDOM.search(call.name):
        raise CannotJudgeError("its result is random")
    if result.format.is_integer or _JUMPS.search(call.name):
        raise CannotJudgeError("a rounding or a tie may change its result by any amount")
    if _PILES_UP.search(call.name):
        raise CannotJudgeError("its roundings pile up, beyond any fixed share")
    usual = (None, ttnn.decorators.default_preprocess_golden_function_inputs) if hasattr(ttnn, "decorators") else [None]
    if getattr(call.operation, "preprocess_golden_function_inputs", None) not in usual:
        raise CannotJudgeError("its golden function takes other inputs")

    def in_torch(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(in_torch, value))
        tensor = inputs.get(id(value))
        return value if tensor is None else tensor.values.to(torch.int64 if tensor.format.is_integer else torch.float32)

    golden = call.operation.golden_function
    keywords = {name: in_torch(value) for name, value in call.keywords.items()}
    try:
        keywords = _named_keywords(inspect.signature(golden), call.arguments, keywords)
        expected = next(flat([golden(*in_torch(call.arguments), **keywords)])).detach().double()
    except CannotJudgeError:
        raise
    except Exception as error:
        raise CannotJudgeError(f"its golden function raised {type(error).__name__}: {error}") from None
    if expected.squeeze().shape != result.values.squeeze().shape:
        raise CannotJudgeError("its golden function gives another shape")
    return expected.reshape(result.values.shape)


def _named_keywords(signature: inspect.Signature, arguments: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Those that the function names. Any other argument that may bear on the result is refused."""
    kinds = {name: each.kind for name, each in signature.parameters.items()}
    positions = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds.values())
    unnamed = [name for name in keywords.keys() - kinds.keys() - PLACEMENT_KEYWORDS if keywords[name] is not None]
    if unnamed or len(arguments) > positions:
        raise CannotJudgeError(f"its golden function does not name {min(unnamed, default='all these arguments')}")
    return {name: value for name, value in keywords.items() if name in kinds}
