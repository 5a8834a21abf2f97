"""Dirty marks, resets, health checks and quarantine."""

import json
import shutil
import signal
import socket
import sys

import pytest

from support import finish, last_record, wait_until
from support.cards import Host
from support.scripts import processes_in, python, read_until


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def say(text, status=0):
    return ["sh", "-c", f'echo "$0"; exit {status}', text]


def test_a_hang_ends_with_a_reset_a_health_check_and_a_healthy_card(host):
    result = host.devrun("--", *host.stand_in("hang"))
    assert result.returncode == 124
    assert host.story() == ["hang", "reset", "health"]
    assert last_record(host.folder)["cards"] == [
        {
            "address": "0000:0a:00.0",
            "number": 0,
            "board": "n150",
            "clock_mhz": 1000,
            "firmware": "19.2.0.0",
            "state": "healthy",
        }
    ]
    assert "0000:0a:00.0 is healthy" in result.stderr
    assert not host.wrapper_flag.exists()


@pytest.mark.parametrize(
    ("command", "options", "story"),
    [
        (["true"], [], []),
        (["sh", "-c", "exit 134"], [], []),
        (say("Out of Memory: Not enough space to allocate 9 B L1 buffer across 64 banks", 1), [], []),
        (["sh", "-c", "kill -SEGV $$"], [], ["health"]),
        (["sleep", "99"], ["-t", 0.2], ["health"]),
        (say("Read 0xffffffff over PCIe ID 0: the board should be reset.", 1), [], ["health"]),
        (say("Watcher detected NOC error and stopped device:", 1), [], ["health"]),
        (say("Watcher detected NOC error and stopped device:", 0), [], []),
        (["sh", "-c", "echo Watcher detected NOC error and stopped device:; kill -ABRT $$"], [], ["reset", "health"]),
    ],
    ids=["pass", "failure", "out of L1", "crash", "timeout", "advised", "words and a failure", "words alone", "fault"],
)
def test_a_run_costs_only_the_recovery_that_it_calls_for(host, command, options, story):
    host.devrun(*options, "--", *command)
    assert host.story() == story
    assert host.states() == ["healthy"]


def test_the_command_is_told_the_type_of_its_cards(host):
    assert host.devrun("--", "printenv", "DEVRUN_CARD_TYPE").stdout == "n150\n"


def test_a_crash_that_broke_the_card_is_found_by_the_health_check(host):
    assert host.devrun("--", *host.stand_in("break-and-crash")).returncode == 137
    assert host.story() == ["crash", "health", "reset", "health"]


@pytest.mark.slow
def test_a_crashed_xdist_worker_calls_for_a_health_check(host):
    (host.folder / "test_job.py").write_text("import os\ndef test_dies():\n    os.kill(os.getpid(), 9)")
    assert host.devrun("--", sys.executable, "-m", "pytest", "-n1", "--max-worker-restart=0").returncode == 1
    assert host.story() == ["health"]


def test_the_health_check_of_a_hung_card_has_a_dispatch_timeout(host):
    host.devrun("--health-cmd", "echo $TT_METAL_OPERATION_TIMEOUT_SECONDS >limit", "--", "sh", "-c", "kill -9 $$")
    assert float((host.folder / "limit").read_text()) > 0


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["fails-quietly", "no-effect", pytest.param("never-returns", marks=pytest.mark.slow)])
def test_two_failed_recoveries_quarantine_the_card_until_a_reset_succeeds(host, habit):
    host.set_habit(habit)
    limit = ["--recovery-timeout", 2] if habit == "never-returns" else []
    assert host.devrun(*limit, "--", *host.stand_in("hang")).returncode == 124
    assert (len(host.journal("reset")), host.states(), host.wrapper_flag.exists()) == (2, ["quarantined"], True)

    refused = host.devrun("--", *host.stand_in("work"))
    assert (refused.returncode, last_record(host.folder)["verdict"]) == (125, "unavailable")
    assert "dispatch timeout" in refused.stderr
    assert (host.journal("work"), len(host.journal("reset"))) == ([], 2)

    assert host.devrun("reset", *limit).returncode == 1
    assert host.states() == ["quarantined"]
    host.set_habit("works")
    assert json.loads(host.devrun("reset", "--json").stdout)["healthy"] is True
    assert not host.wrapper_flag.exists()
    assert host.devrun("--", *host.stand_in("work")).returncode == 0
    assert processes_in(host.folder) == []


