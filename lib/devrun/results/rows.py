"""Reading results: a run folder, a `.jsonl`, a JSON list of rows, or a night recorded in a history folder."""

from __future__ import annotations

import codecs
import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from devrun import terminal
from devrun.errors import UserError, why_unreadable
from devrun.results import folder
from devrun.results.folder import NewerSchema
from devrun.results.record import Verdict
from devrun.wire.rows import Row

NIGHT_SCHEMA = 1
NIGHT_KEY = "devrun_night"
"""The only key of a recorded night's first line. It holds the `schema` and the Origin."""


class Origin(NamedTuple):
    """Where a night's rows came from. A bare file of rows has only a name."""

    name: str = ""
    """The run's id, else the file's name."""
    started: str | None = None
    commit: str | None = None
    target: str | None = None
    """Like `board` and `watcher`, it applies to the rows that do not give their own."""
    board: str | None = None
    watcher: bool = False
    verdict: str | None = None
    reason: str | None = None
    versions: Mapping[str, str] = {}

    @property
    def ended_badly(self) -> bool:
        return self.verdict not in (None, Verdict.PASS)

    @property
    def order(self) -> tuple[float, list[str | int]]:
        """Sorts by starting time. Nights without one come first, by name, with night9 before night10."""
        parts = re.split(r"([0-9]{1,50})", re.sub(r"\.jsonl?$", "", self.name.lower()))
        return _timestamp(self.started), [int(part) if index % 2 else part for index, part in enumerate(parts)]

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Origin:
        texts: dict[str, Any] = {key: fields[key] for key in cls._fields if isinstance(fields.get(key), str)}
        versions = fields.get("versions") if isinstance(fields.get("versions"), dict) else {}
        return cls(**{**texts, "watcher": bool(fields.get("watcher")), "versions": versions})

    @classmethod
    def of_run(cls, record: Mapping[str, Any]) -> Origin:
        """From the content of run.json."""
        cards = [card for card in _list(record.get("cards")) if isinstance(card, dict)]
        board, firmware = (
            "+".join(sorted({str(c[key]) for c in cards if c.get(key)})) for key in ("board", "firmware")
        )
        origin = cls.from_json(
            {
                **record,
                "name": record.get("id"),
                "board": board or record.get("board"),
                # A night that only the gate turned red must be able to pass once its levels are accepted.
                "verdict": record.get("verdict_before_gate") or record.get("verdict"),
            }
        )
        return origin._replace(versions={**origin.versions, "firmware": firmware}) if firmware else origin


class Damage(NamedTuple):
    message: str
    """Names the file and the line."""
    hides_rows: bool
    """False for a cut-off last line and for text between rows: no finished row can have been lost there."""


class Night(NamedTuple):
    """The rows of one run, or of one shard of a nightly job."""

    rows: list[Row]
    origin: Origin = Origin()
    planned: Sequence[tuple[str | None, str]] = ()
    """(probe, case) for all that the run meant to do."""
    damage: Sequence[Damage] = ()
    path: Path | None = None
    probes: frozenset[str] | None = None
    """The only probes that the run was about, if it was not a whole nightly job."""
    elsewhere: Mapping[str, Collection[str] | None] = {}
    """By probe, the cases left to other shards. None is all of them."""

    def should_have(self, probe: str | None, case: str) -> bool:
        others = self.elsewhere.get(probe or "", ())
        return others is not None and case not in others and (self.probes is None or (probe or "") in self.probes)


def is_run_folder(path: Path) -> bool:
    return (path / folder.RECORD).exists() or (path / folder.ROWS).exists()


def read_night(path: Path) -> Night:
    """Raises UserError if nothing can be read. What could be read only in part has `damage`."""
    if path.name in (folder.ROWS, folder.RECORD) and (path.parent / folder.RECORD).exists():
        path = path.parent
    if not path.is_dir():
        return _read_file(path)
    if not is_run_folder(path):
        raise UserError(f"{path} is not a run folder: it holds neither {folder.RECORD} nor {folder.ROWS}")
    record = folder.read_record(path) if (path / folder.RECORD).exists() else None  # first: it may be a newer format
    night = _read_file(path / folder.ROWS)._replace(path=path)
    if record is None:
        return night._replace(origin=night.origin._replace(name=path.resolve().name))
    probe = str(record["probe"]) if record.get("probe") else None
    planned = [(probe, str(case)) for case in _list(record.get("planned"))]
    probes = frozenset({probe, *(str(row.get("probe") or "") for row in night.rows)}) if probe else None
    left = record.get("elsewhere")
    elsewhere = {
        name: None if cases is None else set(map(str, _list(cases)))
        for name, cases in (left.items() if isinstance(left, dict) else ())
    }
    return night._replace(origin=_run_origin(path, record), planned=planned, probes=probes, elsewhere=elsewhere)


