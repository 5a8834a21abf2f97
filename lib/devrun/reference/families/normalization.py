"""Softmax and the norms: ops that scale each row by a statistic of that row."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F

from devrun.reference.call import HostTensor
from devrun.reference.entry import Evaluation, OpEntry, covered, register
from devrun.reference.formats import SMALLEST
from devrun.reference.precision import BF16_ULP, Precision
from devrun.reference.samples import Drawn, Sample
from devrun.reference.uncertainty import DEVIATIONS, Uncertainty

_EXP, _FAST_EXP = 2 * BF16_ULP, 0.04
"""Relative errors of the exponential inside these kernels."""
_RECIPROCAL = BF16_ULP


def softmax_error(x: HostTensor, exact: torch.Tensor, dim: int, precision: Precision) -> Uncertainty:
    def weighted(values: torch.Tensor) -> torch.Tensor:
        return (exact * values).nan_to_num(0).sum(dim, keepdim=True)

    # The difference from the row's maximum is rounded, and an error in an exponent is a relative one in the result.
    gap = x.values.amax(dim, keepdim=True) - x.values
    own = (_FAST_EXP if precision.math_approx_mode else _EXP) + precision.ulp / 2 * gap + x.error.limit
    shared = weighted(own) + precision.sum_loss(exact.shape[dim]) + _RECIPROCAL
    noise = x.error.noise
    if noise.any():
        reach = DEVIATIONS * noise
        shared = shared + weighted(exact * reach.square()).sqrt() + weighted(noise.square())
        own = own + (reach.expm1() - reach).log1p()
    limit = exact * (own + shared + precision.product_loss).expm1()
    # Far below the maximum the exponential may be flushed to zero, or stop falling.
    return Uncertainty(limit.nan_to_num(0).clamp(max=1) + math.sqrt(SMALLEST), (exact * noise).nan_to_num(0))


def _softmax(input_tensor: torch.Tensor, dim: int = -1) -> torch.Tensor:
    return input_tensor.softmax(dim)


def _softmax_error(call: Evaluation) -> Uncertainty:
    return softmax_error(call["input_tensor"], call.exact, call["dim"], Precision().unless_given(call))


def _scores(x: torch.Tensor, scale: float | None, mask: torch.Tensor | None) -> torch.Tensor:
    if mask is None:
        return x * (scale or 1)
    covered(mask.shape[-1] == x.shape[-1] and mask.shape[-2] in (1, x.shape[-2]), "a mask that is folded into tiles")
    return x * (scale or 1) + mask


def _masked_error(call: Evaluation, x: HostTensor, scale: float | None, mask: HostTensor | None) -> Uncertainty:
    precision = Precision().unless_given(call)
    scores = _scores(x.values, scale, mask.values if mask else None)
    # The scale is cut to bf16, and the scores are rounded before and after the mask.
    lost = (x.values * (scale or 1)).abs() * (BF16_ULP + precision.product_loss) + precision.ulp * scores.abs()
    error = x.error * (scale or 1) + lost + (mask.error if mask else 0)
    return softmax_error(HostTensor(scores, x.format, error), call.exact, -1, precision)


def _scale_mask_softmax(input_tensor: torch.Tensor, scale: float | None = None, mask: Any = None) -> torch.Tensor:
    return _scores(input_tensor, scale, mask).softmax(-1)


def _attention_softmax(tensor: torch.Tensor, *, head_size: int | None = None, attention_mask: Any = None) -> Any:
    return _scale_mask_softmax(tensor, (head_size or 1) ** -0.5, attention_mask)


def _attention_softmax_error(call: Evaluation) -> Uncertainty:
    return _masked_error(call, call["tensor"], (call["head_size"] or 1) ** -0.5, call["attention_mask"])


def _scale_mask_softmax_error(call: Evaluation) -> Uncertainty:
    return _masked_error(call, call["input_tensor"], call["scale"], call["mask"])


_SCORES = Drawn((1, 2, 64, 64))
_MASK = Drawn((1, 1, 64, 64), then=lambda x: torch.full_like(x, -1e4).triu(1))
_HOW = ["numeric_stable", "is_causal_mask", "causal_mask"]
for _in_place in (False, True):
    _suffix = "_in_place" * _in_place
    _samples = [Sample(_SCORES)] if _in_place else [Sample(_SCORES, -1), Sample(Drawn((1, 1, 32, 1000)), -1)]
    register(OpEntry(f"ttnn.softmax{_suffix}", _softmax, _softmax_error, _samples, _in_place, ignores=_HOW))
    register(
        OpEntry(
            f"ttnn.scale_mask_softmax{_suffix}",
            _scale_mask_softmax,
            _scale_mask_softmax_error,
            [Sample(_SCORES, 0.3, _MASK, is_causal_mask=True)],
            _in_place,
            ignores=_HOW,
        )
    )
register(
    OpEntry(
        "ttnn.transformer.attention_softmax_",
        _attention_softmax,
        _attention_softmax_error,
        [Sample(_SCORES, head_size=64, attention_mask=_MASK, causal_mask=True)],
        in_place=True,
        ignores=_HOW,
    )
)


def _along_row(parameter: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """A weight is one row, or that row folded into rows of 32."""
    width = x.shape[-1]
    return parameter.flatten() if parameter.numel() == width else parameter.reshape(-1, width)[0]


def _norm(name: str, centred: bool) -> None:
    def exact(
        input_tensor: torch.Tensor,
        *,
        epsilon: float = 1e-12,
        weight: Any = None,
        bias: Any = None,
        residual_input_tensor: Any = None,
    ) -> torch.Tensor:
        x = input_tensor if residual_input_tensor is None else input_tensor + residual_input_tensor
        y = F.layer_norm(x, x.shape[-1:], eps=epsilon) if centred else F.rms_norm(x, x.shape[-1:], eps=epsilon)
        y = y if weight is None else y * _along_row(weight, x)
        return y if bias is None else y + _along_row(bias, x)

    def error(call: Evaluation) -> Uncertainty:
        precision, x = Precision().unless_given(call), call["input_tensor"]
        if residual := call["residual_input_tensor"]:
            total = x.values + residual.values
            x = HostTensor(total, x.format, x.error + residual.error + precision.ulp * total.abs())
        normal, found = _normalized(x, centred, call["epsilon"], precision)

        def of_row(parameter: HostTensor) -> torch.Tensor:
            return _along_row(parameter.error.bound.expand(parameter.values.shape), normal)

        if weight := call["weight"]:
            factor = _along_row(weight.values, normal)
            lost = (precision.product_loss + precision.ulp / 2) * factor.abs() + of_row(weight)
            found = found * factor + normal.abs() * lost
        if bias := call["bias"]:
            found += of_row(bias) + precision.ulp / 2 * _along_row(bias.values, normal).abs()
        return found

    x, row = Drawn((64, 256), then=lambda x: x + 1), Drawn((1, 256))
    samples = [Sample(x, epsilon=1e-5, weight=row, **({"bias": row} if centred else {}))]
    register(OpEntry(name, exact, error, samples + [Sample(x, residual_input_tensor=x)] * centred))


def _normalized(x: HostTensor, centred: bool, epsilon: float, precision: Precision) -> tuple[torch.Tensor, Uncertainty]:
    def mean(values: torch.Tensor) -> torch.Tensor:
        return values.expand(x.values.shape).mean(-1, keepdim=True)

    width = x.values.shape[-1]
    centre = mean(x.values) if centred else torch.zeros(())
    deviation = (mean((x.values - centre).square()) + epsilon).sqrt()
    normal = (x.values - centre) / deviation
    size, summed = normal.abs(), precision.sum_loss(width)
    # The mean's running sum is as large as a random walk of the row's values gets.
    offset = summed * (centre.abs() / deviation + 2 / math.sqrt(width)) * centred
    scale = (summed + precision.product_loss) / 2 + _RECIPROCAL + precision.product_loss + precision.ulp
    own = size * (scale + offset.square()) + offset
    if not x.error:
        return normal, Uncertainty(own)
    limit, noise = x.error.limit / deviation, x.error.noise / deviation
    shared = DEVIATIONS * (mean(noise.square() * (1 + size.square())) / width).sqrt()
    return normal, Uncertainty(
        own + limit + mean(limit) * centred + size * mean(size * limit) + shared * (1 + size), noise
    )


_norm("ttnn.layer_norm", centred=True)
_norm("ttnn.rms_norm", centred=False)
