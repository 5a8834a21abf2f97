"""Operations that move or select values. Those with nothing to do return a view, as in real ttnn."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from devrun.emu.computed import entry_of
from devrun.emu.spec import TILE_SIZE, DataType, Layout, MemoryConfig, Spec
from devrun.emu.storage import pack
from devrun.emu.strict import NotModelledError, modelled, require
from devrun.emu.tensor import Tensor, launch, view
from devrun.emu.transfer import from_values, values_of


def _assign(out: torch.Tensor, values: torch.Tensor) -> None:
    pack(out, values.reshape(out.shape))


def _moving(name: str, *arguments: Any) -> Callable[[torch.Tensor, Any], object]:
    return lambda out, values: out.copy_(entry_of(name).exact(values, *arguments))


def _axis(dim: int, tensor: Tensor) -> int:
    rank = tensor.shape.rank
    require(-rank <= dim < rank, f"Dimension {dim} is out of range for a tensor of rank {rank}")
    return dim % rank


@modelled
def to_layout(
    tensor: Tensor, layout: Layout, dtype: DataType | None = None, memory_config: MemoryConfig | None = None
) -> Tensor:
    if tensor.layout is layout:
        return view(tensor, tensor.spec)
    if layout is Layout.ROW_MAJOR:
        require(dtype in (None, tensor.dtype), "dtype cannot be specified when converting to ROW_MAJOR_LAYOUT!")
        dtype = DataType.BFLOAT16 if tensor.dtype is DataType.BFLOAT8_B else None
    spec = tensor.spec.but(layout=layout, dtype=dtype, memory_config=memory_config)
    if tensor.device() is None:
        return from_values(values_of(tensor), spec)
    return launch("Tilize" if spec.tiled else "Untilize", [tensor], spec, _assign, padding=0)


@modelled
def tilize_with_val_padding(
    input_tensor: Tensor,
    output_tensor_shape: Sequence[int],
    pad_value: float,
    *,
    memory_config: MemoryConfig | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    require(not input_tensor.spec.tiled, "Can only tilize row major data")
    spec = input_tensor.spec.but(layout=Layout.TILE, dtype=dtype, memory_config=memory_config)
    padded = spec.padded_to(output_tensor_shape)
    return launch("TilizeWithValPadding", [input_tensor], padded, _assign, attributes=pad_value, padding=pad_value)


@modelled
def to_memory_config(tensor: Tensor, memory_config: MemoryConfig) -> Tensor:
    if tensor.memory_config() == memory_config:
        return view(tensor, tensor.spec)
    return launch("Copy", [tensor], tensor.spec.but(memory_config=memory_config), _assign, takes_shards=True)


@modelled
def interleaved_to_sharded(input_tensor: Tensor, sharded_memory_config: MemoryConfig) -> Tensor:
    if input_tensor.is_sharded() or not sharded_memory_config.is_sharded():
        raise NotModelledError("ttnn.interleaved_to_sharded other than from interleaved to sharded memory")
    return to_memory_config(input_tensor, sharded_memory_config)


@modelled
def sharded_to_interleaved(input_tensor: Tensor, memory_config: MemoryConfig | None = None) -> Tensor:
    if not input_tensor.is_sharded():
        return view(input_tensor, input_tensor.spec)
    require(not (memory_config and memory_config.is_sharded()), "Output memory config must be Interleaved")
    return to_memory_config(input_tensor, memory_config or MemoryConfig())


@modelled
def reshard(input_tensor: Tensor, output_memory_config: MemoryConfig) -> Tensor:
    require(input_tensor.is_sharded() and output_memory_config.is_sharded(), "input and output must be sharded")
    return to_memory_config(input_tensor, output_memory_config)


@modelled
def reallocate(input_tensor: Tensor, memory_config: MemoryConfig | None = None) -> Tensor:
    """Frees its input first, so the result may take that place or a lower one."""
    spec = input_tensor.spec.but(memory_config=memory_config)
    held = launch("Copy", [input_tensor], spec.but(memory_config=MemoryConfig()), _assign, takes_shards=True)
    input_tensor.deallocate(True)
    return launch("Move", [held], spec, _assign, takes_shards=True)


@modelled
def tilize(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None, dtype: DataType | None = None) -> Tensor:
    require(not input_tensor.spec.tiled, "Can only tilize row major data")
    if any(size % TILE_SIZE for size in input_tensor.spec.shape[-2:]):
        raise NotModelledError("ttnn.tilize of a shape that is not whole tiles")
    return to_layout(input_tensor, Layout.TILE, dtype, memory_config)


@modelled
def untilize(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    require(input_tensor.spec.tiled, "Can only untilize tile major data")
    if input_tensor.spec.shape != input_tensor.spec.padded:
        raise NotModelledError("ttnn.untilize of a shape that is not whole tiles")
    return to_layout(input_tensor, Layout.ROW_MAJOR, None, memory_config)


@modelled
def clone(tensor: Tensor, *, dtype: DataType | None = None, memory_config: MemoryConfig | None = None) -> Tensor:
    require(tensor.spec.tiled or dtype in (None, tensor.dtype), "dtype conversion is only supported with tile layout")
    return launch("Clone", [tensor], tensor.spec.but(dtype=dtype, memory_config=memory_config), _assign)


@modelled
def copy(input_a: Tensor, input_b: Tensor) -> Tensor:
    require(input_a.shape == input_b.shape, "Input and output of copy must have the same shape")
    require(input_a.layout is input_b.layout, "Input and output of copy must have the same layout")
    require(input_a.spec.tiled or input_a.dtype is input_b.dtype, "Only tile layout supports dtype conversion")
    return launch("Copy", [input_a], input_b, _assign)


def _same_bytes(old: Spec, new: Spec) -> bool:
    if old.stored or old.memory_config != new.memory_config or old.shape[-1:] != new.shape[-1:]:
        return False
    old_rows, new_rows = (math.prod(spec.shape[-2:-1]) for spec in (old, new))
    return not old.tiled or old_rows == new_rows or old_rows % TILE_SIZE == new_rows % TILE_SIZE == 0


@modelled
def reshape(
    tensor: Tensor,
    shape: Sequence[int],
    padded_shape: Sequence[int] | None = None,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    """With `padded_shape`, the same tiles under another logical shape: padding becomes data, or data padding."""
    if padded_shape is not None:
        spec, old = tensor.spec.but(shape=shape, memory_config=memory_config).padded_to(padded_shape), tensor.spec
        if (spec.nbytes, spec.padded[-1]) != (old.nbytes, old.padded[-1]):
            raise NotModelledError("ttnn.reshape with a padded shape that moves data")
        return view(tensor, spec)
    known = math.prod(size for size in shape if size != -1)
    sizes = [tensor.logical_volume() // max(known, 1) if size == -1 else size for size in shape]
    require(
        math.prod(sizes) == tensor.logical_volume(),
        f"Attempting to reshape between two shapes with different volumes: {tensor.shape} and {list(shape)}",
    )
    spec = tensor.spec.but(shape=sizes, memory_config=memory_config)
    if _same_bytes(tensor.spec, spec):
        return view(tensor, spec)
    if tensor.device() is None:
        return from_values(values_of(tensor).reshape(sizes), spec)
    return launch("Reshape", [tensor], spec, _assign)


@modelled
def slice(
    input_tensor: Tensor,
    slice_start: Sequence[int],
    slice_end: Sequence[int],
    slice_step: Sequence[int] | None = None,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    old = input_tensor.spec
    steps = slice_step or [1] * len(old.shape)
    require(
        len(slice_start) == len(slice_end) == len(steps) == len(old.shape), "Slice needs a range for each dimension"
    )
    ranges = []
    for size, start, end, step in zip(old.shape, slice_start, slice_end, steps, strict=True):
        start, end = (index + size if index < 0 else index for index in (start, end))
        if not (0 <= start < end <= size and step > 0):
            raise NotModelledError(f"ttnn.slice of {start}:{end}:{step} from a dimension of {size}")
        ranges.append(range(start, end, step))
    spec = old.but(shape=[len(each) for each in ranges], memory_config=memory_config)
    if spec == old:
        return view(input_tensor, spec)
    window = tuple(zip(*((each.start, each.stop, each.step) for each in ranges), strict=True))
    return launch("Slice", [input_tensor], spec, _moving("slice", *window), attributes=window)


@modelled
def concat(tensors: Sequence[Tensor], dim: int = 0, *, memory_config: MemoryConfig | None = None) -> Tensor:
    require(tensors, "ttnn.concat: expected a non-empty list of Tensors!")
    first = tensors[0].spec
    axis = _axis(dim, tensors[0])
    if len(tensors) == 1:
        return to_memory_config(tensors[0], memory_config or MemoryConfig())
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for tensor in tensors:
        shape = tensor.spec.shape
        require(
            len(shape) == len(first.shape) and (shape[:axis], shape[axis + 1 :]) == (before, after),
            "All dimensions must be the same size except for the dimension along which the concatenation is done",
        )
        require(tensor.dtype is first.dtype, "All Tensors should have same dtypes.")
        require(tensor.layout is first.layout, "All Tensors should have same layouts.")
    joined = (*before, sum(tensor.shape[axis] for tensor in tensors), *after)
    spec = first.but(shape=joined, memory_config=memory_config or MemoryConfig())
    return launch("Concat", tensors, spec, lambda out, *parts: _moving("concat", axis)(out, parts), attributes=axis)


@modelled
def pad(
    input_tensor: Tensor,
    padding: Sequence[tuple[int, int]],
    value: float,
    *,
    memory_config: MemoryConfig | None = None,
) -> Tensor:
    old = input_tensor.spec
    require(len(padding) <= len(old.shape), "ttnn.pad: padding len can't be larger than input tensor rank")
    amounts = ((0, 0),) * (len(old.shape) - len(padding)) + tuple((front, back) for front, back in padding)
    require(all(min(pair) >= 0 for pair in amounts), "ttnn.pad: padding must not be negative")
    require(
        not (old.tiled and any(front for front, _ in amounts)),
        "ttnn.pad: on device tile padding does not support front padding",
    )
    shape = [front + size + back for size, (front, back) in zip(old.shape, amounts, strict=True)]
    spec = old.but(shape=shape, memory_config=memory_config)
    if spec == old:
        return view(input_tensor, spec)
    kernel = _moving("pad", amounts, value)
    # Padding that stays inside the last tiles is filled in place, so the result shares the input's buffer.
    in_place = old.tiled and spec.padded == old.padded and spec.memory_config == old.memory_config
    output = view(input_tensor, spec) if in_place else spec
    return launch("Pad", [input_tensor], output, kernel, attributes=(amounts, repr(value)), padding=value)


@modelled
def permute(input_tensor: Tensor, dims: Sequence[int], *, memory_config: MemoryConfig | None = None) -> Tensor:
    old = input_tensor.spec
    order = tuple(_axis(dim, input_tensor) for dim in dims)
    unchanged = tuple(range(len(old.shape)))
    require(tuple(sorted(order)) == unchanged, f"{list(dims)} is no permutation of {len(old.shape)} dimensions")
    if order == unchanged:
        return to_memory_config(input_tensor, memory_config or old.memory_config)
    spec = old.but(shape=[old.shape[axis] for axis in order], memory_config=memory_config)
    return launch("Permute", [input_tensor], spec, _moving("permute", order), attributes=order)


@modelled
def transpose(input_tensor: Tensor, dim1: int, dim2: int, *, memory_config: MemoryConfig | None = None) -> Tensor:
    order = list(range(input_tensor.shape.rank))
    first, second = _axis(dim1, input_tensor), _axis(dim2, input_tensor)
    order[first], order[second] = second, first
    return permute(input_tensor, order, memory_config=memory_config)


@modelled
def unsqueeze(input_tensor: Tensor, dim: int) -> Tensor:
    return _reshaped_as("unsqueeze", input_tensor, dim)


@modelled
def unsqueeze_to_4D(tensor: Tensor) -> Tensor:
    require(tensor.shape.rank <= 4, "Tensor rank is greater than 4")
    return _reshaped_as("unsqueeze_to_4D", tensor)


@modelled
def squeeze(input_tensor: Tensor, dim: int) -> Tensor:
    return _reshaped_as("squeeze", input_tensor, _axis(dim, input_tensor))


def _reshaped_as(name: str, tensor: Tensor, *arguments: int) -> Tensor:
    return reshape(tensor, entry_of(name).exact(torch.empty(()).expand(tensor.spec.shape), *arguments).shape)


def _index(input_tensor: Tensor, slices: Any) -> Tensor:
    parts, shape = slices if isinstance(slices, tuple) else (slices,), input_tensor.spec.shape
    if not all(isinstance(part, builtins.slice) for part in parts):
        raise NotModelledError("indexing with anything but slices")
    require(len(parts) <= len(shape), f"Too many slices for a tensor of rank {len(shape)}")
    whole = (builtins.slice(None),) * (len(shape) - len(parts))
    starts, ends, steps = zip(
        *(part.indices(size) for part, size in zip(parts + whole, shape, strict=True)), strict=True
    )
    return slice(input_tensor, starts, ends, steps)


_index.__name__ = "Tensor.__getitem__"
index = modelled(_index)
