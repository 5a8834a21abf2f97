"""Attention: over a whole sequence, for one new token of each user, and over a cache that lies in pages."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from devrun.reference.call import HostTensor, with_tensors
from devrun.reference.entry import COMPUTE, Evaluation, OpEntry, covered, register
from devrun.reference.families.normalization import exponential_error, row_bias
from devrun.reference.formats import Format
from devrun.reference.precision import BF16_ULP, Precision, sum_of_products
from devrun.reference.samples import Drawn, FromTtnn, Sample, constant
from devrun.reference.uncertainty import Uncertainty

Move = Callable[[torch.Tensor], torch.Tensor]


PIECE = 1 << 18
"""Scores that are held at a time. All those of 32 heads and 8,192 tokens would take 17 GB, and their bound far more."""


class _Piece(NamedTuple):
    """Some queries of one head."""

    place: tuple[slice, ...]
    q: HostTensor
    k: HostTensor
    v: HostTensor
    mask: torch.Tensor
    scale: float

    def weights(self) -> torch.Tensor:
        return (self.q.values @ self.k.values.mT * self.scale + self.mask).softmax(-1)


class _Arrangement(NamedTuple):
    """How one of the ops comes down to plain attention on [batch, heads, tokens, head size]."""

    scale: float | None
    positions: torch.Tensor | None = None
    """Each query sees the keys up to its own. Without them, `mask` is added to the scores."""
    mask: torch.Tensor = torch.zeros(())
    queries: Move = torch.Tensor.contiguous
    """Also undoes itself on the result."""
    cache: Move = torch.Tensor.contiguous

    def pieces(self, q: HostTensor, k: HostTensor, v: HostTensor) -> Iterator[_Piece]:
        q, k, v = q.moved(self.queries), k.moved(self.cache), v.moved(self.cache)
        (batch, heads, tokens, size), (_, shared, keys, _) = q.values.shape, k.values.shape
        covered(heads % shared == 0 and v.values.shape[1] == shared, "heads that do not share their keys evenly")
        # With fewer queries than a head's size, going through the keys again would cost more than the scores.
        step = max(size, PIECE // (batch * keys))
        for head in range(heads):
            of_head = _part(q, np.s_[:, head : head + 1])
            cache = [_part(each, np.s_[:, head * shared // heads, None]) for each in (k, v)]
            for start in range(0, tokens, step):
                place = np.s_[:, head : head + 1, start : start + step]
                if self.positions is None:
                    mask = self.mask.expand(batch, heads, tokens, keys)[place]
                else:
                    last = self.positions.expand(batch, heads, tokens)[place]
                    mask = torch.where(torch.arange(keys) <= last.unsqueeze(-1), 0, -torch.inf)
                queries = _part(of_head, np.s_[:, :, start : start + step])
                yield _Piece(place, queries, cache[0], cache[1], mask, self.scale or size**-0.5)


def _part(tensor: HostTensor, place: tuple[Any, ...]) -> HostTensor:
    return tensor.moved(lambda values: values[place])


def _error_of_piece(piece: _Piece, result: torch.Tensor, terms: int, precision: Precision) -> Uncertainty:
    _, q, k, v, mask, scale = piece
    products = q.values @ k.values.mT
    found = sum_of_products(q, k.moved(lambda values: values.mT), products, q.values.shape[-1], precision)
    scores = HostTensor(products * scale + mask, q.format, (found + BF16_ULP * products.abs()) * scale)
    weights, narrow = scores.values.softmax(-1), replace(precision, fp32_dest_acc_en=False)
    # The weights are divided by their own sum, so their errors mix the values anew and do not scale the result.
    off = (weights * torch.hypot(exponential_error(scores, -1, narrow), 2 * scores.error.noise)).nan_to_num(0)
    mixed = (off.square() @ v.values.square()).sqrt() + off.norm(dim=-1, keepdim=True) * result.abs()
    scaled = (narrow.sum_chance(terms) + row_bias(terms, narrow)) * result.abs()
    found = sum_of_products(HostTensor(weights, Format.FLOAT32), v, result, terms, precision)
    return found + Uncertainty(scaled, mixed)


def _attention(name: str, arrange: Callable[..., _Arrangement], samples: Sequence[Sample]) -> None:
    """`arrange` has the op's parameters."""
    signature, operands = inspect.signature(arrange), [f"input_tensor_{each}" for each in "qkv"]

    def exact(*args: Any, **kwargs: Any) -> torch.Tensor:
        how, given = arrange(*args, **kwargs), signature.bind(*args, **kwargs).arguments
        q, k, v = (HostTensor(given[each], Format.FLOAT32) for each in operands)
        result = q.values.new_empty(*how.queries(q.values).shape[:-1], v.values.shape[-1])
        for piece in how.pieces(q, k, v):
            result[piece.place] = piece.weights() @ piece.v.values
        return how.queries(result)

    def error(call: Evaluation) -> Uncertainty:
        q, k, v = (call[each] for each in operands)
        covered(not any(each.error for each in call.tensors if each not in (q, k, v)), _MASK_OFF)
        how = arrange(**with_tensors({each: call[each] for each in signature.parameters}, lambda each: each.values))
        # The exponential has a switch of its own, and the kernel keeps its intermediate values in bf16.
        precision = replace(Precision("HiFi2").unless_given(call), math_approx_mode=True)
        terms = max(
            1, *(int((piece.weights() > 0).sum(-1).max()) for piece in how.pieces(q, k, v))
        )  # zeros add exactly
        result = how.queries(call.exact)
        limit, noise = torch.empty_like(result), torch.empty_like(result)
        for piece in how.pieces(q, k, v):
            found = _error_of_piece(piece, result[piece.place], terms, precision)
            limit[piece.place], noise[piece.place] = found.limit, found.noise
        return Uncertainty(limit, noise).map(how.queries)

    exact.__signature__ = signature  # type: ignore[attr-defined]
    register(OpEntry(f"ttnn.transformer.{name}", exact, error, samples, precision_keyword=COMPUTE))


