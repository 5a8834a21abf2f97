"""Each family of errors gets its own meaning, and advice that follows the details."""

import pytest

from devrun.triage import catalogue
from devrun.triage.console import ConsoleScanner
from devrun.triage.logs import read_text
from support.watcher_text import CORE, logged


def only(text):
    (finding,) = read_text(text)
    return finding


def told(finding):
    return f"{finding.explanation} {finding.next_step} {finding.evidence} {finding.case}"


SYNC = "Fabric Router Sync: Timeout after 9000 ms on Device 2: expected status 0xa2b2c2d2. Master chan=1 got "


@pytest.mark.parametrize(
    ("message", "kind", "reset", "words"),
    [
        ("Timeout waiting for device at BDF 0000:21:00.0 to reappear.", "device_init", False, "bring the card back"),
        (" Config space reset not completed for device 3!", "device_init", False, "power-cycle"),
        ("Unable to reset board successfully, rebooting", "device_init", False, "bring the card back"),
        ("TENSTORRENT_IOCTL_SET_POWER_STATE failed on device 1: No such device", "device_init", False, "left the bus"),
        ("Warm reset is disabled on ARM platforms due to instability.", "device_init", False, "Reboot"),
        ("Read 0xffffffff from ARC scratch[6]: you should reset the board.", "device_init", True, "PCIe"),
        ("NOC0 is hung on PCIe device ID 2.", "device_init", True, "NoC"),
        ("ARC startup error at core 8-0 over NOC0: scratch_status=0x0", "device_init", True, "ARC"),
        ("[  7.000001] tenstorrent 0000:21:00.0: Timeout waiting for ARC response", "device_init", True, "ARC"),
        ("DRAM training failed for channel 2 after 3 retrain attempts.", "device_init", True, "DRAM"),
        ("Expected 4 eth links from physical chip 1 to physical chip 5", "device_init", False, "descriptor"),
        ("Read unexpected run_mailbox value from core 25-16", "device_init", True, "harmless"),
        (SYNC + "0xa0b0c0d0.", "device_init", True, "cables"),
        (SYNC + "0xa1b1c1d1.", "device_init", False, "links are up"),
        (SYNC + "0xa1b1c1d1. furthest-behind stage: STARTED (1 core(s))", "device_init", True, "other end"),
        ("tt_tlb_alloc failed with error code -12 for TLB size 16777216.", "contention", False, "pids"),
        ("shm_open() failed for mutex ARC_MSG_0 errno: 13", "device_init", False, "/dev/shm"),
        ("Running UMD requires KMD version 2.0.0 or newer.", "device_init", False, "newer tt-kmd"),
        (
            "Firmware bundle version mismatch for device 7: expected 19.1.0, got 18.0.0.",
            "device_init",
            False,
            "tt-flash",
        ),
        ("No Tenstorrent driver detected! Please install driver", "device_init", False, "modprobe"),
        ("Failed to open device /dev/tenstorrent/4: Permission denied", "device_init", False, "permissions"),
        ("BAR0 mapping failed for device 0.", "device_init", False, "lspci"),
        ("read_buffer: Hugepages are not allocated ch: 0.", "device_init", False, "huge pages"),
        ("Failed to pin pages for DMA buffer at virtual address 0x7f00", "device_init", False, "IOMMU"),
        ("Device index 4 out of range. There are 2 devices available.", "device_init", False, "tt-smi -ls"),
        ("Custom fabric mesh graph descriptor path must be specified", "device_init", False, "TT_MESH_GRAPH_DESC_PATH"),
        ("Trying to get un-initialized fabric context", "other", False, "set_fabric_config"),
        ("Could not find any forwarding direction from src (M0, D1) to dst (M0, D7)", "other", False, "no route"),
        ("Root Directory is not set.", "other", False, "TT_METAL_RUNTIME_ROOT"),
        ("ImportError: /lib/_ttnn.so: undefined symbol: _ZN2tt1fEv", "other", False, "another version"),
        ("Kernel file ops/a.cpp doesn't exist in any of the searched paths!", "compile", False, "path"),
        ("trisc1 build failed. Log: during RTL pass: expand", "compile", False, "bug in the compiler"),
        ("Exception: Message 170 not recognized", "device_init", False, "firmware"),
        ("dataflow buffers grow beyond max L1 size", "l1_overflow", False, "smaller blocks"),
        ("Out of Memory: no room in DRAM", "dram_overflow", False, "Deallocate"),
        ("Operation cancelled due to timeout on another rank", "other", False, "other ranks"),
        ("No core coordinate found at location: (9, 3, TENSIX, LOGICAL)", "other", False, "hard-coded grid"),
        ("TENSTORRENT_IOCTL_GET_DEVICE_INFO failed", "device_init", False, "dmesg"),
        ("Trace instance 4 must exist on device 0's active sub-device manager 2", "trace", False, "released"),
        ("Kernel binary size exceeds prefetcher cache size (9, 8)", "compile", False, "Shrink"),
        ("ncrisc build failed. Log: ld: region `TEXT' overflowed by 12 bytes", "compile", False, "Shrink"),
        ("brisc link failure -- cmd: cd /cache/7/firmware/brisc/ && g++", "compile", False, "runtime's own code"),
        ("trisc0 compile failure -- cmd: cd /c/kernels/scale/1234567/trisc0", "compile", False, "kernel scale for"),
        ("Profiler DRAM buffers were full, markers were dropped!", "other", False, "ReadDeviceProfiler"),
        ("  what():  std::bad_alloc", "other", False, "host ran out"),
    ],
)
def test_a_family_is_known_bare_and_raised(message, kind, reset, words):
    for text in (message, logged(f"TT_THROW: {message}", "critical")):
        finding = only(text)
        assert (finding.kind, finding.reset) == (kind, reset)
        assert words in f"{finding.explanation} {finding.next_step}"


