import pytest

import support
from support.real_ttnn import card_users_shell, run_script

pytestmark = pytest.mark.dry


def test_the_variables_of_a_card_user_do_not_change_the_target_and_their_cache_gets_no_placeholder(tmp_path):
    body = """
        grid = device.compute_with_storage_grid_size()
        assert (grid.x, grid.y) == (8, 8)
        product = ttnn.matmul(tile(torch.ones(2048, 1024)), tile(torch.ones(1024, 512)))
        assert ttnn.to_torch(product).shape == (2048, 512)
    """
    shell = card_users_shell(tmp_path) | {"TT_METAL_SIMULATOR": tmp_path}
    result = run_script("dry", tmp_path, body, env=shell)
    assert result.returncode == 0, result.stderr
    assert not any((tmp_path / "kernel-cache").iterdir())


def test_what_does_not_fit_l1_fails_as_on_a_card(tmp_path):
    run_script("dry", tmp_path, "ttnn.to_memory_config(tile(torch.ones(8192, 8192)), ttnn.L1_MEMORY_CONFIG)")
    record = support.last_record(tmp_path)
    assert (record["verdict"], record["findings"][0]["kind"]) == ("fail", "l1_overflow")


def test_a_command_that_turns_the_watcher_on_runs_unchanged(tmp_path):
    script = "import time, ttnn; device = ttnn.open_device(device_id=0); time.sleep(0.5); ttnn.close_device(device)"
    result = support.devrun("--target", "dry", "--", "env", "TT_METAL_WATCHER=2", "python", "-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("board", "described"),
    [("n300", "N300 2 WORMHOLE_B0 8-7"), ("t3k", "T3K 8 WORMHOLE_B0 8-7"), ("p150", "P150 1 BLACKHOLE 11-10")],
)
def test_each_board_is_what_ttnn_takes_it_for_and_its_chips_are_linked(tmp_path, board, described):
    script = """if True:
        import os, torch, ttnn
        chips = ttnn.get_num_devices()
        if chips > 1:
            ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
        workers = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
        mesh = ttnn.open_mesh_device(ttnn.MeshShape(1, chips), dispatch_core_config=workers)
        x = ttnn.from_torch(torch.ones(1, 1, 32, 32).bfloat16(), layout=ttnn.TILE_LAYOUT, device=mesh)
        assert chips == 1 or ttnn.all_gather(x, dim=3).shape[3] == 32 * chips
        kind, grid = ttnn.cluster.get_cluster_type(), mesh.compute_with_storage_grid_size()
        print(os.environ["DEVRUN_CARD_TYPE"], kind.name, chips, mesh.arch().name, grid)
        ttnn.close_mesh_device(mesh)
    """
    result = support.devrun("--target", "dry", "--board", board, "--", "python", "-c", script, cwd=tmp_path)
    assert f"{board} {described}" in result.stdout.splitlines(), result.stderr


def test_a_real_compiler_is_run_and_gets_nothing_from_the_stand_ins_cache(tmp_path):
    """This one claims the very version that the stand-in does, and rejects every kernel."""
    compiler = tmp_path / "opt/tenstorrent/sfpi/compiler/bin/riscv-tt-elf-g++"
    compiler.parent.mkdir(parents=True)
    compiler.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo "riscv-tt-elf-g++ (tenstorrent/sfpi:7.89.0[1050]) 15.1.0"\n'
        'echo "kernel.cpp:3:5: error: expected a semicolon"; exit 1\n'
    )
    compiler.chmod(0o755)
    system = {"DEVRUN_SYSROOT": tmp_path, "DEVRUN_SFPI": ""}
    assert run_script("dry", tmp_path, "ttnn.add(tile(), tile())", "--sfpi", "none", env=system).returncode == 0
    assert support.last_record(tmp_path).get("target_variant") is None
    run_script("dry", tmp_path, "ttnn.add(tile(), tile())", env=system)
    record = support.last_record(tmp_path)
    assert (record["verdict"], record["target_variant"], record["findings"][0]["kind"]) == (
        "fail",
        "compiled",
        "compile",
    )