_MASK_OFF = "a mask that may be off"


def _whole(
    input_tensor_q: torch.Tensor,
    input_tensor_k: torch.Tensor,
    input_tensor_v: torch.Tensor,
    *,
    attn_mask: Any = None,
    is_causal: bool = True,
    scale: float | None = None,
) -> _Arrangement:
    covered(not (is_causal and attn_mask is not None), "a mask together with is_causal")
    if is_causal:
        return _Arrangement(scale, torch.arange(input_tensor_q.shape[2]))
    return _Arrangement(scale) if attn_mask is None else _Arrangement(scale, mask=attn_mask)


def _from_pages(table: torch.Tensor) -> Move:
    return lambda pages: pages[table.long()].transpose(1, 2).flatten(2, 3)


def _chunked(
    input_tensor_q: torch.Tensor,
    input_tensor_k: torch.Tensor,
    input_tensor_v: torch.Tensor,
    page_table_tensor: torch.Tensor,
    chunk_start_idx: int,
    *,
    scale: float | None = None,
) -> _Arrangement:
    positions = chunk_start_idx + torch.arange(input_tensor_q.shape[2])
    return _Arrangement(scale, positions, cache=_from_pages(page_table_tensor))


def _users_first(queries: torch.Tensor) -> torch.Tensor:
    """Between [1, users, heads, size] and [users, heads, 1, size]."""
    return (
        queries.permute(1, 2, 0, 3) if queries.shape[0] == 1 and queries.shape[2] > 1 else queries.permute(2, 0, 1, 3)
    )


def _decode(
    input_tensor_q: torch.Tensor,
    input_tensor_k: torch.Tensor,
    input_tensor_v: torch.Tensor,
    *,
    is_causal: bool = True,
    cur_pos: Sequence[int] = (),
    cur_pos_tensor: Any = None,
    scale: float | None = None,
) -> _Arrangement:
    """A user at the position -1 is left out, and nothing is promised for it."""
    covered(is_causal and (cur_pos or cur_pos_tensor is not None), "decoding without positions")
    covered(input_tensor_q.shape[2] > 1, "a single head")
    positions = torch.tensor(cur_pos) if cur_pos_tensor is None else cur_pos_tensor
    return _Arrangement(scale, positions.view(-1, 1, 1), queries=_users_first)


def _paged_decode(
    input_tensor_q: torch.Tensor,
    input_tensor_k: torch.Tensor,
    input_tensor_v: torch.Tensor,
    page_table_tensor: torch.Tensor,
    *,
    is_causal: bool = True,
    cur_pos_tensor: Any = None,
    scale: float | None = None,
) -> _Arrangement:
    tensors = input_tensor_q, input_tensor_k, input_tensor_v
    how = _decode(*tensors, is_causal=is_causal, cur_pos_tensor=cur_pos_tensor, scale=scale)
    return how._replace(cache=_from_pages(page_table_tensor))


_HEADS, _MASK = Drawn((1, 2, 64, 64), deviation=1), Drawn((1, 1, 64, 64))
_TOKENS, _CACHE = Drawn((1, 2, 4, 64), deviation=1, format=Format.BFLOAT16), Drawn((2, 1, 128, 64), deviation=1)
_PAGES, _POSITIONS = Drawn((4, 1, 64, 64), deviation=1), constant([40, 100])
_CHUNKS = FromTtnn(
    lambda ttnn, _: ttnn.SDPAProgramConfig(
        compute_with_storage_grid_size=(2, 1), q_chunk_size=32, k_chunk_size=64, exp_approx_mode=False
    )
)
_attention(
    "scaled_dot_product_attention",
    _whole,
    [Sample(_HEADS, _HEADS, _HEADS), Sample(_HEADS, _HEADS, _HEADS, attn_mask=_MASK, is_causal=False)],
)
_attention(
    "chunked_scaled_dot_product_attention",
    _chunked,
    [Sample(_HEADS, _PAGES, _PAGES, constant([[2, 0, 3, 1] * 2]), 64, program_config=_CHUNKS)],
)
_attention(
    "scaled_dot_product_attention_decode",
    _decode,
    [Sample(_TOKENS, _CACHE, _CACHE, cur_pos_tensor=_POSITIONS, program_config=_CHUNKS)],
)
_attention(
    "paged_scaled_dot_product_attention_decode",
    _paged_decode,
    [
        Sample(
            *(_TOKENS, _PAGES, _PAGES, constant([[2, 0] * 4, [3, 1] * 4])),
            cur_pos_tensor=_POSITIONS,
            program_config=_CHUNKS,
        )
    ],
)
