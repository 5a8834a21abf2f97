import pytest
from hypothesis import given
from hypothesis import strategies as st

from devrun.results.finding import Kind
from devrun.triage.console import ConsoleScanner
from devrun.triage.logs import read_text

MISALIGNED = "noc_cmd_ctrl: read: alignment of src_addr=0x1a164 and dst_addr=0x19d60 does not match"


@given(st.integers(0, 2**63), st.sampled_from(["", "test_ops.py ..", "\x1b[0m"]))
def test_undefined_behaviour_is_a_finding_in_the_simulators_own_words(clock, before):
    (finding,) = read_text(f"{before}[{clock}] ERROR: UndefinedBehavior: {MISALIGNED}\n")
    assert (finding.kind, finding.reset) == (Kind.SIMULATOR, False)
    assert MISALIGNED in finding.explanation
    assert "Mend the kernel" in finding.next_step


@pytest.mark.parametrize("category", ["UnimplementedFunctionality", "UntestedFunctionality", "AssertionFailure"])
def test_a_limit_of_the_simulator_is_not_held_against_the_kernel(category):
    (finding,) = read_text(f"[7] ERROR: {category}: tensix_pacr\n")
    assert "nothing against the kernel" in finding.next_step


def test_the_line_never_tells_the_supervisor_to_act():
    assert ConsoleScanner().feed(f"[7] ERROR: UndefinedBehavior: {MISALIGNED}\n".encode()) == []


def test_other_lines_are_not_the_simulators():
    assert read_text("[13114] 2.3 seconds (5.8 KHz)\n") == []
    assert [finding.kind for finding in read_text("[main] ERROR: SystemError: no disk\n")] == ["other"]
