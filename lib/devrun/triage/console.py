"""Watch a command's output, fast enough that all of it can pass through.

Signs are taken at once, from lines exactly as they were printed. For findings, the text around each telling word is
put aside, and read only when they are asked for.
"""

from __future__ import annotations

import re
from collections import Counter

from devrun.results.finding import Finding
from devrun.triage import catalogue, text
from devrun.triage.anchors import Anchors
from devrun.triage.excerpts import Excerpts
from devrun.triage.rules import Sign, SignKind

__all__ = ["ConsoleScanner", "Sign", "SignKind"]

# Of a longer line, only this much before and after an anchor is read for a sign.
_BEFORE = 1024
_AFTER = 4096
_MAX_PARTIAL_LINE = 1 << 16

OPENING = 1 << 20
"""So much of a stream is searched for every message. After it, a message needs a mark of failure near it."""
MAX_SIGHTINGS = 1000
"""A word seen this often has nothing more to tell, and looking for it would slow a flood down."""
_NEWS_EVERY_TIME = frozenset(
    anchor
    for rule in catalogue.RULES
    if rule.sign in (SignKind.WATCHER_LOG, SignKind.LOCK_WAIT, SignKind.PAUSE)
    for anchor in rule.anchors
)
_REACH, _LONG_REACH = 8 << 10, 48 << 10
_MAX_ALIKE = 8
"""Excerpts for lines that differ only in their numbers."""
_MAX_PER_WORD = 32
_MAX_KEPT = 2 << 20


class ConsoleScanner:
    """Reads one stream, cut into chunks anywhere, in constant memory."""

    def __init__(self) -> None:
        self._partial_line = b""
        self._excerpts = Excerpts()
        self._common: Anchors | None = None
        self._sightings: Counter[bytes] = Counter()
        self._kept: dict[tuple[bytes, bool], Counter[bytes]] = {}
        """For a word, and whether it gave a sign: how often each form of line was put aside."""

    def feed(self, chunk: bytes) -> list[Sign]:
        """The signs in the lines that this chunk completes."""
        data = self._partial_line + chunk
        end = data.rfind(b"\n") + 1
        end = data.rfind(b"\r", end) + 1 or end
        if len(data) - end > _MAX_PARTIAL_LINE:
            end = len(data) - _AFTER  # an endless line is read in pieces
        self._partial_line = data[end:]
        return self._scan(data, end)

    def finish(self) -> list[Sign]:
        """The stream has ended: the signs in a last line that has no newline."""
        data, self._partial_line = self._partial_line, b""
        return self._scan(data, len(data))

    def findings(self, *, stands_alone: bool = False) -> list[Finding]:
        """What has gone wrong so far, most important first. That includes errors which the command caught.

        With `stands_alone` no verdict is known, so that a mere symptom or a last warning is worth telling.
        """
        # The end is searched again for words that are no longer looked for, or that a line break has split.
        end = b" ".join(self._excerpts.last_bytes.split())
        is_telling = end and (catalogue.all_anchors().find(end) or (stands_alone and catalogue.may_complain(end)))
        excerpts = self._excerpts.all(with_the_end=bool(is_telling))
        if not excerpts:
            return []
        from devrun.triage.reading import read_excerpts

        return read_excerpts(excerpts, stands_alone=stands_alone)

    def _scan(self, data: bytes, end: int) -> list[Sign]:
        signs: list[Sign] = []
        for at, word in self._words_in(data, end) if end else ():
            if self._sightings[word] < MAX_SIGHTINGS:
                signs += self._look(data, at, word)
        self._excerpts.move_on(data, end)
        return list(dict.fromkeys(signs))

    def _words_in(self, data: bytes, end: int) -> list[tuple[int, bytes]]:
        found = []
        opening = min(max(OPENING - self._excerpts.offset, 0), end)
        if opening:
            every = catalogue.all_anchors()
            found += sorted((at, every.words[index]) for index, at, _ in every.find(data) if at < opening)
        if opening < end:
            if self._common is None:
                self._common = Anchors(w for w in catalogue.COMMON_WORDS if self._sightings[w] < MAX_SIGHTINGS)
            words = self._common.words
            found += [(at, words[index]) for index, at, _ in self._common.find(data) if opening <= at < end]
        return found

    def _look(self, data: bytes, at: int, word: bytes) -> list[Sign]:
        before = self._excerpts.around(data, at - _BEFORE, at).rpartition(b"\n")[2].rpartition(b"\r")[2]
        line = before + data[at : at + _AFTER].partition(b"\n")[0].partition(b"\r")[0]
        signs = _signs(line) if word in catalogue.SIGN_WORDS else []
        # Talk about a fault must not use up the attention that a real one needs.
        if (signs or word not in catalogue.SIGN_WORDS) and word not in _NEWS_EVERY_TIME:
            self._sightings[word] += 1
            if self._sightings[word] == MAX_SIGHTINGS:
                self._common = None
        if not any(sign.kind is SignKind.WATCHER_LOG for sign in signs):
            self._put_aside(data, at, word, line, bool(signs))
        return signs

    def _put_aside(self, data: bytes, at: int, word: bytes, line: bytes, is_sign: bool) -> None:
        forms = self._kept.setdefault((word, is_sign), Counter())
        form = line.translate(None, b"0123456789 ")[-300:]
        has_room = is_sign or self._excerpts.size < _MAX_KEPT
        if has_room and forms[form] < _MAX_ALIKE and forms.total() < _MAX_PER_WORD:
            forms[form] += 1
            self._excerpts.keep(data, at, _LONG_REACH if word in catalogue.LONG else _REACH)


def _signs(raw: bytes) -> list[Sign]:
    line = text.plain(raw)
    for rule in catalogue.rules_for(raw):
        if rule.sign and (match := rule.match(line)):
            detail = match.groupdict().get("detail")
            sign = Sign(rule.sign, text.without_source(detail) if detail else text.quote(match[0]))
            if re.search(rule.sign_needs, line):
                return [sign]
    return []
