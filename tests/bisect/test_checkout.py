"""devrun bisect on real repositories: what it leaves behind."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import support
from support.cards import Host
from support.scripts import processes_in

pytestmark = pytest.mark.slow
SOURCE = ("--", "sh", "./state")


def add_submodule(repo, inner, path):
    repo.git("submodule", "add", inner.folder, path)
    repo.git("submodule", "update", "--init", "--recursive")


@pytest.fixture
def nested(repo, new_repo):
    """The command's fate lies two submodules down, and turns at the third of four commits."""
    deep, middle = new_repo("deep").grow("true", "true # 2", "false", "false # 2"), new_repo("middle")
    add_submodule(middle, deep, "deep")
    for commit in deep.commits:
        middle.git("-C", "deep", "checkout", commit)
        middle.commit(notes="theirs")
    add_submodule(repo, middle, "third party")
    for commit in middle.commits:
        repo.git("-C", "third party", "checkout", commit)
        repo.git("-C", "third party", "submodule", "update")
        repo.commit(state='. "./third party/deep/state"', notes="committed", staged="committed")
    repo.git("-C", "third party", "checkout", "main")
    for name in ("notes", "staged", "untracked", "third party/notes", "third party/untracked"):
        repo.write(name, "my work")
    repo.git("add", "staged")
    return repo


def pause_at(commit, marker):
    """A shell line that waits there, once."""
    return f"if [ $(git rev-parse HEAD) = {commit} ] && [ ! -e {marker} ]; then touch {marker}; sleep 1000; fi"


def test_submodules_follow_and_uncommitted_work_stays(nested):
    before = nested.snapshot()
    done = nested.run("--json", *SOURCE, status=0)
    assert json.loads(done.stdout)["first_bad"] == nested.commits[2]
    assert "with the uncommitted changes to notes and 1 more" in done.stderr
    assert nested.snapshot() == before


@pytest.mark.parametrize(
    ("during", "number"),
    [("build", signal.SIGINT), ("run", signal.SIGINT), ("run", signal.SIGTERM), ("build", signal.SIGHUP)],
)
def test_a_signal_puts_the_checkout_back(nested, tmp_path, during, number):
    before, pause = nested.snapshot(), pause_at(nested.commits[0], tmp_path / "paused")
    build, command = (pause, "true") if during == "build" else ("true", pause)
    process = nested.start("--json", "--build", build, "--", "sh", "-c", f"{command}; sh ./state")
    support.wait_until((tmp_path / "paused").exists)
    os.killpg(process.pid, number)
    done = support.finish(process)
    assert (done.returncode, json.loads(done.stdout)["first_bad"]) == (128 + number, None)
    assert "the last build was of another commit" in done.stderr
    assert nested.snapshot() == before
    assert not processes_in(nested.folder)


def test_ctrl_c_in_the_middle_of_a_checkout_lets_git_finish(repo, tmp_path):
    repo.write(".gitattributes", "state filter=slow\n")
    repo.grow("true", "false")
    paused, go = tmp_path / "paused", tmp_path / "go"
    repo.git("config", "filter.slow.smudge", f"touch {paused}; until [ -e {go} ]; do sleep 0.01; done; cat")
    before, process = repo.snapshot(), repo.start(*SOURCE)
    support.wait_until(paused.exists)
    for _ in range(3):
        os.killpg(process.pid, signal.SIGINT)
    go.touch()
    assert support.finish(process).returncode == 130
    assert repo.snapshot() == before


