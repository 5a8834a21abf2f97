"""One message gives one finding, whoever has wrapped, split, cut or repeated it."""

import json
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.triage.console import OPENING, ConsoleScanner
from devrun.triage.logs import read_text
from support.watcher_text import CORE, TIMEOUT, logged

DEAD = "Read 0xffffffff over PCIe ID 1: the board should be reset."
ODD = "Shard width 48 must be a multiple of the tile width"
HEADER = "TT_FATAL @ /src/ttnn/cpp/ttnn/operations/pool/device/pool_op.cpp:71: width % 32 == 0"
TEST = "tests/test_pool.py::test_wide[bf16-7]"
CHATTER = logged("Program finished", "info")


def thrown(words):
    return f"{HEADER}\ninfo:\n{words}\nbacktrace:\n --- /lib/_ttnn.so(+0x1f) [0x7f]\n --- ttnn::pool()"


def behind(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


WRAPPINGS = {
    "python": lambda error: f'Traceback (most recent call last):\n  File "a.py", line 2, in f\nRuntimeError: {error}',
    "pytest": lambda error: behind("E       ", f"RuntimeError: {error}"),
    "abort": lambda error: (
        f"terminate called after throwing an instance of 'x'\n  what():  {error}\nAborted (core dumped)"
    ),
    "libc++": lambda error: f"libc++abi: terminating due to uncaught exception of type std::runtime_error: {error}",
    "gtest": lambda error: (
        f'unknown file: Failure\nC++ exception with description "{error}\n" thrown in the test body.'
    ),
    "annotation": lambda error: "::error file=a.py,line=3::RuntimeError: " + error.replace("\n", "%0A"),
    "repr": lambda error: repr(RuntimeError(error)),
    "junit": lambda error: '<failure message="RuntimeError: ' + error.replace("\n", "&#10;") + '">',
    "row": lambda error: json.dumps({"case": "a", "error": f"RuntimeError: {error}"}),
    "one line": lambda error: "RuntimeError: " + " ".join(error.split()),
}
PREFIXES = [
    "",
    "unit\tRun tests\t2026-05-01T10:00:00.1234567Z ",
    "[1,3]<stderr>: ",
    "[rank2]: ",
    "(EngineCore_0 pid=71) ERROR 05-01 10:00:00 [core.py:70] ",
    "server-1  | ",
    "17: ",
    "> ",
]


def only(text):
    (finding,) = read_text(text)
    return finding


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_no_runner_and_no_prefix_changes_a_finding(wrap):
    for prefix in PREFIXES:
        known, unknown = (only(behind(prefix, wrap(thrown(words)))) for words in (DEAD, ODD))
        assert (known.kind, known.reset, known.evidence) == ("device_init", True, DEAD)
        assert unknown.explanation == f"ttnn's pool operation reported an error: {ODD}"


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_a_runner_alone_marks_an_error_that_has_no_telling_word(wrap):
    assert only(CHATTER * 200 + wrap(ODD) + "\n" + CHATTER * 200).explanation.endswith(ODD)


def test_a_grumble_counts_only_as_the_last_word():
    grumble = "Could not find a config file\n"
    assert only(grumble).explanation.endswith("config file")
    assert read_text(f"{grumble}Using the defaults\nDone\n") == []
    assert "stack" in only(f'{grumble}Writing\n  File "a.py", line 1, in f\n').explanation


def test_a_prefix_that_nobody_knows_is_learnt_from_the_word_info():
    assert only(behind("<node 4> ", f"RuntimeError: {thrown(ODD)}")).explanation.endswith(f": {ODD}")


def test_dockers_log_file_reads_as_the_output_in_it():
    text = f"RuntimeError: {thrown(ODD)}"
    lines = (json.dumps({"log": f"{line}\n", "stream": "stderr"}, separators=(",", ":")) for line in text.splitlines())
    assert read_text("\n".join(lines)) == read_text(text) != []


@pytest.mark.parametrize("width", range(70, 200, 9))
def test_a_message_wrapped_at_any_width_is_whole(width):
    for line in (
        f"{CORE} BRISC detected an inter-kernel data race due to kernel completing with pending NOC transactions "
        "(missing NOC reads flushed barrier). Current kernel: ops/writer.cpp.",
        "Out of Memory: Not enough space to allocate 64000 B L1 buffer across 64 banks, where each bank needs to store "
        "1000 B, but bank size is 2000 B (allocated: 1700 B, free: 300 B, largest free block: 200 B)",
    ):
        assert only(textwrap.fill(line, width, break_on_hyphens=False)) == only(line)


def test_an_error_that_is_logged_raised_and_summed_up_is_one_finding_with_its_test():
    finding = only(
        f"tests/test_pool.py::test_thin PASSED\n{TEST} {logged(f'TT_FATAL: {ODD}', 'critical', 'assert.hpp:9')}FAILED\n"
        + "=== FAILURES ===\n____ test_wide[bf16-7] ____\n"
        + WRAPPINGS["pytest"](thrown(ODD))
        + f"=== short test summary info ===\nFAILED {TEST} - RuntimeError: TT_FATAL @ /src/ttnn/c...\n"
        + "##[error]Process completed with exit code 1.\n"
    )
    assert TEST.endswith(finding.case)
    assert finding.evidence == HEADER.replace(" @", "")


def test_a_header_takes_the_bare_line_after_it_and_never_the_next_test():
    assert only(f"ERROR {TEST} - RuntimeError: {HEADER}\n{DEAD}").evidence == DEAD
    cut, other = read_text(f"FAILED {TEST} - RuntimeError: {HEADER}\nFAILED a.py::test_b - KeyError: 'mesh'")
    assert (cut.explanation[-15:], "missing" in cut.next_step) == ("width % 32 == 0", True)
    assert (other.case, other.explanation) == ("a.py::test_b", "Python raised KeyError: 'mesh'")


@pytest.mark.parametrize(
    ("text", "who"),
    [
        (f"RuntimeError: {ODD}\nLocation: /src/umd/device/chip/local_chip.cpp:8\n 1. tt::umd::f()", "(tt-umd)"),
        (f"2026-01-01 10:00:00.000 | error    |             UMD | {ODD} (tlb.cpp:3)", "(tt-umd)"),
        (f"TT_THROW @ /src/tt_metal/fabric/router.cpp:5: tt::exception\ninfo:\n{ODD}", "tt-metal's fabric"),
        (f"                 Always | FATAL    | {ODD}", "tt-metal"),
        (f"thread '<unnamed>' panicked at crates/pyluwen/src/lib.rs:5:7:\n{ODD}\nstack backtrace:", "luwen"),
        (f"[   12.000001] tenstorrent 0000:01:00.0: Failed: {ODD}", "(tt-kmd)"),
        (f'loc("add.3"): error: {ODD}', "The program"),
    ],
)
def test_an_unknown_error_keeps_its_words_names_who_raised_it_and_guesses_no_cure(text, who):
    finding = only(text)
    assert who in finding.explanation
    assert finding.explanation.endswith(ODD)
    assert finding.next_step.startswith("devrun has no advice")
    assert not finding.reset


def test_what_a_wrapper_raises_in_its_turn_counts_only_alone():
    relayed = "ValueError: Error code: 13\n"
    assert only(logged(f"TT_FATAL: {ODD}", "critical") + relayed).explanation.endswith(ODD)
    assert only(relayed).explanation == "Python raised ValueError: Error code: 13"


EXPECTED = logged(f"TT_FATAL: {ODD}", "critical")


@pytest.mark.parametrize(
    "text",
    [
        f"{TEST} {EXPECTED}PASSED\n",
        f"[ RUN      ] Pool.Refuses\n{EXPECTED}[       OK ] Pool.Refuses (3 ms)\n",
        f"{EXPECTED}3 passed, 1 xfailed in 2.1s\n" + logged("Closing user mode device drivers", "info"),
        f"{TEST} XFAIL (RuntimeError: {DEAD})\n",
        f"SKIPPED [1] tests/test_pool.py:7: Out of Memory: Not enough space to allocate 9 B L1 buffer\n{CHATTER}",
        f'    with pytest.raises(RuntimeError, match="Device 0 init: failed to initialize FW"):\n{CHATTER}',
        "Abs Error: within the tolerance\nerror rate 0.1\n0 failed, 3 passed\nbuilt tt::umd::Cluster\n",
        "Could not find a cached model, so it is downloaded\n" + logged("Closing user mode device drivers", "info"),
        "Max Error: 0.004\nMean Squared Error: 1e-05\nErrors: 0\n0 FAILED, 12 PASSED\n",
        logged("Max ATOL Delta: 0.1, Max RTOL Delta: 2.0, PCC: 0.9999", "info"),
        logged("Retrying after ConnectionError: refused"),
        "ERROR: pip's dependency resolver does not take all packages into account\nSuccessfully installed ttnn\n",
        "Retrying after ConnectionError: refused\n" + CHATTER * 50,
        logged("no huge page mount found for hugepage_size: 1")
        + logged("Starting devices in cluster completed", "info"),
        logged("TT_FATAL: Read unexpected run_mailbox value from core 25-17", "critical") + CHATTER * 50,
        logged("Allocating device buffers is unsafe due to the existence of an active trace.") + CHATTER * 50,
        "[    4.100000] tenstorrent: module verification failed: signature and/or required key missing\n"
        "[    4.200000] tenstorrent 0000:01:00.0: enabling device (0000 -> 0002)\n",
        "[    9.000000] BUG: soft lockup - CPU#3 stuck\n[    9.000001] RIP: 0010:nv_poll+0x1/0x2 [nvidia]\n",
    ],
)
def test_a_healthy_log_gives_no_finding(text):
    assert read_text(text) == []


@pytest.mark.parametrize("wrap", ["gtest", "annotation", "one line"])
def test_unwrapping_makes_no_sign_of_a_quotation(wrap):
    text = WRAPPINGS[wrap](f'"{TIMEOUT.strip()}"').replace('""', '"')
    scanner = ConsoleScanner()
    assert scanner.feed(f"{text}\n".encode()) == []


def test_no_error_of_the_host_is_a_sign():
    scanner = ConsoleScanner()
    assert scanner.feed(f"{DEAD}\nReset failed.\nFatal Python error: Bus error\nFailed: Timeout >3s\n".encode()) == []
    assert len(scanner.findings()) == 4


def test_a_long_log_keeps_errors_in_its_middle_and_a_bare_message_at_its_end():
    filler = CHATTER * (OPENING // len(CHATTER) + 1)
    found = read_text(f"{filler}RuntimeError: NOC1 is hung on PCIe device ID 0.\n{filler}Reset failed.\n")
    assert [finding.evidence for finding in found] == ["NOC1 is hung on PCIe device ID 0.", "Reset failed."]


def test_the_last_of_many_errors_is_listed():
    caught = "".join(logged(f"TT_FATAL: shape {number} is odd", "critical") + CHATTER * 3 for number in range(1200))
    assert read_text(caught + logged(f"TT_FATAL: {ODD}", "critical"))[-1].explanation.endswith(ODD)


LOG = (CHATTER * 150).join(WRAPPINGS[name](thrown(f"{ODD} in {name}")) + "\n" for name in ("abort", "gtest", "pytest"))


@settings(max_examples=15)
@given(st.integers(50, 20_000))
def test_the_size_of_the_chunks_changes_no_excerpt(size):
    scanner, data = ConsoleScanner(), LOG.encode()
    for start in range(0, len(data), size):
        scanner.feed(data[start : start + size])
    assert [finding.explanation.split()[-1] for finding in scanner.findings()] == ["abort", "gtest", "pytest"]


def test_an_error_that_a_passing_test_expected_is_no_finding_beside_one_that_failed():
    log = f".{logged(f'TT_FATAL: {ODD}', 'critical')}.F\n=== FAILURES ===\nE   ValueError: no such shape\n"
    assert [each.explanation for each in read_text(log)] == ["Python raised ValueError: no such shape"]
    assert read_text(log.replace(ODD, DEAD))[0].reset


def test_a_known_error_that_is_repeated_and_cut_is_one_finding():
    assert only(logged(f"TT_THROW: {DEAD}", "critical") + f"  what():  {HEADER}\ninfo:\n{DEAD[:7]}").evidence == DEAD


def test_a_message_that_a_test_expected_in_vain_is_not_taken_for_the_fault():
    finding = only(f"AssertionError: Expected the log to contain this: {DEAD}")
    assert (finding.kind, finding.reset) == ("other", False)
