"""What test runners and CI say for themselves: a failed check, a time limit, a lost worker, an exit status."""

from __future__ import annotations

import re

from devrun.results.finding import Finding, Kind
from devrun.triage import stacks, text
from devrun.triage.rules import Message, Rule, Weight, says
from devrun.wire.rows import NOT_MODELLED

RUN_ALONE = "Run it alone under devrun --watcher, which tells a hang from a crash or slow work."
LOOK_FURTHER = "The reason is not in this text. Look for it in the whole log."
TEST_PASSED = r"^(?:PASSED|XFAIL)\b(?! \S{1,300}::)|^\[ {7}OK \]"
WENT_ON = (
    r"devices in cluster completed|AI CLK for device|Watcher (?:log file|attached)|Fabric [Ii]nitiali"
    rf"|\b\d{{1,6}} passed\b|\[  PASSED  \]|Successfully |{TEST_PASSED}"
)
"""A program that says this has got past whatever it complained of."""
BARE_END = rf"{text.FAILED_TEST}|^FAILED\W*$|^\[  FAILED|\d (?:failed(?:,| in )|FAILED TEST)|completed with exit code"
"""A runner's word that something failed, with no reason."""
_BAD_END = r"Fatal Python|core dumped|exit code [1-9]|\b[1-9]\d{0,5} failed|\bFAILED\b|\+ Timeout \+|received signal"
_STATUSES = {
    124: "a time limit ran out",
    134: "the process aborted",
    135: "the process died of a bus error",
    137: "the process was killed, often for lack of host memory or at a time limit",
    139: "the process died of a segmentation fault",
    143: "the process was told to stop",
}


def is_bad_end(line: str) -> bool:
    return bool(re.search(_BAD_END, line))


def _timeout(message: Message) -> Finding | None:
    is_banner = message.match[0].startswith("+")
    if is_banner and not any("Stack of " in line for line in message.after[:400]):
        return None if is_bad_end(" ".join(message.before[-3:])) else _timed_out("", None)
    if is_banner:
        is_main = any("Stack of MainThread" in line for line in message.after)
        return _timed_out(stacks.where(message.after) if is_main else "", None)
    caller = message.entry.caller
    return _timed_out(f"at {caller}" if caller else stacks.where(message.after), message.quoted)


def _timed_out(place: str, quoted: str | None) -> Finding:
    return Finding(
        Kind.OTHER,
        "A test ran into its time limit. The log does not show whether the device hung or the work was slow.",
        RUN_ALONE,
        evidence=", ".join(filter(None, [quoted, place])) or None,
    )


def _lost_worker(message: Message) -> Finding:
    lines = " ".join([message.match.string, *message.after])
    test = re.search(r"(?:crashed while running '|FAILED )([^\s']{1,900})", lines)
    return Finding(
        Kind.OTHER,
        "A pytest worker died during a test: it crashed, or was killed at a time limit or for lack of memory.",
        RUN_ALONE,
        evidence=message.quoted,
        case=test[1] if test else None,
    )


def _expectation(message: Message) -> Finding | None:
    if (
        any("exception with description" in line for line in message.after[:1])
        or message.match["place"] == "unknown file"
    ):
        return None
    end = next((i for i, line in enumerate(message.after) if line.startswith("[") or line.endswith(": Failure")), None)
    words = text.quote(" ".join(message.after[:end]))
    return Finding(
        Kind.OTHER, f"A gtest check failed: {words}", "Read the check at that line.", evidence=message.quoted
    )


def _failed_test(message: Message) -> Finding | None:
    test = message.match["test"] or message.entry.test
    if message.entry.exception or not (test or message.entry.text == "FAILED"):
        return None
    return Finding(Kind.OTHER, "A test failed.", LOOK_FURTHER, case=test or None)


def _status(message: Message) -> Finding:
    status = int(message.match["status"])
    meaning = f": {_STATUSES[status]}" if status in _STATUSES else ""
    return Finding(Kind.OTHER, f"A step ended with status {status}{meaning}.", LOOK_FURTHER)


def _not_modelled(message: Message) -> Finding:
    return Finding(Kind.OTHER, text.quote(message.match["words"]), "Run on real ttnn with `devrun --target sim`.")


RULES = (
    Rule((NOT_MODELLED.encode(),), rf"^(?P<words>\S{{1,400}}:\d+: {NOT_MODELLED} .*?)\. Run on real", _not_modelled),
    Rule(
        (b"+ Timeout +", b"Failed: Timeout", b"seems to have hung", b"Timeout (0:"),
        r"\+{3} Timeout \+{3}|Failed: Timeout.*|This test seems to have hung.*|Timeout \(0:[\d:.]{5,12}\)!",
        _timeout,
        lines_after=400,
    ),
    Rule(
        (b"node down", b"crashed while running"),
        r"node down: .*|worker '?gw\d{1,3}'? crashed while running.*",
        _lost_worker,
        lines_after=4,
    ),
    Rule((b": Failure",), r"^(?P<place>\S{1,500}:\d{1,6}|unknown file): Failure$", _expectation, lines_after=8),
    Rule(
        (b"has timed out after", b"maximum execution time"),
        r"The action .{1,300} has timed out after.*|has exceeded the maximum execution time.*",
        lambda message: _timed_out("", message.quoted),
        weight=Weight.SYMPTOM,
    ),
    Rule(
        (b"FAILED",),
        rf"{text.FAILED_TEST}|^FAILED\b",
        _failed_test,
        weight=Weight.LAST_RESORT,
    ),
    Rule(
        (b" failed, ", b" failed in "),
        r"^(?:={1,200} )?[1-9]\d{0,5} failed(?:, \d{1,6} \w{1,12}){0,6} in \d[^=]*",
        says(Finding(Kind.OTHER, "pytest counted failed tests.", LOOK_FURTHER)),
        weight=Weight.LAST_RESORT,
    ),
    Rule(
        (b"with exit code",),
        r"Process completed with exit code (?P<status>[1-9]\d{0,2})",
        _status,
        weight=Weight.LAST_RESORT,
    ),
)
