"""probes/probe_conv_weights.py, run as its users run it."""

import json
import runpy
import sys

import pytest
import torch
from safetensors.torch import save_file

from devrun.errors import UserError
from support import ROOT, devrun
from support.emulation import ttnn  # noqa: F401

PROBE = ROOT / "probes/probe_conv_weights.py"
TIMES = ("ms_kernel", "ms_upload", "ms_host")
VALUE_CHECKS = {"bound", "all_written", "second_input", "upload_equal", "host_shape", "host_values"}
CONV2D_CHECKS = {"conv2d_accepts", "conv2d_values"}


def run(target, folder, *command, status=0):
    result = devrun("--target", target, "-t", "25m", "--", "python", *command, cwd=folder)
    assert result.returncode == status, result.stdout + result.stderr[-4000:]
    return [json.loads(line) for line in result.stdout.splitlines()[:-1]]


def checks_that(status, row):
    return {name for name, check in row["checks"].items() if check["status"] == status}


@pytest.fixture(scope="module")
def probe():
    return runpy.run_path(str(PROBE))


@pytest.fixture
def model_file(tmp_path):
    torch.manual_seed(0)
    tensors = {
        "stem.weight": torch.randn(16, 3, 7, 7),
        "stem.bias": torch.randn(16),
        "block/0 é.weight": torch.randn(64, 256, 1, 1).bfloat16(),
        "half.weight": torch.randn(8, 8, 1, 3).half(),
        "tiny.weight": torch.randn(40, 4, 3, 3) * 2.0 ** torch.linspace(-140, 0, 40).view(-1, 1, 1, 1),
        "norm.weight": torch.ones(16),
        "head.weight": torch.randn(10, 64),
        "attention.mask": torch.ones(1, 1, 4, 4, dtype=torch.bool),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("table", ["SMALL", "MODEL"])
def test_both_tables_cover_every_format_and_sharding_groups_and_three_channels(probe, table):
    cases = [dict(zip(probe["PARAMETERS"], row, strict=True)) for row in probe[table]]
    assert {case["dtype"] for case in cases} == {"bfloat8_b", "bfloat16", "float32"}
    assert {case["sharding"] for case in cases} == {"height", "block", "block_t"}
    assert any(case["groups"] > 1 for case in cases)
    assert any(case["in"] == 3 for case in cases)


def test_a_files_convolutions_become_cases(probe, model_file):
    cases = probe["file_cases"](model_file, "bfloat16")
    assert [(c["case"], c["in"], c["out"], c["kernel"], c["source"], len(c["_values"])) for c in cases] == [
        ("block/0 é", 256, 64, [1, 1], "bfloat16", 1),
        ("half", 8, 8, [1, 3], "float32", 1),
        ("stem", 3, 16, [7, 7], "float32", 2),
        ("tiny", 4, 40, [3, 3], "float32", 1),
    ]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.unlink(), "cannot read .* No such file"),
        (lambda path: (path.unlink(), path.mkdir()), "cannot read .* Is a directory"),
        (lambda path: path.write_bytes(b""), "not a whole safetensors file"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "not a whole safetensors file"),
        (lambda path: torch.save({}, path), "not a whole safetensors file"),
        (lambda path: path.write_text("version https://git-lfs.example/spec/v1\n"), "Git LFS pointer"),
        (lambda path: save_file({"a.weight": torch.ones(2, 2)}, path), "holds no convolution"),
        (lambda path: save_file({"a.weight": torch.ones(2, 2, 1, 1) / 0}, path), "a.weight .* finite"),
        (lambda path: save_file({"a.weight": torch.ones(2, 2, 1, 1).char()}, path), "a.weight .* floating-point"),
        (lambda path: save_file({"a.weight": torch.ones(0, 2, 1, 1)}, path), "a.weight .* empty"),
        (lambda path: save_file({"weight": torch.ones(2, 3, 1, 1), "bias": torch.ones(3)}, path), "has 2 filters"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(probe, model_file, spoil, words):
    spoil(model_file)
    with pytest.raises(UserError, match=words) as error:
        probe["file_cases"](model_file, "bfloat16")
    assert str(model_file) in str(error.value)


def test_a_python_without_safetensors_is_told_so(probe, model_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.torch", None)
    with pytest.raises(UserError, match="needs the package safetensors"):
        probe["file_cases"](model_file, "bfloat16")


@pytest.mark.slow
def test_a_bad_file_fails_the_probe_without_a_traceback(tmp_path):
    result = devrun("--target", "emu", "--", "python", PROBE, "--weights", "missing.safetensors", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "FAILED\n")
    assert "cannot read missing.safetensors" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bfloat8_b", "bfloat16"])
def test_a_file_passes_on_the_emulation(model_file, tmp_path, dtype):
    rows = run("emu", tmp_path, PROBE, "--weights", model_file, "--dtype", dtype, "--no-time")
    assert [(row["status"], row["dtype"]) for row in rows] == [("pass", dtype)] * 4


@pytest.mark.slow
def test_the_model_cases_pass_on_the_emulation_with_the_time_of_each_path(probe, tmp_path):
    rows = run("emu", tmp_path, PROBE)
    assert len(rows) == len(probe["MODEL"])
    for row in rows:
        assert checks_that("pass", row) >= VALUE_CHECKS | {"trace_equal"}
        assert checks_that("skipped", row) - {"no_stray_write"} == {*CONV2D_CHECKS, "device_time"}
        assert all(row[time] > 0 for time in TIMES)
        assert row["neq_host_model"] == 0


@pytest.mark.dry
def test_the_model_cases_have_ttnns_shapes_and_make_no_needless_copy(tmp_path):
    rows = run("dry", tmp_path, PROBE)
    for row in rows:
        assert checks_that("pass", row) >= {"shape", "host_shape", "conv2d_accepts"}
        assert [row[time] for time in TIMES] == [None] * 3
        flatten, gather_both = 1, 2
        assert row["device_ops_kernel"] == flatten + gather_both


@pytest.mark.dry
def test_conv2d_accepts_a_files_weights(model_file, tmp_path):
    rows = run("dry", tmp_path, PROBE, "--weights", model_file)
    assert [checks_that("pass", row) >= {"host_shape", "conv2d_accepts"} for row in rows] == [True] * 4


@pytest.mark.sim
def test_on_the_simulator_the_result_is_the_hosts_and_conv2d_is_right_with_it(probe, tmp_path):
    rows = run("sim", tmp_path, PROBE, "--small")
    assert len(rows) == len(probe["SMALL"])
    for row in rows:
        assert checks_that("pass", row) >= VALUE_CHECKS | CONV2D_CHECKS
        assert row["neq_host_model"] == 0
        # This release's host cuts float32 to bfloat16, where the op rounds.
        assert (row["neq_host"] == 0) == ((row["source"], row["dtype"]) != ("float32", "bfloat16"))


ROW_MAJOR_PERMUTE = """
from devrun.probe import Input, Probe, Trial
import ttnn

def setup(device, case):
    weight = Input((8, 4, 3, 3), dtype=getattr(ttnn, case["dtype"]), layout=ttnn.ROW_MAJOR_LAYOUT)
    return Trial([weight], lambda x: ttnn.permute(x, (2, 3, 1, 0)), lambda x: x.transpose(2, 3, 1, 0))

Probe(lambda args: [{"dtype": "bfloat16"}, {"dtype": "float32"}], setup).main()
"""


@pytest.mark.sim
def test_the_harness_catches_the_row_major_permute_that_changes_float32(tmp_path):
    right, wrong = run("sim", tmp_path, "-c", ROW_MAJOR_PERMUTE, status=1)
    assert right["status"] == "pass"
    assert checks_that("fail", wrong) == {"bound", "second_input"}
    assert 0 < wrong["max_err_kernel"] < 2**-7


# The op and its model agree on a layout that is not ttnn's, so only ttnn itself can tell.
WRONG_LAYOUT = f"""
import runpy
from devrun.ops import conv_weights

def one_shard(conv, sharding, tiled):
    shards, width = right(conv, sharding, tiled)
    return 1, shards * width

right, conv_weights._channel_shards = conv_weights._channel_shards, one_shard
runpy.run_path({str(PROBE)!r}, run_name="__main__")
"""


@pytest.mark.parametrize(
    ("target", "failed"),
    [
        pytest.param("emu", {"host_values"}, marks=pytest.mark.slow),
        pytest.param("sim", {"host_values", "conv2d_values"}, marks=pytest.mark.sim),
    ],
)
def test_a_layout_that_is_wrong_in_op_and_model_alike_is_caught(tmp_path, target, failed):
    (row,) = run(target, tmp_path, "-c", WRONG_LAYOUT, "--small", "--case", "block_t*", status=1)
    assert checks_that("fail", row) == failed


@pytest.mark.dry
def test_the_example_in_the_docs_runs(tmp_path):
    section = (ROOT / "docs/ops.md").read_text().split("## Convolution weights")[1]
    example = section.split("```python\n")[1].split("```")[0]
    result = devrun("--target", "dry", "--", "python", "-c", example, cwd=tmp_path)
    assert result.returncode == 0, result.stderr[-4000:]