def read_origin(path: Path) -> Origin:
    """As `read_night(path).origin`, without reading the rows."""
    if path.is_dir():
        return _run_origin(path, folder.read_record(path) if (path / folder.RECORD).exists() else {})
    try:
        with path.open("rb") as file:
            start = file.read(64)
            line = start + file.readline() if NIGHT_KEY.encode() in start else b""
    except OSError as error:
        raise UserError(f"{path}: {why_unreadable(path, error)}") from None
    return _recorded_origin(path, _parse(line.removeprefix(codecs.BOM_UTF8))) or Origin(path.name)


def _run_origin(path: Path, record: Mapping[str, Any]) -> Origin:
    return Origin.of_run({"id": path.resolve().name, **record})


def _recorded_origin(path: Path, first_row: object) -> Origin | None:
    if not isinstance(first_row, dict) or NIGHT_KEY not in first_row:
        return None
    header = first_row[NIGHT_KEY]
    schema = header.get("schema") if isinstance(header, dict) else None
    if not isinstance(schema, int):
        raise UserError(f"{path}: its first line has no schema number")
    if schema > NIGHT_SCHEMA:
        raise NewerSchema(f"{path}: schema {schema} is newer than this devrun reads ({NIGHT_SCHEMA}); upgrade devrun")
    return Origin.from_json(header)


def _read_file(path: Path) -> Night:
    try:
        whole = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise UserError(f"{path}: {why_unreadable(path, error)}") from None
    data = whole.strip()
    rows = _parse(data if data.startswith(b"[") else b"[%b]" % data.replace(b"\n", b","))
    if isinstance(rows, list) and set(map(type, rows)) <= {dict}:
        night = Night(rows, Origin(path.name), path=path)
    else:
        night = _read_line_by_line(path, whole)
    if night.rows and (origin := _recorded_origin(path, night.rows[0])):
        return night._replace(rows=night.rows[1:], origin=origin)
    return night


def _read_line_by_line(path: Path, data: bytes) -> Night:
    """The slow way, for a file that holds more than clean rows: a probe's stdout, or what a crash left."""
    lines = [terminal.plain(line.decode(errors="replace")).strip() for line in data.splitlines()]
    lines = lines[: max((number for number, line in enumerate(lines, 1) if line), default=0)]
    if re.match(r"[\s\ufffd]*(\[\s*[{\[\]]|[{\[]\s*\n)", "\n".join([*lines, ""])):
        raise UserError(f"{path}: not a JSON list of rows: {_fault(data)}")
    rows: list[Row] = []
    broken: list[int] = []
    text: list[int] = []
    for number, line in enumerate(lines, 1):
        start = line.find("{")
        if start < 0:
            text += [number] * (line not in ("", "ALL OK", "FAILED"))
        elif isinstance(row := _parse(line[start:].encode()), dict):
            rows.append(row)
        else:
            (broken if start == 0 or line.startswith('{"', start) else text).append(number)
    if not rows:
        raise UserError(f"{path}: holds no JSON rows: {_fault(data)}")
    damage = []
    if broken and broken[-1] == len(lines):
        damage.append(Damage(f"{path}: the last line ({broken.pop()}) is cut off", hides_rows=False))
    if broken:
        damage.append(Damage(f"{path}: {_lines(broken)}: not valid JSON", hides_rows=True))
    if text:
        damage.append(Damage(f"{path}: {_lines(text)}: text that is not a row", hides_rows=False))
    origin = Origin(path.name)
    if "FAILED" in lines:
        origin = origin._replace(verdict=Verdict.FAIL.value, reason="the probe printed FAILED")
    return Night(rows, origin, damage=damage, path=path)


def _parse(data: bytes) -> object:
    """None if it is not JSON."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        # json.dumps writes NaN and Infinity, which orjson refuses. As text, they stay apart from null when recorded.
        try:
            return json.loads(data, parse_constant=str)
        except (ValueError, RecursionError):
            return None


def _fault(data: bytes) -> str:
    try:
        orjson.loads(data)
    except orjson.JSONDecodeError as error:
        return f"{error.msg} (line {error.lineno})"
    return "expected a list of objects, or one object a line"


def _lines(numbers: list[int]) -> str:
    return f"line {numbers[0]}" + (f" and {len(numbers) - 1} more" if numbers[1:] else "")


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _timestamp(started: str | None) -> float:
    try:
        moment = datetime.fromisoformat((started or "").replace("Z", "+00:00"))
    except ValueError:
        return -math.inf
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
