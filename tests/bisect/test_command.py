"""devrun bisect on real repositories: what it finds."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from devrun.cli.main import main
from support.cards import Host

pytestmark = pytest.mark.slow
SOURCE = ("--", "sh", "./state")
PYTHON = ("--", sys.executable, "-S", "state")


def test_it_names_the_commit_and_each_step_has_its_run(repo):
    found = repo.grow(*["true"] * 3, *["false"] * 4).bisect(*SOURCE)
    assert (found["first_bad"], found["verdict"], found["rate"]) == (repo.commits[3], "found", 1)
    assert 0.99 <= found["confidence"] < 1
    assert [step["commit"] for step in found["steps"][:3]] == [repo.commits[-1]] * 2 + [repo.commits[0]]
    for step in found["steps"]:
        assert json.loads(Path(step["folder"], "run.json").read_text())["commit"] == step["commit"]
        assert step["outcome"] == ("bad" if step["commit"] in repo.commits[3:] else "good")


def test_the_commands_output_is_kept_and_does_not_bury_the_progress(repo):
    done = repo.grow("echo chat$((1))er >&2", "false").run("--json", *SOURCE, status=0)
    assert "step 3: " in done.stderr and "chat1er" not in done.stderr
    assert "chat1er" in Path(json.loads(done.stdout)["steps"][2]["folder"], "output.log").read_text()


def test_other_errors_with_the_same_exit_status_are_skipped_and_not_blamed(repo):
    repo.grow("", *["import nothing_here"] * 3, "", "assert 0, 'PCC 0.91'", "assert 0, 'PCC 0.5'")
    out = repo.run(*PYTHON, status=0).stdout
    assert out.startswith(f"First bad commit: {repo.commits[5]} (99.")
    assert "Change 5" in out
    assert "ModuleNotFoundError" in out.partition("Skipped")[2]


def test_failed_builds_leave_a_range_and_the_first_build_is_made_again(repo):
    repo.commit(
        {".gitignore": "built\n", "pyproject.toml": "[tool.devrun.bisect]\nbuild = 'sh -n state && cp state built'"},
        state="true",
    )
    found = repo.grow("true", "(", "false", "false").bisect("--", "sh", "./built", status=1)
    assert (found["first_bad"], found["candidates"]) == (None, repo.commits[2:4])
    [failed] = [step for step in found["steps"] if step["outcome"] == "not_built"]
    assert "syntax error" in (repo.folder / failed["reason"].partition("see ")[2]).read_text().lower()
    assert (repo.folder / "built").read_text() == "false\n"


def test_a_merge_of_two_good_sides_is_blamed(repo):
    repo.commit(a="0", b="0")
    repo.git("checkout", "-b", "side")
    repo.commit(a="1")
    repo.git("checkout", "main")
    repo.commit(b="1")
    repo.git("merge", "--no-commit", "side")
    merge = repo.commit()
    repo.commit(c="")
    found = repo.bisect("--", "sh", "-c", "test $(cat a)$(cat b) != 11")
    assert found["first_bad"] == merge
    assert "it is a merge" in found["notes"][0]


def test_a_good_end_on_another_branch_counts_from_where_they_part(repo):
    repo.grow("true").git("checkout", "-b", "release")
    repo.commit(other="")
    repo.git("checkout", "main")
    found = repo.grow("false").bisect("--good", "release", "--bad", "main", *SOURCE)
    assert (found["good"], found["first_bad"]) == (repo.commits[0], repo.commits[2])


def test_a_command_that_ignores_the_checkout_gets_nobody_blamed(repo):
    out = repo.grow("true", "false").run("--", "false", status=2).stdout
    assert "the good end fails in the same way" in out
    assert "needs --build" in out


def test_bytecode_of_the_last_commit_is_not_taken_for_this_ones(repo, tmp_path):
    """This git gives every version of the file the same time, as quick runs do by chance."""
    for value in "1100":
        repo.commit({"model.py": f"ok = {value}\n", ".gitignore": "__pycache__\n"})
    (tmp_path / "bin").mkdir()
    git = tmp_path / "bin/git"
    git.write_text('#!/bin/sh\nPATH=${PATH#*:} git "$@"; status=$?; touch -c -d 2020-01-01 model.py; exit $status\n')
    git.chmod(0o755)
    repo.env = {"PATH": f"{git.parent}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": ""}
    assert (
        repo.bisect("--", sys.executable, "-S", "-c", "import model; assert model.ok")["first_bad"] == repo.commits[2]
    )


def test_of_a_pytest_run_it_follows_the_test_that_newly_fails(repo):
    for value in (1, 1, 2):
        repo.commit({"test_it.py": f"def test_old():\n    assert 0\ndef test_new():\n    assert {value} == 1\n"})
    found = repo.bisect(
        "--",
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:hypothesispytest",
        "-p",
        "no:xdist",
    )
    assert (found["first_bad"], found["case"]) == (repo.commits[2], "test_it.py::test_new")


def rows(*cases):
    return "\n".join(f"echo {shlex.quote(json.dumps(case))}" for case in cases)


def test_a_slowdown_of_one_case_is_found_with_its_size(repo):
    repo.grow(
        *(rows({"case": "a", "ms_k": a}, {"case": "b", "ms_k": b}) for a, b in ((1, 1), (2, 1), (2, 1.2), (2, 1.3)))
    )
    found = repo.bisect("--case", "b", "--metric", "ms_k", *SOURCE)
    assert found["first_bad"] == repo.commits[2]
    assert "1 -> 1.2 (+20.0%), which is 69% of the change" in found["notes"][0]
    assert "give --case" in repo.bisect("--metric", "ms_k", *SOURCE, status=2)["reason"]
    assert "did you mean 'ms_k'" in repo.bisect("--case", "b", "--metric", "ms_kk", *SOURCE, status=2)["reason"]


def test_the_projects_rules_say_which_way_a_metric_is_worse(repo):
    repo.write("pyproject.toml", "[tool.devrun.gate]\nrates = ['fps']")
    repo.grow(*(rows({"case": "a", "fps": fps}) for fps in (30, 20, 20)))
    assert repo.bisect("--metric", "fps", *SOURCE)["first_bad"] == repo.commits[1]


def test_a_hang_that_comes_sometimes_is_reset_each_time_and_builds_leave_the_card_free(repo, tmp_path):
    host = Host(tmp_path / "host")
    work, hang = (shlex.join(host.stand_in(verb)) for verb in ("work", "hang"))
    count = tmp_path / "count"
    sometimes = f"echo >> {count}; if [ $(($(wc -l < {count}) % 2)) = 0 ]; then exec {hang}; else exec {work}; fi"
    repo.grow(work, work, sometimes, sometimes).env = host.env
    neighbour = shlex.join([sys.executable, "-m", "devrun", "--lock-timeout=0", f"--log-dir={tmp_path}/logs", "--"])
    found = repo.bisect("--build", f"{neighbour} {work}", "--grace=0.1", *SOURCE)
    assert (found["first_bad"], found["signature"]["verdict"]) == (repo.commits[2], "hang")
    outcomes = [step["outcome"] for step in found["steps"]]
    assert {*outcomes} == {"good", "bad"}, "a build could not have the card"
    assert host.story().count("reset") == outcomes.count("bad")
    assert not {"overlap", "started on a hung card"} & {*host.story()}
    assert host.states() == ["healthy"]


def test_a_card_that_drops_off_the_bus_is_not_replaced_by_the_emulation(repo, tmp_path):
    host = Host(tmp_path / "host")
    repo.grow("true", "false").env = host.env
    gone = f"if grep -q true state; then rm -rf {host.root}/dev {host.root}/sys; fi"
    assert "emu" not in repo.run("--build", gone, *SOURCE, status=125).stderr.partition("error:")[0]


def test_a_card_that_is_lost_stops_the_search_and_skips_no_commit(repo, tmp_path):
    host = Host(tmp_path / "host")
    repo.grow("true", "exec " + shlex.join(host.stand_in("hang"))).env = host.env
    before = repo.snapshot()
    host.set_habit("no-effect")
    error = repo.run("--grace=0.1", *SOURCE, status=125).stderr.partition("error:")[2]
    assert "quarantined" in error
    assert "bisect --resume" in error
    assert repo.snapshot() == before


def test_bad_input_is_named(repo, monkeypatch, capsys):
    repo.grow("true", "false")
    monkeypatch.chdir(repo.folder)
    for words, complaint in [
        ("--good nope --bad HEAD -- true", "--good: 'nope' is not a commit"),
        ("--good HEAD~ --bad=--all -- true", "--bad: '--all' is not a commit"),
        ("--good HEAD --bad HEAD~ -- true", "swapped"),
        ("--good main --bad HEAD -- true", "the same commit"),
        ("--good HEAD~ --bad HEAD", "write devrun bisect"),
        ("--good HEAD~ --bad HEAD --metric speed -- true", "which way speed is worse"),
        ("--resume", "no unfinished bisect"),
        ("--resume --target emu", "leave out --target"),
    ]:
        assert main(["bisect", *words.split()]) == 125
        assert complaint in capsys.readouterr().err
    repo.write(".git/devrun-bisect.json", "{")
    assert main(["bisect", "--abort"]) == 125
    assert "devrun-bisect.json: damaged" in capsys.readouterr().err
    monkeypatch.chdir(repo.folder.parent)
    assert main(["bisect", "--abort"]) == 125
    assert "works in a git checkout" in capsys.readouterr().err
