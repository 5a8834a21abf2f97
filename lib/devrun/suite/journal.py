"""journal.jsonl: everything that happened in a night, in order.

The suite and its workers append to it, and the suite learns of events only by reading it. So a resumed night is
rebuilt by the code that followed it live.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from devrun.errors import UserError
from devrun.results.record import RunRecord
from devrun.wire import rows
from devrun.wire.rows import Row

FILE = "journal.jsonl"
SCHEMA = 1

Cases = dict[str, list[str]]
"""By probe."""


class Purpose(str, Enum):
    LIST = "list"
    RUN = "run"
    MEASURE_AGAIN = "again"
    WATCH = "watcher"


class Opened(NamedTuple):
    schema: int
    suite: str
    fingerprint: str
    """Of the entries' names and commands."""
    shard: list[int]
    label: str | None
    """--night."""
    rerun_of: str | None
    record: RunRecord


class Planned(NamedTuple):
    cases: Cases
    elsewhere: dict[str, list[str] | None]
    """What this night is not meant to run. None stands for a whole entry."""
    plan: str
    in_all: int
    basis: str | None
    """The night whose durations the shards were balanced by."""


class JobStarted(NamedTuple):
    """A job is one run under the hang protocol: a command, or a probe with some of its cases."""

    job: int
    purpose: str
    probe: str
    cases: list[str]
    card: str | None

    @property
    def run(self) -> str:
        suffix = "" if self.purpose == Purpose.RUN else f"-{Purpose(self.purpose).value}"
        return f"jobs/{self.job:04d}-{self.probe}{suffix}"


class CaseBegan(NamedTuple):
    job: int
    case: str


class CaseDone(NamedTuple):
    job: int
    row: Row
    seconds: float | None


class JobEnded(NamedTuple):
    job: int
    record: RunRecord
    """The verdict is still `running` if the job was killed."""
    rows: list[Row]


class Resumed(NamedTuple):
    pass


class Closed(NamedTuple):
    """The night has its colour, and nothing is left to resume."""

    status: int
    time: float


Event = Opened | Planned | JobStarted | CaseBegan | CaseDone | JobEnded | Resumed | Closed
_BY_NAME = {kind.__name__: kind for kind in Event.__args__}


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        self._offset = 0
        self._unsynced = False

    def try_lock(self) -> bool:
        """Held for as long as the suite or one of its workers lives."""
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        return False

    def add(self, event: Event) -> None:
        # The first line end closes whatever a killed writer left unfinished.
        line = f"\n{rows.dumps({type(event).__name__: event._asdict()})}\n".encode()
        if os.write(self._descriptor, line) < len(line):
            raise UserError(f"{self._path}: the disk is full")
        self._unsynced = True

    def sync(self) -> None:
        if self._unsynced:
            os.fdatasync(self._descriptor)
            self._unsynced = False

    def news(self) -> Iterator[Event]:
        """The whole lines added since the last call."""
        data = os.pread(self._descriptor, os.fstat(self._descriptor).st_size - self._offset, self._offset)
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        return _events(whole.split(b"\n"), self._path)

    def close(self) -> None:
        os.close(self._descriptor)


def read_events(folder: Path) -> Iterator[Event]:
    """No events for a folder that is no suite's."""
    with contextlib.suppress(OSError), (folder / FILE).open("rb") as file:
        yield from _events(file, folder / FILE)


def read_opening(folder: Path) -> Opened | None:
    first = next(read_events(folder), None)
    return first if isinstance(first, Opened) else None


def _events(lines: Iterable[bytes], path: Path) -> Iterator[Event]:
    return (event for line in lines if line.strip() and (event := _decode(line, path)) is not None)


def _decode(line: bytes, path: Path) -> Event | None:
    """None for a line that the host did not live to finish."""
    try:
        fields: dict[str, Any]
        [(name, fields)] = json.loads(line).items()
        if fields.get("schema", SCHEMA) > SCHEMA:
            raise UserError(f"{path}: schema {fields['schema']} is newer than this devrun reads; upgrade devrun")
        return _BY_NAME[name](**fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
