"""The examples of the manual, and the harness itself, on real ttnn."""

import json
import os
import shutil

import pytest

from support import ROOT, devrun

EXAMPLES = ROOT / "docs/examples"
VALUE_CHECKS = ["inputs_unchanged", "no_stray_write", "all_written", "bound", "eager_equal", "second_input"]


@pytest.fixture
def traced():
    """Tenstorrent's simulator has traces, and the built-in one has none."""
    return ["trace_equal"] if os.environ.get("DEVRUN_SIMULATOR") else []


def run(target, script, *flags, cwd):
    """Also shows that stdout holds nothing but rows and the last word, whatever the runtime logs."""
    done = devrun("--target", target, "--", "python", script, *flags, cwd=cwd)
    assert done.returncode in (0, 1), done.stderr
    *lines, last = done.stdout.splitlines()
    assert last == ["ALL OK", "FAILED"][done.returncode]
    return [json.loads(line) for line in lines]


def checks_that(status, row):
    return [name for name, check in row["checks"].items() if check["status"] == status]


@pytest.mark.parametrize("name", ["probe_add.py", "negate.cpp"])
def test_the_manual_shows_the_examples_as_they_are(name):
    assert (EXAMPLES / name).read_text() in (ROOT / "docs/writing-a-probe.md").read_text()


@pytest.mark.slow
def test_the_short_example_on_the_emulation(tmp_path):
    (row,) = run("emu", EXAMPLES / "probe_add.py", cwd=tmp_path)
    assert checks_that("pass", row) == ["shape", *VALUE_CHECKS, "no_leak", "trace_equal"]
    assert row["ms_kernel"] > 0


@pytest.mark.dry
def test_on_dry_nothing_about_values_is_called_passed_and_the_footprint_is_counted(tmp_path):
    (row,) = run("dry", EXAMPLES / "probe_add.py", cwd=tmp_path)
    assert (row["target"], row["status"], checks_that("pass", row)) == ("dry", "pass", ["shape", "no_leak"])
    unknown = ["eager_equal", "trace_equal", "neq_host_model", "max_err_kernel", "mean_err_kernel", "ms_kernel"]
    assert [row[key] for key in unknown] == [None] * len(unknown)
    assert (row["device_ops_kernel"], row["bytes_moved_kernel"]) == (1, 3 * 4096 * 512 * 2)
    assert row["peak_l1_kernel"] >= 3 * 2048  # a tile of circular buffer for each tensor


MISTAKES = """
from devrun.probe import Input, Probe, Trial
from devrun.wire import events
import ttnn

kept, waits = [], set()
send, events.send = events.send, lambda event: (waits.add(getattr(event, "what", None)), send(event))
KERNELS = {
    "refused": lambda x: ttnn.matmul(x, x),
    "leak": lambda x: kept.append(ttnn.neg(x)) or ttnn.neg(x),
    "shape": lambda x: ttnn.transpose(x, 0, 1),
    "slice": lambda x: ttnn.slice(x, [0, 0], [32, 32]),
    "matmul": lambda x: ttnn.matmul(x, ttnn.transpose(x, 0, 1)),
}

def setup(device, case):
    model = {"slice": lambda x: x[:, :32], "matmul": lambda x: x @ x.T}.get(case["kind"], lambda x: -x)
    return Trial([Input((32, 128))], KERNELS[case["kind"]], model, metrics={"announced": "ttnn.neg" in waits})

Probe(lambda args: [{"kind": kind} for kind in KERNELS], setup).main()
"""


@pytest.mark.dry
def test_dry_finds_refused_calls_leaks_and_wrong_shapes_in_one_run(tmp_path):
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    refused, leak, shape, sliced, matmul = run("dry", "mistakes.py", cwd=tmp_path)
    assert refused["status"] == "error"
    assert "backtrace" not in refused["error"]
    assert (checks_that("fail", leak), checks_that("fail", shape)) == (["no_leak"], ["shape"])
    assert (sliced["status"], sliced["bytes_moved_kernel"], sliced["announced"]) == ("pass", 2 * 2048, True)
    # Both operations keep their tiles in dataflow buffers, which a capture of a real run leaves out.
    assert matmul["device_ops_kernel"] == 2
    assert matmul["peak_l1_kernel"] >= 3 * 2048


