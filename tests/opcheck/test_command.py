"""--check-ops as its users meet it."""

import json
import shutil
import sys
import textwrap

import pytest

from support import devrun, last_record, last_rows
from support.real_ttnn import PRELUDE, run_script

pytestmark = pytest.mark.slow

# A user's own sitecustomize, which also plants a fault where a copy of the run folder meets it again.
SITE = """
import builtins, os, sys, time
builtins.USERS_SITE = True
def plant(event, arguments):
    ttnn = sys.modules.get("ttnn")
    if event == "open" and hasattr(ttnn, "maximum") and not hasattr(ttnn.maximum, "planted"):
        ttnn.maximum.planted = True
        ttnn.maximum.function = ttnn.minimum.function
        ttnn.subtract.function = lambda *arguments, **keywords: time.sleep(1000)
if "PLANT" in os.environ:
    sys.addaudithook(plant)
"""


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(SITE)
    return {"PYTHONPATH": tmp_path / "site", "PLANT": 1}


def line_of(text, folder, name="script.py"):
    number = next(n for n, line in enumerate((folder / name).read_text().splitlines(), 1) if text in line)
    return f"{folder / name}:{number} in "


def test_a_wrong_op_fails_a_script_that_exits_0_and_is_shown_alone_and_reported(tmp_path, faulty):
    body = """
        assert USERS_SITE
        a, b = tile(torch.randn(32, 64)), tile(torch.randn(32, 64))
        def block(x):
            return ttnn.maximum(x, b, memory_config=ttnn.L1_MEMORY_CONFIG)
        for _ in range(2):
            ttnn.relu(block(a + b))
        trace = ttnn.begin_trace_capture(device)
        a + b
        ttnn.end_trace_capture(device, trace)
    """
    done = run_script("emu", tmp_path, body, "--check-ops", env=faulty)
    run = last_record(tmp_path)
    assert (done.returncode, run["verdict"], run["ops"]) == (1, "fail", {"judged": 6, "not_judged": {"ttnn.add": 1}})
    [finding] = run["findings"]
    assert (finding["kind"], finding["op"], finding["repro"]) == ("wrong_op", "ttnn.maximum", "repro.py")
    assert finding["python_line"] == run["python_line"] == line_of("ttnn.maximum", tmp_path) + "block"
    assert finding["callers"] == [line_of("ttnn.relu", tmp_path) + "<module>"]
    assert "verdict_before_gate" not in run
    assert "--check-ops" in run["reproduce"]
    for words in ("ttnn.maximum(bfloat16[32, 64] tile DRAM, ", "6 judged, 2 wrong", "not judged: ttnn.add (1)"):
        assert words in done.stderr

    copy = shutil.copytree(tmp_path / "logs/latest", tmp_path / "elsewhere/copy")
    shutil.rmtree(tmp_path / "logs")
    again = devrun("--target", "emu", "--", "python", copy / "repro.py", cwd=copy.parent, env=faulty)
    assert again.returncode == 1
    assert "ttnn.maximum at" in again.stderr
    assert devrun("--target", "emu", "--", "python", copy / "repro.py", cwd=copy.parent).returncode == 0

    assert json.loads(devrun("triage", copy, "--json", cwd=tmp_path).stdout)["findings"][0]["op"] == "ttnn.maximum"
    issue = json.loads(devrun("report", copy, "--issue", "--json", cwd=tmp_path).stdout)["text"]
    assert (copy / "repro.py").read_text().strip() in issue
    assert "Bad Outputs" in issue
    report = json.loads(devrun("report", copy, "--json", cwd=tmp_path).stdout)
    assert "Ops that were not judged: ttnn.add (1)." in report["caveats"]
    page = (tmp_path / next(name for name in report["files"] if name.endswith(".html"))).read_text()
    assert [page.count(f'class="dot {kind}"') for kind in ("right", "wrong", "not_judged")] == [4, 2, 1]


