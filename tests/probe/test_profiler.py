"""Device times, from a stand-in for the profiler. test_real_ttnn.py holds its names to the wheel's."""

import os
from types import SimpleNamespace as Bag

import numpy as np
import pytest

from devrun.emu.strict import modelled
from devrun.probe import Baseline, Input, Trial, profiler

import ttnn

SWITCH = "TT_METAL_DEVICE_PROFILER"


class StandIn:
    """Two chips, of which the second takes twice as long. `lose` is how many programs each read leaves out."""

    def __init__(self):
        self.next_number, self.unread, self.latest, self.lose = (1 << 21) - 20, [], [], 0

    def run(self, *nanoseconds):
        for duration in nanoseconds:
            self.unread.append((self.next_number, duration))
            self.next_number += 1

    def read(self, device):
        self.latest, self.unread = self.unread[self.lose :], []

    def data(self):
        def program(chip, number, duration):
            return Bag(
                program_execution_uid=Bag(runtime_id=(number << 10 | chip) % (1 << 31)),
                program_analyses_results={"DEVICE KERNEL DURATION [ns]": Bag(duration=duration * (chip + 1))},
            )

        on = os.environ.get(SWITCH) == "1"
        return {chip: [program(chip, *each) for each in reversed(self.latest)] for chip in range(2 * on)}


def operation(name, body):
    body.__name__ = name
    return modelled(body)


@pytest.fixture
def chips(monkeypatch):
    chips = StandIn()
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(profiler, "has_function", lambda name: True)
    for name, value in {
        "ReadDeviceProfiler": chips.read,
        "get_latest_programs_perf_data": chips.data,
        "_ttnn": Bag(get_device_operation_id=lambda: chips.next_number, graph=ttnn.graph),
    }.items():
        monkeypatch.setattr(ttnn, name, value, raising=False)
    return chips


@pytest.fixture
def trial(chips):
    inner = operation("inner", lambda x: chips.run(1000) or x)
    outer = operation("outer", lambda x: chips.run(2000, 3000) or inner(x))
    view = operation("view", lambda x: x)

    def kernel(x):
        inner(view(outer(inner(x))))
        chips.run(500)
        return ttnn.neg(x)

    old = Baseline(lambda x: ttnn.neg(inner(x)))
    return Trial([Input((32, 32))], kernel, np.negative, baselines={"old": old})


def test_a_row_gets_the_slowest_chips_time_in_all_and_for_each_op(run_probe, trial):
    row = run_probe(trial).row
    assert (row["status"], row["ms_device_kernel"], row["ms_device_old"]) == ("pass", pytest.approx(0.017), 0.002)
    assert {key: times for key, times in row["samples"].items() if key.startswith("ms_device_kernel:")} == {
        "ms_device_kernel:ttnn.inner": [0.004] * 3,
        "ms_device_kernel:ttnn.outer": [0.012] * 3,
        "ms_device_kernel:other": [0.001] * 3,
    }


def test_a_sum_that_lacks_a_program_is_no_time(run_probe, chips, trial):
    chips.lose = 1
    result = run_probe(trial)
    assert (result.status, result.row["ms_device_kernel"]) == (0, None)
    assert result.reasons["device_time"] == "the device profiler has no time for 1 of 6 programs"


@pytest.mark.parametrize("error", [RuntimeError("markers do not match"), TypeError("incompatible arguments")])
def test_a_profiler_that_raises_costs_only_its_times(run_probe, trial, monkeypatch, error):
    def read(device):
        raise error

    monkeypatch.setattr(ttnn, "ReadDeviceProfiler", read)
    result = run_probe(trial)
    assert (result.status, result.row["ms_device_kernel"], result.row["ms_kernel"] > 0) == (0, None, True)
    assert str(error) in result.reasons["device_time"]


@pytest.mark.parametrize("variable", ["TT_METAL_WATCHER", "TT_METAL_DPRINT_CORES", "TT_METAL_STREAMING_PROFILER"])
def test_it_stays_off_beside_what_it_cannot_run_with(run_probe, trial, variable):
    os.environ[variable] = "1"
    assert run_probe(trial).checks["device_time"] == "skipped"
    assert SWITCH not in os.environ


@pytest.mark.parametrize("flag", ["--small", "--no-time", "--no-profiler"])
def test_it_stays_off_unless_its_times_are_wanted(run_probe, trial, flag):
    assert run_probe(trial, flag).row.get("ms_device_kernel") is None
    assert SWITCH not in os.environ
