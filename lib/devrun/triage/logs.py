"""Findings from log files of any kind and size."""

from __future__ import annotations

import io
import os
import re
import stat
import sys
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from devrun.errors import UserError, why_unreadable
from devrun.results.finding import FAULTS, Finding, Kind
from devrun.triage import dumps, markdown, past_dumps, runners, text, tt_tables, tt_triage
from devrun.triage.anchors import Anchors
from devrun.triage.console import ConsoleScanner
from devrun.triage.ranking import rank

WATCHER_TAIL = 2 << 20
"""How much of a watcher log is read: three dumps of 32 Blackhole chips."""
_REPORT_TAIL = 32 << 20
_BLOCK = 1 << 18
_SAMPLE = 1 << 16

_SESSION_STARTS = (b"test session starts", b"Global test environment set-up")
_SESSION_PASSED = (
    r"(?m)(?:(?:= |^)\d{1,9} passed(?:, \d{1,9} (?:skipped|deselected|x\w{6}|warnings?)){0,5} in |\[  PASSED  \] ).*"
    r"(?:\n(?:.{0,80}\| (?:info|INFO) .*|.{0,40}\[  SKIPPED \].*|[ \t]*))*\Z"
)
"""The runtime logs the closing of its devices after the runner's last line."""
_END = 1 << 14

_NOT_TEXT = {
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16; convert it with iconv -f utf-16 -t utf-8",
    (b"\x1f\x8b\x08", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\x00", b"PK\x03\x04"): "is compressed; unpack it first",
}


class _Tail:
    """The last blocks of one kind of text."""

    def __init__(self, limit: int) -> None:
        self._blocks: deque[bytes] = deque()
        self._room = limit

    def add(self, block: bytes) -> None:
        self._blocks.append(block)
        self._room -= len(block)
        while self._room + len(self._blocks[0]) <= 0:
            self._room += len(self._blocks.popleft())

    def text(self) -> str:
        return text.plain(b"".join(self._blocks))


class _Logs:
    """Logs of one event, read together: a timeout in one is proof for the dumps in another."""

    def __init__(self, *, has_a_verdict: bool = False) -> None:
        self._has_a_verdict = has_a_verdict
        self._found: list[Finding] = []
        self._dumps: list[tuple[str, dict[int, str]]] = []
        self._ends: list[str] = []

    def add_file(self, path: Path) -> None:
        """`-` is stdin."""
        try:
            if str(path) == "-":
                self.add_stream(sys.stdin.buffer, "stdin")
                return
            with path.open("rb") as file:
                _skip_old_dumps(file)
                self.add_stream(file, str(path), _names_beside(path))
        except OSError as error:
            raise UserError(f"{path}: {why_unreadable(path, error)}") from None

    def add_stream(self, stream: BinaryIO, name: str, kernel_names: dict[int, str] | None = None) -> None:
        scanner = ConsoleScanner()
        words = (*past_dumps.ANCHORS, *tt_tables.ANCHORS, *_SESSION_STARTS)
        anchors = Anchors(words)
        watcher, report = _Tail(WATCHER_TAIL), _Tail(_REPORT_TAIL)
        sessions, end = 0, b""
        # glibc keeps freed memory up to twice the largest block that it has unmapped. Without a large one, it may give
        # each block back and fault it in again, which costs a third of the time.
        bytes(16 * _BLOCK)
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            if not end:
                _refuse_other_formats(block, name)
                # Colour can split an anchor, as in grep's output. Cleaning is slow, but a paste fits one block.
                start = text.plain(block)
                # What a run printed between backticks is talk about a message, and not the message.
                block = (start if self._has_a_verdict else markdown.plain(start)).encode()
            scanner.feed(block)
            seen = [words[index] for index, _, _ in anchors.find(block)]
            if not set(past_dumps.ANCHORS).isdisjoint(seen):
                watcher.add(block)
            if not set(tt_tables.ANCHORS).isdisjoint(seen):
                report.add(block)
            sessions += sum(map(seen.count, _SESSION_STARTS))
            end = block[-_END:] if len(block) >= _END else (end + block)[-_END:]
        scanner.finish()
        found = scanner.findings(stands_alone=not self._has_a_verdict)
        if sessions <= 1 and re.search(_SESSION_PASSED, text.plain(end[-4096:])):
            found = [finding for finding in found if finding.kind in FAULTS or finding.reset]  # the rest were expected
        elif not (self._has_a_verdict or b"rmsg:" in end or b"Kernel Callstack" in end):
            self._ends.append(text.plain(end))
        self._found += [*found, *tt_triage.read(report.text())]
        self._dumps.append((watcher.text(), kernel_names or {}))

    def findings(self, *, hang_is_proven: bool = False) -> list[Finding]:
        proven = hang_is_proven or any(finding.kind is Kind.DISPATCH_TIMEOUT for finding in self._found)
        hangs = [hang for log, names in self._dumps for hang in past_dumps.read(log, names, hang_is_proven=proven)]
        found = [*hangs, *self._found]
        if self._ends and all(finding.next_step == runners.LOOK_FURTHER for finding in found):
            from devrun.triage import endings

            found = [*(finding for end in self._ends for finding in endings.read(end)), *found]
        return rank(found)


def read_logs(paths: Iterable[Path], *, hang_is_proven: bool = False, has_a_verdict: bool = False) -> list[Finding]:
    """With `has_a_verdict`, they are those of a run, whose record says better than they do that it failed."""
    logs = _Logs(has_a_verdict=has_a_verdict)
    for path in paths:
        logs.add_file(path)
    return logs.findings(hang_is_proven=hang_is_proven)


def read_text(content: str, *, hang_is_proven: bool = False) -> list[Finding]:
    logs = _Logs()
    # The newline keeps text from being taken for the start of another format.
    logs.add_stream(io.BytesIO(b"\n" + content.encode(errors="replace")), "the text")
    return logs.findings(hang_is_proven=hang_is_proven)


def _refuse_other_formats(start: bytes, name: str) -> None:
    """Such a file would otherwise read as a log with nothing wrong."""
    for marks, cure in _NOT_TEXT.items():
        if start.startswith(marks):
            raise UserError(f"{name} {cure}")


def _skip_old_dumps(file: BinaryIO) -> None:
    """In a file that is a watcher log at its start, middle and end, go to the last dumps of the last attach."""
    descriptor, status = file.fileno(), os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        return
    samples = [os.pread(descriptor, _SAMPLE, max(at, 0)) for at in (0, status.st_size // 2, status.st_size - _SAMPLE)]
    # Console output with dumps in it has the logger's bars, and its messages can be anywhere.
    if any(sample.count(b"rmsg:") < len(sample) // 2000 or b"Metal | " in sample for sample in samples):
        return
    start = max(status.st_size - WATCHER_TAIL, 0)
    if start or re.match(rb"At [\d.]{1,22}s starting", samples[0]):
        # What an earlier process appended, a stack overflow included, says nothing about the last one.
        tail = os.pread(descriptor, WATCHER_TAIL, start)
        begin = max(tail.rfind(b"s starting\n"), tail.rfind(b"s starting\r"), 0)
        line_end = re.compile(rb"[\r\n]").search(tail, begin)
        file.seek(start + (line_end.end() if line_end else begin))


def _names_beside(path: Path) -> dict[int, str]:
    """The runtime's own list of kernels, which names those of a dump that was cut short."""
    names = path.with_name(path.name.replace("watcher.log", "kernel_names.txt"))
    return {} if names == path else dumps.read_name_list(read_end(names))


def read_end(path: Path) -> str:
    """The last lines of a file that may not be there."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _BLOCK))
        return text.plain(file.read())
