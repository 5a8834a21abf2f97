"""Locks, holders, tt-metal's wrappers, other users and nested runs."""

import json
import os
import shlex
import signal
import stat
import subprocess
from pathlib import Path

import psutil
import pytest

from support import DEVRUN, finish, last_record, wait_until
from support.cards import Host
from support.scripts import read_until


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path, cards=2)


def working(host, *options, gate="go"):
    process = host.start(*options, "--", *host.stand_in("work", host.folder / gate))
    read_until(process.stdout, "ready")
    return process


def release(host, *processes, gate="go"):
    (host.folder / gate).touch()
    assert [finish(process).returncode for process in processes] == [0] * len(processes)


def wrapper(host, script, **popen):
    """Like tt-metal's: a descriptor on the lock file, and a blocking flock."""
    return subprocess.Popen(["sh", "-c", f"exec 9>{host.wrapper_lock}; flock 9; {script}"], text=True, **popen)


@pytest.mark.slow
def test_a_second_run_waits_says_for_whom_and_is_not_charged_for_the_wait(host):
    first = working(host)
    second = host.start("-t", 2.5, "--", *host.stand_in("work"))
    assert f"devrun pid {first.pid}" in read_until(second.stderr, "waiting")
    assert host.devrun("--lock-timeout", 2.6, "--", "true").returncode == 125
    status = json.loads(host.devrun("status", "--json").stdout)["cards"][0]
    assert (status["state"], f"devrun pid {first.pid}" in status["held_by"]) == ("busy", True)
    release(host, first, second)
    assert host.story() == ["work", "work"]


def test_runs_on_different_cards_go_side_by_side_and_share_nothing(host):
    script = 'env >"$0"; echo ready; while [ ! -e go ]; do sleep 0.01; done'
    runs = [host.start("--device", "any", "--", "sh", "-c", script, name) for name in "ab"]
    for run in runs:
        read_until(run.stdout, "ready")
    release(host, *runs)
    a, b = (dict(line.partition("=")[::2] for line in (host.folder / name).read_text().splitlines()) for name in "ab")
    assert sorted([a["TT_VISIBLE_DEVICES"], b["TT_VISIBLE_DEVICES"]]) == host.addresses
    for name in ("TT_METAL_LOGS_PATH", "TT_METAL_CACHE", "TT_METAL_INSPECTOR_RPC_SERVER_ADDRESS"):
        assert a[name] != b[name]


def test_a_run_waits_for_whoever_the_driver_lists_and_names_them(host):
    host.set_holders(1, os.getpid(), os.getpid(), 0)
    process = host.start("--", *host.stand_in("work"))
    waiting = read_until(process.stderr, "waiting")
    assert (waiting.count(f"pid {os.getpid()}"), "another container" in waiting) == (1, True)
    assert host.devrun("reset", "--device", 1, "--lock-timeout", 0).returncode == 125
    assert host.story() == []
    host.set_holders(1)
    assert finish(process).returncode == 0


@pytest.mark.slow
def test_a_run_suspended_while_it_waits_keeps_no_card_from_others(host):
    first = working(host, "--device", 1)
    second = host.start("--", *host.stand_in("work"))
    read_until(second.stderr, "waiting")
    second.send_signal(signal.SIGTSTP)
    wait_until(lambda: psutil.Process(second.pid).status() == "stopped")
    status = host.devrun("--device", 0, "--lock-timeout", 0, "--", "true").returncode
    second.send_signal(signal.SIGCONT)
    release(host, first, second)
    assert status == 0


def test_a_signal_while_waiting_leaves_the_holder_alone(host):
    first = working(host)
    second = host.start("--", "true")
    read_until(second.stderr, "waiting")
    second.terminate()
    assert finish(second).returncode == 143
    release(host, first)
    assert (host.story(), host.states()) == (["work"], ["healthy", "healthy"])


