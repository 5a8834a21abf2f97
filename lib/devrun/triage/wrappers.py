"""What CI, launchers, loggers and test runners put around one line of output, and how to take it off."""

from __future__ import annotations

import contextlib
import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from devrun.triage import text


class Level(IntEnum):
    BARE = 0
    """Printed with nothing to say how serious it is."""
    INFO = 1
    WARNING = 2
    ERROR = 3
    RAISED = 4
    """An exception or a panic that nobody caught, or that failed a test."""


@dataclass(eq=False)
class Entry:
    """One message in its own words, and what its wrapping told about it."""

    text: str
    level: Level = Level.BARE
    logger: str = ""
    exception: str = ""
    """The name of its type."""
    macro: str = ""
    """`TT_FATAL` and the like."""
    source: str = ""
    """The file and line that raised or logged it."""
    condition: str = ""
    test: str = ""
    caller: str = ""
    """The user's line of Python that it came through, or else the innermost."""
    frames: list[str] = field(default_factory=list)
    """Of its C++ backtrace."""
    is_summary: bool = False
    """pytest's one line for a failed test, which it cuts to the terminal's width."""
    is_from_pytest: bool = False
    """It stood behind pytest's `E`."""
    is_indented: bool = False
    is_whole: bool = False
    """Linux stamps each of its messages, so such a line neither continues another nor is continued."""


_MAX_LINE = 1 << 14
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
"""Chat programs and word processors change these in what is pasted."""
_DMESG = r"\[ {0,5}\d{1,9}\.\d{6}\] |\[\w{3} \w{3} [ \d]\d [\d:]{8} \d{4}\] "
_PROMPT = r"(?:\([\w.-]{1,60}\) ){0,3}[\w.-]{1,60}@[\w.-]{1,80}:\S{0,300}[$#] [a-z./]"
_PREFIX = "|".join(
    [
        r"\ufeff|\^[CZ]",
        r"(?:[^\t]{1,200}\t[^\t]{1,200}\t\ufeff?)?\[?\d{4}-\d\d-\d\dT[\d:.]{8,20}(?:Z|[+-][\d:]{4,5})\]?"
        r"(?: std(?:out|err) [FP])?(?: |$)",  # GitHub, Jenkins, Kubernetes
        r"\[\d\d:\d\d:\d\d\] ",
        r"\[\d{1,6},\d{1,6}\] ?<?std(?:out|err)>?: ?",  # MPI
        r"\[[\w.-]{1,64}:\d{1,8}\] ",
        r"\[rank\d{1,4}\]: ?",
        r"\(\w{1,40} pid=\d{1,8}\) ?",  # vLLM and Ray
        r"(?:ERROR|WARNING|INFO) \d\d-\d\d [\d:]{8} \[?[\w./]{1,60}:\d{1,6}\] ?",
        r"[\w.-]{1,60}[-_]\d{1,3} {1,20}\| ",  # docker compose
        r"\d{1,4}: (?! {2,})",  # ctest
        r"(?:(?:\w{3} [ \d]\d [\d:]{8} )[\w.-]{1,64} |[\w.-]{1,64} (?=kernel: (?:\[|tenst)))kernel: ",
        _DMESG,
    ]
)
_PREFIXES = rf"(?:{_PREFIX}){{0,6}}"
_ANNOTATION = r"##\[error\]|::error(?: [^:]{0,500}(?::[^:]{1,200}){0,4})?::|Error: (?=\w{1,60}(?:Error|Exception): )"
_LEVEL = r"(?P<level>(?i:trace|debug|info|success|warn(?:ing)?|error|critical|fatal))"
_LOGGERS = (
    rf"\| {_LEVEL} {{0,8}}\| {{0,20}}(?P<logger>\w{{1,30}}) \|(?: |$)",  # the runtime's, since 2025
    rf"(?:^|\| ){_LEVEL} {{0,8}}\| (?P<logger>[\w.:<>/]{{1,200}}) {{1,20}}- ",  # loguru's, and the driver's until then
    rf"\b(?P<logger>[A-Z]\w{{0,30}}) \| {{1,8}}{_LEVEL} {{0,8}}\|(?: |$)",  # the runtime's until then, and tt-mlir's
    rf"\] \[{_LEVEL}\] (?:\[[\w.]{{1,60}}:\d{{1,6}}\] )?(?:\[(?P<logger>\w{{1,30}})\] )?",
    r"(?P<logger>[\w.]{1,60}):\d{1,6} {1,8}(?P<level>ERR|WARN|INFO|FATL)\| ",  # tt-xla
    rf"\d - (?:(?P<logger>[\w.]{{1,80}}) - )?{_LEVEL}(?: -|:) ",  # Python's logging
)
_LEVELS = {"w": Level.WARNING, "e": Level.ERROR, "c": Level.ERROR, "f": Level.ERROR}
_TEST = r"(?P<test>[^\s:]{1,300}(?:::[\w.]{1,200}){0,3}(?:\[.{0,600}?\])?)"
_CARRIERS = (
    rf"^(?:\[gw\d{{1,3}}\] )?(?:FAILED|ERROR) (?=\S{{1,300}}\.py\b){_TEST} - (?P<words>.*)",
    r'C\+\+ exception with description "(?P<words>.*?)(?:" thrown in .*)?$',
    r"(?:\bwhat\(\): {1,2}|terminating (?:due to|with) uncaught exception of type \S{1,200}: )(?P<words>.*)",
    r'<(?:failure|error) message="(?P<words>[^"]*)',
    r'^\{.{0,4000}"(?:error|message)": "(?P<words>(?:\w{1,60}(?:Error|Exception): |TT_)(?:[^"\\]|\\.)*)',
)
"""Those who report an exception that another raised."""
_TYPE = (
    r"(?:\w{1,60}\.){0,8}"
    r"(?P<type>(?:[A-Z]\w{0,60})?(?:Error|Exception|Expired)|Failed(?=: Timeout)|[A-Z]\w{1,60}Failed)"
)
_MACRO = r"\b(?P<macro>TT_(?:THROW|FATAL|ASSERT))(?: @ (?P<source>\S{1,500}?):?(?: (?P<condition>.*))?$|: )"
_CODE = (
    r"(?:\S{1,300}[:-]\d{1,6}[:-])?[\s>+|\d-]{0,60}"
    r"(?:(?:raise|throw|assert|return|if|with|except) |"
    r"[\w.:]{1,60}!?\((?!\)|[^()]{0,200}\): error)|\w{1,40} = |f?[\"'].*,$|#(?![#\d])|//)"
)
_EXCUSED = r"\b(?:XFAIL|SKIPPED|XPASS)\b|\] PASSED\b"


