"""--keep-going, and the tt-smi that a test may call."""

import json
import re
import shlex
import signal
import sys

import pytest

from support import devrun, finish, last_record, last_rows, start, wait_until
from support.cards import Host

TESTS = """
import os, subprocess, time, pytest
def note(name):
    with open("ran", "a") as file: print(name, file=file)
def hang():
    subprocess.call(os.environ["TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"], shell=True)
    time.sleep(999)
def wait():
    note("waiting")
    time.sleep(999)
ACTS = dict(ok=lambda: 0, fail=lambda: 1 / 0, abort=os.abort, hang=hang, wait=wait, leave=lambda: os._exit(0))
@pytest.mark.parametrize("act", os.environ["ACTS"].split())
def test_it(act):
    note(act)
    ACTS[act.rstrip("12")]()
"""


def run(folder, acts, *options, pytest_options=(), runner=None):
    (folder / "test_m.py").write_text(TESTS)
    words, env = ["--keep-going", *options, "--", "pytest", *pytest_options], {"ACTS": acts}
    return runner.devrun(*words, env=env) if runner else devrun(*words, cwd=folder, env=env)


def statuses(folder):
    return [(row["act"], row["status"]) for row in last_rows(folder)]


@pytest.mark.slow
def test_the_card_is_recovered_each_test_runs_once_and_the_verdict_is_the_worst(tmp_path):
    host = Host(tmp_path)
    done = run(tmp_path, "ok1 abort fail hang ok2", runner=host)
    assert statuses(tmp_path) == [
        ("ok1", "pass"),
        ("abort", "crash"),
        ("fail", "fail"),
        ("hang", "hang"),
        ("ok2", "pass"),
    ]
    assert (tmp_path / "ran").read_text().split() == ["ok1", "abort", "fail", "hang", "ok2"]
    record = last_record(tmp_path)
    assert (done.returncode, record["verdict"], record["case"]) == (124, "hang", "test_m.py::test_it[hang]")
    assert (host.story(), host.states()) == (["health", "reset", "health"], ["healthy"])
    assert (tmp_path / "logs/latest/evidence/stacks.txt").resolve().parts[-3] == "2"

    told = devrun("triage", cwd=tmp_path).stdout
    problems = json.loads(devrun("report", "--json", cwd=tmp_path).stdout)["problems"]
    for act in ("abort", "fail", "hang"):
        (problem,) = (each for each in problems if each["case"].endswith(f"[{act}]"))
        assert (f"test_it[{act}]" in told, shlex.split(problem["reproduce"])[-1]) == (True, problem["case"])
    assert len(problems) == 3


@pytest.mark.slow
def test_without_a_death_it_is_one_plain_run_and_x_still_stops_it(tmp_path):
    assert run(tmp_path, "fail ok", pytest_options=["-x"]).returncode == 1
    assert (statuses(tmp_path), "starts" in last_record(tmp_path)) == ([("fail", "fail")], False)


@pytest.mark.slow
def test_a_file_that_cannot_be_imported_costs_only_itself_and_is_reported_once(tmp_path):
    (tmp_path / "test_a.py").write_text("import no_such_module")
    assert run(tmp_path, "leave ok").returncode == 1
    assert [row["status"] for row in last_rows(tmp_path)] == ["error", "error", "pass"]


@pytest.mark.slow
def test_the_time_limit_is_for_each_test(tmp_path):
    assert run(tmp_path, "wait ok", "-t", "5").returncode == 124
    assert statuses(tmp_path) == [("wait", "timeout"), ("ok", "pass")]


@pytest.mark.slow
def test_under_xdist_the_tests_that_were_beside_the_hung_one_are_run_again(tmp_path):
    assert run(tmp_path, "hang ok1 fail ok2", pytest_options=["-n2"]).returncode == 124
    assert sorted(statuses(tmp_path)) == [("fail", "fail"), ("hang", "hang"), ("ok1", "pass"), ("ok2", "pass")]


@pytest.mark.slow
def test_a_card_that_cannot_be_recovered_ends_it_and_the_rest_is_not_run(tmp_path):
    host = Host(tmp_path)
    host.set_habit("no-effect")
    (tmp_path / "conftest.py").write_text(f"open({str(host.root / 'hung' / host.addresses[0])!r}, 'w').close()")
    done = run(tmp_path, "hang ok", runner=host)
    assert (done.returncode, statuses(tmp_path), "1 not run" in done.stderr) == (124, [("hang", "hang")], True)


