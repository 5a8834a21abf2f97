import textwrap
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun.triage import catalogue
from devrun.triage.anchors import MAX_FAST_WORDS
from devrun.triage.console import ConsoleScanner, Sign, SignKind
from devrun.triage.logs import read_text
from support.watcher_text import BAD_READ, CONTEXT, CORE, NOC_FAULT, START, TIMEOUT, logged, where

READ_FAULT = ("noc", 1, (3, 2), "ncrisc", "NARW", "ops/shift/reader.cpp")
LOCK = "Waiting for lock 'CHIP_IN_USE_0_PCIe' which is currently held by thread TID: 41, PID: 40"
FULL = (
    "Out of Memory: Not enough space to allocate 64000 B {} buffer across 64 banks, where each bank needs to store "
    "1000 B"
)


def scan(*chunks):
    scanner = ConsoleScanner()
    signs = [sign for chunk in chunks for sign in scanner.feed(chunk.encode() if isinstance(chunk, str) else chunk)]
    return signs + scanner.finish(), scanner.findings()


def only(text):
    (finding,) = scan(text)[1]
    return finding


def test_a_fault_told_three_times_is_one_finding_with_its_waypoint_and_kernel():
    finding = only(NOC_FAULT)
    assert where(finding) == READ_FAULT
    assert finding.reset
    assert "same alignment" in finding.next_step


@given(st.lists(st.integers(0, len(NOC_FAULT)), max_size=12), st.sampled_from(["\n", "\r\n"]))
def test_where_chunks_are_cut_changes_nothing(cuts, newline):
    data = NOC_FAULT.replace("\n", newline)
    edges = [0, *sorted(cuts), len(data)]
    signs, findings = scan(*(data[start:end] for start, end in pairwise(edges)))
    assert findings == scan(NOC_FAULT)[1]
    assert set(signs) == set(scan(NOC_FAULT)[0])


@pytest.mark.parametrize(
    ("what", "risc", "waypoint", "kernel", "advice"),
    [
        ("BRISC tripped an assert on line 12. Note that it may be another file.", "brisc", "CWFW", "writer", "ASSERT"),
        (" trisc2 tripped an assert on line 3.", "trisc2", "K", "compute", "ASSERT"),
        ("NCRISC accessed unique runtime arg index out of bounds.", "ncrisc", "NARW", "reader", "runtime arguments"),
        ("NCRISC accessed common runtime arg index out of bounds.", "ncrisc", "NARW", "reader", "runtime arguments"),
        ("TRISC1 hardware fault occurred at PC 0x9a4. Cause: load", "trisc1", "MWDD", "compute", "pointer"),
        (
            "BRISC detected an inter-kernel data race due to kernel completing with pending NOC transactions "
            "(missing NOC non-posted writes sent barrier).",
            "brisc",
            "CWFW",
            "writer",
            "barrier",
        ),
    ],
)
def test_asserts(what, risc, waypoint, kernel, advice):
    banner = logged("Watcher stopped the device due to tripped assert, see watcher log for more details")
    path = f"ops/shift/{kernel}.cpp"
    for text in (banner + logged(f"{CORE} {what} Current kernel: {path}.") + CONTEXT, f"{CORE} {what}\n{CONTEXT}"):
        finding = only(text + "Watcher detected tripped assert and stopped device.")
        assert where(finding) == ("assert", 1, (3, 2), risc, waypoint, path)
        assert advice in finding.next_step


@pytest.mark.parametrize(
    ("reason", "advice"),
    [
        ("NOC target address did not map to any known Tensix/Ethernet/DRAM/PCIE core", "virtual coordinates"),
        ("NOC transaction overflows a circular buffer", "end of a circular buffer"),
        ("Local L1 address overflow", "end of memory"),
        ("NOC target overwrites mailboxes", "firmware"),
        ("zero length transaction", "size is 0"),
        ("multicast invalid range", "rectangle"),
        ("a reason of a later release", "Check the coordinates"),
    ],
)
def test_noc_advice_follows_the_reason(reason, advice):
    line = BAD_READ.replace("unicast", "multicast").replace("invalid address alignment in NOC transaction", reason)
    assert advice in only(line).next_step


def test_l1_overrun_is_a_noc_fault():
    line = f"{CORE} BRISC core overflowed L1 with access to 0x17fff0 of length 64 (read or write past the end)."
    assert where(only(line)) == ("noc", 1, (3, 2), "brisc", None, None)


