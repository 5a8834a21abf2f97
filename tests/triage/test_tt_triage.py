import csv
import io

import pytest

from devrun.triage.logs import read_text
from support.cards import Host
from support.watcher_text import log, record, where

HEADER = "Dev,Loc,RiscV,Kernel ID,Kernel Name,Subdevice,Go Message,Preload,Waypoint,PC,Kernel Callstack"
COLUMNS = HEADER.split(",")


def stack(*frames):
    return "".join(f"\n#{number} {call} () at ./{file} {10 + number}:5" for number, (call, file) in enumerate(frames))


def row(risc, kernel, *calls, loc="3-2 (2,1)", go="GO", waypoint="X"):
    frames = [*((call, "metal/hw/inc/api.h") for call in calls), ("kernel_main", f"ops/{kernel}.cpp")]
    return ["1", loc, risc, "8", kernel, "0", go, "False", waypoint, "0x8000", stack(*frames)]


SERVICE = [
    row("erisc", "cq_prefetch", "fetch<0, 1>", loc="7-0 (e0,4)"),
    ["0", "9-6 (e0,8)", "erisc", "1", "fabric_erisc_router", "0", "GO", "False", "X", "0x3c8", "PC was not in range"],
]
STUCK = [
    row("trisc0", "shift_compute", "llk_wait_tiles", "ckernel::cb_wait_front"),
    row("brisc", "shift_writer", "cb_wait_front"),
    row("ncrisc", "shift_reader", "noc_semaphore_wait"),
]
THE_HANG = ("hang", 1, (2, 1), "ncrisc", None, "ops/shift_reader.cpp")


def as_csv(script, rows):
    text = io.StringIO()
    csv.writer(text).writerows([cell.replace("\n", "\\n") for cell in cells] for cells in rows)
    return f"{script}.py:\n{text.getvalue()}\n"


def as_box(script, rows):
    lines = [f"{script}.py:", "╭───╮"]
    for cells in rows:
        parts = [cell.split("\n") for cell in cells]
        for index in range(max(map(len, parts))):
            lines.append("│ " + " │ ".join(f"{''.join(part[index : index + 1]):12}" for part in parts) + " │")
    return "\n".join([*lines, "╰───╯", ""])


@pytest.fixture(params=[as_csv, as_box])
def table(request):
    return request.param


def test_call_stacks_name_the_wait_the_kernel_and_its_line(table):
    (finding,) = read_text(table("dump_callstacks", [COLUMNS, *SERVICE, *STUCK]))
    assert where(finding) == THE_HANG
    assert "noc_semaphore_wait" in finding.explanation
    assert "shift_reader.cpp:11" in finding.explanation


def test_rows_read_without_their_header_and_behind_a_prefix(table):
    lines = table("dump_callstacks", STUCK).splitlines()[1:]
    assert list(map(where, read_text("".join(f"2026-06-01T08:00:00.1Z {line}\n" for line in lines)))) == [THE_HANG]


def test_a_waypoint_is_reported_only_if_the_table_has_one(table):
    assert read_text(table("dump_callstacks", [row("brisc", "shift_writer", waypoint="NWBW")]))[0].waypoint == "NWBW"


def test_service_kernels_and_finished_cores_are_no_finding(table):
    busy = "check_noc_status.py:\n  fail\n    Device 1: eth [7-0 (e0,4)]: Mismatched state\n\n"
    rows = [COLUMNS, *SERVICE, row("brisc", "shift_writer", go="DONE")]
    assert read_text(busy + table("dump_callstacks", rows)) == []


def test_a_lightweight_assert_comes_before_the_hangs_that_it_causes(table):
    code = "\nASSERT(rows < 8)\n" + stack(("kernel_main", "ops/shift_compute.cpp"))
    asserts = table("dump_lightweight_asserts", [["1", "3-2 (2,1)", "trisc0", "shift_compute", code, ""]])
    first, second = read_text(table("dump_callstacks", [*STUCK, row("brisc", "far", loc="4-2 (3,1)")]) + asserts)
    assert where(first) == ("assert", 1, (2, 1), "trisc0", None, "ops/shift_compute.cpp")
    assert (first.evidence, second.kind, second.core) == ("ASSERT(rows < 8)", "hang", (3, 1))


def test_overwritten_firmware_memory_advises_a_reset():
    (finding,) = read_text(
        "check_core_magic.py:\n  fail\n    Device 4: functional_workers [1-1 (0,0)]: brisc: mismatch\n"
    )
    assert (finding.device, finding.core, finding.reset) == (4, (0, 0), True)


def test_the_watcher_and_tt_triage_give_one_finding_for_one_core():
    state = record(2, 1, "CWFW,NSW,K,K,K", device=1)
    (finding,) = read_text(log(state, state) + as_csv("dump_callstacks", STUCK))
    assert finding.waypoint == "NSW"


def first_layout(loc, risc, kernel, *calls):
    """It has no column for a core's state, and gives only logical coordinates."""
    return ["1", loc, risc.upper(), "0", "0x8900", "0x40", f"8:{kernel}", "0x8000", row(risc, kernel, *calls)[-1]]


def test_a_table_of_2025_shows_a_hang_where_a_stack_is_inside_a_kernel():
    idle = [*first_layout("0,0", "ncrisc", "")[:-1], stack(("main", "metal/hw/firmware/src/ncrisc.cc"))]
    healthy = [idle, first_layout("0,7", "brisc", "cq_dispatch", "cb_wait_front")]
    assert read_text(as_box("dump_callstacks", healthy)) == []
    stuck = first_layout("2,1", "ncrisc", "shift_reader", "noc_semaphore_wait")
    assert list(map(where, read_text(as_box("dump_callstacks", [*healthy, stuck])))) == [THE_HANG]


