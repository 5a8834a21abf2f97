"""Reports of what real runs and real nights left behind."""

import json
import shutil
import signal
import sys
from xml.etree import ElementTree

import pytest

import support
from support.nights import STAGED_PROBE, Site, command, probe


def junit(folder):
    cases = ElementTree.parse(folder / "junit.xml").iter("testcase")
    return [(case.get("name"), *(part.get("type", part.tag) for part in case[:1])) for case in cases]


def run(folder, *words):
    support.devrun("--", sys.executable, *words, cwd=folder, text=False)
    return folder / "logs/latest"


def test_the_last_run_is_the_default_and_says_what_it_does_not_show(tmp_path, report):
    run(tmp_path, "-c", 'print(\'{"size": 3, "ms_kernel": 1}\')')
    text = report(status=0).out
    assert "Nothing ran on hardware" in text
    assert "Nothing was gated" in text
    assert junit(tmp_path / "logs/latest") == [("size=3",)]


def test_a_plain_run_that_hung_has_its_finished_hung_and_not_run_cases(tmp_path, report):
    plan = "[events.send(events.CasePlanned(case)) for case in cases]"
    folder = run(tmp_path, STAGED_PROBE, "a", "fail", "hang", "b", "--before", plan)
    problems = json.loads(report(folder, "--json", status=1).out)["problems"]
    assert junit(folder) == [("a",), ("fail", "fail"), ("hang", "hang"), ("b", "skipped")]
    assert [problem["topic"] for problem in problems] == ["failed", "failed", "machine"]
    assert [problem["reproduce"].split()[-3] for problem in problems[:2]] == ["hang", "fail"]
    assert "--case hang --seed 0" in report(folder, "--issue", status=0).out


@pytest.mark.parametrize(
    ("source", "kinds"),
    [
        ("import sys; sys.stdout.buffer.write(bytes(range(256))); sys.exit(3)", ["fail"]),
        ('import os; print(\'{"case": "a"}\', flush=True); os.kill(os.getpid(), 9)', [None, "crash"]),
        ('print(\'{"case": "a", "trace_equal": false}\\n{"case": "a"}\')', ["fail", None]),
    ],
)
def test_a_plain_run_that_went_wrong_is_red(tmp_path, report, source, kinds):
    folder = run(tmp_path, "-c", source)
    report(status=1)
    assert [case[1] if case[1:] else None for case in junit(folder)] == kinds


def test_a_run_that_never_started_is_the_machines_trouble(tmp_path, report):
    assert support.devrun("--target", "card", "--", "true", cwd=tmp_path).returncode == 125
    assert [problem["topic"] for problem in json.loads(report("--json", status=1).out)["problems"]] == ["machine"]


@pytest.mark.slow
def test_a_killed_night_has_what_had_finished_even_on_another_machine(tmp_path, report):
    (tmp_path / "site").mkdir()
    site = Site(tmp_path / "site").write(probe("a", "hang", "b", "wait-1", "c"))
    night = site.start()
    journal = "logs/latest/journal.jsonl"
    support.wait_until(lambda: "wait-1" in site.started() and '"case": "wait-1"' in (site.folder / journal).read_text())
    night.send_signal(signal.SIGKILL)
    support.finish(night)
    shutil.copytree(site.latest, tmp_path / "copy")

    problems = json.loads(report("copy", "--json", status=1).out)["problems"]
    *cases, (_, verdict) = junit(tmp_path / "copy")
    assert cases == [("a",), ("hang", "hang"), ("b",), ("wait-1", "interrupted"), ("c", "skipped")]
    assert verdict == "unfinished"
    assert problems[0]["findings"][0]["kind"] == "hang"


@pytest.mark.slow
def test_real_shards_merge_after_they_were_moved(tmp_path, report):
    (tmp_path / "site").mkdir()
    site = Site(tmp_path / "site").write(probe("a", "b", "c"), command("true", ["true"]))
    for number in (1, 2):
        site.run("--shard", f"{number}/2", "--night", "17", status=0)
        shutil.copytree(site.latest, tmp_path / f"shards/{number}")
    site.run("--shard", "2/2", "--night", "18", status=0)
    shutil.copytree(site.latest, tmp_path / "later")
    shutil.rmtree(site.folder)

    report("shards", "--out", "merged", status=0)
    assert sorted(junit(tmp_path / "merged")) == [("a",), ("b",), ("c",), ("true",)]
    assert "its --night is 1" in report("shards/1", "later", status=1).out


@pytest.mark.slow
def test_a_record_with_any_key_lost_or_of_the_wrong_type_is_still_reported(tmp_path, report):
    plan = "events.send(events.CasePlanned('hang'))"
    path = run(tmp_path, STAGED_PROBE, "hang", "--before", plan) / "run.json"
    record = json.loads(path.read_text())
    for key in sorted(record.keys() - {"schema"}):
        without = {name: value for name, value in record.items() if name != key}
        for damaged in (without, *(record | {key: value} for value in (None, "text", [7, {}]))):
            path.write_text(json.dumps(damaged))
            report(status=1)
            report("--issue", status=0)
