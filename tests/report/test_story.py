"""What a report says of a night, in every form."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from devrun.night.model import (
    Age,
    Blame,
    CaseResult,
    GateRecord,
    GateSummary,
    KnownFailure,
    Severity,
    read_night,
)
from devrun.report import files as reports
from devrun.results.record import Verdict
from devrun.wire.rows import Status
from support.nights import make_problem


def texts(folder, printed):
    return printed.out, (folder / "summary.md").read_text(), (folder / "report.html").read_text().partition("<body>")[2]


def outcomes(folder):
    cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
    return {case.get("name"): [(part.tag, part.get("type")) for part in case] for case in cases}


@pytest.fixture
def mixed(nights):
    good = nights.origin(6, versions={"ttnn": "0.80"})
    statuses = {"fine": "pass", "slow": "pass", "stuck": "hang", "old": "fail", "excused": "fail", "left": "not_run"}
    cases = [CaseResult("p", name, Status(status)) for name, status in statuses.items()]
    cases[4] = replace(cases[4], known=KnownFailure("waits for a fix upstream", "2030-01-01", False))
    return nights.write(
        origin=nights.origin(10, versions={"ttnn": "0.81", "torch": "2.6"}),
        cases=cases,
        problems=[
            make_problem("p", "old", None, "fail", "is wrong", age=Age.LASTING, since=nights.origin(7), last_good=good),
            make_problem("p", "excused", None, "fail", "is off", weight=Severity.KNOWN),
            make_problem("p", "left", None, "not_run", "no card was left", Blame.MACHINE),
            make_problem(None, None, "0000:0a:00.0", "card", "is quarantined", Blame.MACHINE, Severity.WARNING),
            make_problem("p", "stuck", None, "hang", "made no progress"),
            make_problem("p", "slow", "ms_kernel", "slower", "took twice as long"),
            make_problem("p", "gone", None, "missing_case", "has vanished"),
            make_problem("q", None, None, "probe", "cannot list its cases"),
        ],
        fixed=[make_problem("p", "fine", None, "fail", "was broken", age=Age.FIXED)],
        previous=nights.origin(9, versions={"ttnn": "0.80", "torch": "2.6", "kmd": "2.0"}),
        last_green=good,
    )


def test_the_report_opens_with_what_changed(mixed, report):
    expected = [
        *("4 new failures, 2 machine problems, 1 lasting failure, 1 known failure, 1 fixed", "New failures"),
        *("made no progress", "took twice as long", "Trouble with the machine", "is quarantined", "no card was left"),
        *("Lasting failures", "is wrong", "since 2026-03-07", "last good 2026-03-06", "c06c06c06"),
        *("Known failures", "waits for a fix upstream", "Fixed", "was broken"),
        *("Last green night", "c06c06c06", "Versions since the night before", "ttnn 0.80 -"),
    ]
    for text in texts(mixed, report(mixed, status=1)):
        for words in expected:
            assert words in text
            text = text.partition(words)[2]


def test_json_has_every_problem_under_its_topic(mixed, report):
    printed = json.loads(report(mixed, "--json", status=1).out)
    assert printed["verdict"] == "fail"
    assert {problem["case"]: problem["topic"] for problem in printed["problems"] if problem["case"]} == {
        **dict.fromkeys(("stuck", "slow", "gone"), "new"),
        "left": "machine",
        "old": "lasting",
        "excused": "known",
        "fine": "fixed",
    }
    assert printed["version_changes"] == ["ttnn 0.80 -> 0.81"]
    assert printed["last_green"]["name"] == "night-6"
    assert printed["files"] == [str(mixed / name) for name in ("junit.xml", "summary.md", "report.html")]


def test_junit_has_every_case_and_the_gates_findings_as_failures(mixed, report):
    report(mixed, status=1)
    assert outcomes(mixed) == {
        "fine": [],
        "slow": [("failure", "slower")],
        "stuck": [("failure", "hang")],
        "old": [("failure", "fail")],
        "excused": [("skipped", None)],
        "left": [("skipped", None)],
        "gone": [("failure", "missing_case")],
        "probe": [("failure", "probe")],
    }
    totals = ElementTree.parse(mixed / "junit.xml").getroot().attrib
    assert [totals[key] for key in ("tests", "failures", "errors", "skipped")] == ["8", "5", "0", "2"]


def test_cases_that_were_not_run_are_one_line_and_never_a_green_junit(nights, report):
    names = [f"case{number}" for number in range(300)]
    folder = nights.write(
        cases=[CaseResult("p", name, Status.NOT_RUN) for name in names],
        problems=[make_problem("p", name, None, "not_run", "no card was left", Blame.MACHINE) for name in names],
    )
    assert report(folder, status=1).out.count("no card was left") == 1
    found = outcomes(folder)
    assert found.pop("every case ran") == [("error", "not_run")]
    assert found == {name: [("skipped", None)] for name in names}


def test_known_failures_and_warnings_leave_a_night_green(nights, report):
    problems = [
        make_problem("p", "a", None, "fail", "is off", weight=Severity.KNOWN),
        make_problem(None, None, None, "card", "was lost", Blame.MACHINE, Severity.WARNING),
    ]
    folder = nights.write(cases=[CaseResult("p", "a", Status.FAIL)], problems=problems)
    assert report(folder, status=0).out.startswith("GREEN")
    assert outcomes(folder) == {"a": [("skipped", None)]}


@pytest.mark.parametrize("verdict", [Verdict.RUNNING, Verdict.INTERRUPTED, Verdict.UNAVAILABLE, Verdict.FAIL])
def test_a_night_that_did_not_pass_is_red_even_if_every_case_did(nights, report, verdict):
    folder = nights.write(verdict=verdict)
    assert report(folder, status=1).out.startswith("RED")
    assert any(tag in ("error", "failure") for parts in outcomes(folder).values() for tag, _ in parts)


def test_a_failed_case_is_red_even_if_the_night_says_it_passed(nights, report):
    report(nights.write(cases=[CaseResult("p", "a", Status.HANG)]), status=1)


def test_a_night_that_gated_nothing_on_no_hardware_says_so_first(nights, report):
    folder = nights.write(
        origin=nights.origin(1, target="emu"),
        gate=GateRecord(GateSummary(), [], []),
        why_not_gated="there was no baseline",
    )
    for text in texts(folder, report(folder, status=0)):
        assert "Nothing ran on hardware" in text[:900]
        assert "Nothing was gated: there was no baseline" in text[:900]


def test_a_gated_night_on_a_card_has_no_caveat(nights, report):
    assert json.loads(report(nights.write(), "--json", status=0).out)["caveats"] == []


def test_emulated_cases_on_a_host_with_cards_are_pointed_out(nights, report):
    cases = [CaseResult("p", target, Status.PASS, row={"target": target}) for target in ("card", "emu")]
    assert "Not everything ran on hardware: 1 case ran on emu" in report(nights.write(cases=cases), status=0).out


@pytest.mark.parametrize("broken", reports.WRITERS)
def test_one_failing_writer_costs_no_other_and_leaves_no_stale_file(nights, report, monkeypatch, broken):
    folder = nights.write()
    (folder / broken).write_text("of an earlier attempt")
    monkeypatch.setitem(reports.WRITERS, broken, lambda _: 1 / 0)
    assert f"cannot write {folder / broken}" in report(folder, status=125).err
    assert {path.name for path in folder.iterdir()} == {"night.json", *reports.WRITERS} - {broken}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"schema": 99}', "upgrade devrun"),
        ('{"schema": 1, "sui', "damaged"),
        ("[]", "damaged"),
        ('{"schema": 1, "suite": "s", "origin": {}, "verdict": "pass", "cases": [{"probe": 1}]}', "damaged"),
    ],
)
def test_an_unreadable_night_is_named(tmp_path, report, content, complaint):
    (tmp_path / "night.json").write_text(content)
    error = report(tmp_path, status=125).err
    assert complaint in error
    assert "night.json" in error


def test_no_run_is_a_clear_error(report):
    assert "no run has been recorded" in report(status=125).err
    assert "nowhere is not a run folder" in report("nowhere", status=125).err


def test_the_python_line_goes_with_what_ended_the_run_and_no_other_case_of_it(nights, report):
    kinds = {"pytest": "hang", "earlier": "fail"}
    folder = nights.write(
        cases=[CaseResult("pytest", case, Status(kind)) for case, kind in kinds.items()],
        problems=[make_problem("pytest", case, None, kind, "bad", run="jobs/1") for case, kind in kinds.items()],
    )
    nights.add_run(folder, verdict="hang", case="test_pool", cwd="/src", python_line="/src/pool.py:9")
    report(folder, status=1)
    hung, earlier = (failure.text for failure in ElementTree.parse(folder / "junit.xml").iter("failure"))
    assert "During: test_pool\nPython: pool.py:9" in hung
    assert "pool" not in earlier


def test_a_failed_check_comes_with_what_to_do_next(nights, report):
    row = {"checks": {"eager_equal": {"status": "fail", "reason": "differs"}}}
    folder = nights.write(cases=[CaseResult("p", "a", Status.FAIL, row=row)])
    for text in texts(folder, report(folder, status=1))[1:]:
        assert "which is a race" in text


def test_keys_that_a_later_release_adds_are_ignored(mixed):
    before = read_night(mixed)
    stored = json.loads((mixed / "night.json").read_text())
    for table in (stored, stored["shard"], stored["problems"][0], stored["cases"][4]["known"], stored["gate"]):
        table["added_later"] = 1
    (mixed / "night.json").write_text(json.dumps(stored))
    assert read_night(mixed) == before