def test_the_2023_fault_names_its_processor_last_and_no_logical_core():
    finding = only(
        "Always | INFO | Watcher stopped the device due to bad NOC unicast transaction\n"
        "Always | INFO | While running kernels:\nAlways | INFO |  brisc : a.cpp\nAlways | INFO |  ncrisc: b.cpp\n"
        "Always | INFO | Last waypoint: CWFW,NRTW,W,W,W \n"
        "  what():  TT_THROW @ watcher.cpp:200: x\ninfo:\nOn core (x=4,y=2): noc1:ncrisc{(30,01) 0x40, 64}\n"
    )
    assert where(finding) == ("noc", None, None, "ncrisc", "NRTW", "b.cpp")
    assert "(4,2)" in finding.explanation


def test_a_line_cut_at_its_start_still_has_a_logical_core():
    assert where(only(BAD_READ[12:])) == ("noc", None, (3, 2), "ncrisc", None, None)


def test_an_ethernet_fault_uses_its_own_processor():
    finding = only(
        "Device 0 active ethnet core(x= 0,y= 6) virtual(x=24,y=16): subordinate_erisc tripped an assert on line 2.\n"
        "Last waypoint: NSID,   K,   X,   X,   X\n erisc: a.cpp\n subordinate_erisc: b.cpp\n"
    )
    assert (where(finding), finding.core_type) == (("assert", 0, (0, 6), "erisc", "K", "b.cpp"), "ethernet")


def test_a_fault_does_not_borrow_the_context_of_the_next():
    other = "Device 0 worker core(x= 0,y= 0) virtual(x=18,y=18): BRISC tripped an assert on line 1.\n"
    assert list(map(where, scan(other + NOC_FAULT)[1])) == [("assert", 0, (0, 0), "brisc", None, None), READ_FAULT]


def test_a_stack_overflow_is_a_fault_that_stops_nothing_and_has_no_logical_core():
    signs, (finding,) = scan(
        "Watcher detected stack overflow on Device 2 Core 20-19: TRISC2! Kernel k/c.cpp uses (at least) all of it.\n"
        "\tTRISC2 highest stack usage: 0 bytes free, on core 20-19, running kernel k/c.cpp (OVERFLOW)\n"
    )
    assert {sign.kind for sign in signs} == {SignKind.FAULT}
    assert (where(finding), finding.reset) == (("stack_overflow", 2, None, "trisc2", None, "k/c.cpp"), False)


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        (logged(BAD_READ), SignKind.DEVICE_STOPPED),
        ("Watcher found corruption at L1[0] on core 18-18: read 7\n", SignKind.DEVICE_STOPPED),
        ("Watcher data corruption, unexpected run state on core18-18: 9\n", SignKind.DEVICE_STOPPED),
        (
            "Watcher detected that active eth link on virtual core 25-16 went down after training.\n",
            SignKind.DEVICE_STOPPED,
        ),
        (TIMEOUT, SignKind.DISPATCH_TIMEOUT),
        (logged("Timeout detected", "error", "metal_context.cpp:90"), SignKind.DISPATCH_TIMEOUT),
        (logged(LOCK), SignKind.LOCK_WAIT),
        ("Press ENTER to unpause core(s) and continue...\n", SignKind.PAUSE),
    ],
)
def test_a_sign_comes_as_soon_as_its_line_is_whole(line, kind):
    assert [sign.kind for sign in ConsoleScanner().feed(line.encode())] == [kind]


def test_the_announced_log_keeps_its_spaces_and_loses_colour_and_source():
    line = "Metal | \x1b[37mWatcher log file: /my work/watcher.log\x1b[0m\x1b[90m (watcher_server.cpp:107)\x1b[0m\r\n"
    assert scan(line) == ([Sign(SignKind.WATCHER_LOG, "/my work/watcher.log")], [])


@pytest.mark.parametrize(
    "text",
    [
        START,
        logged("Watcher checking device 0") + logged("Watcher server initialized, disabled features: PAUSE"),
        logged("Watcher detected stack had fewer than 64 bytes free on Device 0 Core 18-18: BRISC! Kernel a.cpp"),
        "\tBRISC highest stack usage: 8 bytes free, on core 18-18, running kernel a.cpp (Close to overflow)\n",
        logged("Device 0 virtual ethernet core 25-16: Watcher detected 2 link retraining events."),
        "TT_METAL_OPERATION_TIMEOUT_SECONDS=30\nTT_METAL_DISPATCH_TIMEOUT_COMMAND_TO_EXECUTE=hook\n",
        "Opened hugepage file has zero size, mapping might've failed due to that.\n",
        "Allocating device buffers is potentially unsafe due to the existence of an active trace.\n",
        logged("ETH training timed out after 900 ms, on eth core 1, 0. Continuing for UBB board."),
        f"test_errors.py::test_parse[{TIMEOUT.strip()}] PASSED\n",
        "urllib3: Timeout detected, retrying\nmake: the docs build failed\n",
        f'    raise RuntimeError("{TIMEOUT.strip()}")\n',
        '    assert "Watcher detected NOC error and stopped device" not in output\n',
        'queue.cpp:12:    TT_FATAL(!trace, "Writes are not supported during trace capture.");\n',
    ],
)
def test_healthy_output_gives_no_sign_and_no_finding(text):
    assert scan(text) == ([], [])


