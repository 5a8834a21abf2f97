"""Matrix products, with a bias and an activation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from devrun.reference.call import HostTensor
from devrun.reference.entry import Evaluation, OpEntry, register
from devrun.reference.families.unary import activated, activated_error
from devrun.reference.precision import BF16_ULP, Precision, sum_of_products
from devrun.reference.samples import Drawn, Sample
from devrun.reference.uncertainty import Uncertainty


def _fused(activation: Any, program_config: Any) -> Any:
    return activation or (program_config or {}).get("fused_activation")


def _linear(
    input_tensor_a: torch.Tensor,
    input_tensor_b: torch.Tensor,
    *,
    bias: torch.Tensor | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: Any = None,
    program_config: Any = None,
) -> torch.Tensor:
    a = input_tensor_a.mT if transpose_a else input_tensor_a
    b = input_tensor_b.mT if transpose_b else input_tensor_b
    return activated(a @ b if bias is None else a @ b + bias, _fused(activation, program_config))


def transposed(tensor: HostTensor) -> HostTensor:
    error = tensor.error.map(lambda part: part.expand(tensor.values.shape).mT)
    return replace(tensor, values=tensor.values.mT, error=error)


def with_bias(product: HostTensor, bias: HostTensor | None, activation: Any) -> Uncertainty:
    """The error once both are applied. The product is stored first, at worst in the result's format."""
    values, error = product.values, product.error
    if bias or activation:
        error += product.format.spacing(values) if product.format.is_block else BF16_ULP / 2 * values.abs()
    if bias:
        values, error = values + bias.values, error + bias.error + BF16_ULP / 8 * bias.values.abs()
    if bias and activation:
        error += BF16_ULP / 2 * values.abs()
    return activated_error(HostTensor(values, product.format, error), activation)


def _error(call: Evaluation) -> Uncertainty:
    a, b = (
        transposed(call[f"input_tensor_{side}"]) if call[f"transpose_{side}"] else call[f"input_tensor_{side}"]
        for side in "ab"
    )
    # ttnn takes the lowest fidelity once the caller chooses the cores, and for two operands in block formats.
    lowest = call["program_config"] or call["core_grid"] or (a.format.is_block and b.format.is_block)
    precision = Precision("LoFi" if lowest else "HiFi2").unless_given(call)
    bias, activation = call["bias"], _fused(call["activation"], call["program_config"])
    product = a.values @ b.values if activation else call.exact - bias.values if bias else call.exact
    error = sum_of_products(a, b, product, a.values.shape[-1], precision)
    return with_bias(HostTensor(product, call.format, error), bias, activation)


_A, _B, _BIAS = Drawn((64, 256)), Drawn((256, 64), deviation=0.05), Drawn((1, 64))
_BATCHES = Sample(Drawn((1, 2, 64, 64)), Drawn((1, 2, 64, 64)))
register(OpEntry("ttnn.matmul", _linear, _error, [Sample(_A, _B), _BATCHES]))
register(
    OpEntry("ttnn.linear", _linear, _error, [Sample(_A, _B, bias=_BIAS), Sample(_A, _B, bias=_BIAS, activation="gelu")])
)
