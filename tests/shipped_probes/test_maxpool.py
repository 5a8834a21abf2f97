"""probes/probe_maxpool.py on each target, and the routes that the pools avoid because real ttnn gets them wrong."""

import pytest

from support import ROOT, devrun, last_rows

PROBE = ROOT / "probes/probe_maxpool.py"
AVOIDED_ROUTES = """
from devrun.ops import FeatureMap, Window, max_pool, unsplit_max_pool
from devrun.probe import Input, Probe, Trial
import ttnn

def setup(device, case):
    if case["case"] == "dilation":
        window = Window(2, 1, dilation=2)
        return Trial(
            [Input((1, 1, 16, 32), layout=ttnn.ROW_MAJOR_LAYOUT)],
            lambda x: unsplit_max_pool(FeatureMap(x, 1, 4, 4, 32), window),
            lambda x: max_pool(x.reshape(4, 4, 32), window).reshape(1, 1, 4, 32),
        )
    shifted = lambda x: ttnn.slice(x, [1, 0], [32, 32])
    return Trial([Input((32, 32), ttnn.float32)], shifted, lambda x: x[1:], bound=1e-5, rtol=1.3e-6)

Probe(lambda args: [{"case": "dilation"}, {"case": "shift"}], setup, device_options={"l1_small_size": 32768}).main()
"""


def passing_rows(target, folder, *flags):
    result = devrun("--target", target, "--", "python", PROBE, *flags, cwd=folder)
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]
    return last_rows(folder)


@pytest.mark.slow
def test_the_model_cases_are_exact_and_can_be_traced_on_the_emulation(tmp_path):
    rows = passing_rows("emu", tmp_path, "--no-time")
    assert [row["kind"] for row in rows] == ["split"] * 6 + ["rows"]
    for row in rows:
        assert (row["max_err_kernel"], row["eager_equal"], row["trace_equal"]) == (0, True, True)


@pytest.mark.dry
def test_the_model_cases_are_legal_and_splitting_saves_l1(tmp_path):
    rows = passing_rows("dry", tmp_path)
    for row in rows[:2]:
        assert row["shape"] == [1, 64, 640, 480]
        assert 0 < row["peak_l1_kernel"] < row["peak_l1_unsplit"] / 3
    assert [row["checks"]["within_budget"]["status"] for row in rows if "l1_budget" in row] == ["pass"] * 3


@pytest.mark.sim
def test_the_small_cases_are_exact_on_the_simulator(tmp_path):
    rows = passing_rows("sim", tmp_path, "--small")
    assert [(row["max_err_kernel"], row["checks"]["second_input"]["status"]) for row in rows] == [(0, "pass")] * 4
    assert all(row["pieces"] > 1 for row in rows if row["kind"] == "split")


@pytest.mark.sim
def test_the_harness_catches_ttnns_own_dilation_and_its_float32_slice_on_the_simulator(tmp_path):
    assert devrun("--target", "sim", "--", "python", "-c", AVOIDED_ROUTES, cwd=tmp_path).returncode == 1
    dilation, shift = last_rows(tmp_path)
    assert dilation["checks"]["bound"]["status"] == shift["checks"]["bound"]["status"] == "fail"
    assert dilation["max_err_kernel"] > 1
    assert 1e-4 < shift["max_err_kernel"] < 1e-2