@pytest.mark.parametrize(
    ("message", "kind", "reset"),
    [
        (FULL.format("L1"), "l1_overflow", False),
        (FULL.format("L1_SMALL"), "l1_overflow", False),
        (FULL.format("DRAM"), "dram_overflow", False),
        (
            "Statically allocated dataflow buffers in program 4 clash with L1 buffers on core range [0-0]",
            "l1_overflow",
            False,
        ),
        ("trisc1 build failed. Log: during RTL pass", "compile", False),
        ("brisc compile failure -- cmd: cd /x && g++", "compile", False),
        ("Program size (72000) too large for kernel config buffer (70656) on TENSIX", "compile", False),
        ("a.elf: segment[0] [0x8000,+0x5000) overflows region:0 limit of 0x4000 bytes", "compile", False),
        ("Cannot reset worker state during trace capture", "trace", False),
        ("DRAM training timed out after 300000 ms", "device_init", True),
        ("sfpi not found at /a or /b", "compile", False),
        ("Cannot load new binaries during trace capture.This program is not yet in program cache.", "trace", False),
        ("Writes are not supported during trace capture.", "trace", False),
        ("Reads are not supported during trace capture.", "trace", False),
        ("Event Synchronization is not supported during trace capture.", "trace", False),
        (
            "Creating trace buffers of size 900B on MeshDevice 0, but only 500B is allocated for trace region.",
            "trace",
            False,
        ),
        ("Trace buffer at address 4096 overlaps with DRAM activity during trace capture.", "trace", False),
        ("Read 0xffffffff over PCIe ID 0: the board should be reset.", "device_init", True),
        ("NOC0 appears hung: you should reset the board.", "device_init", True),
        ("Timed out after waiting 1000 ms for ARC to respond. Message code 0xaa34", "device_init", True),
        ("Device 0 init: failed to initialize FW! Try resetting the board.", "device_init", True),
        (
            "Device 0: Timed out while waiting for active ethernet core 24-25 to become active again.",
            "device_init",
            True,
        ),
        ("ETH training timed out after 900000 ms", "device_init", True),
        ("Timeout waiting for Ethernet core service remote IO request.", "device_init", True),
        ("Fabric Router Sync: Timeout after 10000 ms on Device 3", "device_init", True),
        ("no huge page mount found in /proc/mounts", "device_init", False),
        ("UMD: Mapping a hugepage failed. (device: 0, 0/1 errno: 12).", "device_init", False),
        ("Failed to pin pages for hugepage at virtual address 0x7f00", "device_init", False),
        ("No chips detected in the cluster", "device_init", False),
        ("Sysmem mapped at unexpected NOC address (likely a stale process holding sysmem)", "contention", False),
        (LOCK, "contention", False),
        ("TIMEOUT: device timeout in fetch queue wait, potential hang detected", "dispatch_timeout", True),
        ("Input tensors must have the same shape", "other", False),
    ],
)
def test_a_host_error_is_one_finding_however_often_it_is_wrapped(message, kind, reset):
    finding = only(
        logged(f"TT_FATAL: {message}", "critical", "assert.hpp:104")
        + 'Traceback (most recent call last):\n  File "probe.py", line 3, in <module>\n    run()\n'
        + f"RuntimeError: TT_FATAL @ /src/op.cpp:40: ok\ninfo:\n{message}\nbacktrace:\n --- run()\n"
        + f"E       RuntimeError: TT_FATAL @ /src/op.cpp:40: ok\nE       info:\nE       {message}\n"
    )
    assert (finding.kind.value, finding.reset) == (kind, reset)
    assert finding.next_step


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (FULL.format("L1") + ", but bank size is only 900 B", "over by 100 B"),
        (
            FULL.format("L1") + ", but bank size is 2000 B (allocated: 1700 B, free: 300 B, largest free block: 200 B)",
            "over by 700 B",
        ),
        (
            FULL.format("L1") + ", but bank size is 2000 B (allocated: 500 B, free: 1500 B, largest free block: 960 B)",
            "too small by 40 B",
        ),
        (
            "Not enough space after considering dependencies to allocate 640 B L1 across 2 banks (320 B per bank), "
            "bank size is 1000 B (allocated: 700 B, free: 300 B, largest free block: 300 B).",
            "over by 20 B",
        ),
        (FULL.format("L1") + ", but bank size is 20", "does not say how much was free"),
        (
            "Statically allocated circular buffers on core range [0-0] grow to 1501184 B "
            "which is beyond max L1 size of 1499136 B",
            "over by 2048 B",
        ),
        (
            "Statically allocated circular buffers in program 4 clash with L1 buffers on core range [0-0]. "
            "L1 buffer allocated at 5000 and static circular buffer region ends at 5512",
            "by 512 B",
        ),
        ("Creating trace buffers of size 900B on MeshDevice 0, but only 500B is allocated", "over by 400 B"),
    ],
)
def test_an_overflow_says_by_how_much(message, words):
    assert words in only(message).explanation


