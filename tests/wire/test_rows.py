import pytest

from devrun.wire.rows import reason_of, status_of, with_ignored_keys

FAILED_CHECK = {"bound": {"status": "fail", "reason": "too far"}, "shape": {"status": "pass"}}


@pytest.mark.parametrize(
    ("row", "status", "reason"),
    [
        ({}, "pass", ""),
        ({"status": " OK "}, "pass", ""),
        ({"status": "skipped", "error": "no device"}, "skipped", "no device"),
        ({"STATUS": "FAIL"}, "fail", ""),
        ({"status": "Failed"}, "fail", ""),
        ({"status": "hang", "error": "stuck"}, "hang", "stuck"),
        ({"status": "mismatch"}, "fail", "its status is 'mismatch'"),
        ({"status": "pass", "out_equal": False}, "fail", "out_equal is false"),
        ({"status": "skipped", "out_equal": False}, "fail", "out_equal is false"),
        ({"out_equal": None, "bias": False}, "pass", ""),
        ({"checks": FAILED_CHECK, "out_equal": False}, "fail", "bound: too far"),
        ({"max_err_kernel": None, "not_finite": {"max_err_kernel": "NaN"}}, "fail", "max_err_kernel is NaN"),
        ({"checks": 3, "not_finite": [], "ignored": 1}, "pass", ""),
    ],
)
def test_a_rows_status_and_reason(row, status, reason):
    assert (status_of(row), reason_of(row)) == (status, reason)


def test_a_stored_row_keeps_the_status_that_its_projects_rules_gave_it():
    row = {"out_equal": False}
    assert status_of(row, ["OUT_*"]) == status_of(with_ignored_keys(row, ["out_*"])) == "pass"
    assert status_of(with_ignored_keys(row | {"in_equal": False}, ["out_*"])) == "fail"
