"""devrun hunt, with real probes in real processes."""

import json
import signal
import subprocess
import sys

import pytest

from support import ROOT, devrun, finish, last_record, start, wait_until
from support.cards import Host
from support.nights import Site, table

PROBE = """
import os, subprocess, numpy as np
from devrun.probe import Input, Probe, Trial
import ttnn

def hang():
    subprocess.call(os.environ["TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"], shell=True)

def refuse():
    raise RuntimeError("TT_FATAL: not this one")

def setup(device, case):
    with open("ran", "a") as file:
        print(case["h"], case["w"], os.environ.get("TT_VISIBLE_DEVICES"), file=file)
    def kernel(x):
        assert x.dtype == case["dtype"]
        return ttnn.abs(x) if eval(open("bug").read(), globals(), case) else ttnn.neg(x)
    return Trial([Input((case["h"] + 8, case["w"]), case["dtype"])], kernel, np.negative)

space = {"h": range(1, 9), "w": range(1, 49), "dtype": [ttnn.bfloat16, ttnn.float32]}
Probe(lambda args: [], setup, space=space, where=lambda case: case["h"] != 2).main()
"""


def plant(folder, bug):
    (folder / "probe.py").write_text(PROBE)
    (folder / "bug").write_text(bug)


def hunt(folder, *options, probe="probe.py"):
    done = devrun("hunt", probe, "--json", *options, cwd=folder)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout)


def ran(folder):
    return [line.split() for line in (folder / "ran").read_text().splitlines()] if (folder / "ran").exists() else []


def reproduce(folder, failure):
    line = failure["reproduce"].replace("devrun", f"{sys.executable} -m devrun", 1)
    return subprocess.run(line, shell=True, cwd=folder, capture_output=True).returncode


@pytest.mark.slow
def test_it_finds_the_smallest_case_its_rule_and_its_line_and_tries_it_first_next_time(tmp_path):
    plant(tmp_path, "refuse() if h == 7 else w > 16 and w % 8 == 3 and dtype == ttnn.float32")
    status, found = hunt(tmp_path, "--cases", 100)
    (failure,) = found["failures"]
    assert (status, failure["status"], failure["smallest"]) == (1, "fail", {"h": 1, "w": 19, "dtype": "float32"})
    assert failure["rule"] == "fails when w > 16 and w % 8 == 3 and dtype is float32; h does not matter"
    assert (found["tried"], found["refused"]) == (len(ran(tmp_path)), sum(h == "7" for h, *_ in ran(tmp_path)))
    assert found["refused"] > 0 == sum(h == "2" for h, *_ in ran(tmp_path))
    (folder,) = (tmp_path / "logs/runs").iterdir()
    assert len(list(folder.glob("starts/*"))) == 1
    assert all(words in (folder / "report.html").read_text() for words in ("dot failed", "w &gt; 16", "--params"))
    assert "w19" in devrun("triage", cwd=tmp_path).stdout
    assert reproduce(tmp_path, failure) == 1

    plant(tmp_path, "False")
    (tmp_path / "ran").unlink()
    assert (hunt(tmp_path, "--cases", 1)[0], ran(tmp_path)[0][:2]) == (0, ["1", "19"])


@pytest.mark.slow
def test_after_a_hang_it_recovers_and_goes_on_with_several_cards_up_to_its_resets(tmp_path):
    host = Host(tmp_path, cards=2)
    plant(tmp_path, "w > 20 and hang()")
    env = {"PYTHONPATH": ROOT / "lib/devrun/emu/site", "DEVRUN_PYTHON": sys.executable}
    done = host.devrun("hunt", "probe.py", "--json", "--max-resets", 5, env=env)
    (failure,) = json.loads(done.stdout)["failures"]
    assert (done.returncode, failure["status"], failure["smallest"]["w"]) == (1, "hang", 21), done.stderr
    assert {card for *_, card in ran(tmp_path)} == set(host.addresses)
    assert (len(host.journal("reset")), host.states()) == (5, ["healthy"] * 2)