def test_the_format_string_of_a_message_is_not_the_message():
    assert read_text("NOC{} appears hung: you should reset the board.\nsfpi not found at {} or {}\n") == []


def test_no_anchor_is_in_the_runtimes_usual_lines():
    usual = logged("Opening user mode device driver", "info") + logged(
        "Mapped hugepage 0x40 to NOC address 0x8", "info"
    )
    assert catalogue.all_anchors().find(usual.encode()) == []


def test_an_old_assert_at_the_end_of_a_kernel_asks_for_a_barrier():
    finding = only(f"{CORE} brisc tripped an assert on line 50. Current kernel: a.cpp.\nLast waypoint: NKFW,W,W,W,W")
    assert "barrier" in finding.next_step
    assert "firmware's check" in finding.explanation


@pytest.mark.parametrize(("bank", "advice"), [(900, "cannot help"), (2000, "sooner")])
def test_freeing_is_advised_only_where_it_can_help(bank, advice):
    line = (
        "Out of Memory: Not enough space to allocate 8000 B DRAM buffer across 8 banks, where each bank needs to store "
        f"1000 B, but bank size is {bank} B (allocated: 800 B, free: 100 B, largest free block: 90 B)"
    )
    assert advice in only(line).next_step


@pytest.mark.parametrize(
    ("words", "meaning"),
    [
        ("Max ATOL Delta: 9.0, Max RTOL Delta: 0.5, PCC: 0.02, PCC check failed", "unrelated"),
        ("PCC comparison failed. Calculated: pcc=0.981. Required: pcc=0.99.", "close"),
        ("PCC comparison failed. Calculated: pcc=nan. Required: pcc=0.99.", "constant"),
        ("Expected PCC 0.99, got PCC 0.6", "partly"),
        ("0.6125", "partly"),
        ("PCC of output 2: 0.11, threshold: 0.99", "unrelated"),
        ("PCC below 0.99: 0.98", "close"),
    ],
)
def test_a_failed_pcc_check_is_read_by_its_value(words, meaning):
    finding = only(f"FAILED tests/test_a.py::test_b[2] - AssertionError: {words}\nassert False")
    assert meaning in finding.next_step
    assert (finding.case, finding.reset) == ("tests/test_a.py::test_b[2]", False)