@pytest.mark.parametrize(
    ("device", "visible", "expected"),
    [
        ("1", None, [1]),
        ("/dev/tenstorrent/1", None, [1]),
        ("0B:00.0", None, [1]),
        ("1, 0", None, [0, 1]),
        ("ANY", "0b:00", [1]),
        (None, "1", [1]),
        ("7", None, "no card 7"),
        ("0000:0f:00.0", None, "no card 0000:0f:00.0"),
        ("all", None, "did you mean|choose from"),
        ("", None, "empty"),
        ("0; reboot", None, "neither a number"),
        ("0", "1", "may use only"),
        (None, "", "hides every card"),
        (None, "5", "matches none"),
    ],
)
def test_a_run_holds_exactly_the_cards_meant_or_does_not_start(host, device, visible, expected):
    options = [] if device is None else ["--device", device]
    env = {} if visible is None else {"TT_VISIBLE_DEVICES": visible}
    result = host.devrun(*options, "--", *host.stand_in("work"), env=env)
    if isinstance(expected, str):
        assert (result.returncode, host.story()) == (125, [])
        assert any(words in result.stderr for words in expected.split("|"))
    else:
        addresses = [host.addresses[index] for index in expected]
        assert host.journal() == [("work", addresses)]
        assert [card["address"] for card in last_record(host.folder)["cards"]] == addresses


def test_locks_and_marks_are_open_to_every_user_whatever_the_umask(host):
    host.devrun("--", *host.stand_in("hang"), umask=0o077)
    state = host.root / "var/tmp/devrun"
    assert stat.S_IMODE(state.stat().st_mode) == 0o777
    assert {stat.S_IMODE(path.stat().st_mode) for path in [*host.root.glob("tmp/*.lock"), *state.iterdir()]} == {0o666}


def test_a_wrapper_keeps_out_during_a_run_and_is_not_starved_by_the_next(host):
    first = working(host, "--device", 0)
    theirs = wrapper(host, f"echo '[\"wrapper\", []]' >>{host.root}/journal")
    inode = host.wrapper_lock.stat().st_ino
    wait_until(
        lambda: any("->" in line and f":{inode} " in line for line in Path("/proc/locks").read_text().split("\n"))
    )
    second = host.start("--device", 1, "--", *host.stand_in("work"))
    read_until(second.stderr, "wrapper")
    release(host, first, second)
    assert theirs.wait() == 0
    assert host.story() == ["work", "wrapper", "work"]


def test_a_waiting_wrapper_does_not_keep_a_hung_card_from_its_reset(host):
    gated = ["sh", "-c", 'echo ready; read _; exec "$@"', "sh", *host.stand_in("hang")]
    process = host.start("--", *gated, stdin=-1)
    read_until(process.stdout, "ready")
    theirs = wrapper(host, "true")
    wait_until(lambda: "->" in Path("/proc/locks").read_text())
    finish(process, "\n")
    assert (theirs.wait(), host.story()) == (0, ["hang", "reset", "health"])


def test_a_running_wrappers_own_flag_is_left_alone(host):
    theirs = wrapper(
        host, f"touch {host.wrapper_flag}; echo ready; read _; rm {host.wrapper_flag}", stdin=-1, stdout=-1
    )
    read_until(theirs.stdout, "ready")
    process = host.start("--", *host.stand_in("work"))
    read_until(process.stderr, "wrapper")
    theirs.communicate("\n")
    assert (finish(process).returncode, theirs.returncode, host.story()) == (0, 0, ["work"])


@pytest.mark.slow
def test_a_wrappers_flag_marks_every_card_and_stays_until_all_are_recovered(host):
    host.wrapper_flag.touch()
    assert host.states() == ["dirty", "dirty"]
    host.devrun("--device", 0, "--", *host.stand_in("work"))
    host.devrun("--device", 0, "--", *host.stand_in("work"))
    assert (host.states(), host.wrapper_flag.exists()) == (["healthy", "dirty"], True)
    host.devrun("--device", 1, "--", *host.stand_in("work"))
    assert host.journal("reset") == [("reset", [address]) for address in host.addresses]
    assert not host.wrapper_flag.exists()


