"""released/0.1.0 is a log folder as that release wrote it, on a staged card. It must open whole for ever.

Its suite ran three nights: green, then twice as slow, which was accepted, then with a hang. A plain run hung too.
"""

import json
import shutil
from pathlib import Path

import pytest

from devrun.night import journal, summaries
from devrun.night.load import load
from devrun.night.model import read_night
from devrun.results.folder import read_run
from devrun.results.history import load_baseline
from devrun.wire.rows import dumps
from support import devrun
from support.cards import Host
from support.nights import Site, command, probe


@pytest.fixture
def logs(tmp_path):
    return shutil.copytree(Path(__file__).with_name("released") / "0.1.0", tmp_path / "logs")


def night_and_run(logs):
    return sorted((logs / "runs").iterdir())


def test_a_run_folder_opens_whole(logs):
    folder = night_and_run(logs)[1]
    stored, run = json.loads((folder / "run.json").read_text()), read_run(folder)
    assert json.loads(dumps(run.to_json())).items() >= stored.items()
    assert "hang: " in devrun("triage", folder, cwd=logs).stdout
    problems = json.loads(devrun("report", folder, "--json", cwd=logs).stdout)["problems"]
    assert [(each["case"], each["kind"], each["reproduce"]) for each in problems] == [("hang-1", "hang", run.reproduce)]


def test_a_night_opens_whole(logs):
    folder = night_and_run(logs)[0]
    night = read_night(folder)
    assert [(each.kind, each.case or each.card) for each in night.problems] == [
        ("hang", "hang-1"),
        ("card", "0000:0b:00.0"),
    ]
    assert night.cases[1].with_watcher.findings[0].kind == "hang"
    assert (night.compared, night.gate.series[0].accepted[0].value) == (2, 2)
    assert len(list(journal.read_events(folder))) == len((folder / "journal.jsonl").read_text().split("\n\n"))
    assert devrun("report", folder, cwd=logs).stdout.startswith("RED: nightly: 1 new failure")


def test_a_night_that_was_killed_is_rebuilt_from_its_journal(logs):
    folder = night_and_run(logs)[0]
    whole = read_night(folder)
    stored = json.loads((folder / "night.json").read_text())
    (folder / "night.json").write_text(json.dumps(stored | {"verdict": "running", "cases": [], "problems": []}))
    assert load(folder).night.cases == whole.cases


@pytest.mark.slow
def test_history_and_accepted_levels_open_whole_and_the_suite_goes_on_from_them(logs):
    baseline = load_baseline(logs / "history/nightly")
    assert [(len(night.rows), night.damage) for night in baseline.nights] == [(4, ())] * 3
    past = summaries.read_past(logs / "history/nightly", "card")
    assert (len(past.summaries), past.unreadable) == (3, [])
    site = Site(logs.parent, Host(logs.parent)).write(probe("ok", "hang-1"), command("c", "cat out"))
    site.touch("mended-hang-1")
    site.set_times("ok", 2.0)
    (site.folder / "out").write_text('{"case": "a", "seed": 0, "max_err_kernel": 0.01}')
    site.run("--require-baseline", status=0)
    assert (site.night.compared, [each.case for each in site.night.fixed if each.case]) == (2, ["hang-1"])
