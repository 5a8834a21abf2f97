"""Anyone can put anything in the state folder and in /tmp, and anyone can read the marks."""

import fcntl
import json
import os
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun.errors import Unavailable
from devrun.results.record import CardNeed
from devrun.targets.card import shared_files
from devrun.targets.card.marks import CardFile, Mark
from support import finish, last_record
from support.cards import Host
from support.scripts import read_until

ADDRESS = "0000:0a:00.0"
MARK, KNOWN_FLAG = f"var/tmp/devrun/{ADDRESS}.card", "var/tmp/devrun/wrapper-flag"
FILES = [MARK, KNOWN_FLAG, "tmp/tt-device.lock", "tmp/tt-device.dirty", "tmp/tt-device-0.lock", "tmp/tt-device-0.dirty"]


def bind_socket(path, _victim):
    folder = os.open(path.parent, os.O_PATH)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"/proc/self/fd/{folder}/{path.name}")
    os.close(folder)


PLANTS = {
    "symbolic link": lambda path, victim: path.symlink_to(victim),
    "dangling link": lambda path, victim: path.symlink_to(victim.with_name("new")),
    "hard link": lambda path, victim: os.link(victim, path),
    "FIFO": lambda path, _: os.mkfifo(path),
    "folder": lambda path, _: path.mkdir(),
    "socket": bind_socket,
}


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    host.mark_file().parent.mkdir(parents=True)
    (tmp_path / "victim").write_text("precious")
    return host


@pytest.mark.parametrize("plant", PLANTS)
def test_only_a_plain_file_of_its_own_is_opened_for_writing(host, plant):
    PLANTS[plant](host.mark_file(), host.folder / "victim")
    with pytest.raises(Unavailable, match=f"{ADDRESS}.card is .*; remove it"):
        shared_files.open_shared(host.mark_file(), os.O_RDWR)


@pytest.mark.slow
@pytest.mark.parametrize("plant", PLANTS)
@pytest.mark.parametrize("name", FILES)
def test_an_odd_file_harms_nothing_blocks_nothing_and_is_named_if_it_stops_a_run(host, name, plant):
    PLANTS[plant](host.root / name, host.folder / "victim")
    run = host.devrun("--lock-timeout", 0, "--", *host.stand_in("hang"))
    others = [host.devrun(*words) for words in (["status"], ["reset", "--lock-timeout", 0])]
    assert run.returncode == 124 or (run.returncode, name in run.stderr, host.story()) == (125, True, [])
    assert not any("Traceback" in result.stderr for result in [run, *others])
    assert ((host.folder / "victim").read_text(), (host.folder / "new").exists()) == ("precious", False)


@pytest.mark.slow
def test_an_odd_file_of_one_card_leaves_the_others_in_use(tmp_path):
    host = Host(tmp_path, cards=2)
    host.mark_file(0).mkdir(parents=True)
    assert host.devrun("--device", "any", "--", *host.stand_in("hang")).returncode == 124
    assert host.journal("reset") == [("reset", host.addresses[1:])]
    assert host.states() == ["dirty", "healthy"]


@pytest.mark.slow
def test_a_lock_that_someone_keeps_for_ever_gives_way_to_the_time_limit_and_to_term(host):
    host.wrapper_flag.touch()
    with (host.root / KNOWN_FLAG).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        waiting = host.start("--", "true")
        refused = host.devrun("--lock-timeout", 0, "--", "true")
        read_until(waiting.stderr, "waiting")
        waiting.terminate()
        assert finish(waiting).returncode == 143
    assert (refused.returncode, "wrapper-flag locked" in refused.stderr) == (125, True)


JSON = st.recursive(st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=2), max_leaves=3)
FIELDS = st.fixed_dictionaries(
    {"schema": st.just(1), "care": st.sampled_from(["nothing", "reset"]) | JSON, "cause": JSON, "holder": JSON}
)


@given(st.binary() | st.sampled_from([b"[" * 4000, b"1" * 5000]) | FIELDS.map(lambda mark: json.dumps(mark).encode()))
def test_whatever_a_mark_holds_is_read_as_printable_text_and_can_be_written_back(tmp_path_factory, data):
    folder = tmp_path_factory.getbasetemp()
    (folder / f"{ADDRESS}.card").write_bytes(data)
    with CardFile(folder, ADDRESS) as file:
        mark = file.read()
        file.write(mark)
        assert (mark.cause + mark.holder).isprintable()
        assert file.read().need == mark.need


def test_a_mark_of_the_first_release_is_read_whole(tmp_path):
    text = '{"schema": 1, "care": "quarantine", "cause": "hang: x", "holder": "someone", "survivors": ""}'
    (tmp_path / f"{ADDRESS}.card").write_text(text)
    with CardFile(tmp_path, ADDRESS) as file:
        assert file.read() == Mark(CardNeed.QUARANTINE, "hang: x", "someone")


def test_garbage_in_a_mark_is_no_evidence_and_costs_only_a_health_check(host):
    host.mark_file().write_bytes(b"[" * 4000)
    host.devrun("--", *host.stand_in("work"))
    assert host.story() == ["health", "work"]


def test_foreign_text_in_a_mark_can_neither_drive_the_terminal_nor_forge_a_line(host):
    cause = "\x1b]0;title\x07\ndevrun: pass\u202e\ud800"
    host.mark_file().write_text(json.dumps({"schema": 1, "care": "quarantine", "cause": cause}))
    result = host.devrun("--", "true")
    assert (result.returncode, last_record(host.folder)["reason"].isprintable()) == (125, True)
    assert "\ndevrun: pass" not in result.stderr


def test_a_mark_from_a_newer_devrun_is_refused_and_left_as_it_is(host):
    text = '{"schema": 99, "care": "retired"}'
    host.mark_file().write_text(text)
    assert "upgrade devrun" in host.devrun("--", *host.stand_in("work")).stderr
    assert (last_record(host.folder)["verdict"], host.mark_file().read_text(), host.story()) == (
        "unavailable",
        text,
        [],
    )


def test_a_mark_holds_the_programs_name_and_no_argument_or_output(host):
    check = "echo printed-by-the-check; exit 1"
    host.devrun("--health-cmd", check, "--", "sh", "-c", "echo $0-printed; kill -SEGV $$", "an-argument")
    mark = json.loads(host.mark_file().read_text())
    assert (mark["care"], mark["holder"].rpartition(": ")[2]) == ("quarantine", "sh")
    assert not any(word in str(mark) for word in ("printed", "an-argument", "kill"))
