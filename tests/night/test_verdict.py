"""A night's colour, and what it says about earlier nights."""

import json
import subprocess
import sys

import pytest

from devrun.gate.findings import GateKind
from devrun.night.model import ProblemKind
from devrun.wire.rows import Status
from support import devrun
from support.cards import Host
from support.gating import write_rows
from support.nights import Site, command, probe, table


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path).write(command("c", "cat out"))


def prints(site, *rows):
    (site.folder / "out").write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows))


def timed(ms, case="a", **more):
    return {"case": case, "target": "card", "ms_kernel": ms, **more}


def report(site):
    return json.loads(devrun("report", "--json", cwd=site.folder).stdout)


def shell(line, cwd):
    script = f'devrun() {{ {sys.executable} -m devrun "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", script], cwd=cwd, capture_output=True, text=True)


def test_every_failed_status_and_every_finding_of_the_gate_is_a_kind_of_problem():
    kinds = [
        *(status for status in Status if status.is_failure),
        *set(GateKind) - {GateKind.FAILED, GateKind.BAD_RUN, GateKind.IMPROVED},
    ]
    assert {kind.value for kind in kinds} <= {kind.value for kind in ProblemKind}


@pytest.mark.slow
@pytest.mark.parametrize(
    "bad",
    ["FAILED", '[INFO] {"case": "b", "status": "fail"}', '{"case": "b", "max_err_k": NaN}', timed(float("nan"), "b")],
)
def test_a_night_is_red_on_output_that_the_gate_rejects(site, bad):
    prints(site, timed(1), bad)
    assert devrun("gate", "out", "--baseline", "none", cwd=site.folder).returncode == 1
    site.run(status=1)
    assert len(site.problems()) == 1


@pytest.mark.slow
def test_a_known_failure_covers_a_row_of_a_command_that_exits_0(site):
    site.write(
        command("c", "cat out"), table("known_failure", name="c", case="b", reason="known", expires="2999-01-01")
    )
    prints(site, timed(1), {"case": "b", "out_equal": False})
    site.run(status=0)
    assert site.statuses() == {"c": "pass", "a": "pass", "b": "fail"}


@pytest.mark.slow
def test_a_night_that_compared_nothing_lacks_a_required_baseline(site):
    prints(site, {"case": "a", "seed": 1, "max_err_k": 0.01})
    site.run(status=0)
    prints(site, {"case": "a", "seed": 2, "max_err_k": 100})
    assert "nothing to compare with" in site.run("--require-baseline", status=1).stdout


@pytest.mark.slow
@pytest.mark.parametrize(("second", "status", "suspects"), [(None, 0, 1), (1, 0, 0), (2, 1, 0)])
def test_a_suspect_is_settled_by_a_second_measurement_and_without_one_the_night_is_green(
    site, second, status, suspects
):
    for number in range(30):
        rows = [{"probe": "c", **timed(2 if number % 7 == 3 else 1)}]
        write_rows(site.history / f"night{number}.jsonl", *rows)
    prints(site, *[timed(second)] if second else [])
    (site.folder / "out").rename(site.folder / "second")
    site.write(command("c", "cat out; cp second out"))
    prints(site, timed(2))
    said = site.run(status=status).stdout
    assert (len(site.night.suspects), "uspect" in said, "--record" in said) == (suspects, bool(suspects), False)


@pytest.mark.slow
def test_tests_that_turn_from_passed_to_skipped_are_one_event(site):
    skip = "@pytest.mark.skipif(os.path.exists('nodev'), reason='no device')"
    (site.folder / "test_m.py").write_text(
        f"import os, pytest\n{skip}\n@pytest.mark.parametrize('i', range(20))\ndef test_x(i): pass"
    )
    site.write(command("tests", "pytest -q")).run(status=0)
    site.touch("nodev")
    said = site.run(status=1).stdout
    assert [problem.kind for problem in site.problems()] == ["skipped"] * 20
    assert ("1 new failure" in said, "no device" in said) == (True, True)


@pytest.mark.slow
def test_one_commit_that_moves_many_metrics_is_one_event_with_its_commits(site):
    def commit(subject):
        git = f"git init -q; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m '{subject}'"
        subprocess.run(git, shell=True, cwd=site.folder, check=True)

    for ms, subjects, status in ((1, ["Start"], 0), (2, ["Tidy the docs", "Use <b>smaller</b> blocks"], 1)):
        list(map(commit, subjects))
        prints(site, *(timed(ms, case, ms_trace=ms, max_err_k=ms) for case in "abc"))
        said = site.run(status=status).stdout
    assert said.startswith("RED: nightly: 1 new failure")
    for text in (said, *((site.latest / name).read_text() for name in ("summary.md", "report.html"))):
        assert all(words in text for words in ("9 metrics of 3 cases", "2 commits", "Tidy the docs"))
    assert "<b>smaller" not in (site.latest / "report.html").read_text()
    [event] = report(site)["events"]
    assert (len(event["problems"]), event["commits"]["count"]) == (9, 2)


@pytest.mark.slow
def test_an_accepted_slowdown_is_not_listed_as_fixed_and_a_mended_one_is(site):
    for a, b, status in ((1, 1, 0), (2, 2, 1)):
        prints(site, timed(a), timed(b, "b"))
        site.run(status=status)
    devrun(
        "gate", site.latest, "--baseline", site.history, "--accept", "--reason", "HiFi4", "--case", "a", cwd=site.folder
    )
    prints(site, timed(2), timed(1, "b"))
    site.run(status=0)
    assert [problem.case for problem in site.night.fixed] == ["b"]


@pytest.mark.slow
@pytest.mark.parametrize("entry", [command("c", "cat out"), probe("first", "a", name="c")], ids=["command", "probe"])
def test_the_reproduce_line_of_a_gates_finding_fails_until_it_is_mended(site, entry):
    def takes(ms):
        prints(site, timed(ms))
        site.set_times("a", ms)

    site.host = Host(site.folder)
    site.write(entry)
    for ms, status in ((1, 0), (2, 1)):
        takes(ms)
        site.run(status=status)
    line = (
        " ".join(f"export {name}='{value}';" for name, value in site.host.env.items())
        + report(site)["problems"][0]["reproduce"]
    )
    again = shell(line, site.folder)
    assert (again.returncode, "slower" in again.stdout) == (1, True), again.stderr
    takes(1)
    assert shell(line, site.folder).returncode == 0
