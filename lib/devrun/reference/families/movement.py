"""Ops that move, select or convert values, and compute nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from devrun.reference.entry import Evaluation, OpEntry, covered, register
from devrun.reference.formats import Format
from devrun.reference.samples import Drawn, FromTtnn, Sample
from devrun.reference.uncertainty import Uncertainty

_X = Drawn((1, 2, 64, 64))
_ROWS = Drawn((1, 2, 64, 64), format=Format.BFLOAT16, tiled=False)
_L1 = FromTtnn(lambda ttnn, _: ttnn.L1_MEMORY_CONFIG)


def _sharded(cores: int) -> FromTtnn:
    return FromTtnn(
        lambda ttnn, _: ttnn.create_sharded_memory_config(
            _X.shape, ttnn.CoreGrid(y=1, x=cores), ttnn.ShardStrategy.HEIGHT
        )
    )


_SHARDS = Drawn(_X.shape, memory_config=_sharded(2))


def _moves(name: str, exact: Callable[..., Any], *samples: Sample, ignores: Sequence[str] = ()) -> None:
    register(OpEntry(f"ttnn.{name}", exact, samples=samples, ignores=ignores))


def _same(*arguments: Any, **keywords: Any) -> torch.Tensor:
    """Whatever else these ops are told says where the values go."""
    return next(each for each in (*arguments, *keywords.values()) if isinstance(each, torch.Tensor))


_moves("to_layout", _same, Sample(_ROWS, FromTtnn(lambda ttnn, _: ttnn.TILE_LAYOUT)))
_moves("to_memory_config", _same, Sample(_X, _L1))
_moves("interleaved_to_sharded", _same, Sample(_X, _sharded(2)))
_moves("sharded_to_interleaved", _same, Sample(_SHARDS, _L1))
_moves("reshard", _same, Sample(_SHARDS, _sharded(1)))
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
        [Sample(_X, FromTtnn(lambda ttnn, _: ttnn.bfloat8_b))],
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
    table, indices = weight.reshape(-1, weight.shape[-1]), input_tensor.long()
    covered(indices.min() >= 0 and indices.max() < len(table), "an index outside the table")
    return table[indices if indices.dim() < 3 else indices.reshape(len(indices), -1)]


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
    ignores=["layout"],
)