def test_a_hang_names_its_op_and_keeps_an_earlier_wrong_one(tmp_path, faulty):
    body = """
        a = ttnn.maximum(tile(torch.randn(32, 96)), tile(torch.randn(32, 96)))
        ttnn.subtract(a, 0.5)
    """
    done = run_script("emu", tmp_path, body, "--check-ops", "--stall", "3", env=faulty)
    hang, wrong = last_record(tmp_path)["findings"]
    assert (done.returncode, hang["kind"], hang["op"]) == (124, "hang", "ttnn.subtract")
    assert "0.5); all earlier work on the device had finished" in done.stderr
    assert hang["arguments"] == "bfloat16[32, 96] tile DRAM, 0.5"
    assert hang["python_line"].startswith(line_of("ttnn.subtract", tmp_path))
    assert "ttnn.maximum(input0, input1)" in (tmp_path / "logs/latest" / wrong["repro"]).read_text()
    assert "ttnn.subtract(input0, 0.5)" in (tmp_path / "logs/latest/repro.py").read_text()
    assert devrun("--target", "emu", "--", "python", "logs/latest/repro.py", cwd=tmp_path).returncode == 0


def test_a_pytest_that_passes_fails_by_an_own_op_and_the_test_is_named(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.devrun]\ncheck-ops = true\ntarget = 'emu'\n")
    (tmp_path / "my_ops.py").write_text(
        "from devrun.opcheck.own import own_op\n@own_op(lambda x: 3 * x)\ndef triple(x):\n    return x + x\n"
    )
    tests = (
        "import my_ops\ndef test_a():\n    tile() + 1.0\ndef test_b():\n    my_ops.triple(tile(torch.ones(32, 32)))\n"
    )
    (tmp_path / "test_model.py").write_text(PRELUDE + tests)
    done = devrun("--", "python", "-m", "pytest", "-q", "test_model.py", cwd=tmp_path)
    [finding] = last_record(tmp_path)["findings"]
    assert (done.returncode, finding["op"], finding["case"]) == (1, "my_ops.triple", "test_model.py::test_b")
    again = devrun("--", "python", tmp_path / "logs/latest/repro.py", cwd=tmp_path)
    assert "my_ops.triple at" in again.stderr


def test_a_model_in_conftest_judges_a_test_and_the_script_that_repeats_its_call(tmp_path):
    model = "import ttnn\nfrom devrun.opcheck.own import model_of\n@model_of(ttnn.relu)\ndef relu(x):\n    return -x\n"
    (tmp_path / "conftest.py").write_text(model)
    (tmp_path / "test_a.py").write_text(PRELUDE + "def test_a():\n    ttnn.relu(tile(torch.ones(32, 32)))\n")
    done = devrun("--target", "emu", "--check-ops", "--", "pytest", "-q", cwd=tmp_path)
    assert (done.returncode, last_record(tmp_path)["ops"]["judged"]) == (1, 1)
    copy = shutil.copytree(tmp_path / "logs/latest", tmp_path / "copy")
    assert "ttnn.relu at" in devrun("--target", "emu", "--", "python", "repro.py", cwd=copy).stderr


PROBE = """
import numpy as np
from devrun.probe import Input, Probe, Trial
import ttnn
KERNELS = {
    "op": lambda a, b: ttnn.relu(ttnn.maximum(a, b)),
    "model": lambda a, b: ttnn.relu(ttnn.minimum(a, b)),
}
def setup(device, case):
    return Trial([Input((32, 32))] * 2, KERNELS[case["wrong"]], lambda a, b: np.maximum(a, b).clip(0))
Probe(lambda args: [{"wrong": name} for name in KERNELS], setup).main()
"""


def test_a_probe_with_wrong_values_is_run_again_op_by_op_without_the_flag(tmp_path, faulty):
    (tmp_path / "probe.py").write_text(PROBE)
    devrun("--target", "emu", "--", "python", "probe.py", "--small", cwd=tmp_path, env=faulty)
    by_op, by_model = (row["checks"]["bound"]["reason"] for row in last_rows(tmp_path))
    assert f"run again op by op, ttnn.maximum at {line_of('ttnn.maximum', tmp_path, 'probe.py')}" in by_op
    assert by_model.endswith("run again op by op, all that were judged are right (2)")
    run = last_record(tmp_path)
    assert "ops" not in run
    assert [(each["op"], each["repro"]) for each in run["findings"]] == [("ttnn.maximum", "repro.py")]
    issue = json.loads(devrun("report", "logs/latest", "--issue", "--json", cwd=tmp_path).stdout)
    assert issue["others"] == [f"probe {last_rows(tmp_path)[1]['case']}"]


