"""probes/probe_upk.py, run as its users run it, from a lone copy."""

import json
import shutil
import subprocess
import sys

import pytest

from support import ROOT, devrun

PARAMETERS = {"kind", "in", "out", "c", "max_cores", "terms", "n"}
ERRORS = {"neq_host_model", "max_err_kernel", "max_err_grid", "mean_err_kernel", "mean_err_grid"}
OUTPUT_BYTES = [128 * 128 * 512 * 2, 64 * 64 * 640 * 2, 64 * 64 * 640 * 2]


@pytest.fixture
def folder(tmp_path):
    shutil.copy(ROOT / "probes/probe_upk.py", tmp_path)
    return tmp_path


def rows_of(result):
    assert result.returncode == 0, result.stdout + result.stderr
    *lines, last = result.stdout.splitlines()
    assert last == "ALL OK"
    return [json.loads(line) for line in lines]


def run(target, folder, *flags):
    return rows_of(devrun("--target", target, "--", "python", "probe_upk.py", *flags, cwd=folder))


@pytest.mark.slow
def test_the_small_cases_run_without_devrun_and_say_that_it_is_the_emulation(folder):
    command = [sys.executable, "probe_upk.py", "--small", "--terms", "1", "--json", "new/rows.json"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    rows = rows_of(result)
    assert "using the host emulation, not hardware" in result.stderr
    assert [(row["kind"], row["in"], row["out"], row["c"], row["max_cores"], row["terms"]) for row in rows] == [
        ("upk", [8, 32], [16, 64], 32, 1, 1),
        ("upk", [8, 32], [16, 64], 32, None, 1),
        ("kron", [4, 4], [16, 16], 32, None, 1),
        ("upk", [4, 16], [16, 64], 32, 1, 1),
        ("upk", [4, 16], [16, 64], 64, None, 1),
    ]
    assert json.loads((folder / "new/rows.json").read_text()) == rows


@pytest.mark.slow
def test_the_model_cases_pass_every_check_on_the_emulation(folder):
    rows = run("emu", folder)
    assert [2 * row["n"] for row in rows] == OUTPUT_BYTES
    for row in rows:
        assert row.keys() >= PARAMETERS | ERRORS
        assert [name for name, check in row["checks"].items() if check["status"] != "pass"] == ["device_time"]
        assert row["eager_equal"] is row["trace_equal"] is True
        assert min(row["ms_kernel"], row["ms_grid"]) > 0
        assert row["max_err_kernel"] < row["max_err_grid"]


@pytest.mark.dry
def test_the_model_cases_are_three_device_operations_that_fit_l1(folder):
    for row, output_bytes in zip(run("dry", folder), OUTPUT_BYTES, strict=True):
        assert row["device_ops_kernel"] == row["device_ops_grid"] == 3
        assert row["bytes_moved_kernel"] < 9 * output_bytes
        assert row["peak_l1_grid"] < row["peak_l1_kernel"] <= 1 << 20


@pytest.mark.sim
def test_the_small_cases_round_once_on_the_simulator(folder):
    rows = run("sim", folder, "--small")
    assert len(rows) == 5
    for row in rows:
        assert row["checks"]["bound"]["status"] == row["checks"]["second_input"]["status"] == "pass"
        assert row["neq_host_model"] < row["n"] / 1000