UNSAFE = logged("Allocating device buffers is potentially unsafe due to the existence of an active trace.")


def test_the_warning_about_a_live_trace_counts_beside_wrong_values_or_as_a_last_word():
    assert only(UNSAFE).kind == "trace"
    assert "trace was live" in only(f"{UNSAFE}E   AssertionError: 0.2").next_step
    assert "trace was live" not in told(only(f"{UNSAFE}KeyError: 'a'"))


def test_a_run_with_a_verdict_has_no_use_for_a_symptom():
    scanner = ConsoleScanner()
    scanner.feed(f"{UNSAFE}FAILED a.py::test_b\nAborted (core dumped)\n".encode())
    assert scanner.findings() == []


def test_a_death_is_told_before_what_follows_from_it_and_not_after_its_cause():
    died, raised = "Aborted (core dumped)\n", f"Traceback (most recent call last):\n{USER}KeyError: 'devices'\n"
    assert [finding.explanation[:20] for finding in read_text(died + raised)] == [
        "The process aborted.",
        "Python raised KeyErr",
    ]
    assert only(raised + died) == only(raised)


OTHER_THREAD = 'Thread 0x01 (most recent call first):\n  File "/py/lib/python3.10/threading.py", line 3 in wait\n\n'
TTNN = '  File "/py/site-packages/ttnn/decorators.py", line 4 in __call__\n'
USER = '  File "/app/net.py", line 21 in forward\n'
GDB = (
    "#0  0x00007f01 in __memmove_avx () from /lib/libc.so.6\n"
    "#1  0x00007f02 in tt::tt_metal::{}<int> (this=0x1) at /src/queue.cpp:88\n#2  0x00007f03 in main () at a.cpp:3\n"
)


