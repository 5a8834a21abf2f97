"""Each of the drill's checks can fail."""

import pytest

from devrun.drill import show
from devrun.drill.exercises import EXERCISES
from devrun.drill.judge import Drill, DrillRun, Judged, Result, judge
from devrun.results.record import Run
from devrun.results.schema import build

STARVED = EXERCISES["starved_buffer"]
FINDING = {"kind": "hang", "core": [1, 0], "risc": "brisc", "waypoint": "CWFW", "kernel": "/k/starved_buffer.cpp"}
RECORD = {
    "target": "card",
    "verdict": "hang",
    "findings": [{"kind": "dispatch_timeout", "core": None}, FINDING],
    "python_line": "/d/drill/launch.py:34 in run_kernel",
    "cards": [{"address": "a", "state": "healthy"}],
}


def judged(left=(), after="pass", **changes):
    return judge(
        STARVED,
        DrillRun(build(Run, RECORD | changes, ""), "logs/a", left),
        DrillRun(build(Run, {"verdict": after}, ""), "logs/b", ()),
    )


def test_a_right_report_passes():
    assert judged().result is Result.PASS


@pytest.mark.parametrize(
    ("changes", "check"),
    [
        ({"verdict": "timeout"}, "verdict"),
        ({"findings": [FINDING | {"kind": "assert"}]}, "kind"),
        ({"findings": [FINDING | {"core": [0, 1]}, FINDING]}, "core"),
        ({"findings": [FINDING | {"risc": "ncrisc"}]}, "processor"),
        ({"findings": [FINDING | {"waypoint": "NTW"}]}, "waypoint"),
        ({"findings": [FINDING | {"kernel": "/k/not_starved_buffer.cpp"}]}, "kernel"),
        ({"findings": [FINDING | {"kernel": None}]}, "kernel"),
        ({"python_line": None}, "python_stack"),
        ({"python_line": "/ttnn/decorators.py:334 in __call__"}, "python_stack"),
        ({"left": ["7 (python)"]}, "processes_left"),
        ({"cards": [{"address": "a", "state": "healthy"}, {"address": "a", "state": "dirty"}]}, "card_after_reset"),
        ({"cards": []}, "card_after_reset"),
        ({"after": "unavailable"}, "next_run"),
    ],
)
def test_each_wrong_detail_fails_its_own_check(changes, check):
    drill = Drill("card", [judged(), judged(**changes)], ())
    assert drill.result is Result.FAIL
    assert [name for name, each in show.as_json(drill)["kernels"][1]["checks"].items() if not each["ok"]] == [check]
    assert f"{check.replace('_', ' ')}: expected" in show.as_text(drill)


def test_a_kernel_that_was_not_exercised_is_no_pass():
    assert Drill("card", [judged(), Judged(STARVED, why_not="busy")], ()).result is Result.NOT_EXERCISED
