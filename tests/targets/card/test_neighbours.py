"""Programs that only monitor a card, and the wrapper scripts that lock single cards."""

import contextlib
import json
import os
import shlex
import subprocess
import sys

import pytest

from support import DEVRUN, finish
from support.cards import Host
from support.scripts import read_until


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path, cards=2, numbers=[1, 0])


@contextlib.contextmanager
def has_card_open(host, name, *arguments):
    """A Python script of that name, as pip installs tt-smi, that the driver lists on card 0."""
    (host.folder / name).write_text("print('ready', flush=True); input()")
    with subprocess.Popen([sys.executable, host.folder / name, *arguments], stdin=-1, stdout=-1, text=True) as process:
        read_until(process.stdout, "ready")
        host.set_holders(0, process.pid)
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "options"), [("tt-smi", []), ("exporter.py", ["--monitors", "top, exporter.py"])])
def test_a_monitor_holds_up_neither_a_run_nor_its_reset(host, name, options):
    with has_card_open(host, name):
        assert host.devrun(*options, "--lock-timeout", 0, "--", *host.stand_in("hang")).returncode == 124
        card = json.loads(host.devrun("status", "--json", *options).stdout)["cards"][1]
    assert host.story() == ["hang", "reset", "health"]
    assert (card["state"], card["open_in"][0].endswith("a monitor")) == ("healthy", True)


@pytest.mark.parametrize("words", [["train.py", "--token=hunter2"], ["tt-smi", "-r", "0"], ["train.py", "tt-smi"]])
def test_anyone_else_stays_protected_and_is_named_without_arguments(host, words):
    with has_card_open(host, *words) as process:
        result = host.devrun("reset", "--lock-timeout", 0, "--monitors", "exporter.py")
    assert (result.returncode, host.story()) == (125, [])
    assert f"pid {process.pid}" in result.stderr and "--monitors" in result.stderr and "hunter2" not in result.stderr


def test_a_monitor_in_another_container_can_be_named_for_runs_but_resets_must_be_asked_for(host):
    host.set_holders(0, 0)
    assert host.devrun("--monitors", 0, "--device", 0, "--", *host.stand_in("hang")).returncode == 124
    assert host.story() == ["hang"]
    assert host.devrun("reset", "--monitors", 0, "--device", 0).returncode == 0
    assert host.story() == ["hang", "reset", "health"]


def pool_file(host, index, kind="lock"):
    return host.root / f"tmp/tt-device-{index}.{kind}"


def pool_job(host, index, script, **popen):
    """As tt_device_pool.sh: the card's own lock, the host's lock shared, and the card's flag for the whole job."""
    take = f"exec 8>{pool_file(host, index)} 9>{host.wrapper_lock}; flock 8; flock -s 9"
    flag = pool_file(host, index, "dirty")
    return subprocess.Popen(["sh", "-c", f"{take}; touch {flag}; {script} && rm {flag}"], text=True, **popen)


@pytest.mark.slow
def test_a_pool_job_keeps_devrun_off_its_card_which_it_counts_in_address_order(host):
    theirs = pool_job(host, 0, "echo ready; read _", stdin=-1, stdout=-1)
    read_until(theirs.stdout, "ready")
    assert host.states() == ["busy", "healthy"]
    assert host.devrun("--device", "any", "--", *host.stand_in("work")).returncode == 0
    waiting = host.start("--device", host.addresses[0], "--", *host.stand_in("work"))
    assert "tt-device-0.lock" in read_until(waiting.stderr, "waiting")
    theirs.communicate("\n")
    assert finish(waiting).returncode == 0
    assert host.journal() == [("work", host.addresses[1:]), ("work", host.addresses[:1])]


def test_a_run_keeps_the_pool_off_its_card_alone(host):
    run = host.start("--device", host.addresses[1], "--", "sh", "-c", "echo ready; read _", stdin=-1)
    read_until(run.stdout, "ready")
    statuses = [subprocess.call(["flock", "-n", pool_file(host, index), "true"]) for index in (0, 1)]
    finish(run, "\n")
    assert statuses == [0, 1]


def test_the_flag_of_a_killed_pool_job_gets_its_card_reset_and_stays_until_it_is_healthy(host):
    pool_job(host, 1, "false").wait()
    assert host.states() == ["healthy", "dirty"]
    assert host.devrun("--health-cmd", "./helth.sh", "--", "true").returncode == 125
    assert pool_file(host, 1, "dirty").exists()
    assert host.devrun("--", "true").returncode == 0
    assert (host.journal("reset"), pool_file(host, 1, "dirty").exists()) == ([("reset", host.addresses[1:])], False)


def test_a_pool_script_inside_a_run_gets_a_card_though_it_never_keeps_a_lock_open(host):
    script = host.folder / "run_safe_pytest.sh"
    take = "import fcntl; fcntl.flock(0, fcntl.LOCK_EX | fcntl.LOCK_NB)"
    script.write_text(f"until {sys.executable} -S -c '{take}' <{pool_file(host, 0)} 2>/dev/null; do sleep 0.3; done")
    assert host.devrun("-t", 60, "--", "sh", script).returncode == 0


def test_a_run_inside_a_pool_job_neither_waits_for_it_nor_takes_its_flag(host):
    inner = shlex.join([*DEVRUN, "--lock-timeout", "0", "--", *host.stand_in("work")])
    theirs = pool_job(host, 1, inner, cwd=host.folder, env=os.environ | host.env | {"TT_VISIBLE_DEVICES": "1"})
    assert (theirs.wait(), host.journal()) == (0, [("work", host.addresses[1:])])
