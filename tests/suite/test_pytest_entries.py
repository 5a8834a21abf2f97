"""`[[pytest]]`, whose tests are cases."""

import json

import pytest

from support import devrun
from support.nights import Site, table

TESTS = """
import os, time, pytest
@pytest.mark.parametrize("name", list("abcd"))
def test_it(name):
    with open("ran", "a") as file: print(name, os.getpid(), file=file)
    if os.path.exists(f"abort-{name}"): os.abort()
    if os.path.exists(f"wait-{name}"): time.sleep(999)
    assert not os.path.exists(f"fail-{name}")
"""


@pytest.fixture
def site(tmp_path):
    (tmp_path / "checks").mkdir()
    (tmp_path / "checks/test_m.py").write_text(TESTS)
    return Site(tmp_path).write(table("pytest", path="checks"))


def case(name):
    return f"checks/test_m.py::test_it[{name}]"


def ran(site):
    """The tests of each process."""
    by_process = {}
    for name, pid in map(str.split, (site.folder / "ran").read_text().splitlines()):
        by_process[pid] = by_process.get(pid, "") + name
    (site.folder / "ran").unlink()
    return list(by_process.values())


@pytest.mark.slow
def test_it_is_one_process_unless_one_dies_and_only_the_red_tests_are_rerun(site):
    site.run(status=0)
    assert ran(site) == ["abcd"]
    site.touch("abort-b")
    site.touch("fail-d")
    site.run(status=1)
    assert site.statuses() == {case("a"): "pass", case("b"): "crash", case("c"): "pass", case("d"): "fail"}
    assert ran(site) == ["ab", "cd"]
    lines = [
        problem["reproduce"] for problem in json.loads(devrun("report", "--json", cwd=site.folder).stdout)["problems"]
    ]
    assert [line.rpartition(" -- ")[2] for line in lines] == [f"pytest '{case(name)}'" for name in "bd"]
    site.run("--rerun-failed", status=1)
    assert ran(site) == ["b", "d"]


@pytest.mark.slow
def test_shards_share_the_tests_and_a_broken_file_is_one_case_of_one_of_them(site):
    (site.folder / "checks/test_broken.py").write_text("import no_such_module")
    known = table("known_failure", name="checks", case="*test_broken.py", reason="known", expires="2999-01-01")
    site.write(table("pytest", path="checks"), known)
    seen = []
    for shard in ("1/2", "2/2"):
        site.run("--shard", shard, status=0)
        seen += site.statuses().items()
    assert sorted(seen) == [("checks/test_broken.py", "error"), *((case(name), "pass") for name in "abcd")]


@pytest.mark.slow
def test_the_limit_and_a_known_failure_are_for_one_test_and_args_choose_the_tests(site):
    known = table("known_failure", name="checks", case=case("b"), reason="known", expires="2999-01-01")
    site.write(table("pytest", path="checks", args=["--deselect", case("d")], timeout="5s"), known)
    site.touch("wait-b")
    site.run(status=0)
    assert site.statuses() == {case("a"): "pass", case("b"): "timeout", case("c"): "pass"}


@pytest.mark.slow
def test_a_path_with_no_tests_is_red_and_one_that_is_missing_is_refused(site):
    (site.folder / "checks/test_m.py").unlink()
    assert "could not be listed" in site.run(status=1).stdout
    assert "no file or folder" in site.write(table("pytest", path="chex")).run(status=125).stderr