@pytest.mark.dry
def test_on_dry_the_last_words_say_that_no_value_was_checked(tmp_path):
    done = devrun("--target", "dry", "--", "python", EXAMPLES / "probe_add.py", "--small", cwd=tmp_path)
    assert "no value was checked" in [line for line in done.stderr.splitlines() if line.startswith("probe_add: ")][-1]


HOST_WORK = """
import torch
from devrun.probe import Input, Probe, Trial
from devrun.wire import events
import ttnn

waits, send = [], events.send
events.send = lambda event: (isinstance(event, events.WaitStarted) and waits.append(event), send(event))

def announced(call, *arguments, **keywords):
    waits.clear()
    return call(*arguments, **keywords), [wait.what for wait in waits]

def setup(device, case):
    host, converting = announced(ttnn.from_torch, torch.ones(32, 32), dtype=ttnn.bfloat16)
    host, tiling = announced(ttnn.to_layout, host, ttnn.TILE_LAYOUT)
    x, writing = announced(ttnn.to_device, host, device)
    _, reading = announced(ttnn.to_torch, x)
    return Trial([Input((32, 32))], ttnn.neg, lambda x: -x, metrics={"waits": [converting, tiling, writing, reading]})

Probe(lambda args: [{}], setup).main()
"""


@pytest.mark.dry
def test_of_real_ttnn_calls_only_those_on_the_device_are_waits(tmp_path):
    (tmp_path / "host.py").write_text(HOST_WORK)
    (row,) = run("dry", "host.py", cwd=tmp_path)
    assert row["waits"] == [[], [], ["ttnn.to_device"], ["ttnn.from_device"]]


PROFILER = """
from devrun.probe import Check, Input, Probe, Trial, profiler
from devrun.probe.device import Device
from devrun.probe.runtime import Runtime
import ttnn

def kernel(x):
    return ttnn.matmul(ttnn.reshape(x, (1, 32, 32)), x) + x

def as_if_it_were_there(outcome):
    with profiler.operations_called() as called:
        kernel(*outcome.inputs)
    outcome.row["called"] = [[name, len(numbers)] for name, numbers in called]
    try:
        profiler.measure(Device(outcome.inputs[0].device(), Runtime.DRY), kernel, outcome.inputs)
    except profiler.NotProfiled as error:
        outcome.row["refusal"] = str(error)
    native = ttnn._ttnn.profiler
    return (
        profiler.has_function("___tracy_set_thread_name")  # the one that even the wheel's Tracy library has
        and {"program_analyses_results", "program_execution_uid"} <= set(dir(native.ProgramAnalysisData))
        and hasattr(native.ProgramExecutionUID, "runtime_id")
        and hasattr(native.ProgramSingleAnalysisResult, "duration")
    )

checks = {"names": Check(as_if_it_were_there, needs=[])}
Probe(lambda args: [{}], lambda d, c: Trial([Input((32, 32))], kernel, lambda x: x[None], checks=checks)).main()
"""


