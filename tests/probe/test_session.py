"""A probe as a program: its flags, its output, its errors and what it tells the supervisor."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.probe import Baseline, Input, Probe, Trial, cases
from devrun.probe.device import Device
from devrun.probe.output import Output
from devrun.probe.runtime import Runtime
from devrun.wire import events
from support import PATIENCE_S, devrun, last_record, last_rows

import ttnn

RIGHT = Trial([Input((32, 32))] * 2, ttnn.maximum, np.maximum)
THREE = [{"k": k} for k in range(3)]
SCRIPT = """
import sys, time
import numpy as np
from devrun.probe import Input, Probe, Trial
import ttnn

def kernel(a, b):
    {kernel}
    return ttnn.maximum(a, b)

def model(a, b):
    {model}
    return np.maximum(a, b)

def setup(device, case):
    return Trial([Input((32, 32))] * 2, kernel if case["k"] else ttnn.maximum, model)

close, ttnn.close_device = ttnn.close_device, lambda device: (close(device), print("closed", file=sys.stderr))
Probe(lambda args: [dict(k=0), dict(k=1)], setup).main()
"""


def script(folder, kernel="", model=""):
    path = folder / "probe_s.py"
    path.write_text(SCRIPT.format(kernel=kernel, model=model))
    return path


def middle_case(**changes):
    return lambda device, case: replace(RIGHT, **changes) if case["k"] == 1 else RIGHT


def fail(error):
    def raising(*_, **__):
        raise error

    return raising


@pytest.fixture
def sent(monkeypatch):
    log = []
    monkeypatch.setattr(events, "send", log.append)
    return log


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ({"kind": "upk", "in": (8, 32), "c": 32, "max_cores": None}, "upk-in8x32-c32"),
        ({"ceil": True, "bias": False, "dtype": ttnn.bfloat8_b, "p": np.int64(-1)}, "ceil-bfloat8_b-p-1"),
        ({"shapes": [[1, 3], None, [2]], "draw": np.maximum}, "shapes1x3,none,2-maximum"),
        ({"case": "--layer 1/[a]*", "c": 1}, "layer_1_a_"),
        ({"_hidden": 1}, "default"),
    ],
)
def test_case_names(case, name):
    assert list(cases.by_name([case])) == [name]


@settings(max_examples=50)
@given(st.text(), st.one_of(st.text(), st.floats(), st.lists(st.integers())))
def test_any_name_is_one_shell_word_that_selects_itself(text, value):
    (name,) = cases.by_name([{"kind": text, "x": value}])
    assert shlex.quote(name) == name
    assert re.match(r"[^-.]", name)
    assert cases.select([name, f"{name}0"], [name], []) == [name]
    assert cases.select([name, f"{name}0"], [], [name]) == [f"{name}0"]


@pytest.mark.parametrize(
    ("declared", "flags", "words"),
    [
        ([], [], "no case was run"),
        (THREE, ["--skip", "*"], "no case was run"),
        (THREE, ["--case", "k0", "--case", "kk2"], "--case kk2 matches no case; did you mean 'k2'?"),
        ([{"k": 1}, {"k": 1}], [], "two cases are named k1"),
        ([{"status": "pass"}], [], "'status' needs another name"),
        ([(1, 2)], [], "a case is a dict"),
    ],
)
def test_a_run_that_shows_nothing_fails_and_says_why(run_probe, declared, flags, words):
    result = run_probe(RIGHT, *flags, cases=declared)
    assert (result.status, result.lines) == (1, ["FAILED"])
    assert words in result.err
    assert "Traceback" not in result.err


def test_a_parameter_named_n_is_not_overwritten_by_the_outputs_size(run_probe):
    result = run_probe(RIGHT, "--no-time", cases=[{"n": 5}])
    assert (result.status, result.row["n"]) == (0, 5)


def test_list_prints_the_selected_names_and_touches_nothing(run_probe, sent, monkeypatch, tmp_path):
    monkeypatch.setattr(ttnn, "open_device", fail(AssertionError()))
    flags = ["--list", "--case", "k[01]", "--case", "k2", "--skip", "k1", "--skip", "gone", "--json", tmp_path / "r"]
    result = run_probe(RIGHT, *flags, cases=THREE)
    assert (result.status, result.lines, list(tmp_path.iterdir())) == (0, ["k0", "k2"], [])
    assert sent == [("k0",), ("k2",)]


def test_a_probes_own_flags_decide_its_cases(run_probe):
    probe = Probe(lambda args: [{"terms": args.terms, "small": args.small}], lambda device, case: RIGHT)
    probe.add_argument("--terms", type=int)
    assert run_probe(probe, "--terms", 3, "--small").row["case"] == "terms3-small"
    assert "did you mean '--terms'?" in run_probe(probe, "--trems=3").err
    assert "must be 1 or more" in run_probe(probe, "--loop", 0).err


def test_a_mistyped_choice_gets_the_nearest_one(run_probe):
    probe = Probe(lambda args: THREE, lambda device, case: RIGHT)
    probe.add_argument("--dtype", choices=["bfloat16", "float32"])
    assert "did you mean 'bfloat16'?" in run_probe(probe, "--dtype", "bflaot16").err


def test_each_line_is_one_write_so_that_merged_streams_keep_their_lines(monkeypatch):
    writes = []
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(f"sys.{name}", SimpleNamespace(isatty=bool, write=writes.append, flush=lambda: None))
    output = Output("p", None)
    output.trouble = "no weights"
    output.finish()
    assert writes == ["p: no weights\n", "FAILED\n"]


def test_device_options_reach_ttnn(run_probe):
    sizes = []
    run_probe(lambda device, case: sizes.append(device.l1_small_size) or RIGHT, device_options={"l1_small_size": 4096})
    assert sizes == [4096]


def test_the_json_file_is_emptied_first_and_holds_the_rows_so_far(run_probe, tmp_path):
    path, seen = tmp_path / "rows.json", []
    path.write_text('[{"status": "pass"}]')
    result = run_probe(
        lambda device, case: seen.append(len(json.loads(path.read_text()))) or RIGHT, "--json", path, cases=THREE
    )
    assert seen == [0, 1, 2]
    assert json.loads(path.read_text()) == result.rows


def test_the_json_file_gets_its_folder_and_replaces_nothing_special(run_probe, tmp_path):
    assert run_probe(RIGHT, "--json", tmp_path / "new/folder/rows.json").status == 0
    os.mkfifo(tmp_path / "pipe")
    result = run_probe(RIGHT, "--json", tmp_path / "pipe")
    assert (result.status, result.rows, (tmp_path / "pipe").is_fifo()) == (1, [], True)
    assert "cannot write it" in run_probe(RIGHT, "--json", tmp_path / "pipe/rows.json").err


@pytest.mark.parametrize(
    ("changes", "statuses"),
    [
        ({"model": np.minimum}, ["pass", "fail", "pass"]),
        ({"model": fail(RuntimeError("from torch"))}, ["pass", "error", "pass"]),
        ({"kernel": fail(ValueError("refused"))}, ["pass", "error", "pass"]),
        ({"kernel": fail(SystemExit(0))}, ["pass", "error", "pass"]),
        ({"kernel": lambda a, b: None}, ["pass", "error", "pass"]),
        ({"kernel": lambda a, b: ttnn.from_device(ttnn.maximum(a, b))}, ["pass", "error", "pass"]),
        ({"release": fail(KeyError())}, ["pass", "error", "pass"]),
        ({"kernel": fail(RuntimeError("TIMEOUT")), "release": fail(KeyError())}, ["pass", "error", "pass"]),
        ({"kernel": lambda a, b: ttnn.matmul(a, ttnn.reshape(b, (1, -1)))}, ["pass", "error", "pass"]),
    ],
)
def test_an_error_or_a_refused_call_costs_one_case(run_probe, changes, statuses):
    result = run_probe(middle_case(**changes), "--no-time", cases=THREE)
    assert [row["status"] for row in result.rows] == statuses
    assert (result.status, result.lines[-1]) == (1, "FAILED")


@pytest.mark.parametrize("call", ["synchronize_device", "to_device", "from_device"])
def test_a_device_that_no_longer_answers_stops_the_other_cases(run_probe, monkeypatch, call):
    def dies(a, b):
        monkeypatch.setattr(ttnn, call, fail(RuntimeError("TIMEOUT")))
        raise RuntimeError("TIMEOUT")

    result = run_probe(middle_case(kernel=dies), "--no-time", cases=THREE)
    assert [row["status"] for row in result.rows] == ["pass", "error", "not_run"]


def test_running_out_of_device_memory_is_an_error_that_names_its_step(run_probe):
    def setup(device, case):
        return replace(RIGHT, inputs=[Input((32, 32), memory_config=ttnn.MemoryConfig(buffer_type=small))] * 2)

    small = ttnn.BufferType.L1_SMALL
    assert re.match(r"in inputs: RuntimeError: .*Out of Memory", run_probe(setup).row["error"], re.DOTALL)


def test_every_case_is_released_however_it_ends(run_probe):
    released = []
    trial = replace(RIGHT, release=lambda: released.append(1))
    trials = [trial, replace(trial, model=np.minimum), replace(trial, kernel=fail(ValueError()))]
    run_probe(lambda device, case: trials[case["k"]], "--no-time", cases=THREE)
    assert len(released) == 3


@pytest.mark.parametrize(("call", "status"), [("open_device", "not_run"), ("close_device", "pass")])
def test_a_device_that_does_not_open_or_close_fails_the_probe(run_probe, monkeypatch, call, status):
    monkeypatch.setattr(ttnn, call, fail(RuntimeError("no answer")))
    result = run_probe(RIGHT, "--no-time")
    monkeypatch.undo()
    ttnn.close_device(ttnn.open_device(device_id=0))
    assert (result.status, result.row["status"]) == (1, status)
    assert "the device failed: RuntimeError: no answer" in result.err


@pytest.mark.parametrize(
    ("variables", "target"),
    [([], "card"), (["TT_METAL_SIMULATOR"], "sim"), (["TT_METAL_MOCK_CLUSTER_DESC_PATH"], "dry")],
)
def test_the_target_is_read_from_ttnn_and_its_variables(monkeypatch, variables, target):
    for name in variables:
        monkeypatch.setenv(name, "somewhere")
    assert Runtime.current() == "emu"
    monkeypatch.setattr(ttnn, "IS_EMULATION", False)
    assert Runtime.current() == target


def test_on_a_card_the_board_is_the_supervisors_name_for_it_or_else_ttnns(monkeypatch):
    cluster = SimpleNamespace(get_cluster_type=lambda: SimpleNamespace(name="P150"))
    monkeypatch.setattr(ttnn, "cluster", cluster, raising=False)
    assert Device(None, Runtime.CARD).board() == "p150"
    assert Device(None, Runtime.SIM).board() is None
    monkeypatch.setenv("DEVRUN_CARD_TYPE", "p150a")
    assert [Device(None, target).board() for target in (Runtime.CARD, Runtime.SIM)] == ["p150a", "p150a"]


def test_the_supervisor_hears_of_every_case_before_its_row_is_printed(run_probe, sent, monkeypatch):
    printed_before = []

    def send(event):
        sent.append(event)
        if isinstance(event, events.CaseEnded):
            printed_before.append(sys.stdout.getvalue().count("\n"))

    monkeypatch.setattr(events, "send", send)
    result = run_probe(RIGHT, "--no-time", "--skip", "k1", cases=THREE)
    story = [event for event in sent if type(event).__name__.startswith(("Probe", "Case"))]
    assert story[1:] == [("k0",), ("k2",), ("k0", {"k": 0}), (result.rows[0],), ("k2", {"k": 2}), (result.rows[1],)]
    assert story[0][:2] == ("probe_x", 0)
    assert printed_before == [0, 1]


def test_device_calls_are_inside_announced_waits_and_host_work_is_outside(run_probe, sent, monkeypatch):
    waiting = {}

    def watched(name, function):
        def call(*arguments, **keywords):
            waits = [event for event in sent if isinstance(event, (events.WaitStarted, events.WaitEnded))]
            waiting.setdefault(name, set()).add(isinstance(waits[-1], events.WaitStarted))
            return function(*arguments, **keywords)

        return call

    blocking = ["open_device", "close_device", "synchronize_device", "to_device", "from_device", "maximum"]
    blocking += ["copy_host_to_device_tensor", "begin_trace_capture", "end_trace_capture", "execute_trace"]
    for name in [*blocking, "from_torch", "to_torch"]:
        monkeypatch.setattr(ttnn, name, watched(name, getattr(ttnn, name)))
    trial = Trial(RIGHT.inputs, ttnn.maximum, watched("model", np.maximum), baselines={"b": Baseline(ttnn.maximum)})
    assert run_probe(trial).status == 0
    assert waiting == {name: {name in blocking} for name in [*blocking, "from_torch", "to_torch", "model"]}


def test_compare_needs_neither_ttnn_nor_torch():
    code = (
        "import sys; from devrun.probe import compare as c; assert c(1, 1); print({'ttnn', 'torch'} & {*sys.modules})"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")


@pytest.mark.slow
def test_ctrl_c_closes_the_device_of_a_probe_run_without_devrun(tmp_path):
    path = script(tmp_path, kernel="print('ready', flush=True); time.sleep(1000)")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    default_int = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([sys.executable, path], **pipes, **default_int) as process:
        try:
            assert json.loads(process.stdout.readline())["target"] == "emu"
            assert process.stdout.readline() == "ready\n"
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=PATIENCE_S)
        finally:
            process.kill()
    assert (process.returncode, out) == (130, "FAILED\n")
    assert "closed" in err
    assert "emulation" in err.splitlines()[0]
    assert "Traceback" not in err


@pytest.mark.slow
def test_a_closed_pipe_ends_a_probe_in_good_order(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, script(tmp_path)], stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 1
    assert "closed" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_kernel_that_hangs_is_a_hang_of_its_case_and_a_slow_model_is_not(tmp_path):
    path = script(tmp_path, kernel="time.sleep(1000)", model="time.sleep(4 * (a.max() > 0))")
    done = devrun("--target", "emu", "--stall", "3", "--", "python", path, "--no-time", cwd=tmp_path)
    assert (done.returncode, last_record(tmp_path)["verdict"]) == (124, "hang")
    assert [(row["case"], row["status"]) for row in last_rows(tmp_path)] == [("k0", "pass"), ("k1", "hang")]


@pytest.mark.slow
def test_a_failing_case_leaves_its_files_in_the_run_folder(tmp_path):
    done = devrun("--target", "emu", "--", "python", script(tmp_path, kernel="b = a"), cwd=tmp_path)
    assert done.returncode == 1
    kept = last_rows(tmp_path)[1]["artifacts"]
    assert [(tmp_path / "logs/latest" / kept[kind]).is_file() for kind in ("error_map", "tensors")] == [True, True]


def test_an_op_that_the_emulation_lacks_is_one_line_at_the_probes_own(run_probe):
    def kernel(x):
        return ttnn.no_such_op(x)

    ran = run_probe(Trial([Input((32, 32))], kernel, abs))
    line = f"{__file__}:{kernel.__code__.co_firstlineno + 1}"
    assert ran.row["error"].startswith(f"in first call: {line}: devrun's emulation does not model ttnn.no_such_op")
    assert "Traceback" not in ran.err
