"""The protocol on each kind of machine."""

import json
import shlex
import signal

import pytest

from support import finish, last_record, wait_until
from support.cards import MACHINES, Host
from support.scripts import processes_in, read_until

# For a hang on the first card: how many cards are its board, and how many are reset with it.
BOARD_AND_GROUP = {"n150": (1, 1), "n300": (1, 1), "t3k": (1, 4), "p150": (1, 1), "p300": (2, 4), "galaxy": (1, 32)}


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) for name in MACHINES])
def host(request, tmp_path):
    host = Host(tmp_path, **MACHINES[request.param])
    host.board, host.group = (host.addresses[:count] for count in BOARD_AND_GROUP[request.param])
    host.first = ["--device", host.addresses[0]]
    return host


def all_is_well(host):
    return set(host.states()) == {"healthy"} and not host.journal("overlap", "started on a hung card")


def test_a_run_gets_the_whole_machine_or_one_whole_board_and_costs_no_recovery(host):
    for options in ([], host.first, ["--device", "any"]):
        assert host.devrun(*options, "--", *host.stand_in("work")).returncode == 0
    assert host.journal() == [("work", host.addresses), ("work", host.board), ("work", host.board)]


def test_a_hang_resets_and_checks_the_board_with_those_cabled_to_it(host):
    assert host.devrun(*host.first, "--", *host.stand_in("hang")).returncode == 124
    assert host.journal() == [("hang", host.board), ("reset", host.group), ("health", host.group)]
    assert all_is_well(host)


def test_a_card_whose_telemetry_is_dead_keeps_its_board_and_its_group(host):
    host.kill_telemetry(0)
    host.devrun(*host.first, "--", *host.stand_in("hang"))
    assert host.journal("hang", "reset") == [("hang", host.board), ("reset", host.group)]


def test_a_crash_that_broke_a_board_is_found_by_its_health_check(host):
    host.devrun(*host.first, "--", *host.stand_in("break-and-crash"))
    assert host.journal("health", "reset") == [("health", host.board), ("reset", host.group), ("health", host.group)]
    assert all_is_well(host)


def test_a_bad_board_goes_into_quarantine_alone_until_a_reset_succeeds(host):
    bad = f"case $DEVRUN_CARDS in *{host.addresses[0]}*) exit 1;; esac"
    host.devrun("--health-cmd", bad, "--", *host.stand_in("hang"))
    assert host.states() == ["quarantined" if card in host.board else "healthy" for card in host.addresses]
    assert host.devrun(*host.first, "--", "true").returncode == 125
    assert host.devrun("reset", *host.first).returncode == 0
    assert all_is_well(host)


def test_a_broken_health_command_costs_one_reset_and_no_quarantine(host):
    host.devrun("--health-cmd", "./helth.sh", *host.first, "--", *host.stand_in("hang"))
    assert (host.story(), "quarantined" in host.states()) == (["hang", "reset"], False)
    assert host.devrun("--", *host.stand_in("work")).returncode == 0
    assert host.story() == ["hang", "reset", "health", "work"]


def test_no_reset_reaches_a_card_that_a_stranger_has_open(host):
    pids = host.root / f"proc/driver/tenstorrent/{host.numbers[host.group[-1]]}/pids"
    host.devrun(*host.first, "--", "sh", "-c", f"echo 1 >{pids}; exec {shlex.join(host.stand_in('hang'))}")
    assert host.story() == ["hang"]
    pids.write_text("")
    assert host.devrun(*host.first, "--", *host.stand_in("work")).returncode == 0
    assert all_is_well(host)


def test_two_runs_never_share_a_board(host):
    first = host.start(*host.first, "--", *host.stand_in("work", host.folder / "go"))
    read_until(first.stdout, "ready")
    same, other = (host.devrun("--lock-timeout", 0, "--device", card, "--", "true") for card in (host.board[-1], "any"))
    (host.folder / "go").touch()
    assert (finish(first).returncode, same.returncode) == (0, 125)
    assert other.returncode == (125 if host.board == host.addresses else 0)


def test_kill_during_the_reset_leaves_no_unchecked_card(host):
    process = host.start(*host.first, "--", *host.stand_in("hang"), env={"PAUSE_IN": "reset"})
    wait_until((host.root / "paused").exists)
    process.send_signal(signal.SIGKILL)
    finish(process)
    wait_until(lambda: not processes_in(host.folder))
    assert host.states().count("dirty") == len(host.group)
    assert host.devrun("--", *host.stand_in("work")).returncode == 0
    assert all_is_well(host)