@pytest.mark.slow
def test_a_bad_card_does_not_take_good_ones_into_quarantine(tmp_path):
    host = Host(tmp_path, cards=2)
    only_first_is_good = 'test "$DEVRUN_CARDS" = 0000:0a:00.0'
    host.devrun("--health-cmd", only_first_is_good, "--", *host.stand_in("hang"))
    assert host.states() == ["healthy", "quarantined"]
    assert host.devrun("--device", "any", "--", *host.stand_in("work")).returncode == 0
    assert host.journal("work") == [("work", ["0000:0a:00.0"])]


@pytest.mark.slow
def test_a_python_without_ttnn_neither_passes_nor_quarantines_a_card(host):
    del host.env["DEVRUN_HEALTH_CMD"]
    host.devrun("--python", sys.executable, "--", *host.stand_in("break-and-crash"))
    assert (host.states(), host.journal("reset")) == (["dirty"], [])
    result = host.devrun("--python", sys.executable, "--", *host.stand_in("work"))
    assert result.returncode == 125
    assert "health check could not be run" in result.stderr
    assert host.journal("work") == []


@pytest.mark.slow
def test_only_the_cards_held_are_reset(tmp_path):
    host = Host(tmp_path, cards=3, numbers=[2, 0, 1])
    host.devrun("--device", 2, "--", *host.stand_in("hang"))
    host.devrun("--device", "0000:0C:00.0", "--", *host.stand_in("hang"), env={"TT_VISIBLE_DEVICES": "1,2"})
    assert [cards for _, cards in host.journal("hang", "reset")] == 2 * [["0000:0a:00.0"]] + 2 * [["0000:0c:00.0"]]


def test_a_card_that_fell_off_the_bus_is_never_named_to_tt_smi(tmp_path):
    host = Host(tmp_path, cards=2)
    script = f"rm -r {host.root}/sys/bus/pci/devices/0000:0a:00.0; eval $TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"
    assert host.devrun("--device", 0, "--", "sh", "-c", script).returncode == 124
    assert host.journal() == []
    assert last_record(tmp_path)["cards"][0]["state"] == "quarantined"


def test_a_card_is_followed_through_a_reset_that_renumbers_it(host):
    old = host.root / "sys/bus/pci/devices/0000:0a:00.0/tenstorrent/tenstorrent!0"
    renumber = f"mv '{old}' '{old.with_name('tenstorrent!5')}'; cd {host.root}; mv dev/tenstorrent/0 dev/tenstorrent/5"
    host.devrun("--reset-cmd", f"{renumber}; rm hung/*", "--", *host.stand_in("hang"))
    [card] = last_record(host.folder)["cards"]
    assert (card["number"], card["state"]) == (5, "healthy")


@pytest.mark.slow
@pytest.mark.parametrize("pid", [1, 0], ids=["a process", "another container"])
def test_a_card_that_someone_has_open_is_left_dirty_for_the_next_run(host, pid):
    pids = host.root / "proc/driver/tenstorrent/0/pids"
    result = host.devrun("--", "sh", "-c", f'echo {pid} >{pids}; exec "$@"', "sh", *host.stand_in("hang"))
    assert (host.story(), host.states(), host.wrapper_flag.exists()) == (["hang"], ["dirty"], True)
    assert f"pid {pid}" in result.stderr
    host.set_holders(0)
    assert host.devrun("--", *host.stand_in("work")).returncode == 0
    assert host.story() == ["hang", "reset", "health", "work"]
    assert not host.wrapper_flag.exists()


@pytest.mark.slow
def test_cabled_boards_are_reset_together_once_all_are_idle(tmp_path):
    host = Host(tmp_path, cards=2, board="n300")
    healthy = host.start("--device", 1, "--", *host.stand_in("work", tmp_path / "go"))
    read_until(healthy.stdout, "ready")
    assert host.devrun("--device", 0, "--", *host.stand_in("hang")).returncode == 124
    following = host.start("--device", 0, "--", *host.stand_in("work"))
    read_until(following.stderr, "waiting")
    assert host.journal("reset") == []
    (tmp_path / "go").touch()
    assert (finish(healthy).returncode, finish(following).returncode) == (0, 0)
    assert host.journal("reset", "overlap") == [("reset", host.addresses)]
    assert host.states() == ["healthy", "healthy"]


