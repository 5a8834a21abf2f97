"""Matrix products, with a bias and an activation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from devrun.reference.call import HostTensor, with_tensors
from devrun.reference.entry import COMPUTE, Evaluation, OpEntry, covered, register
from devrun.reference.families.unary import activated, activated_error
from devrun.reference.formats import Format
from devrun.reference.precision import BF16_ULP, Precision, sum_of_products
from devrun.reference.release import Release
from devrun.reference.samples import Drawn, FromTtnn, Sample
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


def with_bias(product: HostTensor, bias: HostTensor | None, activation: Any, release: Release) -> Uncertainty:
    """The error once both are applied. The product is stored first, at worst in the result's format."""
    values, error = product.values, product.error
    if bias or activation:
        error += product.format.spacing(values) if product.format.is_block else BF16_ULP / 2 * values.abs()
    if bias:
        values, error = values + bias.values, error + bias.error + BF16_ULP / 8 * bias.values.abs()
    if bias and activation:
        error += BF16_ULP / 2 * values.abs()
    return activated_error(HostTensor(values, product.format, error), activation, release)


def _error(call: Evaluation) -> Uncertainty:
    a, b = (
        call[f"input_tensor_{side}"].moved(lambda x: x.mT)
        if call[f"transpose_{side}"]
        else call[f"input_tensor_{side}"]
        for side in "ab"
    )
    # ttnn takes the lowest fidelity once the caller chooses the cores, and for two operands in block formats.
    lowest = call["program_config"] or call["core_grid"] or (a.format.is_block and b.format.is_block)
    precision = Precision("LoFi" if lowest else "HiFi2").unless_given(call)
    bias, activation = call["bias"], _fused(call["activation"], call["program_config"])
    product = a.values @ b.values if activation else call.exact - bias.values if bias else call.exact
    error = sum_of_products(a, b, product, a.values.shape[-1], precision)
    return with_bias(HostTensor(product, call.format, error), bias, activation, call.release)


_A, _B, _BIAS = Drawn((64, 256)), Drawn((256, 64), deviation=0.05), Drawn((1, 64))
_BATCHES = Sample(Drawn((1, 2, 64, 64)), Drawn((1, 2, 64, 64)))
register(OpEntry("ttnn.matmul", _linear, _error, [Sample(_A, _B), _BATCHES], precision_keyword=COMPUTE))
register(
    OpEntry("ttnn.linear", _linear, _error, [Sample(_A, _B, bias=_BIAS), Sample(_A, _B, bias=_BIAS, activation="gelu")])
)


def _product(name: str, exact: Callable[..., Any], sample: Sample, fidelity: str, ignores: Sequence[str]) -> None:
    """`exact` is a sum of products of its first two parameters."""

    def error(call: Evaluation) -> Uncertainty:
        left, right, *others = entry.signature.parameters
        rest = with_tensors({each: call[each] for each in others}, lambda each: each.values)
        terms, precision = call[left].values.shape[-1], Precision(fidelity).unless_given(call)
        return sum_of_products(call[left], call[right], call.exact, terms, precision, partial(exact, **rest))

    entry = register(OpEntry(f"ttnn.{name}", exact, error, [sample], ignores=ignores))


def _for_each_user(input_tensor_a: torch.Tensor, input_tensor_b: torch.Tensor) -> torch.Tensor:
    """[1, heads, users, k] by [users, shared heads, k, n]."""
    shared = input_tensor_b.repeat_interleave(input_tensor_a.shape[1] // input_tensor_b.shape[1], 1)
    return torch.einsum("shuk,uhkn->shun", input_tensor_a, shared)


def _sparse(
    input_tensor_a: torch.Tensor,
    input_tensor_b: torch.Tensor,
    *,
    sparsity: torch.Tensor,
    is_input_a_sparse: bool = False,
    is_input_b_sparse: bool = True,
) -> torch.Tensor:
    """Of the products with each expert's matrix, those that `sparsity` leaves out are zero."""
    covered(is_input_b_sparse or is_input_a_sparse, "two dense operands")
    covered(not sparsity[sparsity == 0].signbit().any(), "a sparsity of -0, which counts as set")
    products = (input_tensor_a if is_input_a_sparse else input_tensor_a[:, :, None, None]) @ input_tensor_b
    return products * (sparsity != 0).reshape(*products.shape[:-2], 1, 1)


_GRID = {"compute_with_storage_grid_size": FromTtnn(lambda _, device: device.compute_with_storage_grid_size())}
_QUERIES, _KEYS = Drawn((1, 2, 32, 64)), Drawn((32, 1, 64, 32))
for _name in ("attn_matmul", "group_attn_matmul"):
    _product(f"experimental.{_name}", _for_each_user, Sample(_QUERIES, _KEYS, **_GRID), "LoFi", list(_GRID))
_product(
    "experimental.minimal_matmul",
    lambda input_tensor, weight_tensor: input_tensor @ weight_tensor,
    Sample(_A, _B),
    "HiFi2",
    ["config"],
)
_EXPERTS = FromTtnn(
    lambda ttnn, _: ttnn.MatmulMultiCoreReuseMultiCast1DProgramConfig(
        compute_with_storage_grid_size=ttnn.CoreCoord(2, 1),
        **dict.fromkeys(("in0_block_w", "out_subblock_h", "out_subblock_w", "per_core_M", "per_core_N"), 1),
        fuse_batch=False,
        fused_activation=None,
        mcast_in0=True,
    )
)
_CHOSEN = Drawn(
    (1, 1, 1, 4), (1, 2), format=Format.BFLOAT16, tiled=False, then=lambda x: x * torch.tensor([1, 0, 0, 1])
)
_product(
    "sparse_matmul",
    _sparse,
    Sample(Drawn((1, 1, 32, 64)), Drawn((1, 4, 64, 64)), sparsity=_CHOSEN, program_config=_EXPERTS),
    "LoFi",
    ["nnz"],
)