def lines_of(log: str) -> Iterator[str]:
    """The lines as they were printed, where a file format has escaped them."""
    # With -s, pytest ends no line after an outcome, and the logger's prefix would swallow it.
    log = re.sub(r"(PASSED|FAILED)(?=\d{4}-\d\d-\d\d | {2,30}\w{1,20} \| )", "\\1\n", log)
    for line in (log if log.isascii() else log.translate(_TYPOGRAPHY)).split("\n"):
        if line.startswith('{"log":'):  # Docker's files
            with contextlib.suppress(ValueError, RecursionError):
                line = text.plain(str(json.loads(line)["log"]).encode(errors="replace")).rstrip("\n")
        if "&#10;" in line:
            line = line.replace("&#10;", "\n")
        if "%0A" in line and "::error" in line:
            line = line.replace("%0A", "\n")
        if "\\n" in line and re.search(r"\\n(?:info:|backtrace:|Location: )|Traceback \(most", line):
            line = re.sub(r"\\{1,2}n", "\n", line)
        for part in line.split("\n"):
            yield from (part[start : start + _MAX_LINE] for start in range(0, len(part) or 1, _MAX_LINE))


def unwrap(line: str) -> Entry | None:
    """None for source code and typed commands. They may quote an error, as may a test that did not fail."""
    is_whole = bool(re.match(_DMESG, line))
    line = re.sub(rf"^{_PREFIXES}", "", line, count=1).rstrip()
    if "@" in line[:130] and re.match(_PROMPT, line):
        return None
    entry = Entry(line, is_indented=line.startswith((" ", "\t")), is_whole=is_whole)
    if mark := re.match(r" {0,8}E(?: {2,}|$| (?=\w{1,60}Error))", line):
        entry.is_from_pytest, entry.text = True, line[mark.end() :]
    elif mark := re.match(_ANNOTATION, line):
        entry.level, entry.logger, entry.text = Level.ERROR, "CI", line[mark.end() :]
        if re.fullmatch(r"(?:\w{1,100}\.)?test\w{1,200}(?:\[.*\])?", entry.text):
            return Entry("", test=entry.text)
    elif outcome := re.search(_EXCUSED, line):
        # With workers, or after another name, the outcome is not that of the test whose output came last.
        return Entry(
            "PASSED" if outcome.start() == 0 else "", test=line.partition(" ")[0] * ("::" in line[: outcome.start()])
        )
    elif ('"' in line or "'" in line) and re.match(_CODE, line) and "Error(" not in line[:20]:
        return None
    # With -s, a test's first output shares a line with its name.
    if started := "::" in line and re.match(r"\S{1,300}\.py::[\w:]{1,300}(?:\[.{0,600}?\])?(?= |$)", entry.text):
        entry.test, entry.text = started[0], entry.text[started.end() :]
    _take_off_logger(entry)
    entry.text = entry.text.strip()
    _take_off_carrier(entry)
    _take_off_exception(entry)
    return entry


