"""probes/probe_index.py on each target, and the usual lowering, which the op avoids because it is not exact."""

import runpy

import pytest

from support import ROOT, devrun, last_rows
from support.emulation import ttnn  # noqa: F401

PROBE = ROOT / "probes/probe_index.py"
BY_EMBEDDING = """
from devrun.probe import Input, Probe, Trial, integers
import ttnn

def kernel(index, table):
    return ttnn.embedding(index, ttnn.typecast(table, ttnn.bfloat16), layout=ttnn.ROW_MAJOR_LAYOUT)

def setup(device, case):
    index = Input((1, 8), ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT, integers(0, 4))
    return Trial([index, Input((4, 12), ttnn.float32, values=integers(1024, 2048))], kernel, lambda i, table: table[i])

Probe(lambda args: [{"case": "embedding"}], setup).main()
"""


def passing_rows(target, folder, *flags):
    result = devrun("--target", target, "--", "python", PROBE, *flags, cwd=folder)
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]
    return {row["case"]: row for row in last_rows(folder)}


def assert_exact_and_compiled(rows):
    assert [(row["max_err_kernel"], row["checks"]["torch_equal"]["status"]) for row in rows] == [(0, "pass")] * 7
    assert [row["checks"]["compiled"]["status"] for row in rows if "compiled" in row["checks"]] == ["pass"] * 4


def test_the_bias_has_a_row_for_each_offset_and_three_for_the_class_token():
    offsets = runpy.run_path(str(PROBE))["beit_offsets"](14).view(197, 197)
    assert offsets.unique().tolist() == list(range(732))
    assert [offsets[0, 1], offsets[1, 0], offsets[0, 0]] == [729, 730, 731]
    # The same patch; the first to the last; and the patch below another to it.
    assert [offsets[5, 5], offsets[1, 196], offsets[15, 1]] == [13 * 27 + 13, 0, 14 * 27 + 13]


@pytest.mark.slow
def test_the_model_cases_are_exact_and_can_be_traced_on_the_emulation(tmp_path):
    rows = passing_rows("emu", tmp_path, "--no-time")
    assert_exact_and_compiled(rows.values())
    assert rows["bias-732x12-float32"]["indices"] == [[38809]]
    assert all(row["trace_equal"] for row in rows.values())


@pytest.mark.dry
def test_38809_indices_take_as_many_device_operations_as_3(tmp_path):
    assert [row["device_ops_kernel"] for row in passing_rows("dry", tmp_path).values()] == [1] * 7


@pytest.mark.sim
def test_the_small_cases_are_exact_on_the_simulator(tmp_path):
    assert_exact_and_compiled(passing_rows("sim", tmp_path, "--small").values())


@pytest.mark.slow
def test_the_harness_catches_a_table_that_went_through_bfloat16(tmp_path):
    assert devrun("--target", "emu", "--", "python", "-c", BY_EMBEDDING, cwd=tmp_path).returncode == 1
    (row,) = last_rows(tmp_path)
    assert row["checks"]["bound"]["status"] == "fail"
    assert 1 <= row["max_err_kernel"] <= 4
