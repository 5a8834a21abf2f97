import json
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from devrun.report.findings import brief, core_grids, render
from devrun.results.finding import Finding, Kind, Place
from devrun.results.schema import salvage
from devrun.triage.logs import read_text
from devrun.triage.ranking import rank, reset_advised
from devrun.wire.rows import dumps
from support.watcher_text import TIMEOUT


def hang(*places, **fields):
    cores = tuple(Place(*place) for place in places)
    known = {"device": cores[0].device, "core": cores[0][1:], "core_type": "worker", "cores": cores, "grid": (3, 2)}
    return Finding(Kind.HANG, "It waits for tiles.", "Count them.", reset=True, **{**known, **fields})


CAUSE = hang((0, 2, 1), risc="ncrisc", waypoint="NRBW", kernel="ops/reader.cpp")
VICTIMS = hang((0, 0, 0), (0, 1, 0), (1, 0, 0), (2, 0, 0), risc="brisc", waypoint="NSW")
JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.text(max_size=5), st.lists, max_leaves=6)


def test_a_finding_survives_json():
    assert salvage(Finding, json.loads(dumps(VICTIMS))) == VICTIMS


@given(st.dictionaries(st.sampled_from(list(vars(Finding()))), JSON))
def test_any_stored_finding_can_be_shown(data):
    assert render(rank([salvage(Finding, data)] * 2)).startswith("1. ")


def test_accounts_of_one_core_merge_and_fill_each_others_gaps():
    assert rank([replace(CAUSE, waypoint=None, kernel=None), VICTIMS, replace(CAUSE, grid=None)]) == [CAUSE, VICTIMS]


def test_the_same_coordinates_on_another_device_or_grid_are_another_core():
    assert len(rank([CAUSE, hang((1, 2, 1)), hang((0, 2, 1), core_type="ethernet")])) == 3


def test_reset_is_advised_if_any_finding_needs_it():
    harmless = Finding(Kind.COMPILE, "No.")
    assert (reset_advised([harmless]), reset_advised([harmless, CAUSE])) == (False, True)


def test_devices_that_look_alike_share_a_grid():
    first, second = core_grids([CAUSE, VICTIMS, hang((0, 0, 1), core_type="ethernet")])
    assert first == ((0,), ((1, 1, None), (None, None, 0)))
    assert second == ((1, 2), ((1, None, None), (None, None, None)))


def test_render_draws_the_grid_and_keeps_to_the_width():
    text = render([CAUSE, VICTIMS], width=30)
    assert "  0    2  2  .\n  1    .  .  1" in text
    assert max(map(len, text.splitlines())) <= 30
    assert "\x1b" not in text
    assert "\x1b[" in render([CAUSE], colour=True)


def test_brief_says_where_what_and_what_next():
    assert brief(CAUSE).splitlines() == [
        "hang: device 0, core (2,1), NCRISC at NRBW, in ops/reader.cpp",
        "It waits for tiles.",
        "Next: Count them.",
    ]


def test_text_from_a_log_cannot_drive_the_terminal():
    finding = replace(CAUSE, kernel="a\x1b]0;title\x07\x1b[2J\r\n.cpp", evidence="\x9b2J")
    assert not {"\x1b", "\x07", "\r", "\x9b"} & set(render([finding]) + brief(finding))


def test_a_timeout_asks_for_the_watcher_only_if_no_finding_names_the_core():
    (timeout,) = read_text(TIMEOUT)
    overflow = Finding(Kind.STACK_OVERFLOW, "No stack is left.", kernel="ops/reader.cpp")
    assert "--watcher" in rank([timeout, overflow])[-1].next_step
    assert "--watcher" in rank([replace(timeout, case="a"), replace(CAUSE, case="b")])[-1].next_step
    for cause, words in [(CAUSE, "hang above"), (replace(CAUSE, kind=Kind.ASSERT), "fault above")]:
        _, advised = rank([timeout, cause])
        assert (words in advised.next_step, "--watcher" in advised.next_step) == (True, False)
        assert rank([advised]) == [timeout]