def _take_off_logger(entry: Entry) -> None:
    start = entry.text[:300]
    if "|" in start or "] [" in start or " - " in start:
        for pattern in _LOGGERS:
            if found := re.search(pattern, start):
                entry.level, entry.logger = _LEVELS.get(found["level"][0].lower(), Level.INFO), found["logger"] or ""
                entry.text = entry.text[found.end() :]
                break
    if entry.text.endswith(")") and (source := re.search(r" \(([\w.]{1,60}pp:\d{1,6})\)$", entry.text[-72:])):
        entry.source, entry.text = source[1], entry.text[: -len(source[0])]
        entry.level = entry.level or Level.INFO


def _take_off_carrier(entry: Entry) -> None:
    for pattern in _CARRIERS:
        if found := re.search(pattern, entry.text):
            entry.level, entry.text = Level.RAISED, found["words"].strip()
            if test := found.groupdict().get("test"):
                entry.test, entry.is_summary = test, True
            if found[0].startswith("<"):
                entry.text = html.unescape(entry.text)
            return


def _take_off_exception(entry: Entry) -> None:
    # A type with a name of its own is known behind any prefix. A plain `Error:` is what any program may print.
    pattern = rf"(?:^|(?<=[\s\"'])(?=[\w.]{{1,200}}: )){_TYPE}(?:: {{1,2}}|:?$|\([\"'](?=.{{8}}))"
    found = re.search(pattern, entry.text[:400]) if re.search("E(?:rror|xception|xpired)|Failed", entry.text) else None
    is_named = found and found["type"] != "Error" and not (found.start() and found["type"] == "Exception")
    # In a sentence that is logged as no error, it is one that was caught.
    if found and is_named and (not found.start() or entry.level not in (Level.INFO, Level.WARNING)):
        words, is_in_a_sentence = entry.text[found.end() :], re.search(r"[a-z]{2}:? $", entry.text[: found.start()])
        entry.text = re.sub(r"[\"']\)$", "", words) if found[0].endswith(("'", '"')) else words
        entry.exception = found["type"]
        if entry.level not in (Level.INFO, Level.WARNING, Level.RAISED):
            entry.level = Level.ERROR if is_in_a_sentence else Level.RAISED
    elif entry.text.startswith("assert ") and (entry.is_from_pytest or entry.is_summary):
        entry.exception, entry.level = "AssertionError", Level.RAISED
    elif entry.text.startswith("Failed: ") and (entry.is_from_pytest or entry.is_summary):
        entry.exception, entry.level, entry.text = "Failed", Level.RAISED, entry.text.removeprefix("Failed: ")
    # The runtime nests its errors, and the innermost is the cause.
    while "TT_" in entry.text and (found := re.search(_MACRO, entry.text)):
        entry.macro, entry.text = found["macro"], entry.text[found.end() :]
        entry.level = max(entry.level, Level.ERROR) if entry.level is not Level.WARNING else entry.level
        if found["source"]:
            condition, _, entry.text = (found["condition"] or "").partition(" info: ")
            entry.source, entry.text = found["source"], entry.text.partition(" backtrace:")[0].strip()
            entry.condition = "" if condition.strip() in ("tt::exception", "false") else condition.strip()
