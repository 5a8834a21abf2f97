"""`cycles_kernel`, from the simulator's clock to the colour of a night."""

import json
import shutil

import pytest

import support
from devrun.gate.rules import Rules
from support.gating import found, judged, row
from support.nights import Site, table

EXAMPLES = support.ROOT / "docs/examples"


@pytest.mark.parametrize("rules", [Rules(), Rules(times=("cycles_*",))], ids=["built in", "the user's rule"])
def test_the_gate_judges_cycles_on_sim_where_it_does_not_judge_milliseconds(rules):
    def findings(cycles):
        past = [row(cycles_kernel=1000, target="sim", seed=0)] * 10
        return found(judged(past, row(ms=9, cycles_kernel=cycles, target="sim", seed=0), rules=rules))

    assert findings(1020) == []
    assert findings(2000) == [("slower", "a", "cycles_kernel")]


def test_cycles_that_depend_on_the_data_are_not_compared_with_another_seeds():
    past = [row(cycles_kernel=1000, target="sim", seed=0)] * 10
    assert found(judged(past, row(cycles_kernel=2000, target="sim", seed=1))) == []


@pytest.mark.sim
def test_a_kernel_that_does_twice_the_work_turns_a_night_red(tmp_path):
    probe = (EXAMPLES / "probe_negate.py").read_text()
    (tmp_path / "probe_negate.py").write_text(probe.replace("(64, 64)", "(32, 32)"))
    kernel = shutil.copy(EXAMPLES / "negate.cpp", tmp_path / "negate.cpp")
    site = Site(tmp_path).write(table("probe", path="probe_negate.py"))

    def night(*options, status):
        site.run("--target", "sim", *options, status=status, env={"DEVRUN_PYTHON": ""})
        return site.night.cases[0].row["cycles_kernel"]

    once = night(status=0)
    assert night("--require-baseline", status=0) == once
    loop = "for (uint32_t tile = 0;"
    kernel.write_text(kernel.read_text().replace(loop, f"for (int pass = 0; pass < 2; ++pass) {loop}"))
    assert 1.7 * once < night(status=1) < 2 * once
    assert site.statuses().popitem()[1] == "pass"
    assert [(problem.kind, problem.metric) for problem in site.problems()] == [("slower", "cycles_kernel")]


PROBE = """
import numpy as np
from devrun.probe import Input, Probe, Trial
import ttnn

def setup(device, case):
    prepared = []

    def prepares_once(x):
        prepared.append(prepared or ttnn.neg(x).shape)
        return ttnn.neg(x)

    kernels = {"twice": lambda x: ttnn.neg(ttnn.abs(x)), "prepares": prepares_once}
    model = (lambda x: -abs(x)) if case["case"] == "twice" else np.negative
    metrics = {"cycles_kernel": 5} if case["case"] == "own" else {}
    return Trial([Input((32, 32))], kernels.get(case["case"], ttnn.neg), model, metrics=metrics)

Probe(lambda args: [{"case": name} for name in ("prepares", "once", "twice", "own")], setup).main()
"""


@pytest.mark.sim
def test_the_count_is_of_one_warm_call_whatever_the_seed_the_flags_and_the_cases_before(tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)

    def counts(*flags):
        done = support.devrun("--target", "sim", "--", "python", "probe.py", *flags, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return {row["case"]: row["cycles_kernel"] for row in map(json.loads, done.stdout.splitlines()[:-1])}

    first = counts()
    same = pytest.approx(first["once"], abs=20)  # the idle firmware may be anywhere in its loop
    assert (first["prepares"], first["own"]) == (same, 5)
    assert first["twice"] == pytest.approx(2 * first["once"], rel=0.1)
    assert counts("--case", "once", "--seed", "7", "--no-time", "--loop", "3") == {"once": same}
