"""How a tensor is dealt out to the chips of a mesh, and put together again. Chips are in row-major order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from devrun.emu.device import MeshDevice
from devrun.emu.strict import NotModelledError, modelled, require


@dataclass(frozen=True)
class TensorToMesh:
    cuts: tuple[tuple[int, int | None], ...]
    """For each axis of the mesh: its chips, and the dimension that is cut along it, or None for copies."""

    def shards(self, values: torch.Tensor) -> list[torch.Tensor]:
        shards = [values]
        for chips, dim in self.cuts:
            shards = [part for shard in shards for part in _cut(shard, chips, dim)]
        return shards


def _cut(values: torch.Tensor, chips: int, dim: int | None) -> Sequence[torch.Tensor]:
    if dim is None:
        return [values] * chips
    parts = values.chunk(chips, dim)
    require(parts[0].shape == parts[-1].shape, f"Shard shape mismatch: expected {parts[0].shape}")
    if len(parts) < chips:
        raise NotModelledError("a tensor that leaves some chips of the mesh without a shard")
    return parts


@dataclass(frozen=True)
class MeshToTensor:
    dim: int


@modelled
def ReplicateTensorToMesh(mesh_device: MeshDevice) -> TensorToMesh:
    return TensorToMesh(((mesh_device.get_num_devices(), None),))


@modelled
def ShardTensorToMesh(mesh_device: MeshDevice, dim: int) -> TensorToMesh:
    return TensorToMesh(((mesh_device.get_num_devices(), dim),))


@modelled
def ShardTensor2dMesh(mesh_device: MeshDevice, mesh_shape: Sequence[int], dims: Sequence[int | None]) -> TensorToMesh:
    if tuple(mesh_shape) != tuple(mesh_device.shape):
        raise NotModelledError("ttnn.ShardTensor2dMesh with another shape than the mesh's")
    require(dims[0] is None or dims[0] != dims[1], "dims must be unique")
    return TensorToMesh(tuple(zip(mesh_shape, dims, strict=True)))


@modelled
def ConcatMeshToTensor(mesh_device: MeshDevice, dim: int) -> MeshToTensor:
    return MeshToTensor(dim)
