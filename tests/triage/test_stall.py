import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun.triage.stall import StallTracker
from support.watcher_text import SERVICES, START, dump, log, record, where

STARVED = record(2, 1, "CWFW,W,W,W,W")
THE_HANG = [("hang", 0, (2, 1), "brisc", "CWFW", "ops/shift/writer.cpp")]


def follow(states, tracker=None, start=0):
    """Feed one dump a second."""
    tracker = tracker or StallTracker()
    for now, state in enumerate(states, start):
        tracker.feed(dump(now + 1, state).encode(), now)
    return tracker


def test_a_core_is_stuck_once_dumps_span_the_stall_time_and_no_sooner():
    tracker = follow([STARVED + SERVICES] * 5)
    assert tracker.stuck(5) == []
    follow([STARVED + SERVICES], tracker, start=5)
    assert list(map(where, tracker.stuck(5))) == THE_HANG


def test_one_dump_proves_nothing_but_names_the_suspects():
    tracker = follow([STARVED])
    assert tracker.stuck(0) == []
    assert list(map(where, tracker.suspects())) == THE_HANG


@pytest.mark.parametrize(
    "state",
    [
        pytest.param(lambda n: record(2, 1, "CWFW,W,W,W,W", program=n), id="a long run of short operations"),
        pytest.param(lambda n: record(2, 1, "CWFW,W,W,W,W" if n % 4 else "CWFD,W,W,W,W"), id="a slow operation"),
        pytest.param(lambda n: SERVICES + record(2, 1), id="dispatch and fabric kernels"),
        pytest.param(lambda n: record(2, 1, "R,R,R,R,R", launch="D0D"), id="a preloaded program"),
        pytest.param(lambda n: record(2, 1, launch="D0G"), id="a launch that has no work for the core"),
        pytest.param(
            lambda n: STARVED + (record(3, 1) if n % 3 else record(3, 1, "K,W,W,W,W")), id="a trace that is replayed"
        ),
    ],
)
def test_not_a_hang(state):
    tracker = StallTracker()
    for now in range(20):
        assert follow([state(now)], tracker, start=now).stuck(5) == []


def test_a_user_kernel_launched_by_the_host_counts():
    assert list(map(where, follow([record(2, 1, "CWFW,W,W,W,W", launch="H0G")] * 7).stuck(5))) == THE_HANG


def test_a_stuck_core_counts_while_a_neighbour_polls():
    states = [STARVED + record(3, 1, "NRBW,W,W,W,W" if n % 2 else "NRBD,W,W,W,W") for n in range(7)]
    assert list(map(where, follow(states).stuck(5))) == THE_HANG


def test_unfinished_dumps_pass_no_time():
    tracker = follow([STARVED])
    for now in range(1, 20):
        tracker.feed(dump(now + 1, STARVED, complete=False).encode(), now)
    assert tracker.stuck(5) == []


def test_a_log_read_all_at_once_passes_no_time():
    tracker = StallTracker()
    tracker.feed(log(*[STARVED] * 60).encode(), 100)
    assert tracker.stuck(5) == []


@pytest.mark.parametrize(
    "between", [START, "At 9.0s detach device 0\n", "At 9.0s attach device 0\n", "Device 0 wor" + START]
)
def test_a_new_attach_starts_the_clocks_again(between):
    tracker = follow([STARVED] * 5)
    tracker.feed(between.encode(), 4.5)
    assert tracker.suspects() == []
    assert follow([STARVED] * 5, tracker, start=5).stuck(5) == []


def test_closing_another_device_changes_nothing():
    tracker = follow([STARVED] * 5)
    tracker.feed(b"At 9.0s detach device 1\n", 4.5)
    assert follow([STARVED], tracker, start=5).stuck(5)


def test_restart_forgets_the_clocks():
    tracker = follow([STARVED] * 9)
    tracker.restart()
    assert tracker.stuck(5) == []
    assert follow([STARVED] * 5, tracker, start=9).stuck(5) == []
    assert follow([STARVED], tracker, start=14).stuck(5)


def test_progress_is_a_change_on_a_user_core_even_if_it_is_never_seen_running():
    assert StallTracker().last_progress is None
    states = [record(0, 0, program=min(n, 3)) + SERVICES.replace("HQW", "PSW" if n % 2 else "HQW") for n in range(9)]
    assert follow(states).last_progress == 3


@given(st.integers(1, 700))
def test_where_reads_are_cut_changes_nothing(size):
    tracker = StallTracker()
    for now in range(3):
        data = dump(now, STARVED, SERVICES).encode()
        for start in range(0, len(data), size):
            tracker.feed(data[start : start + size], now)
    assert list(map(where, tracker.stuck(2))) == THE_HANG
