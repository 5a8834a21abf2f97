import re
from pathlib import Path

import pytest

from devrun.errors import UserError
from devrun.triage import logs
from devrun.triage.logs import read_logs, read_text
from support.watcher_text import NOC_FAULT, SERVICES, START, TIMEOUT, dump, log, logged, record, where

STARVED = record(2, 1, "CWFW,W,W,W,W")
THE_HANG = ("hang", 0, (2, 1), "brisc", "CWFW", "ops/shift/writer.cpp")
NAMES = "k_id[5]: w.cpp\nk_id[6]: r.cpp\nk_id[7]: c.cpp\n"


def found(text):
    return list(map(where, read_text(text)))


@pytest.mark.parametrize(
    ("line", "device", "core"),
    [
        ("Core (x=3,y=2):    NTW,NSW,D,D,D rmsg:D0G|BNT smsg:GDDD k_ids:5|6|7", None, None),
        ("Device 1, Core (x=3,y=2):    NTW,NSW,W,W,W  rmsg:D0G|BNT smsg:GDDD k_ids:5|6|7", 1, None),
        (
            "Device 1, Worker Core (x=2,y=1)[physical (x=3,y=2)]:    NTW,NSW,W,W,W  rmsg:D0G|BNT smsg:GDDD k_ids:5|6|7",
            1,
            (2, 1),
        ),
        (
            "Device 1 worker core(x= 2,y= 1) phys(x= 3,y= 2):  NTW,NSW,W,W,W  rmsg:D1G|BNT smsg:GDDD k_ids:5|6|7",
            1,
            (2, 1),
        ),
        (
            "Device 1 worker core(x=12,y= 1) virtual(x=15,y= 3) phys(x=15,y= 3):  NTW, NSW,   W,   W,   W  "
            "rmsg:D0G|BNT h_id:1234 smsg:GDDD k_ids:  5|  6|  7|  7|  7 text_start:0x10|0x20|0x30|0x40|0x50",
            1,
            (12, 1),
        ),
        (record(2, 1, "NTW,NSW,W,W,W", device=1) + "\tdebug_ring_buffer=\n\t[0x00000002,0x00000001]", 1, (2, 1)),
    ],
)
def test_every_format_of_record(line, device, core):
    (finding,) = read_text(f"{line}\n{NAMES}")
    assert where(finding) == ("hang", device, core, "ncrisc", "NSW", "r.cpp")
    assert "One dump is not proof" in finding.explanation


def test_a_user_kernel_on_an_ethernet_core():
    (finding,) = read_text(dump(1, record(0, 4, "NWBW,X,X,X,X", ids=(5,), kind="acteth"), SERVICES))
    assert (where(finding)[2:5], finding.core_type) == (((0, 4), "erisc", "NWBW"), "ethernet")


@pytest.mark.parametrize(
    ("states", "risc", "kernel"), [("GDDD", "ncrisc", "r.cpp"), ("DDDD", "brisc", "w.cpp"), ("DGGG", None, "c.cpp")]
)
def test_without_waypoints_the_run_states_name_the_processor(states, risc, kernel):
    line = f"Device 0 worker core(x= 1,y= 1) virtual(x=19,y=19): rmsg:D0G|BNT h_id:3 smsg:{states} k_ids:5|6|7\n"
    assert found(line + NAMES) == [("hang", 0, (1, 1), risc, None, kernel)]


@pytest.mark.parametrize(
    ("waypoints", "risc"),
    [
        ("CWFW,NRBW,UPMW,MWDD,K", "ncrisc"),
        ("CWFW,NSW,UPMW,MWDD,K", "ncrisc"),
        ("CWFW,K,K,K,K", "ncrisc"),
        ("NWBW,CRBW,UPAD,MWDW,K", "brisc"),
        ("CWFW,CRBW,UPAD,MWDD,K", "trisc0"),
        ("CWFW,CRBW,UPAD,MWDW,K", "trisc2"),
        ("CWFW,W,UPAW,MWDD,K", "brisc"),
        ("NTW,W,W,K,W", "trisc1"),
        ("R,R,R,R,R", "brisc"),
        ("NFBW,K,W,W,W", "brisc"),
        ("K,NFBW,W,W,W", "ncrisc"),
        ("NTW,A7,W,W,W", "ncrisc"),
    ],
)
def test_the_processor_that_holds_up_the_others_is_blamed(waypoints, risc):
    assert read_text(dump(1, record(0, 0, waypoints)))[0].risc == risc


