"""Only evidence against the card leads to a second reset or to quarantine."""

import json
import shlex
import sys

import pytest

from devrun.protocol.card_commands import Shows, check_shows, reset_shows
from devrun.supervise.capture import Captured
from support import last_record
from support.cards import Host

CRASH = ["sh", "-c", "kill -SEGV $$"]
TRACEBACK = 'Traceback (most recent call last):\n  File "check.py", line 1, in <module>\n'
HUNG = "Read 0xffffffff over PCIe ID 0: the board should be reset."
LOCK_WAIT = "Waiting for lock 'CHIP_IN_USE_0_PCIe' which is currently held by thread TID: 7, PID: 7\n"


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def cause(host):
    return json.loads(host.devrun("status", "--json").stdout)["cards"][0]["cause"]


@pytest.mark.parametrize(
    ("status", "output", "shows"),
    [
        (0, "ImportError: an optional package", Shows.SUCCESS),
        (1, "", Shows.BAD_CARD),
        (3, "link 4 is down", Shows.BAD_CARD),
        (1, TRACEBACK + "AssertionError: wrong sums", Shows.BAD_CARD),
        (1, TRACEBACK + "RuntimeError: wrong sums", Shows.BAD_CARD),
        (1, "ImportError: an optional package\n" + "working\n" * 20 + "wrong sums", Shows.BAD_CARD),
        (1, f"RuntimeError: TT_THROW @ tt_device.cpp:1\n{HUNG}", Shows.BAD_CARD),
        (-6, HUNG, Shows.BAD_CARD),
        (None, "", Shows.BAD_CARD),
        (None, LOCK_WAIT, Shows.NOTHING),
        (125, "", Shows.NOTHING),
        (126, "sh: 1: ./check: Permission denied", Shows.NOTHING),
        (127, "sh: 1: ./helth.sh: not found", Shows.NOTHING),
        (2, "sh: 0: cannot open check.sh: No such file", Shows.NOTHING),
        (2, "python: can't open file 'helth.py'", Shows.NOTHING),
        (2, "usage: check [-h]\ncheck: error: unrecognized arguments: --fast", Shows.NOTHING),
        (1, TRACEBACK + "ModuleNotFoundError: No module named 'ttnn'", Shows.NOTHING),
        (1, TRACEBACK + "AttributeError: module 'ttnn' has no attribute 'x'", Shows.NOTHING),
        (1, "RuntimeError: TT_FATAL: Custom fabric mesh graph descriptor\n" + " --- frame\n" * 30, Shows.NOTHING),
        (1, "Running UMD requires KMD version 2.0.0 or newer.", Shows.NOTHING),
        (-9, "", Shows.NOTHING),
        (139, "", Shows.NOTHING),
    ],
)
def test_a_sites_check_counts_when_it_fails_and_not_when_it_is_broken(status, output, shows):
    assert check_shows(Captured(status, output), "", by_site=True) is shows


@pytest.mark.parametrize(
    ("status", "output", "state", "shows"),
    [
        (0, "", "healthy", Shows.SUCCESS),
        (0, "", "", Shows.NOTHING),
        (1, "", "unhealthy", Shows.BAD_CARD),
        (1, "Fatal Python error: init_fs_encoding", "", Shows.NOTHING),
        (1, "anything", "on device", Shows.NOTHING),
        (125, "", "not judged", Shows.NOTHING),
        (-6, HUNG, "on device", Shows.BAD_CARD),
        (-11, "", "on device", Shows.NOTHING),
        (None, "", "on device", Shows.BAD_CARD),
        (None, LOCK_WAIT, "on device", Shows.NOTHING),
        (None, "", "", Shows.NOTHING),
    ],
)
def test_the_default_check_counts_by_how_far_it_came_and_not_by_pythons_status(status, output, state, shows):
    assert check_shows(Captured(status, output), state, by_site=False) is shows


@pytest.mark.parametrize(
    ("status", "output", "by_tt_smi", "shows"),
    [
        (0, "", True, Shows.SUCCESS),
        (0, "Reset failed.", True, Shows.BAD_CARD),
        (1, f"Error when re-initializing chips!\n {HUNG}", True, Shows.BAD_CARD),
        (None, "", True, Shows.BAD_CARD),
        (1, "Error when re-initializing chips!\n Firmware version mismatch", True, Shows.NOTHING),
        (1, TRACEBACK + "ImportError: tt_umd", True, Shows.NOTHING),
        (0, "sudo: a password is required\nReset error! Program exited with code: 1", True, Shows.NOTHING),
        (0, "Reset failed.\ntrying again\ndone", False, Shows.SUCCESS),
        (1, "Reset failed.", False, Shows.BAD_CARD),
        (1, "sudo: a password is required", False, Shows.NOTHING),
        (None, "", False, Shows.NOTHING),
    ],
)
def test_a_reset_counts_only_when_the_card_did_not_come_back(status, output, by_tt_smi, shows):
    assert reset_shows(Captured(status, output), by_tt_smi=by_tt_smi) is shows