def traced(*frames):
    """As a traceback has them, the outermost first."""
    return "".join(frame.replace(" in ", ", in ") + "    call()\n" for frame in frames)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            f"Fatal Python error: Segmentation fault\n\n{OTHER_THREAD}Current thread 0x02 (most recent call first):\n"
            f"{TTNN}{USER}",
            "segmentation fault, in a ttnn operation, called from /app/net.py:21 in forward.",
        ),
        (
            'Thread 1 "a" received signal SIGSEGV, Segmentation fault.\n' + GDB.format("Buffer::write"),
            "in tt::tt_metal::Buffer::write (queue.cpp:88), called from main",
        ),
        (
            "[box:41] *** Process received signal ***\n[box:41] Signal: Bus error (7)\n"
            "[box:41] [ 0] /lib/libc.so.6(+0x42)[0x7f]\n"
            "[box:41] [ 1] /l/libdevice.so(_ZN2tt3umd4Chip5writeEv+0x1)[0x7f]\n",
            "a bus error, in tt::umd::Chip::write.",
        ),
        (GDB.format("HWCommandQueue::finish"), "waits for the device"),
        ("run.sh: line 4:  71 Segmentation fault      (core dumped) pytest\n", "has no stack"),
        (
            f"+++++ Timeout +++++\n~~~~ Stack of MainThread (1) ~~~~\n{traced(USER, TTNN)}+++++ Timeout +++++",
            "in a ttnn operation, called from /app/net.py:21",
        ),
        ("E   Failed: Timeout >300.0s", "does not show whether the device hung"),
        ("[gw1] node down: Not properly terminated\n[gw1] FAILED a.py::test_b[1]\n", "a.py::test_b[1]"),
        (
            "[ RUN      ] Cb.Wraps\n/src/cb.cpp:40: Failure\nValue of: pass\n  Actual: false\n"
            "[  FAILED  ] Cb.Wraps (1 ms)",
            "Value of: pass Actual: false Read the check at that line. /src/cb.cpp:40: Failure Cb.Wraps",
        ),
        ("=== 2 failed, 9 passed in 3.1s ===", "pytest counted failed tests"),
        ("/src/cb.cpp:4: Failure\nValue of: ok\n[  FAILED  ] Cb.Wraps (1 ms)", "Cb.Wraps"),
        ("KeyError: 'k'\nFAILED tests/a.py::test_b\n", "tests/a.py::test_b"),
        (f"Traceback (most recent call last):\n{traced(USER, TTNN)}", "ends in a ttnn operation, called from /app"),
        (" --- std::vector<int> tt::tt_metal::run<std::pair<int, int> >(int)\n --- /lib/a.so(+0x1)", "tt_metal::run."),
        ("libdevice.so!tt::umd::Chip::read(int size) (/src/chip.cpp:31)", "tt::umd::Chip::read (chip.cpp:31)"),
        (traced(USER.replace("21", "7"), USER), "ends at /app/net.py:21"),
        (" --- /lib/_ttnn.so(_ZN4ttnn4poolEv+0x1f) [0x7f]", "ends in ttnn::pool."),
        ("/usr/bin/ld: a.o:(.text+0x8): undefined reference to `f()'", "undefined reference to"),
        ('  File "/v/site-packages/tt_smi/backend.py", line 3 in f\nKeyError: 7', "tt-smi reported an error: KeyError"),
        ("ImportError: libtt.so: cannot open shared object file", "libtt.so"),
        (" NOT ALL BOARDS DETECTED!, detected 2, expecting 4", "tt-topology expects"),
        ("AssertionError: Equal check failed", "does not match its reference"),
        (
            'Thread 7 (idle): "MainThread"\n    synchronize_device (ttnn/device.py:9)\n    main (app/net.py:4)\n',
            "in ttnn's synchronize_device, called from app/net.py:4 in main, where it waits for the device",
        ),
        ("Check failed: rank > 0: a scalar has no rows", "a scalar has no rows"),
        ("Setup Error: the golden file has no header", "has no header"),
        ("TT_ASSERT @ /src/tt_metal/a.cpp:3: size % 4 == 0\nbacktrace:\n --- tt::f()", "which has no message"),
        (
            "Error: Chip initialization failed:\n   DRAM Status: Timeout, 3 out of 4 initialized\n"
            "   ARC Status: Success, 1 out of 1 initialized\n",
            "starting: DRAM (3 of 4 ready).",
        ),
        ("run.sh: line 4:  71 Killed                  pytest\n", "SIGKILL"),
        ("malloc(): unaligned fastbin chunk detected\nAborted (core dumped)", "misused memory: malloc(): unaligned"),
        (
            "==7==ERROR: AddressSanitizer: heap-use-after-free\n    #0 0x7f in tt::Pool::get() /src/pool.cpp:4:9\n",
            "in tt::Pool::get (pool.cpp:4): AddressSanitizer: heap-use-after-free",
        ),
        ("the rings are crossed\nAborted       (core dumped)", "the line before it was: the rings are crossed"),
        ("#0  0x7f in abort () at abort.c:7\n" + GDB.format("Pool::open")[50:], "aborted, in tt::tt_metal::Pool::open"),
        (f"^CTraceback (most recent call last):\n{traced(USER, TTNN)}KeyboardInterrupt", "was interrupted"),
        ("#0  0x7f in std::cv::wait<tt::Queue::drain()::$_0>(int) (this=0x1)", "ends in tt::Queue::drain."),
        ("terminate called after throwing an instance of 'std::out_of_range'\n  what():  map::at", "out_of_range: map"),
        ("E   KeyError: 'k'\n\nnets/head.py:7: KeyError\n", "called at nets/head.py:7"),
        (" - FAILED a.py::test_b[1]\n   KeyError: 'k'", "a.py::test_b[1]"),
        ("ValueError: Error code: 13", "look above it"),
        ("[ 2] /l/libtt_metal.so(_ZN2tt5Queue4pushEv+0x1)[0x7f]", "ends in tt::Queue::push"),
        ("E   Failed: DID NOT RAISE <class 'KeyError'>", "DID NOT RAISE"),
        ("::error file=a.py,line=3::test_b[2]%0A%0AKeyError: 'k'", "test_b[2]"),
        (">   assert pcc > 0.99\nE   assert 0.12 > 0.99", "unrelated"),
        ("E   assert False\n--- Captured stderr call ---\nMax ATOL Delta: 3.0, PCC: 0.12", "unrelated"),
        (logged("layer 3 failed: pcc is 0.5 but should be >=0.9", "error"), "partly right"),
        ("FAILED a.py::test_b - RuntimeError: TT_THROW @ /a/bank_manager.cpp:4: tt::exception", "most often a buffer"),
        ("TT_FATAL @ /a.cpp:1: ok\ninfo:\nRows differ.\nInput 1 has 7.\nbacktrace:", "Rows differ. Input 1 has 7."),
        (f"{CORE} BRISC used invalid NoC transaction id 99 (exceeds max 15). Current kernel: a.cpp.", "the limit"),
        ("While running kernels:\n brisc: ops/writer.cpp\n ncrisc: blank\n", "brisc: ops/writer.cpp None"),
        ("##[error]Process completed with exit code 137.", "killed"),
        (
            "May  2 10:00:00 box kernel: BUG: kernel NULL pointer dereference, address: 08\n"
            "May  2 10:00:00 box kernel: RIP: 0010:tlb_free+0x1c/0x90 [tenstorrent]\n",
            "in tt-kmd's tlb_free",
        ),
        (
            "#0 0x8a10 in cb_wait_front () at ./hw/api.h 40:5\n#1 kernel_main () at ./ops/writer.cpp 14:3\n",
            "cb_wait_front",
        ),
        (
            "check_arc.py:\n  pass\n    Device 2: Skipping: read(): incompatible function arguments.\\n 1. read()\n",
            "versions of tt-exalens",
        ),
    ],
)
def test_stacks_and_the_runners_own_words_are_read(text, words):
    assert words in told(only(text))