def test_cores_in_one_state_are_one_finding_and_the_cause_comes_first():
    odd = {(3, 2): "CWFW,NRBW,K,K,K", (1, 0): "CWFW,W,W,W,W", (0, 0): "GW,W,W,W,W"}
    state = "".join(
        record(x, y, odd.get((x, y), "NSW,W,W,W,W") if device == 0 else "NSW,W,W,W,W", device=device)
        for device in range(2)
        for y in range(3)
        for x in range(4)
    )
    findings = read_text(log(state, state))
    assert [(f.core, f.waypoint, len(f.cores), f.grid) for f in findings] == [
        ((3, 2), "NRBW", 1, (4, 3)),
        ((1, 0), "CWFW", 1, (4, 3)),
        ((2, 0), "NSW", 21, (4, 3)),
    ]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("", id="empty"),
        pytest.param(START, id="the legend"),
        pytest.param(log(*[record(2, 1) + SERVICES] * 3), id="idle"),
        pytest.param(record(2, 1) + SERVICES, id="idle, with the names cut off"),
        pytest.param(log(*[record(2, 1, "R,R,R,R,R", launch="D0D")] * 3), id="preloaded"),
        pytest.param(log(*(record(2, 1, "CWFW,W,W,W,W", program=n) for n in range(4))), id="busy"),
        pytest.param(log(STARVED, STARVED, record(2, 1)), id="slow, then finished"),
        pytest.param(log(STARVED, STARVED) + dump(3, record(2, 1), complete=False), id="finished in a cut dump"),
        pytest.param(log(STARVED, STARVED) + "At 3.0s detach device 0\n", id="closed"),
        pytest.param(log(STARVED, STARVED) + log(record(2, 1)), id="appended after yesterday's hang"),
    ],
)
def test_nothing_wrong_gives_no_finding(text):
    assert found(text) == []


def test_errors_in_a_pytest_session_that_passed_were_expected():
    def session(summary, error="TT_FATAL: odd shape\n"):
        return f"=== test session starts ===\n{error}=== {summary} in 2.10s ===\n"

    assert found(session("3 passed, 1 warning")) == []
    assert len(found(session("1 failed, 2 passed"))) == 1
    assert len(found(session("2 passed, 1 error"))) == 1
    assert len(found(session("1 failed") + session("3 passed", ""))) == 1
    assert len(found(session("3 passed", TIMEOUT))) == 1


def test_the_first_dump_after_an_idle_start_is_reported_as_no_proof():
    (finding,) = read_text(log(record(2, 1, program=0), STARVED))
    assert where(finding) == THE_HANG
    assert "One dump is not proof" in finding.explanation


def test_a_timeout_makes_suspects_of_the_last_dump_even_after_a_close(tmp_path):
    (tmp_path / "a").write_text(log(record(2, 1, "K,W,W,W,W", program=8), STARVED) + "At 3.0s detach device 0\n")
    (tmp_path / "b").write_text(TIMEOUT)
    hang, timeout = read_logs([tmp_path / "a", tmp_path / "b"])
    assert (where(hang), timeout.kind) == (THE_HANG, "dispatch_timeout")


def test_a_log_cut_anywhere_in_its_last_dump_still_shows_the_hang():
    state = record(1, 1) + STARVED + SERVICES
    last = dump(3, state)
    for length in range(len(last)):
        assert found(log(state, state) + last[:length]) == [THE_HANG], last[:length]


def test_dumps_without_markers_are_told_apart():
    assert "last 3 dumps" in read_text((record(1, 1) + STARVED) * 3)[0].explanation


@pytest.mark.parametrize(
    "dress",
    [
        lambda line: f"2026-06-01T08:00:00.1234567Z {line}\n",
        lambda line: f"build / test\tRun tests\t2026-06-01T08:00:00.1234567Z {line}\n",
        lambda line: f"[1,0]<stdout>: {line}\n",
        lambda line: f"E   {line}\n",
        lambda line: f"> {line}\n\n",
        lambda line: f"{line.rstrip()}\r\n",
        lambda line: f"\x1b[37m{line}\x1b[0m\n",
        lambda line: f"[37m{line}[0m\n",
        lambda line: line.replace("tried", "\x1b[01;31m\x1b[Ktried\x1b[m\x1b[K").replace("noc", "\x1b[1mnoc") + "\n",
        lambda line: line.replace(" ", "\xa0") + "\n",
    ],
)
def test_pasted_text_reads_like_the_original(dress, tmp_path):
    original = log(STARVED + SERVICES, STARVED + SERVICES) + NOC_FAULT + "TT_FATAL @ a.cpp:1: x\ninfo:\nodd shape\n"
    pasted = tmp_path / "pasted.txt"
    pasted.write_bytes("".join(map(dress, original.splitlines())).encode("utf-8-sig"))
    assert [finding.kind.value for finding in read_text(original)] == ["noc", "hang", "other"]
    assert read_logs([pasted]) == read_text(original)


def test_kernel_names_beside_the_log_name_a_cut_dump(tmp_path):
    (tmp_path / "watcher.log").write_text(START + dump(1, STARVED, complete=False))
    (tmp_path / "kernel_names.txt").write_text("0: blank\n5: old.cpp\n0: blank\n5: ops/shift/writer.cpp\n")
    assert list(map(where, read_logs([tmp_path / "watcher.log"]))) == [THE_HANG]


