"""The fixtures, the recorded accuracy, and what dry makes of a test."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from devrun.pytest_plugin.measuring import ComparedPair
from support import devrun, last_rows

HELPERS = """
import numpy as np
def comp_pcc(golden, calculated, pcc=0.99):
    found = np.corrcoef(golden.float().flatten(), calculated.float().flatten())[0, 1]
    return found >= pcc, found
def assert_with_pcc(expected, actual, pcc=0.9999):
    assert expected.shape == actual.shape
    passed, found = comp_pcc(expected, actual, pcc)
    assert passed, found
    return passed, found
"""
TESTS = """
import os, numpy as np, pytest, torch, ttnn
from devrun.probe import Input, Trial
from helpers import assert_with_pcc, comp_pcc

def negated(device, seed=0):
    x = torch.randn(64, 64, generator=torch.Generator().manual_seed(seed)).bfloat16()
    return -x, ttnn.to_torch(ttnn.neg(ttnn.from_torch(x, layout=ttnn.TILE_LAYOUT, device=device)))

def test_right(device):
    expected, actual = negated(device)
    noise = float(os.environ.get("NOISE", 0.014))
    assert_with_pcc(expected, actual + noise * negated(device, 1)[0], pcc=0.99)

def test_one_wrong_tile(device):
    expected, actual = negated(device)
    actual[32:, :32] = 0
    assert_with_pcc(expected, actual, 0.99)

def test_expects_a_difference(device):
    assert not comp_pcc(negated(device)[0], negated(device, 1)[1])[0]

def test_plain_comparison(device):
    assert torch.equal(*negated(device))

def test_wrong_shape(device):
    expected, actual = negated(device)
    assert_with_pcc(expected, actual[:32])

def test_refused_after_a_comparison(device):
    assert_with_pcc(*negated(device))
    x = ttnn.from_torch(torch.ones(32, 64), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)
    ttnn.matmul(x, x)

@pytest.mark.parametrize("device_params", [{"l1_small_size": 4096}], indirect=True, ids=["small"])
def test_reads_nothing(device):
    assert ttnn.get_memory_view(device, ttnn.BufferType.L1_SMALL).total_bytes_per_bank == 4096

def test_trial(check):
    check(Trial([Input((32, 32))], ttnn.neg, np.negative))

def test_wrong_trial(check):
    check(Trial([Input((32, 32))], ttnn.neg, np.abs))

def test_trial_that_must_fail(check):
    with pytest.raises(AssertionError, match="shape"):
        check(Trial([Input((32, 32))], ttnn.neg, lambda x: x[:1]))

@pytest.mark.parametrize("mesh_device", [2, (2, 4)], indirect=True, ids=["two", "eight"])
def test_mesh(mesh_device):
    assert tuple(mesh_device.shape) == (1, 2)
