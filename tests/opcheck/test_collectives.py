"""Ops on a mesh of eight emulated chips, each of which holds other values."""

import pytest
import torch

from devrun.opcheck import hook
from devrun.opcheck.checker import checking
from devrun.opcheck.collectives import expected_of_each_chip
from devrun.reference import CannotJudgeError
from devrun.wire.events import BOARD_VARIABLE

import ttnn

OPS = {
    "all_gather": lambda x, axis: ttnn.all_gather(x, 3, cluster_axis=axis),
    "reduce_scatter": lambda x, axis: ttnn.reduce_scatter(x, dim=3, cluster_axis=axis),
    "all_reduce": lambda x, axis: ttnn.all_reduce(x, cluster_axis=axis),
    "multiply": lambda x, axis: x * x,
}


@pytest.fixture
def mesh(monkeypatch):
    monkeypatch.setenv(BOARD_VARIABLE, "t3k")
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    mesh = ttnn.open_mesh_device(ttnn.MeshShape(2, 4))
    yield mesh
    ttnn.close_mesh_device(mesh)
    ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)


def spread(mesh, values):
    mapper = ttnn.ShardTensorToMesh(mesh, dim=0)
    return ttnn.from_torch(values, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=mapper)


@pytest.fixture
def x(mesh):
    return spread(mesh, torch.randn(8, 1, 32, 128, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("name", OPS)
def test_a_right_op_passes_and_one_that_is_wrong_on_one_chip_is_named_with_that_chip(mesh, x, name, axis):
    def spoil_chip_5(call, proceed):
        values = ttnn.to_torch(proceed(), mesh_composer=ttnn.ConcatMeshToTensor(mesh, dim=0))
        values[5] *= 0.9
        return spread(mesh, values)

    with checking() as tally:
        OPS[name](x, axis)
        assert (tally.judged, tally.wrong, tally.by_golden_function) == (1, 0, 0)
        with hook.listening(spoil_chip_5):
            OPS[name](x, axis)
    assert tally.first_wrong.op == f"ttnn.{name}"
    assert tally.first_wrong.text.startswith("on 1 of the mesh's 8 chips, and most on chip 5: ")


@pytest.mark.parametrize(("keywords", "why"), [({"cluster_axis": 0, "math_op": "max"}, "math_op"), ({}, "both axes")])
def test_an_argument_that_may_change_the_sum_is_not_passed_over(keywords, why):
    with pytest.raises(CannotJudgeError, match=why):
        expected_of_each_chip("ttnn.all_reduce", [], keywords, [None] * 8, (2, 4))
