"""What each board looks like from ttnn."""

import os

import pytest

import ttnn

# Chips, architecture, the grid by default and with dispatch on the workers, DRAM banks, L1 of a core.
FACTS = {
    "n150": ((1, 1), "WORMHOLE_B0", (8, 8), (8, 8), 12, 1_393_312),
    "n300": ((2, 1), "WORMHOLE_B0", (8, 8), (8, 7), 12, 1_393_312),
    "t3k": ((2, 4), "WORMHOLE_B0", (8, 8), (8, 7), 12, 1_393_312),
    "p150": ((1, 1), "BLACKHOLE", (11, 10), (11, 10), 8, 1_461_120),
}
MESH, ARCH, GRID, WORKER_GRID, BANKS, L1_BYTES = FACTS[os.environ["DEVRUN_CARD_TYPE"]]


def grid_of(device):
    grid = device.compute_with_storage_grid_size()
    return grid.x, grid.y


def test_one_chip():
    device = ttnn.open_device(device_id=0)
    try:
        assert (device.get_num_devices(), device.arch(), grid_of(device)) == (1, getattr(ttnn.Arch, ARCH), GRID)
        assert ttnn.get_memory_view(device, ttnn.BufferType.DRAM).num_banks == BANKS
        assert ttnn.get_memory_view(device, ttnn.BufferType.L1).total_bytes_per_bank == L1_BYTES
    finally:
        ttnn.close_device(device)


def test_all_chips_with_dispatch_on_the_workers():
    mesh = ttnn.open_mesh_device(dispatch_core_config=ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER))
    try:
        assert (tuple(mesh.shape), grid_of(mesh)) == (MESH, WORKER_GRID)
        assert sorted(mesh.get_device_ids()) == list(range(ttnn.get_num_devices()))
        assert mesh.shape.mesh_size() == mesh.get_num_devices() == MESH[0] * MESH[1]
    finally:
        ttnn.close_mesh_device(mesh)


def test_a_mesh_of_more_chips_than_there_are_is_refused():
    with pytest.raises(RuntimeError, match="devices are available"):
        ttnn.open_mesh_device(ttnn.MeshShape(1, 2 * ttnn.get_num_devices()))
