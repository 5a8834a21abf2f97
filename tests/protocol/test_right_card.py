"""A command runs on the cards that its run holds, or it does not run."""

import pytest

from devrun.protocol.other_cards import OtherCards
from devrun.targets.card import devices
from devrun.targets.card.holders import Monitors
from support import finish, last_record
from support.cards import Host
from support.scripts import read_until

SHOW = ["sh", "-c", "echo ${TT_VISIBLE_DEVICES-unset}"]


@pytest.mark.parametrize(
    ("version", "numbers", "device", "shown"),
    [
        ("0.67.0", [2, 0, 1], "2", "0000:0a:00.0"),
        ("0.1.dev1+g1234567", [0, 1, 2], "2", "0000:0c:00.0"),
        ("0.66.0", [0, 1, 2], "2", "2"),
        ("0.60.1", [2, 0, 1], "0,1,2", "unset"),
        ("0.66.0", [2, 0, 1], "2", None),
        ("0.66.0rc5", [2, 0, 1], "any", None),
        ("0.60.1", [0, 1, 2], "2", None),
    ],
)
def test_an_old_ttnn_is_kept_to_its_cards_or_refused_before_anything_is_touched(
    tmp_path, version, numbers, device, shown
):
    host = Host(tmp_path, cards=3, numbers=numbers)
    host.install_ttnn(version)
    if not shown:
        host.wrapper_flag.touch()
    result = host.devrun("--device", device, "--", *SHOW)
    assert (result.returncode, result.stdout.strip(), host.story()) == ((0, shown, []) if shown else (125, "", []))
    assert shown or f"ttnn {version} cannot be kept to" in result.stderr


def test_a_run_on_every_card_starts_no_python(tmp_path):
    host = Host(tmp_path, cards=2)
    host.add_program("their-python", "touch started")
    assert host.devrun("--python", "their-python", "--", "true").returncode == 0
    assert not (tmp_path / "started").exists()


def opens(host, number):
    pids = host.root / f"proc/driver/tenstorrent/{number}/pids"
    return f"trap ': >{pids}; exit' TERM; echo $$ >{pids}; while :; do sleep 0.05; done"


@pytest.mark.slow
@pytest.mark.parametrize("board", ["n150", "n300"])
def test_a_command_that_opens_another_card_is_stopped_and_that_card_is_never_reset(tmp_path, board):
    host = Host(tmp_path, cards=2, board=board)
    (host.root / "hung" / host.addresses[1]).touch()
    result = host.devrun("-t", 60, "--device", 1, "--", "sh", "-c", opens(host, 0))
    record = last_record(tmp_path)
    assert (record["verdict"], result.returncode != 0) == ("fail", True)
    assert f"opened card 0 ({host.addresses[0]}), but this run holds only card 1" in record["reason"]
    assert not any(host.addresses[0] in cards for _, cards in host.journal())
    assert host.states()[0] == "dirty"


@pytest.mark.slow
def test_a_neighbours_process_on_another_card_stops_no_run(tmp_path):
    host = Host(tmp_path, cards=2)
    theirs = host.start("--device", 0, "--", "sh", "-c", f"echo ready; {opens(host, 0)}")
    read_until(theirs.stdout, "ready")
    status = host.devrun("--device", 1, "--", "sleep", 1.5).returncode
    theirs.terminate()
    assert (status, finish(theirs).returncode) == (0, 143)


def test_opening_every_card_for_an_instant_as_ttnn_does_at_its_start_is_no_offence(tmp_path, monkeypatch):
    host, pid = Host(tmp_path), 4_999_999
    monkeypatch.setenv("DEVRUN_SYSROOT", str(host.root))
    others, found = OtherCards(devices.discover(), Monitors("")), []
    for look, is_open in enumerate([1, 1, 1, 0, 1, 1, 0, 1, 1, 1, 1]):
        host.set_holders(0, *[pid] * is_open)
        found.append(list(others.opened(look / 5, lambda: {pid}).values()))
    assert found == [[]] * 10 + [[pid]]
