"""Ops that move, select or convert values, and compute nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from devrun.reference.entry import Evaluation, OpEntry, covered, register
from devrun.reference.formats import Format
from devrun.reference.release import NEWEST
from devrun.reference.samples import DEVICE, L1, Drawn, Sample, named, sharded
from devrun.reference.uncertainty import Uncertainty

_X = Drawn((1, 2, 64, 64))
_ROWS = Drawn((1, 2, 64, 64), format=Format.BFLOAT16, tiled=False)
_BY_HEIGHT, _BY_WIDTH = sharded((64, 64), cores=2), sharded((128, 32), cores=2, strategy="WIDTH")
_SHARDS = Drawn(_X.shape, memory_config=_BY_HEIGHT)


def _moves(name: str, exact: Callable[..., Any], *samples: Sample, ignores: Sequence[str] = ()) -> None:
    register(OpEntry(f"ttnn.{name}", exact, samples=samples, ignores=ignores))


def _same(*arguments: Any, **keywords: Any) -> torch.Tensor:
    """Whatever else these ops are told says where the values go."""
    return next(each for each in (*arguments, *keywords.values()) if isinstance(each, torch.Tensor))


_moves("to_layout", _same, Sample(_ROWS, named("TILE_LAYOUT")))
_moves("to_memory_config", _same, Sample(_X, L1), Sample(_X, _BY_WIDTH))
_moves("interleaved_to_sharded", _same, Sample(_X, _BY_HEIGHT))
_moves("sharded_to_interleaved", _same, Sample(_SHARDS, L1))
_moves("reshard", _same, Sample(_SHARDS, _BY_WIDTH))
_moves("clone", _same, Sample(_X))
_moves("tilize", _same, Sample(_ROWS))
_moves("untilize", _same, Sample(_X))
# These free their input.
register(OpEntry("ttnn.reallocate", _same, samples=[Sample(_X)], in_place=True, aliases=["ttnn.move"]))


def _typecast_error(call: Evaluation) -> Uncertainty:
    x = call.tensors[0]
    if call.format.is_integer:
        low = -(2**31) if call.format is Format.INT32 else 0
        high = {Format.UINT8: 2**8, Format.UINT16: 2**16}.get(call.format, 2**31)
        # Fractions are cut for some types, and rounded for others.
        limit = (x.error.bound + (call.exact != call.exact.round()) * 0.999).masked_fill(
            (call.exact < low) | (call.exact >= high), torch.inf
        )
        return Uncertainty(limit)
    return x.error


register(
    OpEntry(
        "ttnn.typecast",
        _same,
        _typecast_error,
        [Sample(_X, named("bfloat8_b"))],
        aliases=["ttnn.experimental.typecast"],
    )
)


def _reshape(input_tensor: torch.Tensor, shape: Sequence[int], padded_shape: Any = None) -> torch.Tensor:
    covered(-1 in shape or torch.Size(shape).numel() == input_tensor.numel(), "a shape that takes in or drops padding")
    return input_tensor.reshape(shape)


def _slice(
    input_tensor: torch.Tensor,
    slice_start: Any = None,
    slice_end: Any = None,
    slice_step: Any = None,
    *,
    starts: Any = None,
    ends: Any = None,
    steps: Any = None,
) -> torch.Tensor:
    covered(not isinstance(slice_start, torch.Tensor), "bounds in tensors")
    first, last = slice_start or starts, slice_end or ends
    covered(all(end <= size for end, size in zip(last, input_tensor.shape, strict=True)), "an end in the padding")
    return input_tensor[tuple(map(slice, first, last, slice_step or steps or [1] * len(first)))]


def _index(input_tensor: torch.Tensor, slices: Any) -> torch.Tensor:
    parts = slices if isinstance(slices, tuple) else [slices]
    covered(all(isinstance(part, slice | type(...)) for part in parts), "an index, which only later releases drop")
    return input_tensor[slices]


def _pad(input_tensor: torch.Tensor, padding: Sequence[Sequence[int]], value: float) -> torch.Tensor:
    return F.pad(input_tensor, [amount for pair in reversed(padding) for amount in pair], value=value)


def _unpadded(input_tensor: torch.Tensor, output_tensor_end: Sequence[int]) -> torch.Tensor:
    ends = [end + 1 for end in output_tensor_end]
    return _slice(input_tensor, [0] * len(ends), ends)


def _embedding(input_tensor: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """`padding_idx` and `embeddings_type` only say which rows to keep at hand."""
    table, indices = weight.reshape(-1, weight.shape[-1]), input_tensor.long()
    covered(indices.min() >= 0 and indices.max() < len(table), f"an index outside its {len(table)} rows")
    return F.embedding(indices if indices.dim() < 3 else indices.reshape(len(indices), -1), table)


def _split(input_tensor: torch.Tensor, split_size: Any, dim: int = 0) -> Sequence[torch.Tensor]:
    return input_tensor.split(split_size, dim)


def _squeeze(input_tensor: torch.Tensor, dim: Any = None) -> torch.Tensor:
    return input_tensor.squeeze() if dim is None else input_tensor.squeeze(dim)


_moves("reshape", _reshape, Sample(_X, (2, 1, 64, 64)), ignores=["pad_value"])
_moves("unsqueeze", lambda input_tensor, dim: input_tensor.unsqueeze(dim), Sample(Drawn((64, 64)), 0))
_moves("unsqueeze_to_4D", lambda tensor: tensor[(None,) * (4 - tensor.dim())], Sample(Drawn((64, 64))))
_moves("squeeze", _squeeze, Sample(_X, 0))
_moves(
    "permute", lambda input_tensor, dims: input_tensor.permute(dims), Sample(_X, (1, 0, 3, 2)), ignores=["pad_value"]
)
_moves(
    "transpose",
    lambda input_tensor, dim1, dim2: input_tensor.transpose(dim1, dim2),
    Sample(_X, -2, -1),
    ignores=["pad_value"],
)
_moves("slice", _slice, Sample(_X, (0, 1, 0, 32), (1, 2, 64, 64)), ignores=["pad_value"])
_moves("Tensor.__getitem__", _index, Sample(_X, (slice(None), slice(1, 2), slice(None), slice(32))))
_moves("concat", lambda tensors, dim=0: torch.cat(tensors, dim), Sample([_X, _X], -1))
_moves("split", _split, Sample(_X, 32, 3))
_moves("pad", _pad, Sample(_ROWS, [(0, 0), (0, 0), (0, 32), (0, 0)], 1.0))
_moves("repeat", lambda input_tensor, repeat_dims: input_tensor.repeat(repeat_dims), Sample(_ROWS, (2, 1, 1, 1)))
_moves("untilize_with_unpadding", _unpadded, Sample(_X, (0, 1, 39, 47)))
_moves(
    "tilize_with_val_padding",
    _same,
    Sample(Drawn((1, 1, 40, 64), format=Format.BFLOAT16, tiled=False), (1, 1, 64, 64), 0.0),
)
_moves(
    "embedding",
    _embedding,
    Sample(
        Drawn((2, 32), (0, 100), format=Format.UINT32, tiled=False),
        Drawn((100, 64), format=Format.BFLOAT16, tiled=False),
    ),
    ignores=["layout", "padding_idx", "embeddings_type"],
)
_moves("view", _reshape, Sample(_X, (2, 1, 64, 64)))
_moves("tilize_with_zero_padding", _same, Sample(Drawn((1, 1, 40, 64), format=Format.BFLOAT16, tiled=False)))
_moves(
    "gather",
    lambda input, dim, index: input.gather(dim, index.long()),
    Sample(Drawn((32, 64)), -1, Drawn((32, 32), (0, 64), format=Format.UINT32)),
)


def _one_slice(
    input_tensor: torch.Tensor,
    grid: Any,
    shard_shape: Any,
    num_slices: int,
    slice_index: int,
    shard_scheme: Any,
    shard_orientation: Any,
) -> torch.Tensor:
    return input_tensor.reshape(num_slices, 1, 1, -1, input_tensor.shape[-1])[slice_index]


_moves(
    "interleaved_to_sharded_partial",
    _one_slice,
    Sample(_X, (2, 1), (32, 64), 2, 1, named("TensorMemoryLayout.HEIGHT_SHARDED"), named("ShardOrientation.ROW_MAJOR")),
    ignores=["output_dtype"],
)


def _fold(input: torch.Tensor, stride_h: int, stride_w: int) -> torch.Tensor:
    """Each block of pixels becomes one pixel with all their channels."""
    return input.unflatten(2, (-1, stride_w)).unflatten(1, (-1, stride_h)).transpose(2, 3).flatten(3)


_IMAGE = Drawn((1, 8, 8, 32), format=Format.BFLOAT16, tiled=False)
register(OpEntry("ttnn.fold", _fold, samples=[Sample(_IMAGE, 2, 2)], since=NEWEST))


def _filled(shape: Sequence[int], fill_value: float, *placement: Any) -> torch.Tensor:
    return torch.full(tuple(shape), fill_value, dtype=torch.float64)


_WHERE = {"layout": named("TILE_LAYOUT"), "device": DEVICE}
_moves("full", _filled, Sample((32, 64), 0.3, **_WHERE), ignores=list(_WHERE))
_moves("zeros", lambda shape, *placement: _filled(shape, 0), Sample((32, 64), **_WHERE), ignores=list(_WHERE))
_moves("ones", lambda shape, *placement: _filled(shape, 1), Sample((32, 64), **_WHERE), ignores=list(_WHERE))
_moves("zeros_like", lambda tensor, *placement: torch.zeros_like(tensor), Sample(_X), ignores=list(_WHERE))
_moves("ones_like", lambda tensor, *placement: torch.ones_like(tensor), Sample(_X), ignores=list(_WHERE))
