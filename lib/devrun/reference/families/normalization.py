"""Softmax and the norms: ops that scale each row by a statistic of that row."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F

from devrun.reference.aggregate import GroupError
from devrun.reference.call import HostTensor
from devrun.reference.chunks import TILE
from devrun.reference.entry import COMPUTE, Evaluation, OpEntry, covered, register
from devrun.reference.formats import SMALLEST, Format
from devrun.reference.precision import BF16_ULP, Precision
from devrun.reference.release import NEWEST
from devrun.reference.samples import Drawn, FromTtnn, Sample, sharded
from devrun.reference.uncertainty import DEVIATIONS, Uncertainty

_EXP, _FAST_EXP = BF16_ULP, 0.035
"""Relative errors of the exponential inside these kernels."""
_OLD_EXP = 0.015
"""The older releases' exact mode loses this much more for each unit of the exponent."""
_RECIPROCAL, _OLD_FAST_RECIPROCAL = BF16_ULP, 0.04


def row_bias(terms: int, precision: Precision) -> float:
    """By how much softmax may miss in dividing a row by its sum, chance aside."""
    is_coarse = precision.is_old and precision.math_approx_mode
    return precision.sum_bias(terms) + (_OLD_FAST_RECIPROCAL if is_coarse else _RECIPROCAL) + precision.product_loss


def _adds_up_to_one(call: Evaluation) -> GroupError:
    """However coarse the exponential is, its values are divided by their own sum."""
    precision, dim = _softmax_precision(call), -1 if call["dim"] is None else call["dim"]
    terms = call.exact.shape[dim]
    slack = row_bias(terms, precision) + call.format.spacing(call.exact).sum(dim).flatten()
    excess, chance = call.exact.sum(dim).flatten().nan_to_num(1) - 1, precision.sum_chance(terms)
    shares = excess.abs() / (slack + chance)
    row, different = int(shares.argmax()), len(excess.unique())
    one = GroupError(float(shares[row]), f"row {row}", f"row {row} adds up to {1 + excess[row]:.4g}, not to 1")
    share = float(excess.mean().abs() / (slack.mean() + chance / math.sqrt(different)))
    return max(GroupError(share, "every row", f"the rows add up to {1 + excess.mean():.4g} on average, not to 1"), one)


def exponential_error(x: HostTensor, dim: int, precision: Precision) -> torch.Tensor:
    """As a share of each exponential, which is what an error in its exponent amounts to. Without the noise of `x`."""
    gap = x.values.amax(dim, keepdim=True) - x.values
    if precision.math_approx_mode:
        return _FAST_EXP + precision.ulp / 2 * gap + x.error.limit
    return _EXP + precision.ulp / 2 * gap + x.error.limit + _OLD_EXP * precision.is_old * (gap + x.values.abs())


def _error_of_softmax(x: HostTensor, exact: torch.Tensor, dim: int, precision: Precision) -> Uncertainty:
    def weighted(values: torch.Tensor) -> torch.Tensor:
        return (exact * values).nan_to_num(0).sum(dim, keepdim=True)

    own, terms = exponential_error(x, dim, precision), exact.shape[dim]
    # An element's error is in the sum too, and cancels as far as that element makes up the sum.
    others = (weighted(own) - exact * own.nan_to_num(0, 0)).clamp(min=0)
    total = own * (1 - exact) + others + row_bias(terms, precision) + precision.sum_chance(terms)
    noise = x.error.noise
    if noise.any():
        reach = DEVIATIONS * noise
        shared = weighted(exact * reach.square()).sqrt() + weighted(noise.square())
        total = total + shared + (reach.expm1() - reach).log1p()
    # Far below the maximum the exponential may be flushed to zero, or stop falling.
    limit = (exact * total.expm1()).nan_to_num(0).clamp(max=1) + math.sqrt(SMALLEST)
    return Uncertainty(limit, (exact * noise).nan_to_num(0))


def _precision(call: Evaluation, newly_wide: bool) -> Precision:
    """The newest release gives some kernels for interleaved tensors a 32-bit accumulator unless it is told not to."""
    is_wide = newly_wide and call.release >= NEWEST and not call["program_config"]
    return Precision(fp32_dest_acc_en=is_wide).unless_given(call)


def _softmax_precision(call: Evaluation) -> Precision:
    return _precision(call, call["dim"] in (None, -1, call.exact.dim() - 1))


def _softmax(input_tensor: torch.Tensor, dim: int = -1) -> torch.Tensor:
    return input_tensor.softmax(dim)


def _softmax_error(call: Evaluation) -> Uncertainty:
    return _error_of_softmax(call["input_tensor"], call.exact, call["dim"], _softmax_precision(call))


def _scores(x: torch.Tensor, scale: float | None, mask: torch.Tensor | None) -> torch.Tensor:
    if mask is None:
        return x * (scale or 1)
    covered(mask.shape[-1] == x.shape[-1] and mask.shape[-2] in (1, x.shape[-2]), "a mask that is folded into tiles")
    return x * (scale or 1) + mask


