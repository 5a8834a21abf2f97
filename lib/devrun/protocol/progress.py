"""How far a command has got: its cases, their steps and their rows."""

from __future__ import annotations

import json
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from devrun import terminal
from devrun.results.folder import RunFolder
from devrun.results.record import RunRecord
from devrun.wire import events
from devrun.wire.rows import Row, Status

MAX_ROW_BYTES = 1 << 20
MAX_PRINTED_OBJECTS = 200_000
_LOG_RECORD_KEYS = frozenset({"level", "levelname", "severity", "msg"})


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


class PrintedRows:
    """Finds rows, one JSON object a line, in the stdout of a script that never heard of devrun."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._partial: bytes | None = b""
        """The line so far, or None if it is too long for a row."""
        self._objects = 0

    def feed(self, chunk: bytes) -> list[Row]:
        first, last = chunk.find(b"\n"), chunk.rfind(b"\n")
        if first < 0:
            fits = self._partial is not None and len(self._partial) + len(chunk) <= MAX_ROW_BYTES
            self._partial = (self._partial or b"") + chunk if fits else None
            return []
        lines = [] if self._partial is None else [self._partial + chunk[:first]]
        self._partial = chunk[last + 1 :]
        # A search for one byte runs at memory speed, so plain output costs next to nothing.
        position = chunk.find(b"{", first, last)
        while (
            position >= 0
            and self._objects <= MAX_PRINTED_OBJECTS
            and (position := chunk.find(b'{"', position, last)) >= 0
        ):
            end = chunk.find(b"\n", position)
            lines.append(chunk[chunk.rfind(b"\n", 0, position) + 1 : end])
            position = end
        return [row for row in map(self._parse, lines) if row]

    def finish(self) -> list[Row]:
        return self.feed(b"\n")

    def _parse(self, line: bytes) -> Row | None:
        if b"{" not in line or self._objects > MAX_PRINTED_OBJECTS:
            return None
        # What follows the last CR is what a terminal shows, after a progress bar for one.
        text = terminal.plain(line.rstrip().rpartition(b"\r")[2].decode("utf-8-sig", errors="replace")).strip()
        if not (text.startswith("{") and text.endswith("}")):
            return None
        self._objects += 1
        if self._objects > MAX_PRINTED_OBJECTS:
            self._say(f"warning: over {MAX_PRINTED_OBJECTS} JSON objects were printed; no more are collected as rows")
            return None
        try:
            row = json.loads(text)
        except (ValueError, RecursionError):
            return None
        return row if _is_row(row) else None


def _is_row(found: dict[str, Any]) -> bool:
    """It names a case, or holds a number and is no line of a structured log."""
    if _is_deep(found, 8):
        return False
    has_number = any(isinstance(value, (int, float)) for value in found.values())
    is_log = any(isinstance(found.get(key), str) for key in _LOG_RECORD_KEYS)
    return "case" in found or any(key.startswith(("ms_", "max_err_")) for key in found) or (has_number and not is_log)


def _is_deep(value: object, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return items is not None and (levels == 0 or any(_is_deep(item, levels - 1) for item in items))