def test_a_failed_allocation_keeps_its_words_its_op_and_the_users_line():
    message = "Out of Memory: Not enough space to allocate 64 B L1 buffer across 2 banks"
    finding = only(
        f"{logged(message, 'critical')}{traced(USER, TTNN)}"
        f"RuntimeError: TT_THROW @ /a.cpp:1: tt::exception\ninfo:\n{message}\n"
        "backtrace:\n --- tt::Buffer::allocate()\n --- ttnn::operations::pool::max_pool(int)\n"
    )
    assert finding.evidence == f"{message}, in ttnn::operations::pool::max_pool"
    assert finding.python_line == "/app/net.py:21 in forward"


@pytest.mark.parametrize(
    "fault", ["tripped an assert on line 4.\nCurrent kernel:", "using noc0 tried to read (zero length)\nkernel:"]
)
def test_a_kernel_named_on_a_line_of_its_own_is_kept(fault):
    assert only(f"{CORE} BRISC {fault} ttnn/a.cpp").kernel == "ttnn/a.cpp"


def test_a_loose_error_stands_in_for_the_wrapper_that_relays_it():
    assert "rank 9" in only('loc("add"): error: the operand has rank 9\nValueError: Error code: 13\n').explanation


def test_the_error_logged_before_a_gtest_check_is_kept():
    found = read_text(logged("Row 7 holds the wrong bytes", "error") + "/a.cpp:4: Failure\nValue of: pass\n")
    assert ["Row 7" in finding.explanation for finding in found] == [True, False]


@pytest.mark.parametrize("bar", [",", " \u2502 "])
def test_tt_triages_running_operations_are_named_oldest_first(bar):
    rows = [
        ["Op Id", "Op Name", "Op Params", "Prev Op Name", "Devices"],
        ["12", "Add", "N/A", "Gather", "1"],
        ["11", "Gather", "N/A", "N/A", "0"],
    ]
    table = "\n".join(bar.strip(",") + bar.join(row) for row in rows)
    assert "Gather (id 11, devices 0); Add (id 12, devices 1, after Gather)" in only(table).explanation
    assert read_text(table.partition("\n")[0]) == []