def test_a_compute_kernel_that_fails_three_builds_is_one_finding_with_the_first_error():
    finding = only(
        "".join(f"trisc{n} compile failure -- cmd: g++ {'-I/include ' * 900}\n" for n in range(3))
        + "trisc0 build failed. Log: In file included from chlkc_list.h:3:\n"
        + "ops/compute.cpp:9:5: error: 'tile' was not declared\nops/compute.cpp:10:1: error: expected ';'\n"
    )
    assert (finding.kernel, finding.evidence) == (
        "ops/compute.cpp",
        "ops/compute.cpp:9:5: error: 'tile' was not declared",
    )


def test_an_unknown_error_while_opening_the_device_is_device_init():
    assert only("TT_THROW @ /src/llrt/tt_cluster.cpp:80: x\ninfo:\nodd board\n").kind == "device_init"


def test_a_python_error_is_reported_in_its_own_words():
    text = "Traceback (most recent call last):\n    raise ValueError(why)\nValueError: no such case\n"
    assert only(text).explanation == "Python raised ValueError: no such case"


def test_a_lock_wait_that_ended_is_no_finding():
    assert scan(logged(LOCK) + logged("Starting devices in cluster completed."))[1] == []


def test_causes_come_before_their_consequences():
    teardown = "Device 0: Timeout (5000 ms) waiting for physical cores to finish: 18-18.\n"
    findings = scan(logged(LOCK) + teardown + TIMEOUT + NOC_FAULT)[1]
    assert [finding.kind.value for finding in findings] == ["noc", "dispatch_timeout", "device_init", "contention"]


def test_a_fault_is_found_in_an_endless_line():
    filler = ["." * 50_000] * 4
    assert where(scan(*filler, " " + BAD_READ, *filler)[1][0])[:4] == READ_FAULT[:4]


def test_floods_and_endless_lines_take_flat_memory_and_hide_no_fault():
    scanner = ConsoleScanner()
    for number in range(30):
        scanner.feed("".join(f"TT_FATAL: shape {number} {n} is odd\n{FULL.format('L1')}\n" for n in range(50)).encode())
    tracemalloc.start()
    for number in range(300):
        scanner.feed(f"TT_FATAL: shape {number} is odd\n".encode() * 2000)
    for _ in range(300):
        scanner.feed(b"x" * 65536)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    assert SignKind.DEVICE_STOPPED in {sign.kind for sign in scanner.feed(b"\n" + NOC_FAULT.encode())}
    assert where(scanner.findings()[0]) == READ_FAULT
    assert len(scanner.findings()) <= 10


def test_the_anchors_fit_the_fast_search():
    assert len(catalogue.COMMON_WORDS) <= MAX_FAST_WORDS


@pytest.mark.parametrize("width", [100, 120, 160])
def test_a_wrapped_noc_fault_keeps_its_reason(width):
    transfer = "read 64 bytes to local L1[0x01a000] from DRAM core w/ virtual coords 0-11 DRAM[addr=0x00001004]"
    line = f"{CORE}: NCRISC using noc0 tried to unicast {transfer} (NOC transaction overflows a circular buffer)."
    assert read_text(textwrap.fill(line, width)) == read_text(line) != []


def test_a_wait_that_the_watcher_aborted_advises_a_reset():
    (finding,) = read_text("RuntimeError: Device 2: Aborting wait due to watcher error: unknown")
    assert (finding.device, finding.reset) == (2, True)


def test_the_reset_code_of_tput_changes_nothing():
    assert read_text(NOC_FAULT.replace("NCRISC", "\x1b[1mNCRISC\x1b(B\x1b[m")) == read_text(NOC_FAULT)


@pytest.mark.parametrize(
    "message",
    [
        "DRAM training for channel 3 timed out after 300000 ms",
        "Memory barrier timed out after 1000 ms on device 0 core 1-1 at 0x40",
        "Timed out after waiting 1000 ms for ARC to clear trigger bit on device 0",
        "Timeout waiting for ARC msg request queue.",
        "Timed out waiting for ETH heartbeat on device ASIC ID: 17, ETH core 9-0 to start",
    ],
)
def test_a_chip_that_does_not_answer_the_driver_needs_a_reset(message):
    assert [(f.kind.value, f.reset) for f in read_text(f"RuntimeError: {message}")] == [("device_init", True)]
