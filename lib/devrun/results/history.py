"""A baseline on disk: one night, or a folder of nights and their accepted levels."""

from __future__ import annotations

import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from devrun.errors import UserError
from devrun.results import accepted, folder
from devrun.results.folder import NewerSchema
from devrun.results.rows import (
    NIGHT_KEY,
    NIGHT_SCHEMA,
    Damage,
    Night,
    Origin,
    is_run_folder,
    read_night,
    read_origin,
)
from devrun.wire import rows
from devrun.wire.files import replace_text


class Baseline(NamedTuple):
    nights: Iterable[Night] = ()
    """Oldest first. It can be gone through more than once."""
    accepted: Sequence[accepted.Acceptance] = ()


class _StoredNights:
    """Reads one night at a time, so that years of history need the memory of one night."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths

    def __iter__(self) -> Iterator[Night]:
        for path in self._paths:
            try:
                night = read_night(path)
                if not (night.rows or night.origin.started or path.is_dir()):
                    raise UserError(f"{path}: holds no rows")
                yield night
            except NewerSchema:
                raise
            except UserError as error:
                yield Night([], Origin(path.name), damage=[Damage(str(error), hides_rows=True)], path=path)


def load_baseline(path: Path, *judged: Night) -> Baseline:
    """The history at `path`, without the nights being judged. A path that does not exist has no history.

    If the judged nights were recorded there, what started after them is left out too.
    """
    own_paths = {night.path.resolve() for night in judged if night.path}
    own_runs = {night.origin[:2] for night in judged if night.origin.started}
    own_files = {_name_in_history(night) for night in judged if not night.origin.started}
    nights: dict[object, tuple[Origin, Path]] = {}
    cutoffs = []
    for entry in _entries(path):
        try:
            origin = read_origin(entry)
        except NewerSchema:
            raise
        except UserError:
            origin = Origin(entry.name)  # Named when its rows are read.
        if entry.resolve() in own_paths or origin[:2] in own_runs or origin.name in own_files:
            cutoffs += [origin.order] if origin.started else []
        else:
            nights.setdefault(origin[:2] if origin.started else entry.resolve(), (origin, entry))
    ordered = sorted(nights.values(), key=lambda night: night[0].order)
    paths = [entry for origin, entry in ordered if not cutoffs or origin.order <= max(cutoffs)]
    return Baseline(_StoredNights(paths), accepted.read_accepted(path) if path.is_dir() else ())


def record_night(history: Path, night: Night) -> Path:
    """Add a night as one file, named after its run: shards do not collide, and recording it again replaces it."""
    started = night.origin.started or datetime.now(timezone.utc).isoformat()
    name = _name_in_history(night)
    header = {NIGHT_KEY: {"schema": NIGHT_SCHEMA, **night.origin._replace(name=name, started=started)._asdict()}}
    path = history / f"{quote(name, safe='').lstrip('.')}.jsonl"
    history.mkdir(parents=True, exist_ok=True)
    replace_text(path, "".join(rows.dumps(row) + "\n" for row in (header, *map(_lean, night.rows))), durable=True)
    return path


def _name_in_history(night: Night) -> str:
    """A bare file tends to have the same name every night, so it is known by when it was written, and its content."""
    if night.origin.started and night.origin.name:
        return night.origin.name
    written = datetime.fromtimestamp(night.path.stat().st_mtime if night.path else time.time(), timezone.utc)
    return f"{written:%Y%m%d-%H%M%S-%f}-{zlib.crc32(repr(night.rows).encode()):08x}"


def _lean(row: rows.Row) -> rows.Row:
    """Checks that passed are most of a row's bytes, and artifacts go with their run folder."""
    dropped = ("artifacts", "checks") if row.get("status") == rows.Status.PASS else ("artifacts",)
    return {key: value for key, value in row.items() if key not in dropped}


def _entries(path: Path) -> list[Path]:
    if path.name in (folder.ROWS, folder.RECORD) and (path.parent / folder.RECORD).exists():
        return [path.parent]
    if not path.is_dir():
        return [path] if path.exists() else []
    if (path / folder.RECORD).exists():
        return [path]
    if (path / "runs").is_dir() and not is_run_folder(path / "runs"):
        return _entries(path / "runs")
    return [
        entry
        for entry in sorted(path.iterdir())
        if not entry.name.startswith(".")
        and entry.name != accepted.FILE
        and (is_run_folder(entry) if entry.is_dir() else entry.suffix.lower() in (".json", ".jsonl", ".ndjson"))
    ]
