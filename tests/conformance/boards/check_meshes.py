"""Tensors on a mesh, and the collective operations. dry shows values on the host only."""

import contextlib

import pytest
import torch

from devrun.probe.runtime import Runtime

import ttnn

CHIPS = ttnn.get_num_devices()
SHAPES = [(1, CHIPS), *[(2, 4)] * (CHIPS == 8)]


@contextlib.contextmanager
def opened(shape):
    workers = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
    mesh = ttnn.open_mesh_device(ttnn.MeshShape(*shape), dispatch_core_config=workers)
    try:
        yield mesh
    finally:
        ttnn.close_mesh_device(mesh)


def test_a_collective_needs_the_fabric():
    """First, because real ttnn keeps a part of a fabric that was once up."""
    with opened((1, CHIPS)) as mesh, pytest.raises(RuntimeError, match="un-initialized fabric"):
        ttnn.all_gather(put(mesh, counting(1, 1, 32, 32)), 3)


@pytest.fixture(scope="module", params=SHAPES, ids=str)
def mesh(request):
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    with opened(request.param) as mesh:
        yield mesh


def counting(*shape):
    """Small whole numbers, so that their sums are exact."""
    return torch.randint(-8, 8, shape, generator=torch.Generator().manual_seed(0)).bfloat16()


def put(device, values, mapper=None):
    return ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT, device=device, mesh_mapper=mapper)


def along(mesh, axis, dim):
    return ttnn.ShardTensor2dMesh(mesh, tuple(mesh.shape), (None, dim) if axis else (dim, None))


def place_on(mesh, axis):
    return [divmod(chip, mesh.shape[1])[axis] for chip in range(CHIPS)]


def chips_hold(tensor, expected):
    on_device = ttnn.is_tensor_storage_on_device(tensor)
    parts = [ttnn.to_torch(part) for part in ttnn.get_device_tensors(ttnn.from_device(tensor) if on_device else tensor)]
    assert [part.shape for part in parts] == [each.shape for each in expected]
    assert tuple(tensor.shape) == expected[0].shape
    if not (on_device and Runtime.current().lacks("values")):
        assert all(map(torch.equal, parts, expected))


def test_shards_go_to_the_chips_in_row_major_order(mesh):
    values, (rows, columns) = counting(2, 3 * CHIPS, 40 * CHIPS), mesh.shape
    chips_hold(put(None, values, ttnn.ShardTensorToMesh(mesh, 2)), values.chunk(CHIPS, 2))
    chips_hold(put(None, values, ttnn.ReplicateTensorToMesh(mesh)), [values] * CHIPS)
    blocks = [block for band in values.chunk(rows, 2) for block in band.chunk(columns, 1)]
    chips_hold(put(None, values, ttnn.ShardTensor2dMesh(mesh, (rows, columns), (2, 1))), blocks)
    for axis in (0, 1):
        parts = values.chunk(mesh.shape[axis], 2)
        chips_hold(put(None, values, along(mesh, axis, 2)), [parts[place] for place in place_on(mesh, axis)])


def test_unequal_shards_are_refused(mesh):
    with pytest.raises(RuntimeError, match="Shard shape mismatch"):
        put(mesh, counting(32, 3 * CHIPS + 1), ttnn.ShardTensorToMesh(mesh, 1))


def test_a_tensor_with_no_mapper_goes_to_every_chip(mesh):
    values = counting(32, 32)
    tensor = ttnn.to_device(put(None, values), mesh)
    chips_hold(tensor, [values] * CHIPS)
    ttnn.copy_host_to_device_tensor(put(None, -values), tensor)
    chips_hold(tensor, [-values] * CHIPS)
    assert len(ttnn.get_device_tensors(tensor)) == CHIPS


def test_reading_all_chips_at_once_needs_a_composer(mesh):
    values = counting(32, 32 * CHIPS)
    host = put(None, values, ttnn.ShardTensorToMesh(mesh, 1))
    assert torch.equal(ttnn.to_torch(host, mesh_composer=ttnn.ConcatMeshToTensor(mesh, 1)), values)
    with pytest.raises(RuntimeError, match="Supply a mesh composer"):
        ttnn.to_torch(ttnn.to_device(host, mesh))


def test_an_ordinary_operation_works_on_each_chips_part(mesh):
    values = counting(32, 32 * CHIPS)
    chips_hold(ttnn.neg(put(mesh, values, ttnn.ShardTensorToMesh(mesh, 1))), (-values).chunk(CHIPS, 1))


def test_the_collectives_work_along_each_axis(mesh):
    for axis in (axis for axis in (0, 1) if mesh.shape[axis] > 1):
        chips = mesh.shape[axis]
        values = counting(chips, 1, 32, 32 * chips)
        terms, total = put(mesh, values, along(mesh, axis, 0)), values.sum(0, keepdim=True)
        chips_hold(ttnn.all_gather(terms, 0, cluster_axis=axis), [values] * CHIPS)
        chips_hold(ttnn.all_reduce(terms, cluster_axis=axis), [total] * CHIPS)
        parts = [total.chunk(chips, 3)[place] for place in place_on(mesh, axis)]
        chips_hold(ttnn.reduce_scatter(terms, dim=-1, cluster_axis=axis), parts)


def test_the_axis_may_be_left_out_only_on_a_line_and_must_have_two_chips(mesh):
    values = counting(1, 1, 32, 32 * CHIPS)
    tensor = put(mesh, values, ttnn.ShardTensorToMesh(mesh, 3))
    if mesh.shape[0] == 1:
        chips_hold(ttnn.all_gather(tensor, dim=3), [values] * CHIPS)
    with pytest.raises(RuntimeError, match="num_devices > 1" if mesh.shape[0] == 1 else "requires cluster_axis"):
        ttnn.all_gather(tensor, dim=3, cluster_axis=0 if mesh.shape[0] == 1 else None)