@pytest.mark.slow
def test_ctrl_c_ends_it_and_keeps_what_was_seen(tmp_path):
    (tmp_path / "test_m.py").write_text(TESTS)
    process = start("--keep-going", "--", "pytest", cwd=tmp_path, env={"ACTS": "abort wait ok"})
    wait_until(lambda: (tmp_path / "ran").exists() and "waiting" in (tmp_path / "ran").read_text())
    process.send_signal(signal.SIGINT)
    assert (finish(process).returncode, last_record(tmp_path)["verdict"]) == (130, "crash")
    assert statuses(tmp_path) == [("abort", "crash"), ("wait", "interrupted")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ids", "starts"), [("repr", 3), ("lambda _: os.urandom(4).hex()", 2)], ids=["address", "random"]
)
def test_ids_that_are_new_in_each_process_cannot_keep_it_going_for_ever(tmp_path, ids, starts):
    marker = f"@pytest.mark.parametrize('x', [object(), object(), object()], ids={ids})"
    (tmp_path / "test_m.py").write_text(f"import os, pytest\n{marker}\ndef test_it(x): os.abort()")
    devrun("--keep-going", "--", "pytest", cwd=tmp_path)
    assert len(last_record(tmp_path)["starts"]) == starts


PROBE = """
import os, numpy as np
from devrun.probe import Input, Probe, Trial
import ttnn
def setup(device, case):
    return Trial([Input((32, 32))], (lambda x: os.abort()) if case["case"] == "b" else ttnn.neg, np.negative)
Probe(lambda args: [{"case": name} for name in "abc"], setup).main()
"""


@pytest.mark.slow
def test_a_probe_goes_on_at_its_next_case_and_its_last_word_and_json_are_about_all(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)
    done = devrun("--keep-going", "--", "sh", "-c", "exec python probe.py --small --json rows.json", cwd=tmp_path)
    for rows in (last_rows(tmp_path), json.loads((tmp_path / "rows.json").read_text())):
        assert [(row["case"], row["status"]) for row in rows] == [("a", "pass"), ("b", "crash"), ("c", "pass")]
    assert (done.returncode, done.stdout.splitlines()[-1]) == (134, "FAILED")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "resets"), [(["--target", "emu"], 0), (["--device", "1"], 0), ([], 1)], ids=["no card", "one", "all"]
)
def test_a_test_can_reset_cards_only_if_its_run_holds_them_all(tmp_path, options, resets):
    host = Host(tmp_path, cards=2)
    body = f"os.system('tt-smi -r {host.addresses[0]}'); assert not os.system('tt-smi --version')"
    (tmp_path / "test_m.py").write_text(f"import os\ndef test_it(): {body}")
    assert host.devrun(*options, "--python", sys.executable, "--", "pytest").returncode == 0
    assert len(host.journal("reset")) == resets


TWO_HANGS = """
import pathlib, pytest, torch, ttnn
from devrun.drill import launch

@pytest.mark.parametrize("op", ["first", "second"])
def test_op(device, op):
    pathlib.Path(op).mkdir()
    pathlib.Path(op, "reader.cpp").write_text(f"void kernel_main() {{ cb_wait_front(0, 1); }}  // the {op} op")
    x = ttnn.from_torch(torch.zeros(32, 32).bfloat16(), layout=ttnn.TILE_LAYOUT, device=device)
    exercise = launch.EXERCISES["starved_buffer"]._replace(name=str(pathlib.Path(op, "reader").resolve()))
    ttnn.generic_op([x, x], launch.alone(exercise))
"""


@pytest.mark.sim
@pytest.mark.built_in
def test_each_hang_shows_the_line_of_its_own_kernel_though_their_names_are_alike(tmp_path):
    (tmp_path / "test_ops.py").write_text(TWO_HANGS)
    assert devrun("--target", "sim", "--keep-going", "--stall", 5, "--", "pytest", cwd=tmp_path).returncode == 124
    shown = devrun("triage", cwd=tmp_path).stdout
    assert re.findall(r"// the (\w+) op", shown) == ["first", "second"]
    assert re.findall(r"(?m)^\d\. (\w+)", shown) == ["hang", "hang"]
