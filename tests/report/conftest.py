"""Nights written by hand, in the form that the suite stores."""

import itertools
import json

import pytest

from devrun.night.model import CaseResult, GateRecord, GateSummary, MetricHistory, Night, Severity, write_night
from devrun.results.origin import Origin
from devrun.results.record import Verdict
from devrun.wire.rows import Status


class Nights:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count(1)

    @staticmethod
    def origin(day, **fields):
        started = f"2026-{3 + (day - 1) // 30:02}-{1 + (day - 1) % 30:02}T02:00:00Z"
        known = {"name": f"night-{day}", "started": started, "commit": f"c{day:02}" * 13, "target": "card"}
        return Origin(**{**known, "board": "n150", **fields})

    def gate(self, *series, nights=10):
        origins = [self.origin(day) for day in range(1, nights + 1)]
        return GateRecord(GateSummary(len(series)), origins, list(series))

    @staticmethod
    def series(values, case="a", probe="p", level=1.0, band=(0.95, 1.05), role="time", **more):
        return MetricHistory(probe, case, "ms_kernel", role, level, band, list(enumerate(values)), **more)

    def write(self, **fields):
        """A folder with one passing case and a gate that compared it, unless `fields` say otherwise."""
        is_red = any(problem.weight is Severity.RED for problem in fields.get("problems", ()))
        usual = {
            "suite": "nightly",
            "origin": self.origin(10),
            "verdict": Verdict.FAIL if is_red else Verdict.PASS,
            "plan": "plan",
            "cases": [CaseResult("p", "a", Status.PASS)],
            "gate": self.gate(self.series([1.0] * 10)),
        }
        folder = self.folder / f"night{next(self._numbers)}"
        folder.mkdir()
        write_night(folder, Night(**{**usual, **fields}))
        return folder

    @staticmethod
    def add_run(folder, output=b"", **record):
        """A job's run folder, at jobs/1."""
        run = folder / "jobs/1"
        (run / "evidence/kernels").mkdir(parents=True)
        usual = {"schema": 1, "command": ["python", "p.py"], "target": "card", "verdict": "fail"}
        (run / "run.json").write_text(json.dumps(usual | record))
        (run / "output.log").write_bytes(output)
        return run


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)


@pytest.fixture(scope="module")
def nights_in(tmp_path_factory):
    """For a property test, which needs a new folder for each example."""
    return lambda: Nights(tmp_path_factory.mktemp("nights"))


@pytest.fixture
def report(tmp_path, capsys, monkeypatch):
    """`devrun report` in this process. Returns what it printed."""
    from devrun.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status):
        returned = main(["report", *map(str, arguments)])
        printed = capsys.readouterr()
        assert returned == status, printed
        assert "Traceback" not in printed.err
        return printed

    return run