@pytest.mark.dry
def test_the_wheel_takes_the_profilers_calls_and_has_no_profiler_even_if_asked_for_it(tmp_path):
    (tmp_path / "profiled.py").write_text(PROFILER)
    command = ["env", "TT_METAL_DEVICE_PROFILER=1", "python", "profiled.py"]
    done = devrun("--target", "dry", "--", *command, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    row = json.loads(done.stdout.splitlines()[0])
    assert row["checks"]["device_time"]["reason"].endswith("built without Tracy")
    assert (row["called"], row["device_ops_kernel"]) == ([["ttnn.matmul", 1], ["ttnn.add", 1]], 2)
    assert row["refusal"] == "the device profiler has no time for 2 of 2 programs"


CUSTOM_TILE = """
import numpy as np, torch
from devrun.probe import Input, Probe, Trial
from devrun.probe.runtime import Runtime
import ttnn

lacks = Runtime._lacks
Runtime._lacks = lambda self, need: None if need == "values" else lacks(self, need)  # so that dry poisons too

def kernel(x):
    return ttnn.from_torch(ttnn.to_torch(x), layout=ttnn.TILE_LAYOUT, tile=ttnn.Tile((16, 32)), device=x.device())

Probe(lambda args: [{}], lambda device, case: Trial([Input((48, 64))], kernel, lambda x: x)).main()
"""


@pytest.mark.parametrize(
    ("target", "status"),
    [pytest.param("sim", "pass", marks=pytest.mark.sim), pytest.param("dry", "fail", marks=pytest.mark.dry)],
)
def test_an_output_with_a_custom_tile_is_poisoned_and_guarded(tmp_path, target, status):
    """dry reads zeros, so the values are wrong there. Its ttnn must still accept every call, and reuse addresses."""
    (tmp_path / "tile.py").write_text(CUSTOM_TILE)
    (row,) = run(target, "tile.py", cwd=tmp_path)
    assert (row["status"], row["checks"]["all_written"]["status"]) == (status, "pass")
    assert row["checks"]["no_stray_write"]["status"] == status


@pytest.mark.sim
def test_the_short_example_on_the_simulator(tmp_path, traced):
    rows = run("sim", EXAMPLES / "probe_add.py", "--small", cwd=tmp_path)
    assert [checks_that("pass", row) for row in rows] == [["shape", *VALUE_CHECKS, "no_leak", *traced]] * 2
    assert [(row["target"], row["trace_equal"]) for row in rows] == [("sim", True if traced else None)] * 2


@pytest.mark.sim
def test_the_example_with_its_own_kernel(tmp_path, traced):
    (row,) = run("sim", EXAMPLES / "probe_negate.py", cwd=tmp_path)
    assert checks_that("pass", row) == ["shape", *VALUE_CHECKS, "no_leak", *traced]


@pytest.mark.sim
def test_a_real_kernel_that_misses_its_last_tile_is_caught(tmp_path):
    shutil.copy(EXAMPLES / "probe_negate.py", tmp_path)
    (tmp_path / "negate.cpp").write_text((EXAMPLES / "negate.cpp").read_text().replace("< tiles", "< tiles - 1"))
    (row,) = run("sim", "probe_negate.py", cwd=tmp_path)
    assert checks_that("fail", row)[0] == "all_written"
    assert "1 of 4 tiles: (1, 1)" in row["checks"]["all_written"]["reason"]


@pytest.mark.sim
def test_a_real_kernel_that_writes_one_tile_too_far_is_caught(tmp_path):
    """The fifth tile of four lands in the output's own spare pages, and the thirteenth of twelve after its buffer."""
    cases = '[{"shape": (64, 64)}, {"shape": (96, 128)}]'
    script = (EXAMPLES / "probe_negate.py").read_text().replace('[{"shape": (64, 64)}]', cases)
    (tmp_path / "probe_negate.py").write_text(script)
    (tmp_path / "negate.cpp").write_text((EXAMPLES / "negate.cpp").read_text().replace("< tiles", "<= tiles"))
    rows = run("sim", "probe_negate.py", cwd=tmp_path)
    assert [checks_that("fail", row) for row in rows] == [["no_stray_write"]] * 2
    for row, page, bank in zip(rows, (4, 12), (4, 0), strict=True):
        reason = row["checks"]["no_stray_write"]["reason"]
        assert f"2048 bytes past the end of the output, whose last page is {page - 1}" in reason
        assert f"page {page}, which is in DRAM bank {bank} " in reason
