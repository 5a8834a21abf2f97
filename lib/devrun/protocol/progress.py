"""How far a command has got: its cases, their steps and their rows."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from devrun.results.folder import RunFolder
from devrun.results.record import RunRecord
from devrun.wire import events
from devrun.wire.rows import Row, Status


class Progress:
    """Keeps `record` and the rows on disk up to date, so that they tell the story even if devrun is killed."""

    def __init__(self, record: RunRecord, folder: RunFolder) -> None:
        self.pid: int | None = None
        """The process that started the latest case or test."""
        self.last_case_change = 0.0
        """When a case last started or ended."""
        self._record = record
        self._folder = folder
        self._params: dict[str, Any] | None = None
        """Those of the case that is running. None between cases, and for a test."""
        self._tests: dict[int, tuple[float, str | None]] = {}
        """For each pytest process, the test that it runs and since when. Under xdist there are several."""
        self._earlier_tests: deque[tuple[float, int, tuple[float, str | None]]] = deque(maxlen=10_000)
        """Each change to those: when, in which process, and what it replaced."""

    @property
    def board(self) -> str:
        return "+".join(sorted({card["board"] for card in self._record["cards"] if card["board"]}))

    def hear(self, pid: int, event: events.Event, now: float) -> None:
        record = self._record
        match event:
            case events.ProbeStarted(probe, seed, versions):
                record.update({"probe": probe, "seed": seed, "planned": [], "versions": record["versions"] | versions})
            case events.CasePlanned(case):
                record.setdefault("planned", []).append(case)
            case events.CaseStarted(case, params):
                self.pid, self._params, self.last_case_change = pid, params, now
                record.update({"case": case, "step": None})
                self._folder.save(record)
            case events.StepStarted(step):
                record["step"] = step
            case events.CaseEnded(row):
                self._params, self.last_case_change = None, now
                record.update({"case": None, "step": None})
                if row.get("status") != Status.PASS:
                    record.setdefault("first_failed_case", row["case"])
                self._folder.add_rows([row])
            case events.TestStarted(node_id):
                self._change_test(pid, node_id, now)
            case events.TestEnded():
                self._change_test(pid, None, now)

    def look_back(self, then: float, suspects: Sequence[int] = ()) -> None:
        """Name the test that was running then. pytest-timeout may since have moved on from the one that hung.

        Of several, it is the one in a suspect process, or else the oldest.
        """
        tests = dict(self._tests)
        for time, pid, replaced in reversed(self._earlier_tests):
            if time <= then:
                break
            tests[pid] = replaced
        running = [(pid not in suspects, since, pid, node_id) for pid, (since, node_id) in tests.items() if node_id]
        if any(since <= then for since, _ in tests.values()) and self._params is None:
            self.pid, self._record["case"] = min(running)[2:] if running else (None, None)

    def _change_test(self, pid: int, node_id: str | None, now: float) -> None:
        self._earlier_tests.append((now, pid, self._tests.get(pid, (math.inf, None))))
        self._tests[pid] = now, node_id
        self.look_back(now)

    def close_open_case(self, status: Status, reason: str) -> None:
        """Add the row that the probe did not live to write."""
        if self._params is not None:
            record = self._record
            row = {"probe": record.get("probe"), "case": record["case"], **self._params, "target": record["target"]}
            row |= {"status": status.value, "checks": {}, "seed": record.get("seed"), "watcher": record.get("watcher")}
            self._folder.add_rows([row | {"board": self.board or None, "error": reason}])

    def add_printed(self, rows: list[Row]) -> None:
        # A probe prints the rows that it has already sent.
        fresh = [row for row in rows if not ("probe" in self._record and {"probe", "case", "checks"} <= row.keys())]
        if fresh:
            self._folder.add_rows(fresh)