def test_the_arguments_of_a_comparison_are_not_its_pcc():
    finding = only("E   assert False\nE    +  where False = agrees_in_pcc(tensor([0.25]), tensor([0.5]), pcc=0.99)")
    assert finding.explanation.startswith("A result does not match")
    assert finding.next_step.startswith("devrun --check-ops")


def test_a_fault_of_2024_takes_its_kernel_from_the_lines_before_it():
    finding = only(
        "While running kernels:\n brisc : ops/writer.cpp\nLast waypoint: NAWW,W,W,W,W\n"
        "On core (x=2,y=3): brisc using noc0 tried to access core (01,01) L1[addr=0x00020000,len=0]\n"
    )
    assert (finding.kernel, finding.waypoint) == ("ops/writer.cpp", "NAWW")
    assert "size is 0" in finding.next_step


def test_lines_of_dmesg_are_joined_neither_to_each_other_nor_to_the_command():
    line = "[   9.000001] tenstorrent 0000:21:00.0: Failed to set up the interrupt of this card\n"
    finding = only(f"(env) ann@box:~/src$ sudo dmesg | grep -e error -e tenstorrent | tail\n{line}{line}")
    assert finding.explanation.endswith("(tt-kmd) reported an error: Failed to set up the interrupt of this card")
    assert read_text("ann@box:~$ grep error run.log\n") == []


def test_an_iommu_fault_of_the_card_is_the_kernel_drivers_error():
    assert only("[   9.000001] tenstorrent 0000:21:00.0: AMD-Vi: Event logged [IO_PAGE_FAULT]").kind == "device_init"
    assert read_text("[   9.000001] tenstorrent 0000:21:00.0: power state set by default") == []


@pytest.mark.parametrize("start", [f"Traceback (most recent call last):\n{traced(USER)}", "a.py:3: in f\nE   "])
def test_an_exception_of_any_name_is_known_by_its_place(start):
    assert only(f"{start}hub.api.Gated: ask first\n").explanation == "Python raised Gated: ask first"


def test_a_crash_is_not_blamed_on_a_thread_that_sleeps():
    crash = f"Fatal Python error: Segmentation fault\n\n{OTHER_THREAD}"
    assert "threading" not in only(crash).explanation
    assert "net.py:21" in only(f"{crash}Thread 0x02 (most recent call first):\n{TTNN}{USER}").explanation


def test_faulthandlers_time_limit_is_told_with_its_stack():
    finding = only(f"Timeout (0:02:00)!\nThread 0x02 (most recent call first):\n{TTNN}{USER}")
    assert ("time limit" in finding.explanation, "net.py:21" in finding.evidence) == (True, True)


def test_a_stack_of_the_model_compiler_is_read():
    assert "ends in mlir::Pass::run" in only("#7 0x5501 mlir::Pass::run(int) (/bin/opt+0x14)\n").explanation


def test_the_tag_of_a_rank_is_known_without_its_angle_brackets():
    assert only("[1,2]stderr: assert.py\n[1,2]stderr: E   assert 1 == 2").explanation.endswith("assert 1 == 2")


def test_a_part_of_the_chip_with_no_count_does_not_take_the_next_ones():
    listed = "   CPU Status: Timeout\n   ARC Status: Timeout, 0 out of 1 initialized\n"
    assert only(f"Exception: Chip initialization failed:\n{listed}").explanation.endswith(": ARC (0 of 1 ready).")


def test_a_crash_with_no_stack_keeps_the_last_output():
    assert only("Loading layer 7\nSegmentation fault (core dumped)\n").evidence.endswith("after: Loading layer 7")


def test_torchs_figures_stay_with_its_verdict():
    finding = only("AssertionError: Tensor-likes are not close!\n\nMismatched elements: 3 / 64 (4.7%)\n")
    assert finding.evidence == "Mismatched elements: 3 / 64 (4.7%)"