def aggregated(risc, kernel, call, locations):
    return [kernel, "41", row(risc, kernel, call)[-1], "2", risc, "0, 1", locations]


def test_aggregated_call_stacks_give_each_core_that_they_list(table):
    rows = [
        aggregated("erisc", "cq_prefetch", "fetch", "0:7-0 (e0,4)"),
        aggregated("ncrisc", "shift_reader", "noc_semaphore_wait", "1:3-2 (2,1), 0:4-2 (3,1)"),
    ]
    (finding,) = read_text(table("dump_aggregated_callstacks", rows))
    assert (where(finding), finding.cores) == (THE_HANG, ((1, 2, 1), (0, 3, 1)))
    (finding,) = read_text(table("dump_aggregated_callstacks", rows) + table("dump_callstacks", STUCK))
    assert finding.cores == ((1, 2, 1),)


def test_a_lightweight_assert_is_read_without_its_stack(table):
    rows = [["1", "3-2 (2,1)", "trisc0", "shift_compute", "\nASSERT(rows < 8)", ""]]
    assert [finding.kind for finding in read_text(table("dump_lightweight_asserts", rows))] == ["assert"]


def test_a_check_that_prints_a_table_fails_with_no_verdict_and_its_warnings_are_no_failure():
    report = "check_eth_status.py [0.31s]:\n  Device 2: eth [7-0 (e0,4)]: {}\nDev,Loc,Link\n"
    (finding,) = read_text(report.format("Eth link is down"))
    assert ("check_eth_status failed" in finding.explanation, finding.reset) == (True, False)
    assert read_text(report.format("Eth port is not trained")) == []


BUFFERS = ["Dev", "Loc", "CB", "Kind", "Address", "Size", "Page Size", "Size (pages)", "Pushed", "Popped", "Occupancy"]
SEMAPHORES = ["Dev", "Loc", "Kind", "Id", "Address", "Value", "Initial"]
IN_FIRMWARE = ["1", "3-2 (2,1)", "ncrisc", "9", "shift_reader", "0", "GO", "False", "X", "0x5a0"]
IN_FIRMWARE.append(stack(("main", "metal/hw/firmware/src/tt-1xx/ncrisc.cc")))


def starved(table):
    """The writer waits at its line 11, and the reader has returned."""
    rows = [[5, "local", "0x19000", 4096, 2048, 2, 2, 2, 0], [6, "local", "0x1a000", 2048, 2048, 1, 1, 0, 1]]
    buffers = [BUFFERS, *(["1", "3-2 (2,1)", *map(str, cells)] for cells in rows)]
    stacks = [COLUMNS, *SERVICE, row("brisc", "shift_writer", "cb_wait_front"), IN_FIRMWARE]
    return table("dump_callstacks", stacks) + table("dump_circular_buffers", buffers)


def test_the_counters_give_the_buffer_and_without_sources_the_producer_is_only_likely(table):
    (finding,) = read_text(starved(table))
    assert finding.explanation.startswith(
        "BRISC waits at shift_writer.cpp:11 for tiles in circular buffer 5: 2 pushed, 2 popped.\n"
        "Its likely producer, shift_reader on NCRISC, has already returned."
    )


def test_a_semaphore_is_given_with_its_value(table):
    values = [SEMAPHORES, ["1", "3-2 (2,1)", "program", "3", "0x9030", "6", "0"]]
    (finding,) = read_text(table("dump_callstacks", STUCK[2:]) + table("dump_semaphores", values))
    assert finding.explanation.startswith("NCRISC waits at shift_reader.cpp:11 for semaphore 3: it is 6.")


def test_call_stacks_alone_say_which_kernel_has_returned(table):
    (finding,) = read_text(table("dump_callstacks", [row("brisc", "shift_writer", "cb_wait_front"), IN_FIRMWARE]))
    assert "shift_reader on NCRISC has already returned." in finding.explanation


def test_after_a_hang_on_a_card_the_guilty_kernel_is_named_and_the_lines_are_shown_as_they_were(tmp_path):
    host = Host(tmp_path)
    (tmp_path / "report").write_text(starved(as_box))
    (tmp_path / "ops/in").mkdir(parents=True)
    writer, reader = tmp_path / "ops/shift_writer.cpp", tmp_path / "ops/in/shift_reader.cpp"
    writer.write_bytes(b"\xef\xbb\xbfconstexpr auto cb = tt::CBIndex::c_5;" + b"\r\n" * 10 + b"cb_wait_front(cb, 1);")
    reader.write_text("cb_push_back(5, 1);")
    writer.chmod(0o600)
    names = "$TT_METAL_LOGS_PATH/generated/watcher"
    listed = f"mkdir -p {names}; echo '9: ops/in/shift_reader.cpp' >{names}/kernel_names.txt"
    host.add_program("tt-triage", f"{listed}; cat {tmp_path}/report")
    result = host.devrun("--", *host.stand_in("hang"))
    writer.write_text("changed since")
    for text in (result.stderr, host.devrun("triage", env={"COLUMNS": 120}).stdout):
        assert "BRISC waits at shift_writer.cpp:11 for 1 tile in circular buffer 5: 2 pushed, 2 popped." in text
        assert text.count("Its producer, shift_reader.cpp on NCRISC, has already returned.") == 1
        assert "shift_writer.cpp:11  cb_wait_front(cb, 1);" in text
        assert "likely" not in text
    kept = {path.name: path.stat().st_mode & 0o077 for path in (tmp_path / "logs/latest/evidence/kernels").iterdir()}
    assert (sorted(kept), kept["shift_writer.cpp"]) == (["shift_reader.cpp", "shift_writer.cpp"], 0)
    assert "cb_wait_front(cb" not in (tmp_path / "logs/latest/run.json").read_text()