"""
ON_VALUES = {
    "right": "pass", "one_wrong_tile": "fail", "expects_a_difference": "pass", "plain_comparison": "pass",
    "trial": "pass", "wrong_trial": "fail", "trial_that_must_fail": "pass",
}  # fmt: skip
ON_CALLS = {
    "wrong_shape": "fail", "refused_after_a_comparison": "fail", "reads_nothing[small]": "pass",
    "mesh[two]": "pass", "mesh[eight]": "skipped",
}  # fmt: skip


def run(folder, *options, tests=(), env=None):
    (folder / "helpers.py").write_text(HELPERS)
    (folder / "test_m.py").write_text(TESTS + "def test_lacking(device):\n    ttnn.no_such_op\n" * ("-k" in tests))
    done = devrun(*options, "--", "pytest", *tests, cwd=folder, env=env)
    return done, {row["case"].partition("::test_")[2]: row for row in last_rows(folder)}


@pytest.fixture(scope="module")
def on_emu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emu")
    return folder, *run(folder, "--board", "n300", tests=["-k", "test_"])


@pytest.mark.slow
def test_no_outcome_changes_and_the_fixtures_open_what_is_asked_for(on_emu):
    statuses = {name: row["status"] for name, row in on_emu[2].items()}
    assert statuses == ON_VALUES | ON_CALLS | {"lacking": "error"}


def test_a_row_has_the_correlation_and_the_largest_error(on_emu):
    row = on_emu[2]["right"]
    assert (row["pcc"], row["max_err_kernel"]) == (pytest.approx(0.9999, abs=2e-5), pytest.approx(0.055, abs=0.015))


def test_a_failing_comparison_says_where_the_errors_lie_and_keeps_its_map(on_emu):
    folder, done, rows = on_emu
    row = rows["one_wrong_tile"]
    assert "rows 32-63" in row["checks"]["comparison"]["reason"].replace(" to ", "-")
    assert "where the errors lie" in done.stdout
    assert (folder / "logs/latest" / row["artifacts"]["error_map"]).read_bytes().startswith(b"\x89PNG")
    assert "artifacts" not in rows["expects_a_difference"]


def test_check_makes_all_the_checks_of_a_probe(on_emu):
    right, wrong = on_emu[2]["trial"], on_emu[2]["wrong_trial"]
    assert ({check["status"] for check in right["checks"].values()}, right["trace_equal"]) == ({"pass"}, True)
    assert (wrong["checks"]["bound"]["status"], "error_map" in wrong["artifacts"]) == ("fail", True)


def test_an_op_that_emu_lacks_is_one_line_at_the_users_own(on_emu):
    line = TESTS.count("\n") + 2
    assert on_emu[2]["lacking"]["error"].startswith(
        str(on_emu[0]) + "/" + f"test_m.py:{line}: devrun's emulation does not model ttnn.no_such_op"
    )
    assert "def test_lacking" not in on_emu[1].stdout


@pytest.mark.slow
def test_the_gate_sees_a_fall_that_the_tests_own_threshold_lets_through(on_emu, tmp_path):
    (tmp_path / "baseline.jsonl").write_text(json.dumps(on_emu[2]["right"]))
    done, rows = run(tmp_path, "--board", "n300", tests=["test_m.py::test_right"], env={"NOISE": 0.135})
    assert (done.returncode, rows["right"]["pcc"]) == (0, pytest.approx(0.991, abs=5e-4))
    gated = devrun("gate", "logs/latest", "--baseline", "baseline.jsonl", "--json", cwd=tmp_path)
    assert {finding["metric"] for finding in json.loads(gated.stdout)["findings"]} == {"pcc", "max_err_kernel"}


@pytest.mark.dry
def test_on_dry_a_test_that_reaches_its_values_is_legal_and_not_judged(tmp_path):
    _, rows = run(tmp_path, "--target", "dry", "--board", "n300")
    assert {name: row["status"] for name, row in rows.items()} == dict.fromkeys(ON_VALUES, "skipped") | ON_CALLS
    assert rows["right"]["error"].startswith("legal, and not judged")
    assert not any("pcc" in row for row in rows.values())


@pytest.mark.sim
def test_on_sim_the_fixtures_work_for_one_test_after_another(tmp_path):
    done, rows = run(tmp_path, "--target", "sim", tests=["test_m.py::test_plain_comparison", "test_m.py::test_trial"])
    assert (done.returncode, rows["trial"]["checks"]["bound"]) == (0, {"status": "pass"}), done.stdout


@given(st.integers(0, 99), st.sampled_from([3, 1000, 70_000]), st.sampled_from([0, 1e6]), st.floats(0.001, 2))
def test_the_figures_are_numpys(seed, size, offset, noise):
    expected, error = np.random.default_rng(seed).standard_normal((2, size))
    expected, actual = expected + offset, expected + offset + noise * error
    row = ComparedPair.of("comp_pcc", torch.tensor(expected), torch.tensor(actual)).added_to({})
    assert row["pcc"] == pytest.approx(np.corrcoef(expected, actual)[0, 1], abs=1e-9)
    assert row["max_err_kernel"] == abs(actual - expected).max()