@pytest.mark.slow
def test_it_can_be_stopped_and_resumed_and_runs_no_case_twice(tmp_path):
    plant(tmp_path, "False")
    process = start("hunt", "probe.py", "--for", "1h", cwd=tmp_path)
    wait_until(lambda: len(ran(tmp_path)) > 5)
    process.send_signal(signal.SIGINT)
    assert (finish(process).returncode, last_record(tmp_path)["verdict"]) == (130, "interrupted")
    before = len(ran(tmp_path))
    status, found = hunt(tmp_path, "--resume", "--cases", before + 10)
    assert (status, found["tried"], len(list((tmp_path / "logs/runs").iterdir()))) == (0, before + 10, 1)
    assert len(ran(tmp_path)) <= before + 11  # the one that was stopped has no answer
    assert "another seed" in devrun("hunt", "probe.py", "--resume", "--seed", 1, cwd=tmp_path).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "words"),
    [
        pytest.param(PROBE, "ttnn refused all 3 cases", marks=pytest.mark.slow),
        pytest.param(PROBE.replace("space=space, ", ""), "declares no space", marks=pytest.mark.slow),
        ("print('a plain script')", "it is no probe"),
        ("import no_such_module", "No module named 'no_such_module'"),
    ],
)
def test_a_hunt_that_judged_nothing_exits_2_and_says_why(tmp_path, source, words):
    plant(tmp_path, "refuse()")
    (tmp_path / "probe.py").write_text(source)
    status, found = hunt(tmp_path, "--cases", 3)
    assert (status, found["failures"], words in found["reason"]) == (2, [], True), found["reason"]


@pytest.mark.slow
def test_a_suite_entry_hunts_for_its_time_and_a_mended_find_keeps_its_case(tmp_path):
    site = Site(tmp_path).write(table("probe", path="probe.py", hunt="1s"))
    plant(tmp_path, "w > 2")
    (site.history / "hunts").mkdir(parents=True)
    finds = {"schema": 1, "finds": [[{"h": 1, "w": 3, "dtype": "bfloat16"}]]}
    (site.history / "hunts/probe-hunt.json").write_text(json.dumps(finds))
    site.run(status=1)
    (problem,) = json.loads(devrun("report", "--json", cwd=tmp_path).stdout)["problems"]
    assert ("--params" in problem["reproduce"], "fails when w &gt; 2" in (site.latest / "report.html").read_text()) == (
        1,
        1,
    )
    plant(tmp_path, "False")
    site.run(status=0)
    assert site.statuses() == {"probe-hunt": "pass", "probe/h1-w3-bfloat16": "pass"}


@pytest.mark.slow
@pytest.mark.parametrize("target", ["emu", pytest.param("dry", marks=pytest.mark.dry)])
@pytest.mark.parametrize("probe", ["upk", "maxpool", "conv_weights", "index"])
def test_the_shipped_probes_spaces_hold_no_failure_among_their_first_cases(tmp_path, probe, target):
    status, found = hunt(tmp_path, "--target", target, "--cases", 12, probe=ROOT / f"probes/probe_{probe}.py")
    assert (status, found["refused"]) == (0, 0), found


MODEL = """
import torch, ttnn
device = ttnn.open_device(device_id=0)
a, b = (ttnn.from_torch(x, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device) for x in torch.randn(2, 40, 48))
ttnn.maximum(a, b)
"""
FAULTY_TTNN = """
import sys
from devrun.emu import api
right = api.maximum.function
api.maximum.function = lambda a, b: api.neg.function(a) if a.shape[-1] > 20 else right(a, b)
sys.modules[__name__] = api
"""


@pytest.mark.slow
def test_the_repro_of_a_wrong_op_is_hunted_down_to_its_smallest_shape(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "site").mkdir()
    (tmp_path / "site/ttnn.py").write_text(FAULTY_TTNN)
    host, env = Host(tmp_path), {"PYTHONPATH": tmp_path / "site", "DEVRUN_PYTHON": sys.executable}
    assert host.devrun("--check-ops", "--", "python", "model.py", env=env).returncode == 1
    done = host.devrun("hunt", "logs/latest/repro.py", "--json", "--cases", 1, env=env)
    (failure,) = json.loads(done.stdout)["failures"]
    assert failure["smallest"] == {"input0_dim0": 1, "input0_dim1": 21}


@pytest.mark.sim
@pytest.mark.built_in
def test_the_real_bug_of_a_dilated_pool_is_found_without_being_told(tmp_path):
    probe = ROOT / "docs/examples/probe_pool.py"
    done = devrun("hunt", "--target", "sim", "--cases", 8, "--json", probe, cwd=tmp_path)
    (failure,) = json.loads(done.stdout)["failures"]
    assert failure["rule"].startswith("fails when dilation >= 2;")
    assert failure["smallest"] == {"h": 4, "w": 4, "kernel_size": 2, "stride": 1, "padding": 0, "dilation": 2}