@pytest.mark.parametrize("flags", [["--check-ops"], []])
def test_nothing_is_imported_before_ttnn_and_a_run_without_ops_says_so(tmp_path, flags):
    script = "import sys; print([name for name in sys.modules if name.startswith(('devrun', 'torch'))], sys.meta_path)"
    done = devrun("--target", "emu", *flags, "--", sys.executable, "-c", script, cwd=tmp_path)
    assert (done.returncode, done.stdout[:3]) == (0, "[] ")
    assert ("NO OP WAS JUDGED" in done.stderr) == ("sitecustomize" in done.stdout) == bool(flags)


def test_a_value_that_is_neither_on_nor_off_is_refused(tmp_path):
    done = devrun("--check-ops=maybe", "--", "true", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (125, "devrun: error: --check-ops: 'maybe' is neither on nor off\n")


CONFIGURATIONS = """
    from devrun.opcheck.source import SourceWriter
    cores = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(0, 1))])
    shards = ttnn.ShardSpec(cores, [32, 64], ttnn.ShardOrientation.COL_MAJOR)
    for value in (
        ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, shards),
        ttnn.CoreGrid(y=2, x=1),
        ttnn.Conv2dConfig(weights_dtype=ttnn.bfloat8_b, act_block_h_override=32),
        ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
            compute_with_storage_grid_size=(1, 2), in0_block_w=3, out_subblock_h=1, out_subblock_w=1, per_core_M=2,
            per_core_N=1, transpose_mcast=False, fused_activation=None,
        ),
    ):
        text = SourceWriter({}).expression(value)
        assert repr(eval(text)) == repr(value), text
    config = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi2, fp32_dest_acc_en=True)
    made = eval(SourceWriter({}).expression(config))
    assert (made.math_fidelity, made.fp32_dest_acc_en) == (ttnn.MathFidelity.HiFi2, True)
"""


@pytest.mark.dry
def test_on_dry_the_newest_ttnn_is_heard_and_nothing_is_judged(tmp_path):
    done = run_script("dry", tmp_path, textwrap.dedent(CONFIGURATIONS) + "tile() + tile()\n", "--check-ops")
    assert done.returncode == 0, done.stderr
    assert last_record(tmp_path)["ops"] == {"judged": 0, "not_judged": {"ttnn.add": 1}}
    assert "NO OP WAS JUDGED" in done.stderr


@pytest.mark.sim
def test_on_sim_the_really_wrong_dilated_pool_is_named_and_repeated_alone(tmp_path):
    body = """
        torch.manual_seed(0)
        ttnn.close_device(device)
        device = ttnn.open_device(device_id=0, l1_small_size=8192)
        ttnn.sinh(tile(torch.rand(32, 32)) + tile(torch.rand(32, 32)))
        x = ttnn.from_torch(torch.randn(1, 1, 64, 32).bfloat16(), device=device)
        ttnn.max_pool2d(
            x, batch_size=1, input_h=8, input_w=8, channels=32, kernel_size=[3, 3], stride=[1, 1], padding=[1, 1],
            dilation=[2, 2],
        )
        ttnn.close_device(device)
    """
    done = run_script("sim", tmp_path, textwrap.dedent(CONFIGURATIONS) + textwrap.dedent(body), "--check-ops")
    run = last_record(tmp_path)
    assert (done.returncode, run["ops"], run["op_details"]["wrong"]) == (1, {"judged": 3, "not_judged": {}}, 1), (
        done.stderr
    )
    assert run["findings"][0]["op"] == "ttnn.max_pool2d"
    copy = shutil.copytree(tmp_path / "logs/latest", tmp_path / "copy")
    assert devrun("--target", "sim", "--", "python", copy / "repro.py", cwd=tmp_path).returncode == 1
    assert last_record(tmp_path)["findings"][0]["explanation"].endswith(run["findings"][0]["explanation"][-100:])
