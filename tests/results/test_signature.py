import pytest

from devrun.results.finding import Finding, Kind
from devrun.results.record import Run, Verdict
from devrun.results.signature import CaseFailure, Signature, failures_of, signature_of


def of_error(error):
    return signature_of({"status": "error", "error": error})


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("AssertionError: PCC 0.93 is under 0.99", "AssertionError: PCC -1.5e-05 is under 0.99"),
        ("AssertionError: PCC 0.93 is under 0.99", "AssertionError: PCC nan is under 0.99"),
        ("assert tensor([1., 2.]) == 3", "assert tensor([[4.]]) == 3"),
        ("TT_FATAL @ /a/tt-metal/pool.cpp:12: h > 0\ninfo: 3", "TT_FATAL @ /b/pool.cpp:140: h > 0\ninfo: 4"),
        ("OSError: nothing at 0x7f3a in /tmp/pytest-3/x", "OSError: nothing at 0xbeef in /tmp/pytest-41/x"),
    ],
)
def test_numbers_folders_and_data_make_no_difference(one, other):
    assert of_error(one) == of_error(other)


def test_other_errors_differ():
    errors = [
        *("AssertionError: wrong shape", "AssertionError: wrong value", "ImportError: no ttnn", "KeyError: 'a'"),
        *(f"ImportError: cannot import name '{name}' from 'a' (/b/a.py)" for name in ("Sequence", "conv2d")),
        *("TT_FATAL @ pool.cpp:12: h > 0", "TT_FATAL @ conv.cpp:12: h > 0", "the command died of SIGSEGV"),
        *("the command died of SIGKILL", "the command exited with status 1", "the command exited with status 127"),
    ]
    assert len(set(map(of_error, errors))) == len(errors)


def test_a_hang_is_its_op_kernel_and_waypoint_and_not_its_core_or_its_proof():
    def hang(error="stood still for 3 s", **fields):
        usual = {"kernel": "/src/reader.cpp", "waypoint": "CRBW", "core": (0, 0), "op": "ttnn.add"}
        return signature_of({"status": "hang", "error": error}, [Finding(Kind.HANG, **usual | fields)])

    assert (
        hang()
        == hang("the runtime timed out", core=(3, 4))
        == Signature("hang", None, "ttnn.add", "reader.cpp", "CRBW")
    )
    assert len({hang(), hang(kernel="writer.cpp"), hang(waypoint="CWFW"), hang(op="ttnn.mul")}) == 4


def test_a_run_has_a_failure_for_each_failed_case_after_the_one_that_ended_it():
    rows = {
        "a": {"checks": {"shape": {"status": "pass"}, "bound": {"status": "fail", "reason": "3 wrong"}}},
        "b": {"trace_equal": False},
        "c": {"status": "hang"},
        "d": {"status": "not_run"},
    }
    run = Run(verdict=Verdict.HANG, findings=[Finding(Kind.HANG, kernel="k.cpp")])
    assert failures_of(run, list(rows.items())) == [
        CaseFailure("c", Signature("hang", kernel="k.cpp")),
        CaseFailure("a", Signature("fail", "bound")),
        CaseFailure("b", Signature("fail", "trace_equal")),
    ]
    assert failures_of(Run(verdict=Verdict.CRASH), [("a", {})]) == [CaseFailure(None, Signature("crash"))]
    assert failures_of(Run(verdict=Verdict.PASS), [("a", {})]) == []
