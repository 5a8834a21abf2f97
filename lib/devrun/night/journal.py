"""journal.jsonl: everything that happened in a night, in order.

The suite and its workers append to it, and the suite learns of events only by reading it. So a resumed night is
rebuilt by the code that followed it live.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from devrun.errors import UserError
from devrun.night.model import Cases, Shard
from devrun.results import schema
from devrun.results.record import Run
from devrun.wire import rows
from devrun.wire.files import try_lock
from devrun.wire.rows import Row

FILE = "journal.jsonl"
SCHEMA = 1


class Purpose(str, Enum):
    LIST = "list"
    RUN = "run"
    MEASURE_AGAIN = "again"
    WATCH = "watcher"


@dataclass(frozen=True)
class Opened:
    schema: int
    suite: str
    fingerprint: str
    """Of the entries' names and commands."""
    shard: tuple[int, int]
    label: str | None
    """--night."""
    rerun_of: str | None
    record: Run
    unique_name: str | None = None
    """Tells it from another suite whose file has the same name. Without one, it is `suite`."""

    @property
    def part(self) -> Shard:
        return Shard(*self.shard)


@dataclass(frozen=True)
class Planned:
    cases: Cases
    elsewhere: dict[str, list[str] | None]
    """What this night is not meant to run. None stands for a whole entry."""
    plan: str
    in_all: int
    basis: str | None
    """The night whose durations the shards were balanced by."""


@dataclass(frozen=True)
class JobStarted:
    """A job is one run under the hang protocol: a command, or a probe with some of its cases."""

    job: int
    purpose: Purpose
    probe: str
    cases: list[str]
    card: str | None

    @property
    def run(self) -> str:
        suffix = "" if self.purpose == Purpose.RUN else f"-{self.purpose.value}"
        return f"jobs/{self.job:04d}-{self.probe}{suffix}"


@dataclass(frozen=True)
class CaseBegan:
    job: int
    case: str


@dataclass(frozen=True)
class CaseDone:
    job: int
    row: Row
    seconds: float | None


@dataclass(frozen=True)
class JobEnded:
    job: int
    record: Run
    """The verdict is still `running` if the job was killed."""
    rows: list[Row]


@dataclass(frozen=True)
class Resumed:
    pass


@dataclass(frozen=True)
class Closed:
    """The night has its colour, and nothing is left to resume."""

    status: int
    time: float


JournalEvent = Opened | Planned | JobStarted | CaseBegan | CaseDone | JobEnded | Resumed | Closed
_BY_NAME = {kind.__name__: kind for kind in JournalEvent.__args__}


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        self._offset = 0
        self._unsynced = False

    def try_lock(self) -> bool:
        """Held for as long as the suite or one of its workers lives."""
        return try_lock(self._descriptor)

    def add(self, event: JournalEvent) -> None:
        # The first line end closes whatever a killed writer left unfinished.
        line = f"\n{rows.dumps({type(event).__name__: event})}\n".encode()
        if os.write(self._descriptor, line) < len(line):
            raise UserError(f"{self._path}: the disk is full")
        self._unsynced = True

    def sync(self) -> None:
        if self._unsynced:
            os.fdatasync(self._descriptor)
            self._unsynced = False

    def news(self) -> Iterator[JournalEvent]:
        """The whole lines added since the last call."""
        data = os.pread(self._descriptor, os.fstat(self._descriptor).st_size - self._offset, self._offset)
        whole = data[: data.rfind(b"\n") + 1]
        self._offset += len(whole)
        self._unsynced |= bool(whole)  # a worker may have left it to us
        return _events(whole.split(b"\n"), self._path)

    def close(self) -> None:
        os.close(self._descriptor)


def read_events(folder: Path) -> Iterator[JournalEvent]:
    """No events for a folder that is no suite's."""
    with contextlib.suppress(OSError), (folder / FILE).open("rb") as file:
        yield from _events(file, folder / FILE)


def read_opening(folder: Path) -> Opened | None:
    first = next(read_events(folder), None)
    return first if isinstance(first, Opened) else None


def _events(lines: Iterable[bytes], path: Path) -> Iterator[JournalEvent]:
    return (event for line in lines if line.strip() and (event := _decode(line, path)) is not None)


def _decode(line: bytes, path: Path) -> JournalEvent | None:
    """None for a line that the host did not live to finish, and for an event of a later release."""
    try:
        fields: dict[str, Any]
        [(name, fields)] = json.loads(line).items()
        return schema.salvage(_BY_NAME[name], schema.checked({"schema": SCHEMA, **fields}, SCHEMA, path))
    except schema.NewerSchema:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError, UserError):
        return None
