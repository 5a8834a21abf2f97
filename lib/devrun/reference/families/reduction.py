"""Reductions along dimensions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from devrun.reference.call import HostTensor
from devrun.reference.entry import COMPUTE, Evaluation, OpEntry, covered, register
from devrun.reference.formats import Format
from devrun.reference.precision import BF16_ULP, TF32_ULP, Precision, sum_of_products
from devrun.reference.samples import Drawn, Sample
from devrun.reference.uncertainty import Uncertainty

_X = Drawn((1, 2, 64, 200))
_SAMPLES = [Sample(_X, -1, True), Sample(_X, -2, True)]


def _reducing(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def exact(input_tensor: torch.Tensor, dim: Any = None, keepdim: bool = False) -> torch.Tensor:
        return function(input_tensor, tuple(range(input_tensor.dim())) if dim is None else dim, keepdim)

    return exact


_sum, _mean, _max = _reducing(torch.sum), _reducing(torch.mean), _reducing(torch.amax)


def _sum_error(call: Evaluation) -> Uncertainty:
    """The matrix unit sums by multiplying with ones."""
    x, precision = call["input_tensor"], Precision().unless_given(call)
    if x.format.is_integer:
        covered(not x.error and call.exact.abs().max() < 2**31, "integers that overflow or may be off")
        return Uncertainty()

    def total(values: torch.Tensor, ones: torch.Tensor) -> torch.Tensor:
        return _sum(values * ones, call["dim"], call["keepdim"])

    one = HostTensor(torch.ones((), dtype=torch.float64), Format.BFLOAT16)
    terms, exact = x.values.numel() // max(call.exact.numel(), 1), total(x.values, one.values)
    # The values may be either operand, and the right one is the coarser. Across tiles, terms are added one by one.
    dims = call["dim"] if isinstance(call["dim"], tuple) else [call["dim"]]
    within_tiles = all(dim is not None and dim % x.values.dim() >= x.values.dim() - 2 for dim in dims)
    return sum_of_products(one, x, exact, terms if within_tiles else 16 * terms, precision, total)


def _mean_error(call: Evaluation) -> Uncertainty:
    """The factor is cut to bf16, and then meets the fidelity."""
    covered(not call.format.is_integer, "integers")
    x, lost = call["input_tensor"].values, BF16_ULP + Precision().unless_given(call).product_loss
    return _sum_error(call) * (call.exact.numel() / max(x.numel(), 1)) + lost * call.exact.abs()


def _extreme_error(call: Evaluation) -> Uncertainty:
    x = call["input_tensor"]
    cut = TF32_ULP * call.exact.abs() if x.format is Format.FLOAT32 else 0.0
    return Uncertainty(_max(x.error.bound.expand(x.values.shape), call["dim"], call["keepdim"]) + cut)


register(OpEntry("ttnn.sum", _sum, _sum_error, [*_SAMPLES, Sample(_X, 1, True)], precision_keyword=COMPUTE))
register(OpEntry("ttnn.mean", _mean, _mean_error, _SAMPLES, precision_keyword=COMPUTE))
register(OpEntry("ttnn.max", _max, _extreme_error, _SAMPLES[:1]))
register(OpEntry("ttnn.min", _reducing(torch.amin), _extreme_error, _SAMPLES[:1]))


def _of_each_image(input_tensor: torch.Tensor) -> torch.Tensor:
    covered(input_tensor.dim() == 4, "anything but a batch of images")
    return input_tensor.mean((1, 2), True)


def _of_each_image_error(call: Evaluation) -> Uncertainty:
    """The pixels are summed as the rows of one matrix."""
    rows = call["input_tensor"].moved(lambda values: values.flatten(1, 2).unsqueeze(1))
    return _mean_error(replace(call, arguments={"input_tensor": rows, "dim": -2, "keepdim": True}))


_IMAGES = Drawn((1, 2, 32, 32), format=Format.BFLOAT16)
register(OpEntry("ttnn.global_avg_pool2d", _of_each_image, _of_each_image_error, [Sample(_IMAGES)]))


def _argmax(input_tensor: torch.Tensor, dim: int | None = None, keepdim: bool = False) -> torch.Tensor:
    return input_tensor.argmax(dim, keepdim)


def _argmax_error(call: Evaluation) -> Uncertainty:
    """Of equal values the first is taken. Where the operand's error could change the winner, any index may come."""
    x, dim, keepdim = call["input_tensor"], call["dim"], call["keepdim"]
    if not x.error:
        return Uncertainty()
    rivals = x.values + x.error.bound >= _max(x.values - x.error.bound, dim, True)
    return Uncertainty(torch.where(_sum(rivals, dim, keepdim) > 1, torch.inf, 0.0).double())


_LOGITS = Drawn((1, 1, 32, 200), format=Format.BFLOAT16, tiled=False)
register(OpEntry("ttnn.argmax", _argmax, _argmax_error, [Sample(_LOGITS, -1)]))


def _top(input_tensor: torch.Tensor, k: int = 32, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    covered(sorted, "results in any order")
    return input_tensor.topk(k, dim, largest)


def _top_error(call: Evaluation) -> Uncertainty:
    """Equal values, and those that the operand's error could swap, may come in any order."""
    x, dim, k = call["input_tensor"], call["dim"], call["k"]
    reach = x.error.bound.expand(x.values.shape).amax(dim, keepdim=True)
    if not call.format.is_integer:
        return Uncertainty(reach)
    ranked = x.values.topk(min(k + 1, x.values.shape[dim]), dim, call["largest"]).values
    edge = torch.full_like(reach, torch.inf)
    close = ranked.diff(1, dim, edge, edge).abs() <= 2 * reach
    return Uncertainty(torch.where(close.narrow(dim, 0, k) | close.narrow(dim, 1, k), torch.inf, 0.0).double())


register(OpEntry("ttnn.topk", _top, _top_error, [Sample(Drawn((1, 1, 32, 64), format=Format.BFLOAT16), 32)]))


def _across_tiles_error(call: Evaluation) -> Uncertainty:
    as_sum = {"input_tensor": call["input"], "dim": call["dims"], "keepdim": True}
    return _sum_error(replace(call, arguments={**call.arguments, **as_sum}))


register(
    OpEntry(
        "ttnn.experimental.fast_reduce_nc",
        lambda input, *, dims: input.sum(dims, keepdim=True),
        _across_tiles_error,
        [Sample(Drawn((1, 4, 32, 64)), dims=[1])],
        precision_keyword=COMPUTE,
    )
)
