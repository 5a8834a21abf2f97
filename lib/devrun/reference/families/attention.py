"""Attention, and the reshapes of its heads."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch

from devrun.reference.call import HostTensor
from devrun.reference.entry import Evaluation, OpEntry, covered, register
from devrun.reference.families.matmul import transposed
from devrun.reference.families.normalization import softmax_error
from devrun.reference.formats import Format
from devrun.reference.precision import BF16_ULP, Precision, sum_of_products
from devrun.reference.samples import Drawn, Sample
from devrun.reference.uncertainty import Uncertainty

Heads = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def _for_each_query(heads: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
    return heads.repeat_interleave(queries.shape[1] // heads.shape[1], 1)


def _masked(scores: torch.Tensor, mask: torch.Tensor | None, is_causal: bool) -> torch.Tensor:
    if is_causal:
        return scores + torch.full(scores.shape[-2:], -torch.inf).triu(1)
    return scores if mask is None else scores + mask


def _attention(
    input_tensor_q: torch.Tensor,
    input_tensor_k: torch.Tensor,
    input_tensor_v: torch.Tensor,
    *,
    attn_mask: Any = None,
    is_causal: bool = True,
    scale: float | None = None,
) -> torch.Tensor:
    q, k, v = input_tensor_q, *(_for_each_query(each, input_tensor_q) for each in (input_tensor_k, input_tensor_v))
    covered(not (is_causal and attn_mask is not None), "a mask together with is_causal")
    return _masked(q @ k.mT * (scale or q.shape[-1] ** -0.5), attn_mask, is_causal).softmax(-1) @ v


def _attention_error(call: Evaluation) -> Uncertainty:
    q, mask = call["input_tensor_q"], call["attn_mask"]
    covered(not (mask and mask.error), "a mask that may be off")

    def shared(heads: HostTensor) -> HostTensor:
        error = heads.error.map(lambda part: _for_each_query(part.expand(heads.values.shape), q.values))
        return replace(heads, values=_for_each_query(heads.values, q.values), error=error)

    k, v = transposed(shared(call["input_tensor_k"])), shared(call["input_tensor_v"])
    # The exponential has a switch of its own, and the kernel keeps its intermediate values in bf16.
    precision = replace(Precision("HiFi2").unless_given(call), math_approx_mode=True)
    scale, products = call["scale"] or q.values.shape[-1] ** -0.5, q.values @ k.values
    error = sum_of_products(q, k, products, q.values.shape[-1], precision) + BF16_ULP * products.abs()
    masked = _masked(products * scale, mask.values if mask else None, call["is_causal"])
    scores = HostTensor(masked, q.format, error * scale)
    weights = scores.values.softmax(-1)
    error = softmax_error(scores, weights, -1, replace(precision, fp32_dest_acc_en=False))
    return sum_of_products(HostTensor(weights, Format.FLOAT32, error), v, call.exact, weights.shape[-1], precision)


_HEADS = Drawn((1, 2, 64, 64), deviation=1)
_MASK = Drawn((1, 1, 64, 64))
register(
    OpEntry(
        "ttnn.transformer.scaled_dot_product_attention",
        _attention,
        _attention_error,
        [Sample(_HEADS, _HEADS, _HEADS), Sample(_HEADS, _HEADS, _HEADS, attn_mask=_MASK, is_causal=False)],
    )
)


def _split_heads(
    input_tensor: torch.Tensor,
    kv_input_tensor: Any = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_key: bool = True,
    memory_config: Any = None,
) -> Heads:
    covered(not (memory_config or {}).get("is_sharded"), "sharded heads, whose columns are in another order")
    fused = input_tensor if kv_input_tensor is None else torch.cat([input_tensor, kv_input_tensor], -1)
    counts = [num_heads, num_kv_heads or num_heads, num_kv_heads or num_heads]
    q, k, v = fused.unflatten(-1, (sum(counts), -1)).transpose(1, 2).split(counts, 1)
    return q, k.mT if transpose_key else k, v


def _create_heads(
    input: torch.Tensor,
    input_kv: Any = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    memory_config: Any = None,
) -> Heads:
    return _split_heads(
        input.squeeze(1),
        None if input_kv is None else input_kv.squeeze(1),
        num_heads=num_heads,
        num_kv_heads=num_kv_heads,
        transpose_key=transpose_k_heads,
        memory_config=memory_config,
    )


def _concatenate_heads(input_tensor: torch.Tensor) -> torch.Tensor:
    return input_tensor.transpose(1, 2).flatten(2)


register(
    OpEntry(
        "ttnn.transformer.split_query_key_value_and_split_heads",
        _split_heads,
        samples=[Sample(Drawn((1, 64, 384)), num_heads=2)],
    )
)
register(
    OpEntry(
        "ttnn.experimental.nlp_create_qkv_heads",
        _create_heads,
        samples=[Sample(Drawn((1, 1, 64, 256)), num_heads=2, num_kv_heads=1, transpose_k_heads=False)],
    )
)
register(OpEntry("ttnn.transformer.concatenate_heads", _concatenate_heads, samples=[Sample(_HEADS)]))
register(
    OpEntry(
        "ttnn.experimental.nlp_concat_heads",
        lambda input_tensor: _concatenate_heads(input_tensor).unsqueeze(1),
        samples=[Sample(_HEADS)],
    )
)