def test_without_pci_ids_the_groups_come_from_telemetry_and_a_silent_card_stays_in(tmp_path):
    host = Host(tmp_path, cards=3, board="n300")
    for index in range(3):
        (host.pci_folder(index) / "subsystem_device").unlink()
    host.kill_telemetry(1)
    host.devrun("--device", 1, "--", *host.stand_in("hang"))
    assert host.journal("reset") == [("reset", host.addresses)]


@pytest.mark.slow
def test_a_p300_is_reset_whole_even_where_nothing_is_cabled(tmp_path):
    host = Host(tmp_path, **MACHINES["p300"])
    host.devrun("--cabled", "none", "--device", 3, "--", *host.stand_in("hang"))
    assert host.journal() == [(kind, host.addresses[2:]) for kind in ("hang", "reset", "health")]


def test_a_chip_that_the_user_hides_stays_hidden_and_its_board_is_still_locked(tmp_path):
    host = Host(tmp_path, **MACHINES["p300"])
    run = host.start("--", *host.stand_in("work", tmp_path / "go"), env={"TT_VISIBLE_DEVICES": "1"})
    read_until(run.stdout, "ready")
    states = host.states()
    (tmp_path / "go").touch()
    assert (finish(run).returncode, host.journal()) == (0, [("work", host.addresses[1:2])])
    assert states == ["busy", "busy", "healthy", "healthy"]


@pytest.mark.slow
@pytest.mark.parametrize(("board", "device"), [("p150a", "0,1,2"), ("p100a", "0,1"), ("p300c", "0,2,4")])
def test_a_number_of_chips_that_ttnn_has_no_mesh_for_runs_and_recovers(tmp_path, board, device):
    host = Host(tmp_path, cards=8, board=board)
    result = host.devrun("--cabled", "none", "--device", device, "--", *host.stand_in("hang"))
    assert (result.returncode, host.story()) == (124, ["hang", "reset", "health"])
    assert "each opens alone" in result.stderr
    assert {card["state"] for card in last_record(tmp_path)["cards"]} == {"healthy"}


def test_the_users_own_mesh_is_kept_with_the_one_chip_that_it_is_for(tmp_path):
    host = Host(tmp_path, **MACHINES["p300"])
    show = ["printenv", "TT_MESH_GRAPH_DESC_PATH", "TT_VISIBLE_DEVICES"]
    result = host.devrun("--device", 1, "--", *show, env={"TT_MESH_GRAPH_DESC_PATH": "mine"})
    assert result.stdout.split() == ["mine", host.addresses[1]]


@pytest.fixture
def galaxy(tmp_path):
    return Host(tmp_path, **MACHINES["galaxy"])


@pytest.mark.slow
def test_a_galaxy_that_the_plain_reset_does_not_cure_gets_its_trays_reset(galaxy):
    galaxy.set_habit("old-cpld")
    galaxy.devrun("--device", 5, "--", *galaxy.stand_in("hang"))
    assert (galaxy.story(), all_is_well(galaxy)) == (["hang", "reset", "tray reset", "health"], True)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--reset-cmd", "tt-smi -glx_reset"]], ids=["default", "the site's line"])
def test_a_galaxy_chip_that_has_dropped_out_is_brought_back_by_a_tray_reset(galaxy, options):
    lose = f"cd {galaxy.pci_folder(5)}; mv tenstorrent lost; eval $TT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE"
    galaxy.devrun(*options, "--device", 5, "--", "sh", "-c", lose)
    assert (galaxy.story(), all_is_well(galaxy)) == (["tray reset", "health"], True)


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["--cabled none", "a container"])
def test_trays_are_never_reset_unless_every_chip_is_ours(galaxy, limit):
    galaxy.set_habit("old-cpld")
    if limit == "a container":
        (galaxy.root / "dev/tenstorrent/31").unlink()
    galaxy.devrun(*limit.split() * limit.startswith("-"), "--device", 5, "--", *galaxy.stand_in("hang"))
    assert [kind for kind, _ in galaxy.journal("reset", "tray reset")] == ["reset", "reset"]
    assert json.loads(galaxy.mark_file(5).read_text())["care"] == "quarantine"
