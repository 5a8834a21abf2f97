"""Watch a command's output for the runtime's messages, fast enough that all of it can pass through."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache

from devrun.results.finding import Finding
from devrun.triage import text
from devrun.triage.anchors import Anchors
from devrun.triage.ranking import rank
from devrun.triage.rules import Message, Rule, Sign, SignKind

__all__ = ["ConsoleScanner", "Sign", "SignKind"]

# Of a longer line, only this much before and after an anchor is read.
_BEFORE = 1024
_AFTER = 4096
_MAX_PARTIAL_LINE = 1 << 16

MAX_FINDINGS_PER_RULE = 8
MAX_MATCHES_PER_RULE = 1000
"""A message seen this often has nothing more to tell, and looking for it would slow a flood down."""
_NEWS_EVERY_TIME = (SignKind.WATCHER_LOG, SignKind.LOCK_WAIT, SignKind.PAUSE)


@cache
def rules() -> tuple[Rule, ...]:
    """The first that matches a line wins. Loaded late, so that a command with no output never pays for them."""
    from devrun.triage import exceptions

    return (*exceptions.KNOWN, *exceptions.RULES)


@cache
def _rules_by_anchor() -> tuple[Anchors, list[int]]:
    numbers = [number for number, rule in enumerate(rules()) for _ in rule.anchors]
    return Anchors(anchor for rule in rules() for anchor in rule.anchors), numbers


class ConsoleScanner:
    """Reads one stream, cut into chunks anywhere, in constant memory."""

    def __init__(self) -> None:
        self._partial_line = b""
        self._anchors: Anchors | None = None
        self._times_seen: Counter[int] = Counter()
        self._lines_read = 0
        self._waiting: list[tuple[int, int, Message]] = []
        """Messages that want more lines: the line's number, the rule's number, the message."""
        self._found: dict[int, dict[Finding, int]] = {}
        """For each rule's number, its findings and the line where each first appeared."""

    def feed(self, chunk: bytes) -> list[Sign]:
        """The signs in the lines that this chunk completes."""
        data = self._partial_line + chunk
        end = data.rfind(b"\n") + 1
        end = data.rfind(b"\r", end) + 1 or end
        if len(data) - end <= _MAX_PARTIAL_LINE:
            self._partial_line = data[end:]
            return self._scan(data, end)
        # An endless line is read in overlapping pieces.
        self._partial_line = data[-(_BEFORE + _AFTER) :]
        return self._scan(data, len(data) - _AFTER)

    def finish(self) -> list[Sign]:
        """The stream has ended: the signs in a last line that has no newline."""
        data, self._partial_line = self._partial_line, b""
        return self._scan(data, len(data))

    def findings(self) -> list[Finding]:
        """What has gone wrong so far, most important first. That includes errors which the command caught."""
        found = {number: dict(known) for number, known in self._found.items()}
        for waiting in self._waiting:
            _keep(found, *waiting)
        lines = {finding: line for known in found.values() for finding, line in known.items()}
        return rank(sorted(lines, key=lines.__getitem__))

    def _scan(self, data: bytes, end: int) -> list[Sign]:
        if not end:
            return []
        if self._anchors is None:
            self._anchors = Anchors(
                anchor
                for number, rule in enumerate(rules())
                if self._times_seen[number] < MAX_MATCHES_PER_RULE or rule.sign in _NEWS_EVERY_TIME
                for anchor in rule.anchors
            )
        signs: list[Sign] = []
        position = 0
        for anchor in [*(start for _, start, _ in self._anchors.find(data) if start < end), end]:
            while self._waiting and position < anchor:
                position = self._read_line(data, position, position, signs)
            if position <= anchor < end:
                position = self._read_line(data, max(position, anchor - _BEFORE), anchor, signs)
        return list(dict.fromkeys(signs))

    def _read_line(self, data: bytes, earliest: int, within: int, signs: list[Sign]) -> int:
        """Read the line around an offset, and return where the next one starts."""
        start = max(data.rfind(b"\n", earliest, within), data.rfind(b"\r", earliest, within), earliest - 1) + 1
        window = data[start : within + _AFTER]
        raw = window.partition(b"\n")[0].partition(b"\r")[0]
        if raw:
            line = text.plain(raw)
            self._hand_on(line)
            signs += self._interpret(raw, line)
        return start + len(window) - len(window[len(raw) :].lstrip(b"\r\n"))

    def _hand_on(self, line: str) -> None:
        self._lines_read += 1
        still_waiting = []
        for first_line, number, message in self._waiting:
            message.after.append(line)
            if len(message.after) < rules()[number].lines_after:
                still_waiting.append((first_line, number, message))
            else:
                _keep(self._found, first_line, number, message)
        self._waiting = still_waiting

    def _interpret(self, raw: bytes, line: str) -> list[Sign]:
        anchors, numbers = _rules_by_anchor()
        candidates = sorted({numbers[index] for index, _, _ in anchors.find(raw)})
        for number in candidates:
            rule = rules()[number]
            if match := rule.match(line):
                self._count(candidates)
                message = Message(match, [])
                if not rule.lines_after:
                    _keep(self._found, self._lines_read, number, message)
                elif self._times_seen[number] <= MAX_MATCHES_PER_RULE:
                    self._waiting.append((self._lines_read, number, message))
                detail = match.groupdict().get("detail")
                return (
                    [Sign(rule.sign, text.without_source(detail) if detail else message.quoted)]
                    if rule.sign and re.search(rule.sign_needs, line)
                    else []
                )
        return []

    def _count(self, numbers: list[int]) -> None:
        for number in numbers:
            self._times_seen[number] += 1
            if self._times_seen[number] == MAX_MATCHES_PER_RULE:
                self._anchors = None


def _keep(found: dict[int, dict[Finding, int]], line: int, number: int, message: Message) -> None:
    known = found.setdefault(number, {})
    if len(known) < MAX_FINDINGS_PER_RULE and (finding := rules()[number].read(message)):
        known.setdefault(finding, line)
