"""Reading results: a run folder, a `.jsonl`, a JSON list of rows, or a night recorded in a history folder."""

from __future__ import annotations

import codecs
import contextlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from devrun import terminal
from devrun.errors import UserError, why_unreadable
from devrun.results import folder, schema
from devrun.results.origin import Origin
from devrun.results.reader import RowReader, is_log_record, is_named
from devrun.results.record import Verdict
from devrun.wire.rows import Row

NIGHT_SCHEMA = 1
NIGHT_KEY = "devrun_night"
"""The only key of a recorded night's first line. It holds the `schema` and the Origin."""


class Damage(NamedTuple):
    message: str
    """Names the file and the line."""
    hides_rows: bool
    """False for a cut-off last line and for text between rows: no finished row can have been lost there."""


@dataclass(frozen=True)
class RowSet:
    """The rows of one run, or of one shard of a nightly job."""

    rows: list[Row]
    origin: Origin = field(default_factory=Origin)
    planned: Sequence[tuple[str | None, str]] = ()
    """(probe, case) for all that the run meant to do."""
    damage: Sequence[Damage] = ()
    path: Path | None = None
    probes: frozenset[str] | None = None
    """The only probes that the run was about, if it was not a whole nightly job."""
    elsewhere: Mapping[str, Collection[str] | None] = field(default_factory=dict)
    """By probe, the cases left to other shards. None is all of them."""

    def should_have(self, probe: str | None, case: str) -> bool:
        others = self.elsewhere.get(probe or "", ())
        return others is not None and case not in others and (self.probes is None or (probe or "") in self.probes)


def read_rows(path: Path) -> RowSet:
    """Raises UserError if nothing can be read. What could be read only in part has `damage`."""
    path = folder.locate(path)
    if not path.is_dir():
        return _read_file(path)
    if not folder.holds_rows(path):
        raise UserError(f"{path} is not a run folder: it holds neither {folder.RECORD} nor {folder.ROWS}")
    run = folder.read_run(path) if folder.is_run(path) else None  # first: it may be a newer format
    stored = replace(_read_file(path / folder.ROWS), path=path)
    if run is None:
        return replace(stored, origin=replace(stored.origin, name=path.resolve().name))
    return replace(
        stored,
        origin=Origin.of_run(run),
        planned=[(run.probe, case) for case in run.planned],
        probes=frozenset({run.probe, *(str(row.get("probe") or "") for row in stored.rows)}) if run.probe else None,
        elsewhere={name: None if cases is None else set(cases) for name, cases in run.elsewhere.items()},
    )


def read_origin(path: Path) -> Origin:
    """As `read_rows(path).origin`, without reading the rows."""
    if path.is_dir():
        return Origin.of_run(folder.read_run(path)) if folder.is_run(path) else Origin(path.resolve().name)
    try:
        with path.open("rb") as file:
            start = file.read(64)
            line = start + file.readline() if NIGHT_KEY.encode() in start else b""
    except OSError as error:
        raise UserError(f"{path}: {why_unreadable(path, error)}") from None
    return _recorded_origin(path, RowReader(is_results=True).feed(line)) or Origin(path.name)


def _recorded_origin(path: Path, rows: Sequence[Row]) -> Origin | None:
    if not rows or NIGHT_KEY not in rows[0]:
        return None
    return schema.salvage(Origin, schema.checked(rows[0][NIGHT_KEY], NIGHT_SCHEMA, path))


def _read_file(path: Path) -> RowSet:
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise UserError(f"{path}: {why_unreadable(path, error)}") from None
    rows = _strict_rows(data)
    found = _read_as_output(path, data) if rows is None else RowSet(rows, Origin(path.name), path=path)
    if origin := _recorded_origin(path, found.rows):
        return replace(found, rows=found.rows[1:], origin=origin)
    return found


def _strict_rows(data: bytes) -> list[Row] | None:
    """Years of history are clean JSON, which a library reads many times faster than the reader of output."""
    with contextlib.suppress(ValueError, RecursionError):
        if data.lstrip().startswith(b"["):
            rows = msgspec.json.decode(data, type=list[Row])
        else:
            rows = msgspec.json.Decoder(Row).decode_lines(data)
        return [row for row in rows if "case" in row or is_named(row) or not is_log_record(row)]
    return None


def _read_as_output(path: Path, data: bytes) -> RowSet:
    """For a file that holds more than clean rows: a probe's stdout, or what a crash left."""
    reader = RowReader(is_results=True)
    rows = reader.feed(data) + reader.finish()
    lines = [terminal.plain(line.decode(errors="replace")).strip() for line in data.splitlines()]
    said = [line for line in lines if line]
    is_list = bool(re.match(r"\[\s*(?:\{|$)", "".join(said[:1])))
    # The rest of a list that is cut off may have held anything.
    if not rows or (is_list and (reader.broken or not said[-1].endswith("]"))):
        raise UserError(f"{path}: {'not a JSON list of rows' if is_list else 'holds no JSON rows'}: {_fault(data)}")
    cut_off = said[-1] == "{" or any(row.is_cut_off for row in reader.broken)
    broken = [row for row in reader.broken if not row.is_cut_off]
    text = [n for n, line in enumerate(lines, 1) if "{" not in line and line not in ("", "ALL OK", "FAILED")]
    damage = []
    if cut_off:
        damage.append(Damage(f"{path}: the last line ({len(data.rstrip().splitlines())}) is cut off", hides_rows=False))
    if broken:
        first = len(data[: broken[0].offset + 1].splitlines())
        damage.append(Damage(f"{path}: {_lines(first, len(broken))}: not valid JSON", hides_rows=True))
    if text and not is_list:
        damage.append(Damage(f"{path}: {_lines(text[0], len(text))}: text that is not a row", hides_rows=False))
    origin = Origin(path.name)
    if reader.said_failed:
        origin = replace(origin, verdict=Verdict.FAIL.value, reason="the probe printed FAILED")
    return RowSet(rows, origin, damage=damage, path=path)


def _fault(data: bytes) -> str:
    try:
        json.loads(data.decode())
    except UnicodeError:
        return "it is not UTF-8 text; save it as UTF-8"
    except ValueError as error:
        return str(error)
    except RecursionError:
        return "it is nested hundreds of levels deep"
    return "expected a list of objects, or one object a line"


def _lines(first: int, count: int) -> str:
    return f"line {first}" + (f" and {count - 1} more" if count > 1 else "")