def _masked_error(call: Evaluation, x: HostTensor, scale: float | None, mask: HostTensor | None) -> Uncertainty:
    precision = _softmax_precision(call)
    scores = _scores(x.values, scale, mask.values if mask else None)
    # The scale is cut to bf16, and the scores are rounded before and after the mask.
    lost = (x.values * (scale or 1)).abs() * (BF16_ULP + precision.product_loss) + precision.ulp * scores.abs()
    error = x.error * (scale or 1) + lost + (mask.error if mask else 0)
    return _error_of_softmax(HostTensor(scores, x.format, error), call.exact, -1, precision)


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


def _kind_of_softmax(name: str, exact: Any, error: Any, *samples: Sample, **more: Any) -> None:
    register(OpEntry(f"ttnn.{name}", exact, error, samples, ignores=_HOW, law=_adds_up_to_one, **more))


_ROWS = Sample(_SCORES, -1), Sample(Drawn((32, 1024)), -1), Sample(Drawn((32, 40), (-4, 0)), -1), Sample(_SCORES, -2)
_SCALED = Sample(_SCORES, 0.3, _MASK, is_causal_mask=True)
_OF_HEADS = Sample(_SCORES, head_size=64, attention_mask=_MASK, causal_mask=True)
_kind_of_softmax("softmax", _softmax, _softmax_error, *_ROWS, precision_keyword=COMPUTE)
_kind_of_softmax("softmax_in_place", _softmax, _softmax_error, Sample(_SCORES), in_place=True)
_kind_of_softmax("scale_mask_softmax_in_place", _scale_mask_softmax, _scale_mask_softmax_error, _SCALED, in_place=True)
_kind_of_softmax(
    "transformer.attention_softmax_", _attention_softmax, _attention_softmax_error, _OF_HEADS, in_place=True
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
        precision, x = _precision(call, centred), call["input_tensor"]
        if residual := call["residual_input_tensor"]:
            total = x.values + residual.values
            x = HostTensor(total, x.format, x.error + residual.error + precision.ulp * total.abs())
        return _scaled_and_moved(*_normalized(x, centred, call["epsilon"], precision), call, precision)

    x, row = Drawn((64, 256), then=lambda x: x + 1), Drawn((1, 256))
    samples = [Sample(x, epsilon=1e-5, weight=row, **({"bias": row} if centred else {}))]
    register(
        OpEntry(name, exact, error, samples + [Sample(x, residual_input_tensor=x)] * centred, precision_keyword=COMPUTE)
    )


def _scaled_and_moved(normal: torch.Tensor, found: Uncertainty, call: Evaluation, precision: Precision) -> Uncertainty:
    """The error once the weight and the bias are applied."""
    weight, bias = (call[name] and call[name].moved(lambda x: _along_row(x, normal)) for name in ("weight", "bias"))
    if weight:
        lost = (precision.product_loss + precision.ulp / 2) * weight.values.abs() + weight.error.bound
        found = found * weight.values + normal.abs() * lost
    return found + (bias.error.bound + precision.ulp / 2 * bias.values.abs()) if bias else found


def _normalized(
    x: HostTensor, centred: bool, epsilon: float, precision: Precision, terms: int | None = None
) -> tuple[torch.Tensor, Uncertainty]:
    def mean(values: torch.Tensor) -> torch.Tensor:
        return values.expand(x.values.shape).mean(-1, keepdim=True)

    width = x.values.shape[-1]
    centre = mean(x.values) if centred else torch.zeros(())
    deviation = (mean((x.values - centre).square()) + epsilon).sqrt()
    normal = (x.values - centre) / deviation
    size, summed = normal.abs(), precision.sum_loss(terms or width)
    # The mean's running sum is as large as a random walk of the row's values gets.
    offset = summed * (centre.abs() / deviation + 2 / math.sqrt(width)) * centred
    bias = (precision.sum_bias(terms or width) + precision.product_loss) / 2 + _RECIPROCAL + precision.product_loss
    chance = Uncertainty.of_rows(size * (precision.sum_chance(terms or width) / 2 + precision.ulp) + offset)
    own = chance + size * (bias + offset.square())
    if not x.error:
        return normal, own
    limit, noise = x.error.limit / deviation, x.error.noise / deviation
    shared = DEVIATIONS * (mean(noise.square() * (1 + size.square())) / width).sqrt()
    carried = limit + mean(limit) * centred + size * mean(size * limit) + shared * (1 + size)
    return normal, own + Uncertainty(carried, noise)


_norm("ttnn.layer_norm", centred=True)
_norm("ttnn.rms_norm", centred=False)


def _sum_of_squares(input_tensor: torch.Tensor) -> torch.Tensor:
    """In the first column of a tile. Nothing is promised for the others."""
    return F.pad(input_tensor.square().sum(-1, keepdim=True), (0, TILE - 1), value=torch.nan)


def _sum_of_squares_error(call: Evaluation) -> Uncertainty:
    x, precision = call["input_tensor"], Precision().unless_given(call)
    covered(not call["program_config"], "the sharded form")
    lost = precision.sum_loss(x.values.shape[-1]) + precision.product_loss + precision.ulp
    return Uncertainty(_sum_of_squares(x.values.abs() + x.error.bound) * (1 + lost) - call.exact)


def _from_statistics(
    input_tensor: torch.Tensor, stats: torch.Tensor, *, epsilon: float = 1e-12, weight: Any = None
) -> torch.Tensor:
    """`stats` has a tile from each chip that holds a part of the row."""
    normal = input_tensor / (stats[..., ::TILE].mean(-1, keepdim=True) / input_tensor.shape[-1] + epsilon).sqrt()
    return normal if weight is None else normal * _along_row(weight, input_tensor)


def _from_statistics_error(call: Evaluation) -> Uncertainty:
    x, stats, weight = call["input_tensor"], call["stats"], call["weight"]
    covered(not call["program_config"], "the sharded form")
    covered(not (weight and weight.error), "a weight that may be off")
    precision = Precision().unless_given(call)
    off = (stats.error.bound / stats.values)[..., ::TILE].amax(-1, keepdim=True)
    lost = (precision.sum_loss(TILE) + off) / 2 + _RECIPROCAL + 2 * (precision.product_loss + precision.ulp)
    reach = lost * x.values.abs() + x.error.bound
    factors = weight.values.abs() if weight else None
    return Uncertainty(_from_statistics(reach, stats.values, epsilon=call["epsilon"], weight=factors))


_PART, _GRID = Drawn((1, 1, 32, 128)), ["use_2d_core_grid"]
_STATISTICS = Drawn((1, 1, 32, 64), (300, 600), format=Format.BFLOAT16, then=lambda x: x * (torch.arange(64) % 32 == 0))
_FOLDED = Drawn((1, 1, 4, 32), format=Format.BFLOAT16, tiled=False)
register(
    OpEntry("ttnn.rms_norm_pre_all_gather", _sum_of_squares, _sum_of_squares_error, [Sample(_PART)], ignores=_GRID)
)
register(
    OpEntry(
        "ttnn.rms_norm_post_all_gather",
        _from_statistics,
        _from_statistics_error,
        [Sample(_PART, _STATISTICS, epsilon=1e-5, weight=_FOLDED)],
        ignores=_GRID,
    )
)


def _group_norm(
    input_tensor: torch.Tensor, *, num_groups: int, epsilon: float = 1e-12, weight: Any = None, bias: Any = None
) -> torch.Tensor:
    weight, bias = (each if each is None else each.flatten() for each in (weight, bias))
    channels = input_tensor.shape[-1]
    covered(all(each is None or len(each) == channels for each in (weight, bias)), "weights with padding for each core")
    return F.group_norm(input_tensor.movedim(-1, 1), num_groups, weight, bias, epsilon).movedim(1, -1)


def _group_norm_error(call: Evaluation) -> Uncertainty:
    x, precision = call["input_tensor"], Precision().unless_given(call)
    first = x.values.movedim(-1, 1).shape

    def back(values: torch.Tensor) -> torch.Tensor:
        return values.reshape(first).movedim(1, -1)

    groups = x.moved(lambda values: values.movedim(-1, 1).reshape(first[0], call["num_groups"], -1))
    # Tiles are added up before they are reduced, so a sum takes a step for each tile and not for each 16 values.
    normal, found = _normalized(groups, True, call["epsilon"], precision, groups.values.shape[-1] // TILE + 2 * TILE)
    return _scaled_and_moved(back(normal), found.map(back), call, precision)


_GROUP_MASK = FromTtnn(
    lambda ttnn, device: ttnn.to_device(ttnn.create_group_norm_input_mask(64, 2, 1, ttnn.bfloat8_b), device)
)
_CHANNELS = Drawn((1, 1, 2, 32), format=Format.BFLOAT16, tiled=False)
_GROUPS = Sample(
    Drawn((1, 1, 64, 64), format=Format.BFLOAT16, tiled=False, memory_config=sharded((64, 64), cores=1)),
    num_groups=2,
    weight=_CHANNELS,
    bias=_CHANNELS,
    input_mask=_GROUP_MASK,
    memory_config=sharded((64, 64), cores=1),
    core_grid=FromTtnn(lambda ttnn, _: ttnn.CoreGrid(y=1, x=1)),
)
_LAYOUT = ["input_mask", "negative_mask", "inplace", "output_layout", "num_out_blocks"]
register(OpEntry("ttnn.group_norm", _group_norm, _group_norm_error, [_GROUPS], ignores=_LAYOUT))
