"""Which night is the last one, whose it is, and which are deleted."""

import subprocess
import sys

import pytest

from support import devrun
from support.nights import Site, command


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path).write(command("c", "test ! -e bad"))


def under_a_wrong_clock(site, days, *options):
    clock = f"now, utc = time.time, time.gmtime; time.time = lambda: now() + {days} * 86400"
    code = f"import time; {clock}; time.gmtime = lambda at=None: utc(at or time.time()); import devrun.__main__"
    arguments = [sys.executable, "-c", code, "suite", "nightly.toml", *options]
    return subprocess.run(arguments, cwd=site.folder, capture_output=True).returncode


def nights(folder):
    return sorted(path.name for path in (folder / "logs/runs").iterdir())


@pytest.mark.slow
def test_a_clock_that_ran_ahead_on_one_night_hides_no_later_one(site):
    site.run(status=0)
    assert under_a_wrong_clock(site, 365) == 0
    ahead = site.latest.name
    site.touch("bad")
    site.run("--resume", status=1)
    assert site.problems()[0].last_good.name == ahead
    site.run("--rerun-failed", status=1)
    assert len(list((site.history / "suite").iterdir())) == 3


@pytest.mark.slow
def test_a_night_under_a_clock_that_ran_behind_is_still_the_last(site):
    site.run(status=0)
    site.touch("bad")
    assert under_a_wrong_clock(site, -365) == 1
    site.run("--rerun-failed", status=1)


@pytest.mark.slow
def test_two_suites_with_one_file_name_share_no_history_and_never_prune_each_other(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        Site(tmp_path / name).write("keep = 1", command(name, "true"))
    for name in "abab":
        assert devrun("suite", f"{name}/nightly.toml", cwd=tmp_path).returncode == 0
    assert len(nights(tmp_path)) == 2
    assert [len(list((tmp_path / "logs/history" / name).glob("*.jsonl"))) for name in ("nightly", "nightly.2")] == [
        2,
        2,
    ]


@pytest.mark.slow
def test_a_suite_keeps_its_history_when_its_file_moves(site):
    site.run(status=0)
    (site.folder / "moved").mkdir()
    (site.folder / "nightly.toml").rename(site.folder / "moved/nightly.toml")
    assert devrun("suite", "moved/nightly.toml", "--require-baseline", cwd=site.folder).returncode == 0


@pytest.mark.slow
def test_a_rerun_neither_pushes_out_a_real_night_nor_stands_for_it(site):
    site.write("keep = 1", command("c", "test ! -e bad")).touch("bad")
    site.run(status=1)
    real = site.latest.name
    site.run("--rerun-failed", status=1)
    (site.folder / "bad").unlink()
    site.run("--rerun-failed", status=0)
    assert nights(site.folder) == [real, site.latest.name]
    site.run("--resume", status=1)
