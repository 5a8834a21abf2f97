"""From lines to whole messages: what was split over lines is joined, and each knows its test and its caller."""

from __future__ import annotations

import re

from devrun.triage import stacks
from devrun.triage.text import FAILED_TEST
from devrun.triage.wrappers import Entry, Level, lines_of, unwrap

_MAX_JOINED = 4000
_MAX_FRAMES = 40
_TEST_STARTS = (
    r"\[ RUN {6}\] (?P<test>\S{1,300})",
    r"_{1,200} (?:ERROR at \w{1,10} of )?(?P<test>[\w.]{0,100}[Tt]est\w{0,200}(?:\[.{0,4000}\])?) _{1,200}$",
)
_PANIC = r"thread '.{0,60}?' (?:\(\d{1,9}\) )?panicked at (?:'(?P<words>.*)', )?(?P<source>\S{1,300}?):?$"
_THROWN = r"throwing an instance of '(std::(?!runtime_error)[\w:]{1,60})'"
_ANY_TYPE = r"(?:\w{1,60}\.){0,8}(?!KeyboardInterrupt|SystemExit)([A-Z][a-z]\w{1,60})(?:: (.*)|$)"
_OWN_LINE = (
    r"terminate called|backtrace:|stack backtrace|note: |info:|Last (?:waypoint|debug)|While running|Device \d"
    r"|\w{0,20}risc\w? ?:|Watcher |Traceback|File \"|Aborted|assert\b|collect2|\S{1,300}:\d{1,6}[:\s]|\S{1,100}[@$]"
)
"""How lines begin that are never the rest of the one before."""
_UNFINISHED = (
    r"(?:[,:]|(?<!=)="
    r"|\b(?:a|an|the|to|of|on|in|at|by|for|from|with|and|or|but|is|are|than|local|over|after|w/|coords))$"
)
_REST = (
    r"[a-z][a-z/-]{0,30}(?:[ ,.]|$)|\d{1,20}(?: ?B\b| (?!failed|passed)[a-z]|$)|\((?!base|venv|gdb|')|\w{1,8}\[addr="
    r"|(?:B|L1|DRAM|NOC\d?|ARC|ETH)\b"
)
_NO_MESSAGE = r"[=_\[#\"-]|FAILED|ERROR|PASSED|Fatal|Segm|During|The above|\d|\S*$"
"""After the header of an exception, these are the runner's own lines."""
_SEQUELS = ("Current kernel:", "kernel: ", "Note that ", "L1 buffer allocated")
"""Sentences that end a message, and that an editor likes to start a line with."""


def read_entries(log: str) -> list[Entry]:
    reader = _Reader()
    for line in lines_of(log):
        reader.add(line)
    return reader.entries


