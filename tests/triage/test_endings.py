"""A log with no error in it still has an end, and a healthy end gives no finding."""

import pytest

from devrun.triage.logs import read_logs, read_text
from support.watcher_text import logged

CHATTER = logged("Program finished", "info")
CLOSED = logged("Closing user mode device drivers", "info")
SLOW = logged("rows/s (41.5) is lower than expected 50")


def only(text):
    (finding,) = read_text(text)
    return finding


@pytest.mark.parametrize(
    "words",
    [
        "rows/s (41.5) is lower than expected 50",
        "shift(): incompatible function arguments.",
        "the worker crashed",
        "The flasher will only write to boards of type A. Exiting",
        "[   12.000001] python[77]: segfault at 8 ip 7f01 sp 7ffe in libtt_metal.so[7f00+100]",
        "[   12.000001] DMAR: [DMA Read] Request device [21:00.0] fault addr 0x1000",
        "flasher run: error: give --bundle if there is no default",
        "[   12.000001] pcieport 0000:00:03.1: AER: Uncorrected error received",
    ],
)
def test_the_last_sign_of_trouble_is_told_in_its_own_words_with_no_advice(words):
    finding = only(CHATTER * 500 + words)
    assert finding.explanation.endswith(words.removeprefix("[   12.000001] "))
    assert finding.next_step.startswith("devrun has no advice")
    assert not finding.reset


def test_trouble_comes_before_a_runners_bare_verdict_and_never_beside_an_error():
    found = read_text(f"{SLOW}{CHATTER * 10}FAILED a.py::test_b\n")
    assert ["rows/s" in finding.explanation for finding in found] == [True, False]
    assert only(f"KeyError: 'k'\n{SLOW}").explanation == "Python raised KeyError: 'k'"


def test_a_pcc_near_zero_is_trouble_though_nothing_asserts_it():
    assert "unrelated" in only(logged("step 4 PCC: -0.003", "info")).next_step


@pytest.mark.parametrize(("start", "test"), [("[ RUN      ] Cb.Wraps\n", "Cb.Wraps"), ("a.py::t[1] ", "a.py::t[1]")])
def test_a_log_that_ends_inside_a_test_names_it_and_its_last_output(start, test):
    finding = only(start + logged("Sending 4 packets", "info") + logged("Watcher checking device 0", "info") * 3)
    assert (finding.case, finding.reset) == (test, False)
    assert "hung or was killed" in finding.explanation
    assert finding.evidence.endswith("Sending 4 packets")


def test_a_failure_section_that_is_cut_before_its_error_names_its_test():
    finding = only("=== FAILURES ===\n____ test_wide[7] ____\n\nrows = 7\n")
    assert (finding.case, "cut off" in finding.explanation) == ("test_wide[7]", True)


def test_ctrl_c_is_told_with_the_last_output():
    assert only(logged("Sending 4 packets", "info") + "^C^C\n").evidence.endswith("Sending 4 packets")


def test_a_log_that_ends_while_the_cards_are_opened_says_so():
    started = logged("Starting devices in cluster", "info")
    finding = only(started)
    assert ("being found, opened or reset" in finding.explanation, finding.reset) == (True, False)
    assert read_text(started + logged("Starting devices in cluster completed.", "info")) == []


def test_a_retyped_kernel_stack_is_a_hang():
    finding = only("core 2-3:\n  #0 cb_reserve_back() at api.h:9\n  #1 kernel_main() at ops/reader.cpp:31\n")
    assert (finding.kind, finding.kernel) == ("hang", "ops/reader.cpp")


def test_a_run_with_a_verdict_makes_no_guess(tmp_path):
    (log := tmp_path / "output.log").write_text(SLOW)
    assert read_logs([log]) != []
    assert read_logs([log], has_a_verdict=True) == []


@pytest.mark.parametrize(
    "text",
    [
        SLOW + CHATTER * 10,
        SLOW + "Test Passed\n",
        "plugins: timeout-2.2.0, annotate-failures-0.3\ntimeout: 300.0s\ncollected 2 items\n",
        "throw_on_error=false, comparison_mode_pcc=0.9999\n$ g++ -Werror tests/fail/hang.cpp\n",
        logged("If the reset fails, use the other one"),
        logged("No descriptor found, falling back to the default"),
        logged("Invalid grid", "info"),
        "Mismatches: 0 of 64\nmax abs error 0.003\nNo errors detected\n100% tests passed, 0 tests failed out of 3\n",
        "a.py:3: UserWarning: Failed to load a font\n",
        f"The answer is that the rocket failed.\n{CHATTER}{CLOSED}",
        f"a.py::test_hang[invalid] {CHATTER}PASSED{CLOSED}",
        "a.py::test_b SKIPPED (not supported here)\n",
        "[ RUN      ] Cb.Wraps\n[  SKIPPED ] Cb.Wraps (0 ms)\n",
        "a.py::test_b\n[gw1] [100%] PASSED a.py::test_b\n",
        "a.py::test_b\na.py::test_c\n\n2 tests collected in 0.1s\n",
        "[    3.000001] usb 1-1: device descriptor read, error -71\n",
    ],
)
def test_a_healthy_end_gives_no_finding(text):
    assert read_text(text) == []


def test_a_failure_heading_too_long_for_more_than_one_underscore_names_its_test():
    test = f"test_wide[{'rows=7-' * 120}]"
    assert only(f"{' FAILURES ':=^80}\n_ {test} _\n\nrows = 7\n").case == test


def test_too_few_huge_pages_count_only_if_the_program_did_not_go_on():
    warning = logged("NumHostMemChannels: 1 used for device_id: 0x1 less than target: 3.")
    assert ("huge pages" in only(warning).next_step, only(warning).reset) == (True, False)
    assert read_text(warning + logged("Starting devices in cluster completed.", "info")) == []


@pytest.mark.parametrize(
    "step",
    [
        "Initializing device 3",
        "While initializing Device 3, dispatch core (x=1,y=2) detected as still running, issuing exit signal.",
        "[4; [0, 1, 0, 0]] Still waiting... {6: False}",
    ],
)
def test_a_step_of_the_opening_is_a_hint_only_as_the_last_line(step):
    assert "being found, opened or reset" in only(logged(step, "info")).explanation
    assert read_text(logged(step, "info") + CLOSED) == []


def test_a_line_that_leads_up_to_a_complaint_is_not_the_complaint():
    assert only("The net fails with `rows must be even, not 7`\n").explanation.endswith("rows must be even, not 7")


def test_a_count_of_chips_as_the_last_line_is_a_hint_unless_it_ends_a_reset():
    assert "being found" in only(" Detected Chips: 3\n").explanation
    assert read_text(" Re-initializing boards after reset....\n Detected Chips: 3\n") == []


def test_a_frame_that_is_only_an_address_is_left_out():
    finding = only("#4 0x00007f01 tt::run(int) (/lib/a.so+0x1)\n#5 0x00007f02 (/lib/b.so+0x2)\n")
    assert finding.explanation.endswith("in tt::run.")