def test_a_stack_overflow_counts_only_since_the_last_attach(tmp_path):
    healthy = log(record(2, 1) * 9)
    overflowed = healthy + "\tBRISC highest stack usage: 0 bytes free, on core 18-18, running kernel a.cpp (OVERFLOW)\n"
    path = tmp_path / "watcher.log"
    path.write_text(overflowed + healthy)
    assert read_logs([path]) == []
    path.write_text(healthy + overflowed)
    assert [finding.kind.value for finding in read_logs([path])] == ["stack_overflow"]


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_a_large_watcher_log_is_read_from_its_end(tmp_path):
    path = tmp_path / "large.log"
    path.write_text(START + dump(1, record(2, 1) * 80) * 3000 + dump(2, STARVED) + dump(3, STARVED))
    before = bytes_read()
    assert list(map(where, read_logs([path]))) == [THE_HANG]
    assert bytes_read() - before < 2.5 * logs.WATCHER_TAIL < path.stat().st_size / 5


def test_large_console_output_is_read_whole(tmp_path):
    filler = logged("Watcher checking device 0") * 30_000
    path = tmp_path / "large.log"
    path.write_text(filler + NOC_FAULT + filler + log(STARVED, STARVED) + filler)
    assert [finding.kind.value for finding in read_logs([path])] == ["noc", "hang"]


@pytest.mark.parametrize(
    ("content", "cause"), [(TIMEOUT.encode("utf-16"), "UTF-16"), (b"\x1f\x8b\x08\x00", "compressed")]
)
def test_a_file_that_would_read_as_healthy_by_mistake_is_refused(content, cause, tmp_path):
    (tmp_path / "a.log").write_bytes(content)
    with pytest.raises(UserError, match=f"a.log is {cause}"):
        read_logs([tmp_path / "a.log"])


LINE = "Device 0 worker core(x= 2,y= 1) virtual(x=20,y=19): CWFW,W,W,W,W  rmsg:{}0G|Bnt smsg:DDDD k_ids:{}"
DISPATCH = "/opt/ttnn/tt_metal/impl/dispatch/kernels/cq_dispatch.cpp"


@pytest.mark.parametrize("name", ['my ops/w.cpp"}', "my ops/w.cpp (watcher.cpp:12)", "`my ops/w.cpp`"])
def test_what_a_logger_puts_around_a_path_is_no_part_of_it(name):
    (finding,) = read_text(f"{LINE.format('D', '5|0|0')}\nk_id[5]: {name}\n")
    assert finding.kernel == "my ops/w.cpp"


def test_a_path_cut_anywhere_neither_hides_a_hang_nor_accuses_a_dispatch_kernel():
    user, service = LINE.format("D", "5|0|0"), LINE.format("H", "5|0|0").replace("CWFW", "UAPW")
    for end in range(1, len(DISPATCH)):
        assert found(f"{service}\nk_id[5]: {DISPATCH[:end]}") == []
        assert len(found(f"{user}\nk_id[5]: {'tt_metal/kernels/dataflow/writer.cpp'[:end]}")) == 1


def test_a_kernel_id_that_was_cut_does_not_name_another_kernel():
    (finding,) = read_text(f"k_id[1]: {DISPATCH}\n{LINE.format('D', '1')}")
    assert (finding.waypoint, finding.kernel) == ("CWFW", None)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_file_reads_the_same_with_any_line_end(tmp_path, line_end):
    text, path = log(*[STARVED] * 4), tmp_path / "watcher.log"
    path.write_bytes(text.replace("\n", line_end).encode())
    assert read_logs([path]) == read_text(text) != []


@pytest.mark.parametrize(
    ("waypoints", "returned"),
    [
        ("CWFW,W,K,K,K", ["reader.cpp on NCRISC"]),
        ("NTW,CRBW,W,W,W", ["writer.cpp on BRISC", "compute.cpp on the TRISCs"]),
        ("CWFW,CRBW,W,W,K", []),
    ],
)
def test_the_watcher_alone_says_which_kernels_have_returned_and_lists_them_all(waypoints, returned):
    state = record(2, 1, waypoints)
    (finding,) = read_text(log(state, state))
    assert re.findall(r"(\w+\.cpp on [\w ]+) has already returned", finding.explanation) == returned
    assert sorted(finding.kernels) == [f"ops/shift/{name}.cpp" for name in ("compute", "reader", "writer")]


def test_a_first_record_that_lost_its_start_is_not_on_another_device():
    (finding,) = read_text(STARVED[3:] + record(3, 1, "CWFW,W,W,W,W"))
    assert [place.device for place in finding.cores] == [0, 0]