@pytest.mark.parametrize("line", ["./helth.sh", f"{sys.executable} -S -c 'import ttnn'", "if then"])
def test_a_health_command_that_cannot_start_leaves_the_card_dirty_and_says_why(host, line):
    result = host.devrun("--health-cmd", line, "--", *CRASH)
    assert (result.returncode, host.story()) == (139, [])
    assert "the health check could not be run" in result.stderr
    assert (last_record(host.folder)["cards"][0]["state"], "could not be run" in cause(host)) == ("dirty", True)


@pytest.mark.slow
def test_a_card_that_was_reset_is_not_reset_again_while_its_check_is_broken(host):
    host.devrun("--health-cmd", "./helth.sh", "--", *host.stand_in("hang"))
    assert host.devrun("--health-cmd", "./helth.sh", "--", *host.stand_in("work")).returncode == 125
    assert host.devrun("--", *host.stand_in("work")).returncode == 0
    assert host.story() == ["hang", "reset", "health", "work"]


@pytest.mark.parametrize("ending", ["exit 1", "exit 0", "kill -9 $$"])
def test_a_broken_python_neither_passes_nor_condemns_a_card(host, ending):
    host.add_program("broken", ending)
    host.devrun("--python", "broken", "--", *CRASH, env={"DEVRUN_HEALTH_CMD": ""})
    assert (host.story(), last_record(host.folder)["cards"][0]["state"]) == ([], "dirty")


@pytest.mark.parametrize(
    ("error", "resets", "state"), [(HUNG, 2, "quarantined"), ("something new", 0, "dirty")], ids=["device", "unknown"]
)
def test_the_default_check_condemns_a_card_only_for_a_device_error(host, error, resets, state):
    host.install_ttnn("0.81.1", f"def GetNumAvailableDevices(): raise RuntimeError({error!r})")
    result = host.devrun("--", *CRASH, env={"DEVRUN_HEALTH_CMD": ""})
    assert (len(host.journal("reset")), last_record(host.folder)["cards"][0]["state"]) == (resets, state)
    assert error in result.stderr


def test_a_default_check_that_ttnn_puts_on_another_card_clears_no_mark(tmp_path):
    host = Host(tmp_path, cards=2)
    pids = str(host.root / "proc/driver/tenstorrent/0/pids")
    opens_card_0 = f"import os\ndef GetNumAvailableDevices(): return open({pids!r}, 'w').write(str(os.getpid())) and 1"
    host.install_ttnn("0.0.0", opens_card_0)
    result = host.devrun("--device", 1, "--", *CRASH, env={"DEVRUN_HEALTH_CMD": ""})
    assert f"ttnn opened {host.addresses[0]} when asked for {host.addresses[1]}" in result.stderr
    assert (host.story(), last_record(tmp_path)["cards"][0]["state"]) == ([], "dirty")


@pytest.mark.parametrize("sites", [True, False], ids=["the site's line", "tt-smi"])
def test_a_reset_that_fails_for_its_own_reasons_is_tried_once_and_leaves_the_card_dirty(host, sites):
    line = "echo tried >>tries; echo 'no such option'; exit 1"
    host.add_program("tt-smi", f'[ "$1" = --version ] && exit; {line}')
    result = host.devrun(*["--reset-cmd", line] * sites, "--", *host.stand_in("hang"))
    assert ((host.folder / "tries").read_text(), host.story()) == ("tried\n", ["hang"])
    assert "the reset could not be run (status 1): no such option" in result.stderr
    assert host.states() == ["dirty"]


def test_an_old_tt_smi_is_refused_before_any_card_is_touched(tmp_path):
    host = Host(tmp_path, cards=2, board="n300")
    host.set_habit("old")
    result = host.devrun("--device", 0, "--", *host.stand_in("hang"))
    assert "tt-smi 4.1.2 takes no PCI addresses; upgrade it to 4.2.0" in result.stderr
    assert (host.story(), host.states()) == (["hang"], ["dirty", "healthy"])


def test_with_a_driver_that_lists_no_holders_a_card_is_reset_only_on_request(host):
    (host.root / "proc/driver/tenstorrent/0/pids").unlink()
    assert "upgrade tt-kmd" in host.devrun("--", *host.stand_in("hang")).stderr
    assert host.story() == ["hang"]
    assert (host.devrun("reset").returncode, host.story()) == (0, ["hang", "reset", "health"])


def test_a_card_that_can_no_longer_be_opened_from_here_is_not_condemned(host):
    host.devrun("--", "sh", "-c", f"rm {host.root}/dev/tenstorrent/0; {shlex.join(host.stand_in('hang'))}")
    assert (host.story(), last_record(host.folder)["cards"][0]["state"]) == (["hang"], "dirty")


def test_a_bad_link_between_boards_is_not_cleared_by_each_board_passing_alone(tmp_path):
    host = Host(tmp_path, cards=2, board="n300")
    keep = "printf 'unhealthy links' >$DEVRUN_CHECK_STATE_FILE"
    check = f"case $DEVRUN_CARDS in *,*) test -s {host.root}/journal || {{ {keep}; exit 1; }};; esac"
    host.devrun("--health-cmd", check, "--", *CRASH)
    assert (host.journal(), host.states()) == ([("reset", host.addresses)], ["healthy", "healthy"])
