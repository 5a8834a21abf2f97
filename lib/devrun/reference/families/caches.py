"""Ops that write into a part of a tensor and leave the rest, above all the caches of keys and values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from devrun.reference.entry import OpEntry, covered, register
from devrun.reference.samples import Drawn, Sample, constant, sharded


def _fill(cache_tensor: torch.Tensor, input_tensor: torch.Tensor, batch_idx: int, *, update_idx: int = 0) -> Any:
    covered(input_tensor.shape[2] % 32 == 0, "rows that are not whole tiles, whose padding is written too")
    cache = cache_tensor.clone()
    cache[batch_idx, :, update_idx : update_idx + input_tensor.shape[2]] = input_tensor[0]
    return cache


def _update(cache: torch.Tensor, input: torch.Tensor, update_idx: int, batch_offset: int = 0) -> torch.Tensor:
    cache = cache.clone()
    cache[:, :, update_idx] = input[0, :, batch_offset : batch_offset + len(cache)].transpose(0, 1)
    return cache


def _paged_fill(
    cache_tensor: torch.Tensor,
    input_tensor: torch.Tensor,
    page_table: torch.Tensor,
    *,
    batch_idx: int = 0,
    batch_idx_tensor: Any = None,
) -> torch.Tensor:
    covered(input_tensor.shape[2] % 32 == 0, "rows that are not whole tiles, whose padding is written too")
    cache, user = cache_tensor.clone(), batch_idx if batch_idx_tensor is None else int(batch_idx_tensor)
    for page, rows in zip(page_table[user].long(), input_tensor[0].split(cache.shape[2], 1), strict=False):
        covered(page >= 0, "pages that are left out")
        cache[page, :, : rows.shape[1]] = rows
    return cache


def _paged_update(
    cache_tensor: torch.Tensor,
    input_tensor: torch.Tensor,
    *,
    update_idxs: Sequence[int] = (),
    update_idxs_tensor: Any = None,
    page_table: Any = None,
) -> torch.Tensor:
    """A user at the position -1 is left out."""
    cache, (_, heads, rows, _) = cache_tensor.clone(), cache_tensor.shape
    for user, position in enumerate(update_idxs or update_idxs_tensor.long().flatten().tolist()):
        if position >= 0:
            page = user if page_table is None else int(page_table[user, position // rows])
            cache[page, :, position % rows] = input_tensor[0, user, :heads]
    return cache


def _into_slice(input_tensor: torch.Tensor, cache_tensor: torch.Tensor, num_slices: int, slice_index: int) -> Any:
    slices = cache_tensor.reshape(num_slices, -1, cache_tensor.shape[-1]).clone()
    slices[slice_index] = input_tensor.reshape(slices.shape[1:])
    return slices.view(cache_tensor.shape)


def _writes(name: str, exact: Callable[..., Any], *samples: Sample, to: str | None = None) -> None:
    register(OpEntry(f"ttnn.{name}", exact, samples=samples, in_place=to is None, overwrites=to))


_CACHE, _ROWS = Drawn((2, 2, 64, 64)), Drawn((1, 2, 32, 64))
_TOKENS = Drawn((1, 2, 2, 64), memory_config=sharded((32, 64), cores=2))
_PAGES, _TABLE = Drawn((4, 2, 32, 64)), constant([[2, 0], [3, 1]])
_writes("fill_cache", _fill, Sample(_CACHE, _ROWS, 1))
_writes(
    "kv_cache.fill_cache_for_user_",
    lambda cache, input, batch_index: _fill(cache, input, batch_index),
    Sample(_CACHE, _ROWS, 1),
)
_writes("update_cache", _update, Sample(_CACHE, _ROWS, 37))
_writes(
    "kv_cache.update_cache_for_token_",
    lambda cache, input, update_index, batch_offset=0: _update(cache, input, update_index, batch_offset),
    Sample(_CACHE, _ROWS, 37, 3),
)
_writes("experimental.paged_fill_cache", _paged_fill, Sample(_PAGES, Drawn((1, 2, 64, 64)), _TABLE, batch_idx=1))
_writes(
    "experimental.paged_update_cache",
    _paged_update,
    Sample(_PAGES, _TOKENS, update_idxs_tensor=constant([5, 40]), page_table=_TABLE),
)
_writes(
    "sharded_to_interleaved_partial",
    _into_slice,
    Sample(Drawn((1, 1, 64, 64), memory_config=sharded((32, 64), cores=2)), Drawn((1, 1, 128, 64)), 2, 1),
    to="cache_tensor",
)
_writes("copy", lambda input_a, input_b: input_a, Sample(_ROWS, _ROWS), to="input_b")
