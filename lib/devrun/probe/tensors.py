"""Moving values between numpy and ttnn."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from devrun.probe.declaration import Sharded
from devrun.probe.waits import WAITS
from devrun.reference.chunks import Array, as_array

import ttnn

# Finite, because block formats cannot hold NaN, and of two significant bits, which even bfloat4_b keeps.
_FLOAT_SENTINEL = -1.5 * 2.0**100
_INTEGER_SENTINELS = {"UINT8": 0xAD, "UINT16": 0x5EAD, "UINT32": 0x5EADBEEF, "INT32": 0x5EADBEEF}


def sentinel(dtype: Any) -> float:
    """A value that no kernel is likely to compute."""
    return _INTEGER_SENTINELS.get(dtype.name, _FLOAT_SENTINEL)


def on_host(values: Array, dtype: Any, layout: Any, **options: Any) -> Any:
    """A ttnn tensor on the host, rounded to `dtype`."""
    staged = np.require(values, np.int32 if dtype.name in _INTEGER_SENTINELS else np.float32, ["C", "W"])
    return ttnn.from_torch(torch.from_numpy(staged), dtype=dtype, layout=layout, **options)


def spread(handle: Any, shard: Sharded | None) -> dict[str, Any]:
    """The options that make `on_host` give a tensor for all the chips of this device."""
    if handle.get_num_devices() == 1:
        return {}
    if shard is None:
        return {"mesh_mapper": ttnn.ReplicateTensorToMesh(handle)}
    if shard.dim is not None:
        return {"mesh_mapper": ttnn.ShardTensorToMesh(handle, shard.dim)}
    return {"mesh_mapper": ttnn.ShardTensor2dMesh(handle, tuple(handle.shape), (shard.axis0, shard.axis1))}


def filled_like(tensor: Any, value: float) -> Any:
    """A tensor on the host that can be copied into this one, which takes the same tile too."""
    options = spread(tensor.device(), None) | ({"tile": tensor.tile} if tile_shape(tensor) else {})
    return on_host(np.broadcast_to(value, tuple(tensor.shape)), tensor.dtype, tensor.layout, **options)


def tile_shape(tensor: Any) -> tuple[int, ...] | None:
    return tuple(tensor.tile.tile_shape) if tensor.layout == ttnn.TILE_LAYOUT else None


def form(tensor: Any) -> dict[str, Any]:
    """All that the next op can tell about a tensor without reading it."""
    return {
        "shape": tuple(tensor.shape),
        "type": tensor.dtype.name.lower(),
        "layout": tensor.layout.name.lower(),
        "padded shape": tuple(tensor.padded_shape),
        "tile": tile_shape(tensor),
        "number of chips": chips_of(tensor),
        "memory": str(tensor.memory_config()) if is_on_device(tensor) else "the host's",
    }


def chips_of(tensor: Any) -> int:
    """How many hold a part of it."""
    return len(ttnn.get_device_tensors(tensor))


def is_on_device(tensor: Any) -> bool:
    return tensor.storage_type() == ttnn.StorageType.DEVICE


def read(tensor: Any) -> Array:
    """A ttnn tensor's values in its logical shape, as float32, which holds every ttnn float exactly, or as integers."""
    values, *others = read_chips(tensor)
    if others:
        raise ValueError(f"this tensor has a part on each of {1 + len(others)} chips; read it with read_chips")
    return values


def read_chips(tensor: Any) -> list[Array]:
    """Like `read`, for each chip of a mesh in row-major order."""
    return [as_array(values) for values in fetch(tensor)]


def fetch(tensor: Any) -> list[Any]:
    """Like `read_chips`, but floats are left as torch tensors, which for bfloat16 spares a copy of twice the size."""
    if is_on_device(tensor):
        with WAITS.on("reading a tensor"):
            tensor = ttnn.from_device(tensor)
        WAITS.queued = 0
    parts = map(ttnn.to_torch, ttnn.get_device_tensors(tensor))
    # Some releases hand unsigned values over in torch's signed types.
    return [part if part.is_floating_point() else part.numpy().astype(tensor.dtype.name.lower()) for part in parts]


def rounded(values: Array, dtype: Any) -> Array:
    """`values` as a tensor of `dtype` would hold them."""
    if dtype == ttnn.bfloat16:
        return as_array(torch.from_numpy(values.astype(np.float32)).to(torch.bfloat16))
    if dtype.name.startswith("BFLOAT"):
        return read(on_host(values, dtype, ttnn.TILE_LAYOUT))
    return values.astype(np.float32) if dtype == ttnn.float32 else values


def addresses(tensors: Iterable[Any]) -> list[tuple[Any, int]]:
    return [(tensor.memory_config().buffer_type, tensor.buffer_address()) for tensor in tensors]
