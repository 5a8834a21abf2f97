import json
import shutil
from xml.etree import ElementTree

import pytest

from devrun.night.model import CaseResult, Shard
from devrun.report.files import write_own
from devrun.results.record import Verdict
from devrun.wire.rows import Status
from support.nights import make_problem


@pytest.fixture
def shard(nights):
    def write(number, of=2, **fields):
        return nights.write(shard=Shard(number, of), cases=[CaseResult("p", f"case{number}", Status.PASS)], **fields)

    return write


@pytest.fixture
def merge(report):
    def run(*folders, status):
        printed = json.loads(report(*folders, "--json", "--out", "merged", status=status).out)
        return [(problem["kind"], problem["message"]) for problem in printed["problems"]]

    return run


def test_shards_merge_in_any_order(shard, merge, tmp_path):
    assert merge(shard(2), shard(1), status=0) == []
    cases = ElementTree.parse(tmp_path / "merged/junit.xml").iter("testcase")
    assert [case.get("name") for case in cases] == ["case1", "case2"]


def test_one_red_shard_makes_the_night_red(shard, merge):
    red = shard(2, problems=[make_problem("p", "case2", "ms_kernel", "slower", "slow")])
    assert merge(shard(1), red, status=1) == [("slower", "slow")]


def test_a_missing_shard_is_red_in_every_file(shard, merge, tmp_path):
    [(kind, _)] = merge(shard(1, of=3), shard(3, of=3), status=1)
    assert kind == "missing_shard"
    assert all("shard 2/3 is missing" in path.read_text() for path in (tmp_path / "merged").iterdir())
    assert ElementTree.parse(tmp_path / "merged/junit.xml").getroot().get("errors") == "1"


def test_a_duplicate_is_red_and_does_not_stand_in_for_another(shard, merge):
    first = shard(1)
    assert [kind for kind, _ in merge(first, shard(1), shard(2), status=1)] == ["duplicate_shard"]
    assert [kind for kind, _ in merge(first, first, status=1)] == ["missing_shard", "duplicate_shard"]


@pytest.mark.parametrize(
    ("fields", "origin", "why"),
    [
        ({"suite": "weekly"}, {}, "its suite is weekly"),
        ({"of": 3}, {}, "its number of shards is 3"),
        ({"plan": "another"}, {}, "divided the cases otherwise"),
        ({}, {"commit": "abc"}, "its commit is abc"),
        ({}, {"target": "emu"}, "its target is emu"),
        ({}, {"started": "2026-03-09T02:00:00Z"}, "of another night"),
    ],
)
def test_a_foreign_shard_is_red_and_left_out(nights, shard, merge, fields, origin, why):
    earlier = nights.origin(10, **{"started": "2026-03-10T01:59:00Z", **origin})
    missing, foreign = merge(shard(2, origin=earlier, **fields), shard(1), status=1)
    assert (missing[0], foreign[0]) == ("missing_shard", "foreign_shard")
    assert why in foreign[1]


def test_a_shard_killed_before_its_plan_is_unfinished_and_not_foreign(shard, merge):
    [(kind, message)] = merge(shard(1), shard(2, plan="", verdict=Verdict.RUNNING), status=1)
    assert (kind, message[:9]) == ("unfinished", "shard 2/2")


def test_an_unreadable_shard_is_red_and_the_rest_is_reported(shard, merge):
    cut = shard(2)
    (cut / "night.json").write_text("{")
    assert [kind for kind, _ in merge(shard(1), cut, "absent", status=1)] == ["missing_shard", *["unreadable"] * 2]


def test_a_folder_of_downloaded_shards_is_searched(shard, merge, tmp_path):
    shutil.copytree(shard(1), tmp_path / "downloads/one")
    shutil.copytree(shard(2), tmp_path / "downloads/two/latest")
    shutil.copytree(tmp_path / "downloads/two/latest", tmp_path / "downloads/two/runs/same")
    assert merge("downloads", status=0) == []


def test_a_shards_own_report_is_about_that_shard_alone(shard):
    assert write_own(shard(1)).startswith("GREEN: nightly, shard 1/2")


def test_a_merge_never_overwrites_a_shards_own_files(shard, report, tmp_path):
    first, second = shard(1), shard(2)
    write_own(first)
    (tmp_path / "link").symlink_to(first)
    before = {path: path.read_bytes() for path in first.iterdir()}
    report(first, second, status=0)
    report(first, status=1)
    for arguments in ([first, second, "--out", first], [first, "--out", "link"], [second, "--out", first]):
        assert "is a run folder" in report(*arguments, status=125).err
    assert {path: path.read_bytes() for path in first.iterdir()} == before
    assert (tmp_path / "logs/reports/night-10/report.html").exists()


def test_the_last_green_night_is_the_oldest_of_the_shards(nights, shard, report):
    folders = [shard(number, last_green=nights.origin(day)) for number, day in ((1, 9), (2, 4))]
    assert json.loads(report(*folders, "--json", status=0).out)["last_green"]["name"] == "night-4"
