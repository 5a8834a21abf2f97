"""What test runners and CI say for themselves: wrong values, a time limit, a lost worker, an exit status."""

from __future__ import annotations

import math
import re

from devrun.results.finding import Finding, Kind
from devrun.triage import stacks, text
from devrun.triage.rules import Message, Rule, Weight, says
from devrun.wire.rows import NOT_MODELLED

MISMATCH = "A result does not match its reference"
_NUMBER = r"-?(?:\d{1,3}\.\d{1,20}(?:e-?\d{1,3})?|nan)"
_PCC = rf"(?i:pcc)\b[^\d\n]{{0,24}}?(?P<pcc>{_NUMBER})|^(?P<bare>{_NUMBER})$"
_FIND_THE_OP = "devrun --check-ops names the first ttnn op that is wrong."
_RUN_ALONE = "Run that test alone under devrun --watcher, which tells a hang from a crash or slow work."
_BAD_END = r"Fatal Python|core dumped|exit code [1-9]|\b[1-9]\d{0,5} failed|\bFAILED\b|\+ Timeout \+|received signal"
_LOOK_EARLIER = "The reason is not in this text. Look earlier in the whole log."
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


def _mismatch(message: Message) -> Finding:
    words = message.entry.text
    found = re.search(_PCC, re.sub(rf"(?i)(?:expected|required|threshold)\D{{0,12}}{_NUMBER}", "", words[:1000]))
    pcc = float(found["pcc"] or found["bare"]) if found else None
    if pcc is None:
        meaning = ""
    elif math.isnan(pcc) or pcc == 0:
        meaning = "A PCC of 0 or NaN comes from an output that is constant, has one element, or holds NaN or infinity. "
    elif pcc < 0.3:
        meaning = (
            "The output is all but unrelated to the reference. In one op that points to addressing, layout or "
            "synchronisation rather than precision. "
        )
    elif pcc < 0.95:
        meaning = "The output is partly right: some of its elements may be wrong, or errors have grown over many ops. "
    else:
        meaning = "The output is close: rounding can do that (data format, fidelity), and so can a few wrong elements. "
    said = f"PCC {words}" if found and found["bare"] else text.quote(words)
    caller = message.entry.caller
    return Finding(
        Kind.OTHER, f"{MISMATCH}: {said}", meaning + _FIND_THE_OP, evidence=(caller and f"at {caller}") or None
    )


def _asserted(message: Message) -> Finding | None:
    """`assert_with_pcc` gives only the number."""
    is_number = re.fullmatch(_NUMBER, message.entry.text) and not abs(float(message.entry.text)) > 1
    return (
        _mismatch(message)
        if is_number or re.search(r"\b(?i:pcc|allclose)\b|[AR]TOL|ULP|Equal check", message.entry.text)
        else None
    )


def _timeout(message: Message) -> Finding | None:
    is_banner = message.match[0].startswith("+")
    if is_banner and not any("Stack of " in line for line in message.after[:400]):
        return None if is_bad_end(" ".join(message.before[-3:])) else _timed_out("", None)
    if is_banner:
        is_main = any("Stack of MainThread" in line for line in message.after)
        return _timed_out(stacks.where(message.after) if is_main else "", None)
    caller = message.entry.caller
    return _timed_out(caller and f"at {caller}", message.quoted)


def _timed_out(place: str, quoted: str | None) -> Finding:
    return Finding(
        Kind.OTHER,
        "A test ran into its time limit. The log does not show whether the device hung or the work was slow.",
        _RUN_ALONE,
        evidence=", ".join(filter(None, [quoted, place])) or None,
    )


def _lost_worker(message: Message) -> Finding:
    lines = " ".join([message.match.string, *message.after])
    test = re.search(r"(?:crashed while running '|FAILED )([^\s']{1,900})", lines)
    return Finding(
        Kind.OTHER,
        "A pytest worker died during a test: it crashed, or was killed at a time limit or for lack of memory.",
        _RUN_ALONE,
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
    if message.entry.exception or not (test := message.match["test"] or message.entry.test):
        return None
    return Finding(Kind.OTHER, "A test failed.", _LOOK_EARLIER, case=test)


def _status(message: Message) -> Finding:
    status = int(message.match["status"])
    meaning = f": {_STATUSES[status]}" if status in _STATUSES else ""
    return Finding(Kind.OTHER, f"A step ended with status {status}{meaning}.", _LOOK_EARLIER)


def _not_modelled(message: Message) -> Finding:
    return Finding(Kind.OTHER, text.quote(message.match["words"]), "Run on real ttnn with `devrun --target sim`.")


RULES = (
    Rule((NOT_MODELLED.encode(),), rf"^(?P<words>\S{{1,400}}:\d+: {NOT_MODELLED} .*?)\. Run on real", _not_modelled),
    Rule(
        (
            b"PCC check failed",
            b"PCC comparison failed",
            b"Tensor-likes are not",
            b"Allclose check failed",
            b"Allclose comparison failed",
            b"Data mismatch",
        ),
        r"(?:PCC|Allclose) (?:check|comparison) failed|Tensor-likes are not (?:close|equal)|Data mismatch ->",
        lambda message: _mismatch(message) if message.entry.exception or not message.entry.logger else None,
    ),
    Rule((b"AssertionError",), r"^AssertionError: ", _asserted),
    Rule(
        (b"+ Timeout +", b"Failed: Timeout", b"seems to have hung"),
        r"\+{3} Timeout \+{3}|Failed: Timeout.*|This test seems to have hung.*",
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
        says(Finding(Kind.OTHER, "pytest counted failed tests.", _LOOK_EARLIER)),
        weight=Weight.LAST_RESORT,
    ),
    Rule(
        (b"with exit code",),
        r"Process completed with exit code (?P<status>[1-9]\d{0,2})",
        _status,
        weight=Weight.LAST_RESORT,
    ),
)
