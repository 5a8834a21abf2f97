"""The reshapes of attention heads, and rotary embeddings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from devrun.reference.chunks import TILE
from devrun.reference.entry import COMPUTE, Evaluation, OpEntry, covered, register
from devrun.reference.formats import Format
from devrun.reference.precision import BF16_ULP, Precision
from devrun.reference.samples import L1, Drawn, FromTtnn, Sample, sharded
from devrun.reference.uncertainty import Uncertainty

Heads = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
_HEADS = Drawn((1, 2, 64, 64), deviation=1)
_ANY_ROWS = FromTtnn(lambda ttnn, _: ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG)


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


def _create_heads_decode(input_tensor: torch.Tensor, *, num_heads: int, num_kv_heads: int | None = None) -> Any:
    counts = [num_heads, num_kv_heads or num_heads, num_kv_heads or num_heads]
    return input_tensor.squeeze(1).unflatten(-1, (sum(counts), -1)).split(counts, 2)


def _concat_heads_decode(input_tensor: torch.Tensor, *, num_heads: int) -> torch.Tensor:
    """The result has a whole tile of users, and promises nothing for those that were not given."""
    users = input_tensor[:, :, :num_heads].flatten(2).unsqueeze(1)
    return F.pad(users, (0, 0, 0, -users.shape[2] % TILE), value=torch.nan)


register(
    OpEntry(
        "ttnn.experimental.nlp_create_qkv_heads_decode",
        _create_heads_decode,
        samples=[Sample(Drawn((1, 1, 2, 384), memory_config=L1), num_heads=4, num_kv_heads=1, memory_config=_ANY_ROWS)],
        ignores=["overlap_qk_coregrid"],
    )
)
register(
    OpEntry(
        "ttnn.experimental.nlp_concat_heads_decode",
        _concat_heads_decode,
        samples=[Sample(Drawn((1, 2, 2, 64), memory_config=sharded((32, 64), cores=2)), num_heads=2)],
    )
)
register(
    OpEntry(
        "ttnn.experimental.nlp_create_qkv_heads_falcon7b",
        lambda input: _create_heads(input, num_heads=71, num_kv_heads=1, transpose_k_heads=False),
        samples=[Sample(Drawn((1, 1, 32, 73 * 64)))],
    )
)


def _rotary_llama(
    input_tensor: torch.Tensor,
    cos_cache: torch.Tensor,
    sin_cache: torch.Tensor,
    trans_mat: torch.Tensor,
    *,
    is_decode_mode: bool = False,
) -> torch.Tensor:
    """Each tile of a head is turned by the same small matrix."""
    _, users, rows, _ = input_tensor.shape
    cos, sin = (each[:, :users, :1] if is_decode_mode else each[:, :, :rows] for each in (cos_cache, sin_cache))
    turned = (input_tensor.unflatten(-1, (-1, TILE)) @ trans_mat[0, 0, :TILE]).flatten(-2)
    return input_tensor * cos + turned * sin


def _rotary(
    input_tensor: torch.Tensor, cos_cache: torch.Tensor, sin_cache: torch.Tensor, token_index: int | None = None
) -> torch.Tensor:
    covered(input_tensor.shape[-2] % TILE == 0, "rows that are not whole tiles, which the result keeps")
    rows = slice(input_tensor.shape[-2]) if token_index is None else slice(token_index, token_index + 1)
    first, second = input_tensor.chunk(2, -1)
    return input_tensor * cos_cache[..., rows, :] + torch.cat([-second, first], -1) * sin_cache[..., rows, :]


def _rotary_error(exact: Callable[..., torch.Tensor], last: str) -> Callable[[Evaluation], Uncertainty]:
    def error(call: Evaluation) -> Uncertainty:
        x, cos, sin, matrix = (call[name] for name in ("input_tensor", "cos_cache", "sin_cache", "trans_mat"))
        covered(not (cos.error or sin.error or (matrix and matrix.error)), "angles that may be off")
        precision, others = Precision().unless_given(call), [matrix.values.abs()] if matrix else []
        stored = x.format.spacing(x.values) if x.format.is_block else 0
        lost = (2 * precision.product_loss + BF16_ULP) * x.values.abs() + x.error.bound + 2 * stored
        # The two terms apart, since their errors need not cancel where they do.
        terms = [(cos.values, 0 * sin.values), (0 * cos.values, sin.values)]
        straight, turned = (exact(lost, *term, *others, **{last: call[last]}).abs() for term in terms)
        return Uncertainty(straight + turned)

    return error


def _pairs(_: torch.Tensor) -> torch.Tensor:
    return torch.block_diag(*[torch.tensor([[0.0, 1], [-1, 0]])] * (TILE // 2))[None, None]


_ANGLES = Drawn((1, 1, 64, 64), (-1, 1), format=Format.BFLOAT16)
register(
    OpEntry(
        "ttnn.experimental.rotary_embedding_llama",
        _rotary_llama,
        _rotary_error(_rotary_llama, "is_decode_mode"),
        [Sample(_HEADS, _ANGLES, _ANGLES, Drawn((1, 1, TILE, TILE), format=Format.BFLOAT16, then=_pairs))],
        precision_keyword=COMPUTE,
    )
)
register(
    OpEntry(
        "ttnn.experimental.rotary_embedding",
        _rotary,
        _rotary_error(_rotary, "token_index"),
        [Sample(_HEADS, _ANGLES, _ANGLES)],
    )
)