class _Reader:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._test = ""
        self._caller: stacks.Frame | None = None
        self._since_outcome: list[Entry] = []
        self._open: Entry | None = None
        """The last entry, while more of it may follow."""
        self._info_prefix: str | None = None
        """Within an exception's `info:` lines: whatever unknown prefix stood before that word."""
        self._width = 0
        self._in_traceback = False

    def add(self, line: str) -> None:
        entry = unwrap(line)
        if entry is None or not (entry.text or entry.macro or entry.exception or entry.test):
            is_within = self._open and (not self._open.text or (entry and entry.is_from_pytest))
            self._open = self._open if is_within else None
            return
        self._end_traceback(entry)
        if entry.test or not (self._open and self._extend(self._open, entry)):
            self._begin(entry)
        self._width = len(line.strip())

    def _end_traceback(self, entry: Entry) -> None:
        """An exception of any name is known by its place: after the frames, or behind pytest's first E."""
        is_first = entry.is_from_pytest and not (self._open and self._open.is_from_pytest)
        is_next = self._in_traceback and not entry.is_indented
        if (is_first or is_next) and not entry.level and (raised := re.match(_ANY_TYPE, entry.text)):
            entry.level, entry.exception, entry.text = Level.RAISED, raised[1], raised[2] or ""
        is_frame = entry.text.startswith('File "') and ", in " in entry.text
        self._in_traceback = entry.is_indented and (self._in_traceback or is_frame)

    def _begin(self, entry: Entry) -> None:
        for pattern in _TEST_STARTS:
            if started := re.match(pattern, entry.text):
                self._test, self._caller = started["test"], None
        if entry.test and not entry.is_summary:
            self._test, self._caller = entry.test, None
        if panic := re.search(_PANIC, entry.text):
            entry = Entry(panic["words"] or "", Level.RAISED, exception="panic", source=panic["source"])
        if (frame := stacks.python_frame(entry.text)) and (
            frame.is_the_users or not (self._caller and self._caller.is_the_users)
        ):
            self._caller = frame
        # pytest's long tracebacks give the last place after the error.
        if (place := re.fullmatch(r"(\S{1,500}\.py:\d{1,7}): (\w{1,60})", entry.text)) and self.entries:
            last = self.entries[-1]
            last.caller = last.caller or place[1] * (last.exception == place[2])
        if entry.level is Level.RAISED or entry.macro:
            entry.caller, self._caller = str(self._caller or ""), None
        # The standard library's own messages, such as `map::at`, say little without their type.
        if entry.level is Level.RAISED and self.entries and (thrown := re.search(_THROWN, self.entries[-1].text)):
            entry.text = entry.text if thrown[1] in entry.text else f"{thrown[1]}: {entry.text}"
        self._name_the_test(entry)
        if entry.text.startswith(("====", "[  FAILED  ]")):
            self._test = ""
        entry.test = entry.test or self._test
        if entry.text.startswith(("PASSED", "FAILED", "ERROR", "XFAIL", "[       OK ]")):
            self._test = ""
        self.entries.append(entry)
        self._open, self._info_prefix = entry, None

    def _name_the_test(self, entry: Entry) -> None:
        """In a piece of a log, the first to name a test may be the line that says that it failed."""
        if failed := re.match(rf"{FAILED_TEST}(?: \(\d{{1,9}} ms\))?$", entry.text):
            unnamed = [each for each in self._since_outcome if not each.test]
            if len(unnamed) == len(self._since_outcome) and sum(each.level is Level.RAISED for each in unnamed) <= 1:
                for each in unnamed:
                    each.test = failed["test"]
        if entry.level is Level.RAISED and entry.is_indented and self.entries and not entry.test:
            heading = re.search(rf"{FAILED_TEST}$", self.entries[-1].text)
            entry.test = heading["test"] if heading else ""
        # A summary lists every failed test, so its first need not be the one whose error came last.
        is_border = failed or entry.is_summary or entry.text.startswith(("====", "PASSED", "[       OK ]"))
        self._since_outcome = [] if is_border else [*self._since_outcome[-_MAX_FRAMES:], entry]

    def _extend(self, last: Entry, entry: Entry) -> bool:
        """Whether the line was part of the last entry."""
        if last.is_from_pytest and entry.is_from_pytest and entry.text.startswith("assert "):
            return True  # pytest's account of the assertion whose message came first
        words = entry.text[len(self._info_prefix or "") :].strip()
        if last.macro and not last.text and entry.text.endswith("info:"):
            self._info_prefix = entry.text.removesuffix("info:")
        elif entry.macro and not entry.text and self._info_prefix is not None and not last.text:
            last.macro, last.source, last.condition = entry.macro, entry.source, entry.condition
        elif words.startswith(("backtrace:", "--- ")) or (last.source and re.match(r"\d{1,2}\. \S", words)):
            last.frames += [words[:300]] * (len(last.frames) < _MAX_FRAMES)
        elif driver := re.match(r"(Location|Condition): (\S.*)", words):
            setattr(last, "source" if driver[1] == "Location" else "condition", driver[2])
            last.level = max(last.level, Level.ERROR)
        elif last.frames or len(last.text) > _MAX_JOINED:
            return False
        elif not last.text and (last.macro or last.exception == "panic"):
            # After a header with no `info:`, a line of the runner's own is not the message.
            if self._info_prefix is None and (entry.level or re.match(f"Aborted|{_NO_MESSAGE}", words)):
                return False
            last.text = words
        elif not entry.level and not last.is_summary and self._continues(last, entry, words):
            last.text = f"{last.text} {words}".lstrip()
        else:
            return False
        return True

    def _continues(self, last: Entry, entry: Entry, words: str) -> bool:
        if entry.is_whole or last.is_whole:
            return False
        if words.startswith(_SEQUELS) or last.text.endswith("Current kernel:"):
            return True
        if re.match(_OWN_LINE, words) or last.is_from_pytest != entry.is_from_pytest or stacks.is_frame(last.text):
            return False
        if last.is_from_pytest or (last.level >= Level.ERROR and last.text.endswith(":")):
            return True
        is_heading = last.level is Level.RAISED or (last.text.endswith(":") and "rror" in last.text)
        if is_heading and entry.is_indented and not last.is_indented and not stacks.is_frame(words):
            return True
        if self._info_prefix is not None and not re.match(_NO_MESSAGE, words):
            return True
        # Only a line that was full can have been wrapped, and the logger's note of the source ends a message.
        if self._width < 50 or stacks.is_frame(words) or (last.logger and last.source):
            return False
        tail = last.text[-200:]
        return bool(tail.rfind("(") > tail.rfind(")") or re.search(_UNFINISHED, tail) or re.match(_REST, words))
