"""A failure is never lost on the way to the verdict, and everyone who reads the run agrees."""

import pytest

from support import devrun, last_record
from support.nights import STAGED_PROBE

GOOD = '{"case": "a", "ms_kernel": 1.0}\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "words"),
    [
        ('[INFO] {"case": "b", "status": "fail"},', "the case b did not pass"),
        ('{"case": "b", "max_err_kernel": nan}', "max_err_kernel is NaN"),
        ('{"size": 3, "out_equal": false}', "out_equal is false"),
        ('{"case": "b", "ms_ker\n' + GOOD, "a row cannot be read"),
        ("FAILED", "printed FAILED"),
    ],
)
def test_the_run_its_gate_and_its_report_all_fail_whatever_the_exit_status(tmp_path, output, words):
    (tmp_path / "out").write_text(GOOD + output)
    done = devrun("--", "cat", "out", cwd=tmp_path)
    assert (done.returncode, last_record(tmp_path)["verdict"], words in done.stderr) == (1, "fail", True)
    assert devrun("report", cwd=tmp_path).returncode == 1
    assert words in " ".join(devrun("triage", cwd=tmp_path).stdout.split())


def test_a_probes_failed_case_counts_behind_a_pipe(tmp_path):
    done = devrun("--", "sh", "-c", f"python {STAGED_PROBE} a fail | cat", cwd=tmp_path)
    assert (done.returncode, last_record(tmp_path)["first_failed_case"]) == (1, "fail")


def test_a_probe_that_exits_0_inside_a_case_has_not_passed(tmp_path):
    leave = "events.send(events.CaseStarted('b', {})); sys.exit()"
    assert devrun("--", "python", STAGED_PROBE, "a", "--after", leave, cwd=tmp_path).returncode == 1


@pytest.mark.slow
def test_the_rules_of_the_run_decide_and_not_those_of_its_reader(tmp_path):
    for name in ("strict", "lenient"):
        (tmp_path / name).mkdir()
    (tmp_path / "lenient/pyproject.toml").write_text('[tool.devrun.gate]\nignore = ["out_equal"]')
    for name, status in (("strict", 1), ("lenient", 0)):
        assert devrun("--", "echo", '{"case": "a", "out_equal": false}', cwd=tmp_path / name).returncode == status
        for reader in ("strict", "lenient"):
            assert devrun("report", tmp_path / name / "logs", cwd=tmp_path / reader).returncode == status
