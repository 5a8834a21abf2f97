"""accepted.json: the changes that someone declared intended, oldest first, in a form made for code review."""

from __future__ import annotations

import fcntl
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from devrun.errors import UserError, nearest
from devrun.results import schema
from devrun.results.origin import Origin
from devrun.wire import rows
from devrun.wire.files import replace_text

FILE = "accepted.json"
SCHEMA = 1


@dataclass(frozen=True)
class Acceptance:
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
    target_variant: str | None = None
    commit: str | None = None
    accepted_at: str | None = None
    after_night: str = ""
    """The newest night at the time. Only later nights count towards the new level."""
    after_started: str | None = None
    """Its place in the order: see `Origin.sorts_as`."""

    @property
    def after(self) -> Origin:
        return Origin(self.after_night, self.after_started)


def read_accepted(folder: Path) -> list[Acceptance]:
    path = folder / FILE
    if not path.exists():
        return []
    entries = schema.load(path, SCHEMA).get("accepted")
    if not isinstance(entries, list):
        raise UserError(f"{path}: 'accepted' must be a list")
    return [_entry(entry, f"{path}: entry {number}") for number, entry in enumerate(entries, 1)]


def add_accepted(folder: Path, new: Sequence[Acceptance]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # As they are stored, with any keys of a later release.
        entries = schema.load(folder / FILE, SCHEMA)["accepted"] if read_accepted(folder) else []
        entries += [{key: value for key, value in vars(entry).items() if value is not None} for entry in new]
        replace_text(folder / FILE, rows.dumps({"schema": SCHEMA, "accepted": entries}, indent=1) + "\n", durable=True)
    finally:
        os.close(lock)


def _entry(stored: object, where: str) -> Acceptance:
    if not isinstance(stored, dict) or stored.get("case") is None or stored.get("reason") is None:
        raise UserError(f"{where} must be an object with a 'case' and a 'reason'")
    known = {each.name for each in fields(Acceptance)}
    # People edit this file, and an entry whose `value` is misspelt would retire its metric.
    for key in stored.keys() - known:
        if meant := nearest(key, known - stored.keys()):
            raise UserError(f"{where} has no key '{key}'; did you mean '{meant}'?")
    entry = schema.build(Acceptance, {key: value for key, value in stored.items() if value is not None}, where)
    if not math.isfinite(entry.value or 0):  # nothing is worse than such a level
        raise UserError(f"{where}: its value is {entry.value}, and must be a finite number")
    return entry
