"""Which lines of output are rows. One reader serves a running command and a stored file, so the two agree."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from devrun import terminal
from devrun.wire.rows import ERROR_PREFIXES, FLAG_SUFFIX, STATUS_WORDS, Row, stated_status, status_of

MAX_ROW_BYTES = 1 << 20
MAX_OBJECTS = 200_000
"""Of a running command. Past it only a failure is looked for, so that a flood of JSON stays cheap."""
MAX_DEPTH = 32
_METRIC_PREFIXES = ("ms_", *ERROR_PREFIXES)
_LOG_RECORD_KEYS = ("level", "levelname", "severity", "msg")
_PREFIX_BYTES = 200

# The brace of an object: its first key follows, on the same line or indented on the next.
_OPENING = re.compile(rb'\{(?:[ \t]|\x1b\[[0-9;]{0,30}m){0,20}(?:"|(?P<block>\n{1,2}(?:[ \t]{1,200}"|\Z)))')
_ROW_KEY = re.compile(rf'"(?:case|probe|(?:{"|".join(_METRIC_PREFIXES)})\w*|\w*{FLAG_SUFFIX})" ?:')
_FAILURE = re.compile(
    rb'(?i)"status" ?: ?"(?:fa|er|not_|hang|crash|timeout|interr)|_equal" ?: ?false|_err_\w{0,99}" ?: ?-?(?:nan|inf)'
)
_NOT_BLANK = re.compile(rb"\S")
_CLOSING_WORD = re.compile(rb"FAILED(?:[ \t]|\x1b\[[0-9;]{0,30}m){0,20}\n")
# What printf and f-strings write where JSON is meant. Strings are matched so that they are left alone.
_NOT_QUITE_JSON = re.compile(r'"(?:[^"\\]|\\.)*"?|-?\b[A-Za-z]{3,8}\b|,\s*(?=[}\]])')
_MEANT = {"nan": "NaN", "-nan": "NaN", "inf": "Infinity", "-inf": "-Infinity", "true": "true", "false": "false"}
_MEANT |= {"none": "null", ",": ""}
_DECODER = json.JSONDecoder()


class BrokenRow(NamedTuple):
    offset: int
    """Of its line, in bytes."""
    text: str
    is_cut_off: bool
    """The output ended inside it, before it could show a failure. So it was no finished row."""


class RowReader:
    """Reads one stream, cut into chunks anywhere, in bounded memory."""

    def __init__(self, *, is_results: bool = False) -> None:
        """`is_results` is for a file that someone named as such: it has no limits, and any object in it is a row."""
        self.broken: list[BrokenRow] = []
        self.said_failed = False
        """Whether a line `FAILED` has followed a row."""
        self.overflowed = False
        self._is_results = is_results
        self._rest, self._offset = b"", 0
        self._objects = 0
        self._has_rows = self._has_prefixes = self._failed_past_limit = False

    def feed(self, chunk: bytes) -> list[Row]:
        """The rows that this chunk completes."""
        data = self._rest + chunk
        # A progress bar's CR starts a line like any other.
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > MAX_ROW_BYTES and not self._is_results:
            data, end = data + b"\n", len(data) + 1
        return self._read(data, end, is_last=False)

    def finish(self) -> list[Row]:
        return self._read(self._rest + b"\n", len(self._rest) + 1, is_last=True)

    def _read(self, data: bytes, end: int, *, is_last: bool) -> list[Row]:
        rows: list[Row] = []
        if self.broken and self.broken[-1].is_cut_off and _NOT_BLANK.search(data):
            self.broken[-1] = self.broken[-1]._replace(is_cut_off=False)
        # A search for one byte runs at memory speed, so plain output costs next to nothing.
        if self._has_rows or b"{" in data:
            lines = data[:end].replace(b"\r", b"\n")
            rows, end = self._read_lines(lines, is_last=is_last or len(data) > MAX_ROW_BYTES)
        if data.find(b"{", end) < 0:
            end = max(end, len(data) - _PREFIX_BYTES)
        self._rest, self._offset = data[end:], self._offset + end
        return rows

    def _read_lines(self, lines: bytes, *, is_last: bool) -> tuple[list[Row], int]:
        """Also returns how far it got: an object that is spread over lines may not be complete yet."""
        rows: list[Row] = []
        position, end = 0, len(lines)
        first_row = 0 if self._has_rows else end
        while found := self._next_object(lines, position):
            start = lines.rfind(b"\n", 0, found.start()) + 1
            position = _end_of_block(lines, start) if found.lastgroup else lines.index(b"\n", found.end()) + 1
            if position > len(lines) and not is_last:
                end = start
                break
            is_final = not _NOT_BLANK.search(lines, position)
            if new := self._read_objects(lines[start:position], self._offset + start, is_final=is_final):
                rows += new
                first_row = min(first_row, position)
        for word in _CLOSING_WORD.finditer(lines, first_row, end):
            before = lines[lines.rfind(b"\n", 0, word.start()) + 1 : word.start()]
            self.said_failed |= self._has_prefixes or not _text(before)
        return rows, end

    def _next_object(self, lines: bytes, position: int) -> re.Match[bytes] | None:
        if self._objects >= MAX_OBJECTS and not self._is_results:
            self.overflowed = self.overflowed or bool(_OPENING.search(lines, position))
            return None if self._failed_past_limit else _FAILURE.search(lines, position)
        self._objects += bool(found := _OPENING.search(lines, position))
        return found

    def _read_objects(self, data: bytes, offset: int, *, is_final: bool) -> list[Row]:
        text, rows = _text(data), []
        for before, found, after in _objects(text):
            if found is None:
                self._note_broken(data, text, before, offset, is_final=is_final)
            elif self._is_row(found, is_alone=not before and after in ("", ",") and "\n" not in text):
                rows.append(_without_nan(found))
                self._has_rows, self._has_prefixes = True, self._has_prefixes or bool(before)
        self._failed_past_limit |= self.overflowed and any(status_of(row).is_failure for row in rows)
        return rows

    def _note_broken(self, data: bytes, text: str, before: str, offset: int, *, is_final: bool) -> None:
        """Source code and other programs' JSON are printed too, so it must look like a row, and stand like one."""
        is_quoted = data[:1] in b" \t+-" or before.endswith(("=", "(", "[", ",", "'", '"', "\\"))
        shows_failure = bool(_FAILURE.search(data))
        if self._is_results or (_ROW_KEY.search(text) and (shows_failure or not is_quoted)):
            is_cut_off = is_final and not shows_failure and not text.rstrip(",").endswith("}")
            self._failed_past_limit |= self.overflowed
            if len(self.broken) < MAX_OBJECTS:
                self.broken.append(BrokenRow(offset, text[:200], is_cut_off))

    def _is_row(self, found: Row, *, is_alone: bool) -> bool:
        if is_named(found) or self._is_results:
            return is_named(found) or not is_log_record(found)
        said = stated_status(found)
        if is_log_record(found) or (said is not None and said not in STATUS_WORDS):
            return False  # such as an HTTP status, or `running`
        if any(isinstance(value, (int, float)) for value in found.values()):
            return is_alone or said is not None
        return is_alone and status_of(found).is_failure and "message" not in found