def test_ctrl_c_during_a_reset_is_not_lost(repo, tmp_path):
    host = Host(tmp_path / "host")
    repo.grow("true").commit()
    repo.env = host.env | {"PAUSE_IN": "reset"}
    process = repo.start("--grace=0.1", "--", *host.stand_in("hang"))
    support.wait_until((host.root / "paused").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert support.finish(process).returncode == 130
    assert host.story().count("hang") == 1


@pytest.mark.parametrize("way", ["--resume", "--abort"])
def test_after_a_kill_it_says_how_to_go_on_or_get_back(nested, tmp_path, way):
    before, pause = nested.snapshot(), pause_at(nested.commits[1], tmp_path / "paused")
    nested.env = {"TT_MY_SETTING": "kept"}
    process = nested.start("--build", pause, "--", "sh", "-c", 'test "$TT_MY_SETTING" || exit 9; sh ./state')
    support.wait_until((tmp_path / "paused").exists)
    if way == "--abort":
        assert "another devrun bisect" in nested.run("--abort", status=125).stderr
    os.killpg(process.pid, signal.SIGKILL)
    nested.env = {}
    for said in (support.finish(process).stderr, nested.run(*SOURCE, status=125).stderr):
        assert "bisect --resume goes on" in said
        assert "bisect --abort gets back" in said
    assert nested.snapshot() != before
    if way == "--resume":
        found = nested.bisect("--resume")
        assert found["first_bad"] == nested.commits[2]
        assert [step["commit"] for step in found["steps"]].count(nested.commits[0]) == 1
    else:
        nested.run("--abort", status=0)
    assert nested.snapshot() == before
    assert not (nested.folder / ".git/devrun-bisect.json").exists()
    assert not processes_in(nested.folder)


def test_a_detached_head_and_a_working_folder_that_old_commits_lack_are_kept(repo):
    repo.grow("true", "false", "false").commit({"new/file": ""})
    repo.git("checkout", "--detach")
    before, inode = repo.snapshot(), (repo.folder / "new").stat().st_ino
    assert repo.bisect("--log-dir=../../logs", "--", "sh", "../state", cwd="new")["first_bad"] == repo.commits[1]
    assert (repo.snapshot(), (repo.folder / "new").stat().st_ino) == (before, inode)


@pytest.mark.parametrize("name", ["state", "once", "ignored"])
def test_work_that_a_commit_would_overwrite_is_refused_before_anything_runs(repo, name):
    repo.grow("true").commit(once="theirs", ignored="theirs")
    repo.git("rm", "once", "ignored")
    repo.commit({".gitignore": "ignored"}, state="false")
    repo.write(name, "my work")
    before = repo.snapshot()
    assert f"uncommitted work in {name};" in repo.run(*SOURCE, status=125).stderr
    assert repo.snapshot() == before
    assert not (repo.folder / "logs").exists()


def test_an_edit_that_is_made_meanwhile_is_not_lost(repo):
    repo.grow("true", "false")
    done = repo.run("--", "sh", "-c", "sh ./state && echo '# my work' >> state", status=125)
    assert "cannot be put back on main without losing work" in done.stderr
    assert "my work" in (repo.folder / "state").read_text()
    repo.git("stash")
    repo.run("--abort", status=0)
    assert repo.git("branch", "--show-current") == "main"


def test_a_checkout_that_something_else_moves_is_not_judged(repo):
    assert (
        "has moved the checkout"
        in repo.grow("true", "false").run("--build", "git checkout main", *SOURCE, status=125).stderr
    )


def test_devrun_can_bisect_the_checkout_that_it_runs_from(repo):
    repo.grow("true", "kill -SEGV $$", "false")
    shutil.copytree(support.ROOT / "lib/devrun", repo.folder / "devrun", ignore=shutil.ignore_patterns("__pycache__"))
    ends = ["--good", repo.commits[0], "--bad", repo.commits[2]]
    repo.commit()
    command = [sys.executable, "-B", "-m", "devrun", "bisect", "--json", *ends, *SOURCE]
    done = subprocess.run(command, cwd=repo.folder, capture_output=True, text=True)
    assert json.loads(done.stdout)["candidates"] == repo.commits[1:3], done.stderr


def test_a_merge_that_is_under_way_is_left_alone(repo):
    repo.grow("true", "false").write(".git/MERGE_HEAD", repo.commits[0])
    assert "a git merge is under way" in repo.run(*SOURCE, status=125).stderr


def test_a_submodule_that_became_a_folder_is_brought_in_and_taken_out_again(repo, new_repo):
    library = new_repo("library").grow("true", "false")
    add_submodule(repo, library, "library")
    for commit in library.commits:
        repo.git("-C", "library", "checkout", commit)
        repo.commit()
    repo.git("submodule", "deinit", "library")
    repo.git("rm", "library")
    repo.commit({"library/state": "false"})
    before = repo.snapshot()
    assert repo.bisect("--", "sh", "library/state")["first_bad"] == repo.commits[1]
    assert repo.snapshot() == before


def test_a_submodule_commit_that_is_gone_is_skipped_and_one_not_initialised_stays_so(repo, new_repo):
    library = new_repo("library").grow("")
    for path in ("library", "unused"):
        add_submodule(repo, library, path)
    repo.grow("true").git("update-index", "--cacheinfo", f"160000,{'1' * 40},library")
    repo.git("commit", "-m", "Point at a commit that was never pushed")
    lost = repo.git("rev-parse", "HEAD")
    repo.grow("false").git("submodule", "deinit", "unused")
    before = repo.snapshot()
    assert repo.bisect(*SOURCE, status=1)["candidates"] == [lost, repo.commits[1]]
    assert repo.snapshot() == before
