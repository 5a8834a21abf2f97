import csv
import io

import pytest

from devrun.triage.logs import read_text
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
