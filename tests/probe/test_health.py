import json
import os
import subprocess
import sys
from unittest import mock

import pytest

import support
from devrun.targets.card.boards import MESH_VARIABLE, ONE_CHIP_MESH
from support.real_ttnn import run_script

HEALTH = ["-m", "devrun.probe.health"]


@pytest.mark.sim
def test_a_healthy_simulator_passes(tmp_path):
    result = support.devrun("--target", "sim", "--", "python", *HEALTH, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "healthy: right sums on all 4 worker cores of 1 device" in result.stdout


@pytest.mark.sim
def test_one_wrong_word_on_one_core_fails_and_names_that_core(tmp_path):
    body = """
        from devrun.probe import health
        add = ttnn.add

        def add_with_a_bad_core(*terms, **options):
            total = add(*terms, **options)
            with open("spoil.cpp", "w") as kernel:
                kernel.write(f"void kernel_main() {{ *(volatile uint32_t*){total.buffer_address() + 512} = 0; }}")
            run_kernel("spoil.cpp", core=(1, 0))
            return total

        ttnn.add, ttnn.open_device = add_with_a_bad_core, lambda device_id: device
        sys.exit(health.main())
    """
    result = run_script("sim", tmp_path, body)
    assert result.returncode == 1
    assert "unhealthy: device 0 gave wrong sums on 1 of 4 cores: (1, 0)\n" in result.stderr


@pytest.mark.dry
def test_its_calls_are_legal_on_the_newest_ttnn_and_a_chip_that_computes_nothing_fails(tmp_path):
    result = support.devrun("--target", "dry", "--", "python", *HEALTH, cwd=tmp_path)
    assert result.returncode == 1
    assert "unhealthy: device 0 gave wrong sums on 64 of 64 cores" in result.stderr


@pytest.mark.slow
def test_the_emulation_is_never_judged(tmp_path):
    result = support.devrun("--target", "emu", "--", "python", *HEALTH, cwd=tmp_path)
    assert result.returncode == 125
    assert "no real ttnn" in result.stderr


def bare_python(folder):
    environ = {**os.environ, "PYTHONPATH": f"{folder}{os.pathsep}{support.ROOT / 'lib'}"}
    return subprocess.run([sys.executable, "-S", *HEALTH], env=environ, capture_output=True, text=True)


def test_a_python_without_torch_or_ttnn_does_not_condemn_the_card(tmp_path):
    result = bare_python(tmp_path)
    assert result.returncode == 125
    assert "cannot import ttnn and torch" in result.stderr


def opening_raises(error):
    return f"def GetNumAvailableDevices(): return 1\ndef open_device(device_id): raise {error}"


@pytest.mark.parametrize(
    ("ttnn", "status", "words"),
    [
        ("raise SystemExit(1)", 125, "cannot import"),
        ("", 125, "cannot run with this ttnn"),
        (opening_raises("RuntimeError('brisc build failed. Log: ...')"), 125, "build failed"),
        (opening_raises("RuntimeError('sfpi not found at /a or /b')"), 125, "sfpi not found"),
        (opening_raises("RuntimeError('no huge page mount found')"), 125, "huge page"),
        (opening_raises("RuntimeError('NOC0 appears hung\\nbacktrace:\\n --- sfpi')"), 1, "NOC0 appears hung\n"),
        (opening_raises("RuntimeError('Timed out after waiting 1 ms for ARC to respond')"), 1, "ARC"),
        ("def GetNumAvailableDevices(): return 0", 125, "no device"),
        (opening_raises("RuntimeError('Custom fabric mesh graph descriptor path must be specified')"), 125, "Custom"),
        (opening_raises("RuntimeError('Running UMD requires KMD version 2.0.0 or newer.')"), 125, "KMD"),
        (opening_raises("RuntimeError('Sysmem mapped at unexpected NOC address')"), 125, "Sysmem"),
        (opening_raises("ValueError('something that nobody has seen yet')"), 125, "nobody"),
        (opening_raises("RuntimeError('TIMEOUT: device timeout, potential hang detected')"), 1, "TIMEOUT"),
    ],
)
def test_trouble_with_the_host_is_told_from_trouble_with_the_device(tmp_path, ttnn, status, words):
    (tmp_path / "torch.py").touch()
    (tmp_path / "ttnn.py").write_text(ttnn)
    result = bare_python(tmp_path)
    assert result.returncode == status
    assert words in result.stderr


def mock_of_p150s(folder, count):
    harvesting = {"noc_translation": True, "harvest_mask": 0b11, "eth_harvesting_mask": 288, "pcie_harvesting_mask": 2}
    chips = range(count)
    boards = [[{"board_id": (0x40 << 36) + chip}, {"board_type": "p150"}, {"chips": [chip]}] for chip in chips]
    cluster = {
        "arch": dict.fromkeys(chips, "blackhole"),
        "chips": {},
        "chip_unique_ids": {chip: chip + 1 for chip in chips},
        "ethernet_connections": [],
        "chips_with_mmio": [{chip: chip} for chip in chips],
        "harvesting": dict.fromkeys(chips, harvesting),
        "boards": boards,
    }
    (folder / "cluster.yaml").write_text(json.dumps(cluster))
    return ["env", "-u", "TT_VISIBLE_DEVICES", f"TT_METAL_MOCK_CLUSTER_DESC_PATH={folder}/cluster.yaml"]


@pytest.mark.dry
def test_three_p150_are_not_judged_without_a_mesh_and_each_opens_with_devruns(tmp_path):
    start = ["--target", "dry", "--", *mock_of_p150s(tmp_path, 3)]
    refused = support.devrun(*start, "python", *HEALTH, cwd=tmp_path)
    assert (refused.returncode, "not judged: " in refused.stderr, "CUSTOM" in refused.stderr) == (125, True, True)
    each = "from devrun.probe.health import wrong_cores; print('cores', [wrong_cores(chip)[1] for chip in range(3)])"
    opened = support.devrun(*start, f"{MESH_VARIABLE}={ONE_CHIP_MESH}", "python", "-c", each, cwd=tmp_path)
    assert "cores [110, 110, 110]" in opened.stdout, opened.stderr


N300 = """
arch: {0: wormhole_b0, 1: wormhole_b0}
chips: {0: [0, 0, 0, 0], 1: [1, 0, 0, 0]}
ethernet_connections: [[{chip: 0, chan: 8}, {chip: 1, chan: 0}], [{chip: 0, chan: 9}, {chip: 1, chan: 1}]]
chips_with_mmio: [{0: 0}]
harvesting: {0: {noc_translation: true, harvest_mask: 3}, 1: {noc_translation: true, harvest_mask: 3}}
boards: [[{board_id: 0x0100014000000001}, {board_type: n300}, {chips: [0, 1]}]]
"""


@pytest.mark.dry
@pytest.mark.parametrize(("cluster", "answer"), [(N300, "([0, 1], 2)"), (None, "([], 0)")], ids=["n300", "no cables"])
def test_the_link_tests_calls_are_legal_and_links_that_carry_nothing_fail(tmp_path, cluster, answer):
    start = mock_of_p150s(tmp_path, 2)
    if cluster:
        (tmp_path / "cluster.yaml").write_text(cluster)
    code = "from devrun.probe.health import wrong_receivers; print('answer', wrong_receivers())"
    result = support.devrun("--target", "dry", "--", *start, "python", "-c", code, cwd=tmp_path)
    assert f"answer {answer}" in result.stdout, result.stderr


def mesh_of_two_by_four(gather):
    """Enough of ttnn for the link test. A tensor is a dictionary of torch tensors by place in the mesh."""
    ttnn = mock.MagicMock(IS_EMULATION=False, all_gather=gather, to_torch=lambda copy: copy)
    ttnn.GetNumAvailableDevices.return_value = 8
    ttnn._ttnn.multi_device.SystemMeshDescriptor().local_shape.return_value = (2, 4)
    ttnn.open_mesh_device().get_device_ids.return_value = [4, 0, 2, 6, 5, 1, 3, 7]
    ttnn.get_device_tensors = lambda tensor: list(tensor.values())
    ttnn.from_torch = lambda whole, **_: {
        (row, column): tile
        for row, band in enumerate(whole.split(32, 2))
        for column, tile in enumerate(band.split(32, 3))
    }
    return ttnn


def gather(tensor, dim, cluster_axis):
    import torch

    other = 1 - cluster_axis
    return {at: torch.cat([tensor[each] for each in tensor if each[other] == at[other]], dim) for at in tensor}


def gather_with_one_wrong_word(tensor, dim, cluster_axis):
    gathered = gather(tensor, dim, cluster_axis)
    gathered[1, 2][..., 5, 5] *= cluster_axis == 0
    return gathered


@pytest.mark.slow
@pytest.mark.parametrize(
    ("all_gather", "status", "words"),
    [
        (gather, 0, "healthy: right sums on all 512 worker cores of 8 devices; right data over the links of 8"),
        (gather_with_one_wrong_word, 1, "unhealthy links: wrong data reached 1 of 8 devices: 3\n"),
        (mock.Mock(side_effect=RuntimeError("Fabric Router Sync: Timeout after 9 ms")), 1, "unhealthy links: Fabric"),
        (mock.Mock(side_effect=TypeError("no cluster_axis")), 0, "the links were not tested: no cluster_axis"),
    ],
)
def test_the_links_are_judged_by_the_data_that_each_chip_got(monkeypatch, capsys, all_gather, status, words):
    from devrun.probe import health

    monkeypatch.setitem(sys.modules, "ttnn", mesh_of_two_by_four(all_gather))
    monkeypatch.setattr(health, "wrong_cores", lambda _: ([], 64))
    assert health.main() == status
    assert words in "".join(capsys.readouterr())
