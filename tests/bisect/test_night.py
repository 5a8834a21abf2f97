"""What a red night says to do, done."""

import json
import shlex

import pytest

from devrun.night.cases import problem_of
from devrun.night.causes import common_cause
from devrun.night.model import Attempt, Blame, CaseResult
from devrun.report.reproduce import invocation
from devrun.results.finding import Finding, Kind
from devrun.results.record import Run, Verdict
from devrun.wire.rows import Status
from support.nights import Site, command


def test_a_night_groups_failures_by_signature():
    def cause(probe, status, kernel=None, check=None):
        watched = Attempt("w", status, findings=[Finding(Kind.HANG, kernel=kernel)]) if kernel else None
        row = {"checks": {check: {"status": "fail"}}} if check else {}
        return common_cause(problem_of(CaseResult(probe, "a", status, row=row, with_watcher=watched), Blame.CODE))

    assert cause("p", Status.HANG, "a.cpp") == cause("q", Status.HANG, "a.cpp") != cause("p", Status.HANG, "b.cpp")
    bound = cause("p", Status.FAIL, check="bound")
    assert bound == cause("p", Status.FAIL, check="bound")
    assert bound not in (None, cause("q", Status.FAIL, check="bound"), cause("p", Status.FAIL, check="shape"))
    assert cause("p", Status.HANG) is None


def test_a_hang_that_the_watcher_hides_is_bisected_without_it():
    run = Run(command=["python", "a b.py"], target="card", verdict=Verdict.HANG, options={"--repeat": "5"})
    line = invocation(run).as_bisect("--good=a", watcher=False).line("devrun")
    assert line == "devrun bisect --good=a --target card -- python 'a b.py'"


@pytest.mark.slow
def test_the_lines_that_a_red_night_prints_find_the_commits(repo):
    def state(equal, error):
        rows = [{"case": name, "out_equal": equal} for name in ("a $x", "b")] + [{"case": "c", "max_err_k": error}]
        return "\n".join(f"echo {shlex.quote(json.dumps({'probe': 'p'} | row))}" for row in rows)

    site = Site(repo.folder).write(command("script", ["sh", "./state"]))
    repo.commit({".gitignore": "logs"}, state=state(True, 0.1))
    site.run(status=0)
    repo.grow(state(True, 0.3), state(False, 0.3))
    out = site.run(status=1).stdout
    assert "2 cases with the same failure: fail (out_equal)" in out
    lines = [shlex.split(line.partition(" bisect ")[2]) for line in out.splitlines() if "find the commit:" in line]
    assert [repo.bisect(*words)["first_bad"] for words in lines] == [repo.commits[2], repo.commits[1]]
    for name in ("summary.md", "report.html", "junit.xml"):
        assert f"devrun bisect --good={repo.commits[0][:12]}" in (site.latest / name).read_text()
