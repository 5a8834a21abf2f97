import json
import sys
from dataclasses import replace

import pytest

from devrun.cli.main import main
from devrun.night.model import Night, write_night
from devrun.night.triage import triage
from devrun.results.finding import Finding, Kind
from devrun.results.origin import Origin
from devrun.results.record import Verdict
from devrun.results.schema import salvage
from devrun.triage.logs import read_text
from devrun.wire.rows import dumps
from support import devrun
from support.nights import make_problem
from support.watcher_text import NOC_FAULT, TIMEOUT, log, logged, record

HUNG = log(*[record(2, 1, "CWFW,W,W,W,W")] * 3)
FULL = "Out of Memory: Not enough space to allocate 4096 B DRAM buffer across 2 banks\n"
LOCK = logged("Waiting for lock 'CHIP_IN_USE_0_PCIe' which is currently held by thread TID: 4, PID: 3")


@pytest.fixture
def run(tmp_path):
    def write(verdict, *, output="", watcher="", rows=(), **fields):
        (tmp_path / "evidence").mkdir()
        (tmp_path / "run.json").write_text(json.dumps({"schema": 1, "verdict": verdict, **fields}))
        (tmp_path / "output.log").write_text(output)
        (tmp_path / "evidence/watcher.log").write_text(watcher)
        (tmp_path / "results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return triage([tmp_path]).findings

    return write


def test_a_passed_run_has_no_hang_and_no_caught_error(run):
    assert run("pass", output=FULL + LOCK, watcher=HUNG) == []


def test_a_stack_overflow_that_only_the_watcher_log_shows_is_reported_even_after_a_pass(run):
    line = "\tBRISC highest stack usage: 0 bytes free, on core 18-18, running kernel a.cpp (OVERFLOW)\n"
    assert [finding.kind for finding in run("pass", watcher=HUNG + line)] == [Kind.STACK_OVERFLOW]


def test_the_live_finding_and_the_log_give_one_hang_in_the_live_words(run):
    live = replace(read_text(HUNG)[0], explanation="Seen live.")
    findings = run("hang", watcher=HUNG, output=TIMEOUT, findings=[json.loads(dumps(live))])
    assert [finding.kind for finding in findings] == [Kind.HANG, Kind.DISPATCH_TIMEOUT]
    assert findings[0] == live


def test_a_hang_with_no_evidence_is_still_a_hang(run):
    (finding,) = run("hang", reason="a device wait lasted 30 s")
    assert (finding.kind, finding.reset, finding.evidence) == (Kind.HANG, True, "a device wait lasted 30 s")


@pytest.mark.parametrize(
    ("verdict", "words"),
    [
        ("running", "no verdict"),
        ("timeout", "no proof of a device hang"),
        ("crash", "died of a signal"),
        ("interrupted", "interrupted"),
        ("unavailable", "never started"),
        ("fail", "no sign of the device"),
    ],
)
def test_every_bad_verdict_has_a_finding(run, verdict, words):
    (finding,) = run(verdict)
    assert words in finding.explanation
    assert finding.next_step
    assert not finding.reset


def test_a_timeout_behind_the_drivers_lock_is_contention(run):
    assert run("timeout", output=LOCK)[0].kind is Kind.CONTENTION


def test_a_run_that_failed_for_lack_of_tlb_windows_is_contention(run):
    (finding,) = run("fail", output=f"{LOCK}RuntimeError: Failed to allocate TLB window.\n")
    assert (finding.kind, "TLB" in finding.explanation) == (Kind.CONTENTION, True)


def test_a_failed_test_is_one_finding_with_the_advice_for_its_error(run):
    error = "AssertionError: PCC: 0.01, PCC check failed"
    rows = [{"case": "a.py::test_b", "status": "fail", "error": error}]
    (finding,) = run("fail", rows=rows, output=f"___ test_b ___\nE   {error}\nFAILED a.py::test_b - {error}\n")
    assert "unrelated to the reference" in finding.next_step


def test_wrong_values_name_the_case_and_the_check_and_no_hang(run):
    checks = {"shape": {"status": "pass"}, "eager_equal": {"status": "fail", "reason": "3 elements differ"}}
    rows = [{"case": "small", "status": "pass"}, {"case": "wide", "status": "fail", "checks": checks}]
    (finding,) = run("fail", rows=rows, watcher=HUNG, output=LOCK)
    assert finding.explanation == "Case wide failed the check eager_equal: 3 elements differ."
    assert "race" in finding.next_step


def test_a_case_that_raised_is_one_finding_classified_by_its_error(run):
    rows = [{"case": "a", "status": "error", "error": "KeyError: 'x'"}, {"case": "b", "status": "error", "error": FULL}]
    full, other = run("fail", rows=rows, output=f"Traceback (most recent call last):\nKeyError: 'x'\n{FULL}")
    assert (full.kind, other.explanation) == (Kind.DRAM_OVERFLOW, "Case a ended in an error: KeyError: 'x'")


def test_a_crash_quotes_the_last_complaint(run):
    (finding,) = run("crash", output="error: early\nsim: error at an odd address\nFatal Python error: Aborted\n")
    assert finding.evidence == "sim: error at an odd address"


def test_many_failed_cases_are_counted(run):
    findings = run("fail", rows=[{"case": f"c{number}", "status": "fail"} for number in range(25)])
    assert (len(findings), findings[-1].explanation) == (11, "Further failed cases: 15.")


def test_json_from_stdin_has_the_documented_shape(tmp_path):
    result = devrun("triage", "--json", "-", cwd=tmp_path, input=NOC_FAULT)
    report = json.loads(result.stdout)
    (finding,) = report["findings"]
    assert (result.returncode, report["reset_advised"]) == (0, True)
    assert [finding[key] for key in ("kind", "device", "core", "risc", "waypoint", "kernel")] == [
        *("noc", 1, [3, 2], "ncrisc", "NARW", "ops/shift/reader.cpp")
    ]
    assert salvage(Finding, finding).next_step


def test_the_default_is_the_last_run(tmp_path):
    assert devrun("--", sys.executable, "-c", f"raise SystemExit({FULL!r})", cwd=tmp_path).returncode == 1
    result = devrun("triage", cwd=tmp_path)
    assert result.returncode == 0
    assert "verdict    fail" in result.stdout
    assert "1. dram_overflow" in result.stdout
    assert "reproduce  " in result.stdout
    assert devrun("triage", "logs", cwd=tmp_path).stdout.splitlines()[1:-1] == result.stdout.splitlines()[1:-1]


def test_a_healthy_log_says_so(tmp_path):
    result = devrun("triage", "-", cwd=tmp_path, input="all well\n")
    assert (result.returncode, result.stdout.startswith("No finding")) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "no run has been recorded"), (["gone.log"], "gone.log: No such"), (["."], "not a run folder")],
)
def test_unreadable_input_is_one_clear_line(arguments, words, tmp_path):
    result = devrun("triage", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (125, "", 1)
    assert words in result.stderr


@pytest.mark.parametrize(("verdict", "offered"), [("hang", True), ("fail", True), ("pass", False)])
def test_triage_of_a_bad_run_ends_with_the_command_for_a_bug_report(run, tmp_path, capsys, verdict, offered):
    run(verdict)
    main(["triage", str(tmp_path)])
    assert capsys.readouterr().out.endswith(f"devrun report {tmp_path} --issue\n") == offered


def test_a_red_night_keeps_its_hang_and_names_what_the_gate_found(run, tmp_path):
    slower = make_problem("bench", "matmul", "ms_kernel", "slower", "1 -> 2")
    write_night(tmp_path, Night("nightly", Origin(), Verdict.FAIL, problems=[slower]))
    command = {"case": "lint", "status": "fail", "error": "it exited with 3"}
    hang, failed, gated = run("fail", findings=[json.loads(dumps(read_text(HUNG)[0]))], rows=[command])
    assert (hang.kind, gated.explanation) == (Kind.HANG, "slower: bench matmul ms_kernel: 1 -> 2")
    assert "lint" in failed.explanation and "--case" not in failed.next_step


def test_an_empty_log_is_called_empty(tmp_path, capsys):
    (tmp_path / "a.log").touch()
    assert main(["triage", str(tmp_path / "a.log")]) == 0
    assert "a.log is empty" in capsys.readouterr().err