@pytest.mark.slow
def test_a_wrappers_flag_is_taken_over_only_when_no_run_is_active(host):
    first = working(host, "--device", 0)
    host.wrapper_flag.touch()
    second = host.start("--device", 1, "--", *host.stand_in("work"))
    read_until(second.stderr, "taken over")
    assert host.journal("reset") == []
    release(host, first, second)
    assert host.journal("reset") == [("reset", host.addresses[1:])]


@pytest.mark.slow
def test_devruns_own_flag_does_not_dirty_the_other_cards(host):
    host.set_habit("no-effect")
    host.devrun("--device", 0, "--", *host.stand_in("hang"))
    assert host.wrapper_flag.exists()
    assert host.devrun("--device", 1, "--", *host.stand_in("work")).returncode == 0
    assert [kind for kind, cards in host.journal() if host.addresses[1] in cards] == ["work"]


@pytest.mark.parametrize("take", ["flock 9", "until flock -n 9; do sleep 0.05; done"])
def test_wrapping_a_wrapper_does_not_deadlock_even_with_a_run_queued_behind(host, take):
    script = f"echo ready; read _; exec 9>{host.wrapper_lock}; {take}"
    wrapping = host.start("-t", 60, "--", "sh", "-c", script, stdin=-1)
    read_until(wrapping.stdout, "ready")
    queued = host.start("--", "true")
    read_until(queued.stderr, "waiting")
    assert (finish(wrapping, "\n").returncode, finish(queued).returncode) == (0, 0)


def test_wrappers_are_kept_out_again_once_a_wrapped_one_has_ended(host):
    process = host.start("--", "sh", "-c", f"flock {host.wrapper_lock} echo ready; read _", stdin=-1)
    read_until(process.stdout, "ready")
    inode = f":{host.wrapper_lock.stat().st_ino} "
    wait_until(lambda: any("READ" in line and inode in line for line in Path("/proc/locks").read_text().split("\n")))
    assert finish(process, "\n").returncode == 0


def test_a_containers_wrapper_flag_does_not_mark_the_cards_outside_it(host):
    node = host.root / "dev/tenstorrent/1"
    node.unlink()
    host.wrapper_flag.touch()
    host.devrun("--", "true")
    node.touch()
    assert (host.states(), host.wrapper_flag.exists()) == (["healthy", "healthy"], False)


def test_a_run_inside_a_wrapper_does_not_deadlock(host):
    inner = shlex.join([*DEVRUN, "--lock-timeout", "5", "--", *host.stand_in("work")])
    theirs = wrapper(host, f"touch {host.wrapper_flag}; {inner}", cwd=host.folder, env=os.environ | host.env)
    assert (theirs.wait(), host.story(), host.wrapper_flag.exists()) == (0, ["work"], True)


@pytest.mark.slow
def test_an_inner_run_uses_its_ancestors_cards(host):
    inner = [*DEVRUN, "--lock-timeout", "0"]
    assert host.devrun("--device", 1, "--", *inner, "--", *host.stand_in("work")).returncode == 0
    assert host.devrun("--device", 1, "--", *inner, "--device", "0", "--", *host.stand_in("work")).returncode == 125
    assert host.journal() == [("work", host.addresses[1:])]


@pytest.mark.slow
def test_an_inner_runs_hang_is_reset_once_by_the_outer_run_even_if_the_script_hides_it(host):
    inner = shlex.join([*DEVRUN, "--log-dir", "inner", "--", *host.stand_in("hang")])
    assert host.devrun("--", "sh", "-c", f"{inner} >/dev/null 2>&1; true").returncode == 124
    assert host.story() == ["hang", "reset", "health"]


def test_variables_left_over_from_a_run_do_not_get_round_the_lock(host):
    first = working(host)
    stale = {"DEVRUN_HELD_CARDS": ",".join(host.addresses), "DEVRUN_SUPERVISOR": first.pid}
    assert host.devrun("--lock-timeout", 0, "--", "true", env=stale).returncode == 125
    release(host, first)