@pytest.mark.slow
@pytest.mark.parametrize(("cabled", "reset"), [("none", [0]), ("0,2;1", [0, 2]), ("0,1;1,2", [0, 1, 2])])
def test_cabling_can_be_configured(tmp_path, cabled, reset):
    host = Host(tmp_path, cards=3, board="n300")
    host.devrun("--cabled", cabled, "--device", 0, "--", *host.stand_in("hang"))
    assert host.journal("reset") == [("reset", [host.addresses[index] for index in reset])]


@pytest.mark.parametrize("listening", [True, False], ids=["live", "stale"])
def test_a_broker_does_the_reset_where_one_runs_and_its_leftover_socket_does_not_count(host, monkeypatch, listening):
    (host.root / "run/tt-device-broker").mkdir(parents=True)
    monkeypatch.chdir(host.root / "run/tt-device-broker")
    host.add_program("tt-device-mcp", f'[ "$*" = reset ] && rm {host.root}/hung/*')
    with socket.socket(socket.AF_UNIX) as broker:
        broker.bind("broker.sock")
        broker.listen() if listening else broker.close()
        host.devrun("--", *host.stand_in("hang"))
    assert host.story() == (["hang", "health"] if listening else ["hang", "reset", "health"])
    assert host.states() == ["healthy"]


@pytest.mark.slow
@pytest.mark.parametrize(("target", "runs"), [("card", True), ("emu", False)])
def test_tt_triage_runs_after_a_hang_on_a_card_and_at_no_other_time(host, target, runs):
    host.add_program("tt-triage", f"echo ran | tee -a {host.folder}/triaged")
    host.devrun("--target", target, "-t", 0.2, "--", "sleep", "99")
    assert not (host.folder / "triaged").exists()
    host.devrun("--target", target, "--", *host.stand_in("hang"))
    assert (host.folder / "logs/latest/evidence/tt-triage.txt").exists() is runs
    assert bool(host.journal("reset")) is runs


def test_a_tt_triage_that_cannot_start_is_reported_and_the_card_is_still_recovered(host):
    host.add_program("tt-triage", "echo \"Module 'ttexalens' not found.\"; exit 1")
    result = host.devrun("--", *host.stand_in("hang"))
    assert "tt-triage could not run (status 1): Module 'ttexalens' not found." in result.stderr
    assert "tt-triage could not run" in last_record(host.folder)["recovery"][0]
    assert host.states() == ["healthy"]


def test_tt_triage_does_not_halt_a_card_that_someone_else_has_open(host):
    host.add_program("tt-triage", f"touch {host.folder}/triaged")
    pids = host.root / "proc/driver/tenstorrent/0/pids"
    assert host.devrun("--", "sh", "-c", f'echo 0 >{pids}; exec "$@"', "sh", *host.stand_in("hang")).returncode == 124
    assert not (host.folder / "triaged").exists()


@pytest.mark.slow
def test_a_leftover_process_with_the_card_open_calls_for_a_health_check(host):
    pids = host.root / "proc/driver/tenstorrent/0/pids"
    command = python(f"""
        signal.signal(signal.SIGTERM, lambda *_: (open({str(pids)!r}, "w"), os._exit(0)))
        if child := os.fork():
            sys.exit(print(child, file=open({str(pids)!r}, "w"), flush=True))
        forever()
    """)
    assert host.devrun("--", *command).returncode == 0
    assert host.story() == ["health"]


def test_a_signal_during_recovery_leaves_the_card_dirty_and_keeps_the_verdict(host):
    process = host.start("--", *host.stand_in("hang"), env={"PAUSE_IN": "reset"})
    wait_until((host.root / "paused").exists)
    process.send_signal(signal.SIGINT)
    assert finish(process).returncode == 124
    assert (host.states(), processes_in(host.folder)) == (["dirty"], [])


@pytest.mark.parametrize("lost", ["dev/tenstorrent/0", "sys/bus/pci/devices/0000:0a:00.0/tenstorrent", "sys"])
def test_a_card_that_cannot_be_opened_is_unavailable_and_never_emulated(host, lost):
    path = host.root / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    result = host.devrun("--", "echo", "ran")
    record = last_record(host.folder)
    assert (result.returncode, result.stdout, record["verdict"], record["target"]) == (125, "", "unavailable", "card")
