"""A night that is stopped, killed, or loses its host."""

import os
import shutil
import signal
import xml.etree.ElementTree as ElementTree
from collections import Counter

import psutil
import pytest

import support
from devrun.night.model import read_night
from support.nights import Site, command, probe

pytestmark = pytest.mark.slow


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def journal_says(site, text):
    journal = site.folder / "logs/latest/journal.jsonl"
    return journal.exists() and text in journal.read_text()


def start_and_reach(site, case):
    night = site.start()
    support.wait_until(lambda: case in site.started() and journal_says(site, f'"case": "{case}"'))
    return night


def kill(night):
    """KILL for the suite alone. Everything under it must follow by itself."""
    tree = psutil.Process(night.pid).children(recursive=True)
    night.kill()
    support.finish(night)
    support.wait_until(lambda: not any(support.alive(member.pid) for member in tree))


@pytest.mark.parametrize("host_died", [False, True])
def test_resume_after_kill_loses_no_result_and_does_not_repeat_the_running_case(site, host_died):
    site.write(probe("z", name="first"), probe("a", "fail", "wait", "b"), command("last", "true"))
    kill(start_and_reach(site, "wait"))
    folder = site.latest
    assert (site.night.verdict, support.last_rows(site.folder)[0]["case"]) == ("running", "z")
    if host_died:
        # Only the journal is forced to disk, and its last line may be torn.
        shutil.rmtree(folder / "jobs")
        with (folder / "journal.jsonl").open("ab") as journal:
            journal.write(b'\n{"CaseDone": {"job"\0\0\0')
    site.run("--resume", status=1)
    assert site.latest == folder
    assert site.started() == ["z", "a", "fail", "wait", "b"]
    assert site.statuses() == {"fail": "fail", "wait": "interrupted"} | dict.fromkeys(["z", "a", "b", "last"], "pass")
    assert {problem.case: problem.blame for problem in site.problems()} == {"fail": "code", "wait": "machine"}


def test_kill_at_any_step_of_the_journal_is_survived(site):
    cases = [f"sleep-0.05-{number}" for number in range(8)]
    site.write(probe(*cases[:4]), probe(*cases[4:], name="q"), command("c", "echo ran >> commands"))
    journals, seen = (lambda: list(site.folder.glob("logs/runs/*/journal.jsonl"))), 0

    def events():
        return sum(journal.read_bytes().count(b"}\n") for journal in journals())

    while not journal_says(site, "Closed"):
        night = site.start("--resume")
        # Resuming adds two events of its own, so each round gets a little further.
        support.wait_until(lambda: events() >= seen + 5 or night.poll() is not None, 60)  # noqa: B023
        if night.poll() is None:
            kill(night)
        seen = events()
    support.finish(site.start("--resume"))
    assert len(journals()) == 1
    assert max(Counter(site.started()).values()) == 1
    assert set(site.statuses()) == {*cases, "c"}
    assert set(site.statuses().values()) == {"pass", "interrupted"}
    passed = {case for case in cases if site.statuses()[case] == "pass"}
    assert passed and passed <= {case for kind, case, *_ in site.story() if kind == "end"}


def test_term_leaves_reports_and_resume_runs_the_stopped_case_again(site):
    site.write(probe("a", "wait", "b"))
    night = start_and_reach(site, "wait")
    assert "still running" in site.run("--resume", status=125).stderr
    night.terminate()
    assert support.finish(night).returncode == 128 + signal.SIGTERM
    assert site.statuses() == {"a": "pass", "wait": "interrupted", "b": "not_run"}
    assert len(ElementTree.parse(site.latest / "junit.xml").findall(".//testcase")) >= 3
    assert (site.latest / "summary.md").exists() and (site.latest / "report.html").exists()
    assert not site.history.exists()
    assert "--resume" in site.run("--rerun-failed", status=125).stderr
    site.touch("go-wait")
    site.run("--resume", status=0)
    assert site.started() == ["a", "wait", "wait", "b"]
    assert "already finished" in site.run("--resume", status=0).stderr
    assert len(site.started()) == 4


def test_a_death_outside_the_cases_costs_none_and_is_reported(site):
    site.write(probe("a", "--after", "Path('closing').touch(); signal.pause()"))
    night = site.start()
    support.wait_until(lambda: (site.folder / "closing").exists() and journal_says(site, "CaseDone"))
    kill(night)
    site.run("--resume", status=0)
    assert [(problem.blame, "killed" in problem.message) for problem in site.problems("warning")] == [("machine", True)]


def test_a_changed_suite_is_not_resumed(site):
    kill(start_and_reach(site.write(probe("a", "wait")), "wait"))
    assert "other commands" in site.write(probe("a", "b")).run("--resume", status=125).stderr


def test_resume_with_another_nights_name_begins_anew(site):
    site.write(probe("a")).run("--night", "1", "--resume", status=0)
    first = site.latest
    site.run("--night", "2", "--resume", status=0)
    assert site.started() == ["a", "a"]
    assert read_night(first).plan != site.night.plan


def test_a_worker_that_is_killed_costs_its_case_only(site):
    night = start_and_reach(site.write(probe("a", "wait", "b")), "wait")
    [worker] = psutil.Process(night.pid).children()
    os.kill(worker.pid, signal.SIGKILL)
    assert support.finish(night).returncode == 1
    assert site.statuses() == {"a": "pass", "wait": "interrupted", "b": "pass"}
