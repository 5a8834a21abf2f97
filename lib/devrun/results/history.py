"""A baseline on disk: one night, or a folder of nights and their accepted levels."""

from __future__ import annotations

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from devrun.errors import UserError
from devrun.results import accepted, folder
from devrun.results.origin import Origin, just_after
from devrun.results.rows import NIGHT_KEY, NIGHT_SCHEMA, Damage, RowSet, read_origin, read_rows
from devrun.results.schema import NewerSchema
from devrun.wire import rows
from devrun.wire.files import replace_text


class StoredBaseline(NamedTuple):
    nights: Iterable[RowSet] = ()
    """Oldest first. It can be gone through more than once."""
    accepted: Sequence[accepted.Acceptance] = ()


class _StoredNights:
    """Reads one night at a time, so that years of history need the memory of one night."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths

    def __iter__(self) -> Iterator[RowSet]:
        for path in self._paths:
            try:
                night = read_rows(path)
                if not (night.rows or night.origin.started or path.is_dir()):
                    raise UserError(f"{path}: holds no rows")
                yield night
            except NewerSchema:
                raise
            except UserError as error:
                yield RowSet([], Origin(path.name), damage=[Damage(str(error), hides_rows=True)], path=path)


def load_baseline(path: Path, *judged: RowSet) -> StoredBaseline:
    """The history at `path`, without the nights being judged. A path that does not exist has no history.

    If the judged nights were recorded there, what started after them is left out too.
    """
    own_paths = {night.path.resolve() for night in judged if night.path}
    own_runs = {night.origin.identity for night in judged if night.origin.started}
    own_files = {_name_in_history(night) for night in judged if not night.origin.started}
    nights: dict[object, tuple[Origin, Path]] = {}
    cutoffs = []
    for entry in _entries(path):
        origin = _origin(entry)
        if entry.resolve() in own_paths or origin.identity in own_runs or origin.name in own_files:
            cutoffs += [origin.order] if origin.started else []
        else:
            nights.setdefault(origin.identity if origin.started else entry.resolve(), (origin, entry))
    ordered = sorted(nights.values(), key=lambda night: night[0].order)
    paths = [entry for origin, entry in ordered if not cutoffs or origin.order <= max(cutoffs)]
    return StoredBaseline(_StoredNights(paths), accepted.read_accepted(path) if path.is_dir() else ())


def record_night(history: Path, night: RowSet) -> Path:
    """Add a night as one file, named after its run: shards do not collide, and recording it again replaces it."""
    started = night.origin.started or datetime.now(timezone.utc).isoformat()
    name = _name_in_history(night)
    origin = replace(night.origin, name=name, started=started)
    if not origin.sorts_as:
        origin = replace(origin, sorts_as=_after_the_future(history, origin))
    header = {NIGHT_KEY: {"schema": NIGHT_SCHEMA, **vars(origin)}}
    path = history / f"{quote(name, safe='').lstrip('.')}.jsonl"
    history.mkdir(parents=True, exist_ok=True)
    replace_text(path, "".join(rows.dumps(row) + "\n" for row in (header, *map(_lean, night.rows))), durable=True)
    return path


def _after_the_future(history: Path, origin: Origin) -> str | None:
    """A night that has yet to start was recorded under a wrong clock. It must not stay the newest."""
    recorded = [_origin(entry) for entry in _entries(history)]
    if same := next((each for each in recorded if each.identity == origin.identity), None):
        return same.sorts_as
    newest = max((each.position_s for each in recorded), default=0)
    return just_after(newest) if newest > max(time.time(), origin.position_s) else None


def _origin(entry: Path) -> Origin:
    try:
        return read_origin(entry)
    except NewerSchema:
        raise
    except UserError:
        return Origin(entry.name)  # Named when its rows are read.


def _name_in_history(night: RowSet) -> str:
    """A bare file tends to have the same name every night, so it is known by when it was written, and its content."""
    if night.origin.started and night.origin.name:
        return night.origin.name
    written = datetime.fromtimestamp(night.path.stat().st_mtime if night.path else time.time(), timezone.utc)
    return f"{written:%Y%m%d-%H%M%S-%f}-{zlib.crc32(repr(night.rows).encode()):08x}"


def _lean(row: rows.Row) -> rows.Row:
    """Checks that passed are most of a row's bytes, and artifacts go with their run folder."""
    dropped = (
        ("artifacts", "checks")
        if rows.stated_status(row) == rows.status_of(row) == rows.Status.PASS
        else ("artifacts",)
    )
    return {key: value for key, value in row.items() if key not in dropped}


def _entries(path: Path) -> list[Path]:
    path = folder.locate(path)
    if not path.is_dir():
        return [path] if path.exists() else []
    if folder.is_run(path):
        return [path]
    if (path / "runs").is_dir() and not folder.holds_rows(path / "runs"):
        return _entries(path / "runs")
    return [
        entry
        for entry in sorted(path.iterdir())
        if not entry.name.startswith(".")
        and entry.name != accepted.FILE
        and (folder.holds_rows(entry) if entry.is_dir() else entry.suffix.lower() in (".json", ".jsonl", ".ndjson"))
    ]
