"""accepted.json: the changes that someone declared intended, oldest first, in a form made for code review."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from devrun.errors import UserError, did_you_mean
from devrun.results.rows import Origin
from devrun.wire import rows
from devrun.wire.files import replace_text

FILE = "accepted.json"
SCHEMA = 1


class Acceptance(NamedTuple):
    """With a `metric`, its new level. Without, the case's new `params`. With neither value, that it is gone."""

    case: str
    reason: str
    probe: str | None = None
    metric: str | None = None
    value: float | None = None
    previous: float | None = None
    params: dict[str, Any] | None = None
    seed: str | None = None
    target: str = "card"
    board: str | None = None
    watcher: bool = False
    commit: str | None = None
    accepted_at: str | None = None
    after_night: str = ""
    """The newest night at the time. Only later nights count towards the new level."""
    after_started: str | None = None

    @property
    def after(self) -> Origin:
        return Origin(self.after_night, self.after_started)


_TYPES: dict[str, Any] = {"value": (int, float), "previous": (int, float), "params": dict, "watcher": bool}


def read_accepted(folder: Path) -> list[Acceptance]:
    path = folder / FILE
    try:
        stored = json.loads(path.read_bytes())
    except FileNotFoundError:
        return []
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON: {error}") from None
    if not (isinstance(stored, dict) and isinstance(stored.get("schema"), int)):
        raise UserError(f"{path}: not a file of accepted levels: it has no schema number")
    if stored["schema"] > SCHEMA:
        raise UserError(f"{path}: schema {stored['schema']} is newer than this devrun reads ({SCHEMA}); upgrade devrun")
    if not isinstance(stored.get("accepted"), list):
        raise UserError(f"{path}: 'accepted' must be a list")
    return [_entry(fields, f"{path}: entry {number}") for number, fields in enumerate(stored["accepted"], 1)]


def add_accepted(folder: Path, new: Sequence[Acceptance]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        entries = [
            {key: value for key, value in entry._asdict().items() if value is not None}
            for entry in (*read_accepted(folder), *new)
        ]
        replace_text(folder / FILE, rows.dumps({"schema": SCHEMA, "accepted": entries}, indent=1) + "\n", durable=True)
    finally:
        os.close(lock)


def _entry(fields: object, where: str) -> Acceptance:
    if not isinstance(fields, dict) or fields.get("case") is None or fields.get("reason") is None:
        raise UserError(f"{where} must be an object with a 'case' and a 'reason'")
    given = {key: value for key, value in fields.items() if value is not None}
    for key, value in given.items():
        if key not in Acceptance._fields:
            raise UserError(f"{where} has no key '{key}'; {did_you_mean(key, Acceptance._fields)}")
        if not isinstance(value, _TYPES.get(key, str)):
            raise UserError(f"{where}: '{key}' cannot be {json.dumps(value)}")
    return Acceptance(**given)
