"""KILL at every step, processes that will not die, and a crowd of runs."""

import contextlib
import os
import random
import signal

import psutil
import pytest

from devrun.results.folder import read_run
from devrun.supervise import tree
from support import DEVRUN, alive, finish, wait_until
from support.cards import Host
from support.scripts import await_ready, processes_in, python, read_until


def assert_all_is_well(host):
    wait_until(lambda: not processes_in(host.folder))
    assert host.devrun("--", *host.stand_in("work")).returncode == 0
    assert host.journal("overlap", "started on a hung card") == []
    assert set(host.states()) == {"healthy"}
    assert not host.wrapper_flag.exists()
    for folder in (host.folder / "logs/runs").iterdir():
        assert read_run(folder).started


@pytest.mark.slow
@pytest.mark.parametrize("step", ["command", "evidence", "hold", "grace", "reset", "health"])
def test_kill_at_any_step_leaves_no_process_and_no_unchecked_card(tmp_path, step):
    host, paused = Host(tmp_path), tmp_path / "sysroot/paused"
    if step == "evidence":
        host.add_program("tt-triage", f"touch {paused}; exec sleep 999")
    stubborn = ["sh", "-c", f'trap "touch {paused}" TERM; "$@" & while :; do sleep 0.01; done', "sh"]
    command = [*stubborn * (step == "grace"), *host.stand_in("hang")]
    process = host.start("--hold", 999 * (step == "hold"), "--grace", 1, "--", *command, env={"PAUSE_IN": step})
    read_until(process.stderr, "holding") if step == "hold" else wait_until(paused.exists)
    process.kill()
    finish(process)
    wait_until(lambda: not processes_in(tmp_path))
    assert (host.states(), host.wrapper_flag.exists()) == (["dirty"], True)
    assert_all_is_well(host)


@pytest.mark.slow
def test_kill_at_random_moments_leaves_no_process_and_no_unchecked_card(tmp_path):
    host, moments = Host(tmp_path), random.Random(1)
    for _ in range(25):
        runs = len(list(tmp_path.glob("logs/runs/*/run.json")))
        process = host.start("--", *host.stand_in("hang"))
        wait_until(lambda: len(list(tmp_path.glob("logs/runs/*/run.json"))) > runs)  # noqa: B023
        psutil.wait_procs([psutil.Process(process.pid)], timeout=moments.expovariate(1 / 0.15))
        process.kill()
        finish(process)
    assert_all_is_well(host)


def test_after_kill_the_guardian_keeps_the_card_until_the_tree_has_ended(tmp_path):
    host = Host(tmp_path)
    command = python("signal.signal(signal.SIGTERM, signal.SIG_IGN); ready(); wait_for_file('go')")
    killed = host.start("--grace", 600, "--", *command)
    await_ready(killed)
    killed.kill()
    following = host.start("--", *host.stand_in("work"))
    read_until(following.stderr, "waiting")
    assert host.story() == []
    (tmp_path / "go").touch()
    assert finish(following).returncode == 0
    assert host.story() == ["health", "work"]


# Stands for a process under sudo or in a frozen cgroup: neither can be staged without being root.
UNKILLABLE = """
import sys, psutil
from devrun.supervise import tree
def refuse(self, number):
    raise psutil.AccessDenied(self.pid)
psutil.Process.send_signal, tree.KILL_WAIT_S = refuse, 0.2
import devrun.__main__
"""


@pytest.mark.slow
def test_survivors_are_named_in_bounded_time_and_keep_the_card_out_of_use(tmp_path):
    host = Host(tmp_path)
    arguments = [DEVRUN[0], "-c", UNKILLABLE, "--grace", "0.1", "--", *python("ready(); forever()")]
    process = psutil.Popen(arguments, cwd=tmp_path, env=os.environ | host.env, stdout=-1, stderr=-1, text=True)
    [pid] = await_ready(process)
    survivor = psutil.Process(pid)
    try:
        process.terminate()
        assert f"pid {pid}" in process.communicate()[1]
        assert alive(pid)
        refused = host.devrun("--", *host.stand_in("work"))
        assert (refused.returncode, f"pid {pid}" in refused.stderr, host.story()) == (125, True, [])
        assert " -c " not in host.mark_file().read_text()
    finally:
        tree.send([survivor], signal.SIGKILL)
    assert_all_is_well(host)
    assert host.story() == ["health", "work"]


@pytest.mark.slow
@pytest.mark.parametrize("board", ["n150", "n300", "p300c"])
def test_fifty_contending_runs_with_hangs_never_overlap(tmp_path, board):
    host, dice = Host(tmp_path, cards=4, board=board), random.Random(0)
    kinds = dice.choices(["work", "hang", "break-and-crash"], weights=[7, 2, 1], k=50)
    choices = [[], *(["--device", device] for device in ("0", "1", "2", "any", "any", "0,2", "2,1"))]
    with contextlib.ExitStack() as stack:
        runs = [stack.enter_context(host.start(*dice.choice(choices), "--", *host.stand_in(kind))) for kind in kinds]
        statuses = [finish(run).returncode for run in runs]
    assert statuses == [{"work": 0, "hang": 124, "break-and-crash": 137}[kind] for kind in kinds]
    assert_all_is_well(host)