def is_named(found: Row) -> bool:
    """Whether an object has a key that only rows have."""
    keys = map(str.lower, found)
    return "case" in found or any(key.startswith(_METRIC_PREFIXES) or key.endswith(FLAG_SUFFIX) for key in keys)


def is_log_record(found: Row) -> bool:
    return any(isinstance(found.get(key), str) for key in _LOG_RECORD_KEYS)


def _text(data: bytes) -> str:
    return terminal.plain(data.decode("utf-8-sig", errors="replace")).strip()


def _end_of_block(lines: bytes, start: int) -> int:
    """Past the first line that is indented no more than the one at `start`. Past the end if there is none yet."""
    indent = re.compile(rb"[ \t]*").match(lines, start)
    assert indent
    closing = re.compile(rb"\n[ \t]{0,%d}(?:([}\]].*\n)|(?=\S))" % len(indent[0])).search(lines, start)
    return (closing.end() if closing[1] else closing.start() + 1) if closing else len(lines) + 1


def _objects(text: str) -> Iterator[tuple[str, Row | None, str]]:
    """Each object, between the start of the text before it and after it. None for one that is broken."""
    opening, position = re.compile(r'\{\s*"'), 0
    while found := opening.search(text, position):
        start = found.start()
        before = text[max(0, start - _PREFIX_BYTES) : start].strip()
        try:
            try:
                value, position = _DECODER.raw_decode(text, start)
            except ValueError:
                text = text[:start] + _NOT_QUITE_JSON.sub(_mended, text[start:])
                value, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            yield before, None, ""
            return
        yield before, None if _is_deep(value, MAX_DEPTH) else value, text[position : position + 2]


def _mended(word: re.Match[str]) -> str:
    return _MEANT.get(word[0].strip().lower(), word[0])


def _is_deep(value: object, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return items is not None and (levels == 0 or any(_is_deep(item, levels - 1) for item in items))


def _without_nan(row: Row) -> Row:
    """JSON cannot hold these, and a bare null would turn a result that is NaN into one that was not measured."""
    odd = {
        key: json.dumps(value) for key, value in row.items() if isinstance(value, float) and not math.isfinite(value)
    }
    return {**row, **dict.fromkeys(odd), "not_finite": odd} if odd else row
