"""hunt.jsonl: what was asked for, and then every answer. A resumed hunt runs none of those cases again."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devrun.errors import UserError
from devrun.hunt.search import CaseAnswer
from devrun.results import schema
from devrun.wire import rows
from devrun.wire.files import try_lock

FILE = "hunt.jsonl"
SCHEMA = 1


@dataclass(frozen=True)
class HuntOpening:
    """A hunt is resumed only if all of this is the same."""

    command: list[str]
    target: str
    options: dict[str, str]
    commit: str | None
    seed: int


@dataclass(frozen=True)
class HuntEntry:
    case: dict[str, Any]
    result: CaseAnswer
    seconds: float
    """That the hunt had run by then."""


class HuntJournal:
    def __init__(self, folder: Path, opening: HuntOpening) -> None:
        self._path = folder / FILE
        self._file = self._path.open("a", encoding="utf-8")
        if not try_lock(self._file.fileno()):
            raise UserError(f"the hunt in {folder} is still running")
        # A line end closes whatever a killed hunt left unfinished.
        self._write({"schema": SCHEMA, **vars(opening)} if self._file.tell() == 0 else "")

    def entries(self) -> Iterator[HuntEntry]:
        return schema.build_lines(HuntEntry, self._path)

    def add(self, entry: HuntEntry) -> None:
        self._write(entry)

    def close(self) -> None:
        self._file.close()

    def _write(self, value: object) -> None:
        print(value and rows.dumps(value), file=self._file, flush=True)


def last_hunt(log_dir: Path, opening: HuntOpening) -> Path:
    for path in sorted((log_dir / "runs").glob(f"*/{FILE}"), reverse=True):
        with contextlib.suppress(OSError), path.open("rb") as file:
            earlier = schema.build(HuntOpening, schema.parse(file.readline(), SCHEMA, path), path)
            if earlier.command != opening.command:
                continue
            if changed := [name for name, value in vars(opening).items() if getattr(earlier, name) != value]:
                raise UserError(f"{path.parent} cannot be resumed: it had another {changed[0]}; leave out --resume")
            return path.parent
    raise UserError(f"{log_dir} holds no hunt of this probe with these arguments; leave out --resume")
