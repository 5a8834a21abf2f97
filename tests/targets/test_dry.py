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
