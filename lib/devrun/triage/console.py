"""Watch a command's output for the runtime's messages, fast enough that all of it can pass through."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache

from devrun.triage import text
from devrun.triage.anchors import Anchors
from devrun.triage.findings import Finding, rank
from devrun.triage.rules import Rule, Sign, SignKind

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
def _rules() -> tuple[Rule, ...]:
    """The first that matches a line wins. Loaded late, so that a command with no output never pays for them."""
    from devrun.triage import exceptions, faults, host, memory

    return (*faults.RULES, *memory.RULES, *host.RULES, *exceptions.RULES)


class ConsoleScanner:
    """Reads one stream, cut into chunks anywhere, in constant memory."""

    def __init__(self) -> None:
        self._partial_line = b""
        self._anchors: Anchors | None = None
        self._matches: Counter[Rule] = Counter()
        self._found: list[tuple[Rule, Finding]] = []
        self._latest: tuple[Rule, Finding] | None = None
        self._lines_to_follow = 0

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
        return rank(finding for _, finding in [*self._found, *filter(None, [self._latest])])

    def _scan(self, data: bytes, end: int) -> list[Sign]:
        if not end:
            return []
        if self._anchors is None:
            self._anchors = Anchors([anchor for rule in _rules() if self._wanted(rule) for anchor in rule.anchors])
        signs: list[Sign] = []
        position = 0
        for anchor in [*(start for start in self._anchors.find(data) if start < end), end]:
            while self._lines_to_follow and position < anchor:
                position = self._read_line(data, position, position, signs)
            if position <= anchor < end:
                position = self._read_line(data, max(position, anchor - _BEFORE), anchor, signs)
        return list(dict.fromkeys(signs))

    def _read_line(self, data: bytes, earliest: int, within: int, signs: list[Sign]) -> int:
        """Read the line around an offset, and return where the next one starts."""
        start = max(data.rfind(b"\n", earliest, within), data.rfind(b"\r", earliest, within), earliest - 1) + 1
        line = data[start : within + _AFTER].partition(b"\n")[0].partition(b"\r")[0]
        if line:
            self._interpret(line, signs)
        return start + len(line) + 1

    def _interpret(self, raw: bytes, signs: list[Sign]) -> None:
        line = text.plain(raw)
        for rule in _rules():
            match = any(anchor in raw for anchor in rule.anchors) and re.search(rule.pattern, line)
            if match and not _is_source_code(match):
                if rule.sign:
                    detail = match.groupdict().get("detail")
                    signs.append(Sign(rule.sign, text.without_source(detail) if detail else text.quote(match[0])))
                self._record(rule, match)
                return
        if self._latest and self._lines_to_follow:
            rule, finding = self._latest
            self._lines_to_follow -= 1
            if rule.follow:
                self._latest = rule, rule.follow(finding, line)

    def _record(self, rule: Rule, match: re.Match[str]) -> None:
        if rule.read is None:
            return
        self._matches[rule] += 1
        if self._matches[rule] == MAX_MATCHES_PER_RULE:
            self._anchors = None
        self._keep_latest()
        finding = rule.read(match)
        self._latest = rule, finding._replace(evidence=text.quote(match[0])) if rule.quotes else finding
        self._lines_to_follow = rule.follow_lines if rule.follow else 0

    def _keep_latest(self) -> None:
        if self._latest is None:
            return
        rule, finding = self._latest
        if self._lines_to_follow and not finding.next_step:
            return  # an exception whose message turned out to be one that another rule knows
        same_rule = [known for its_rule, known in self._found if its_rule is rule]
        if len(same_rule) < MAX_FINDINGS_PER_RULE and finding not in same_rule:
            self._found.append(self._latest)

    def _wanted(self, rule: Rule) -> bool:
        return self._matches[rule] < MAX_MATCHES_PER_RULE or rule.sign in _NEWS_EVERY_TIME


def _is_source_code(match: re.Match[str]) -> bool:
    """Tracebacks, compilers and grep show code that holds a message as a string. That is not the message."""
    before = match.string[: match.start()][-80:]
    if not before.endswith(('"', "'", "`")):
        return False
    # Reports quote real messages too: as an exception's repr, a JSON row's error or a JUnit attribute.
    return "raise " in before or not before.endswith(("Error('", '"error": "', '"message": "', 'message="'))
