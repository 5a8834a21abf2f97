"""Errors that no other rule knows. They are reported in their own words."""

from __future__ import annotations

import re

from devrun.triage import text
from devrun.triage.findings import Finding, Kind
from devrun.triage.rules import Rule

UNREAD = Finding(Kind.OTHER, "The command raised an error whose message is cut off.")
"""Stands for an error until the line with its message comes. Having no next step marks it as unfinished."""


def _runtime_error(message: str) -> Finding:
    return Finding(
        Kind.OTHER,
        f"The runtime raised an error: {text.quote(message)}",
        "Check the call's arguments against the message. If the script expects and catches the error, ignore it.",
    )


def _thrown(match: re.Match[str]) -> Finding:
    """The message comes two lines later, unless the newlines were escaped."""
    message = re.search(r"\\ninfo:\\n(.{1,1000}?)(?:\\n|$)", match[0])
    return _runtime_error(message[1]) if message else UNREAD


def _after_info(finding: Finding, line: str) -> Finding:
    """Whatever stands before `info:` is a prefix, and the message on the next line has one as long."""
    if finding.explanation != UNREAD.explanation:
        return finding
    if line.rstrip().endswith("info:"):
        return finding._replace(evidence=line)
    if finding.evidence and finding.evidence.rstrip().endswith("info:"):
        return _runtime_error(line[finding.evidence.rindex("info:") :])
    return finding


def _python_error(finding: Finding, line: str) -> Finding:
    # Source lines of a traceback are indented by four spaces; the exception is not.
    error = re.search(
        r"(?:^|(?<=\S ))(?<!raise )(?:\w{1,60}\.){0,8}(?:[A-Z]\w{0,60})?(?:Error|Exception)(?:: .*|$)", line
    )
    if finding.explanation != UNREAD.explanation or not error:
        return finding
    return Finding(Kind.OTHER, f"Python raised {text.quote(error[0])}", "Read the traceback in the output.")


RULES = (
    Rule(
        (b"TT_THROW: ", b"TT_FATAL: "),
        r"TT_(?:THROW|FATAL): (.+)",
        lambda match: _runtime_error(match[1]),
        quotes=False,
    ),
    Rule(
        (b"TT_THROW @", b"TT_FATAL @", b"TT_ASSERT @"),
        r"TT_[A-Z]{5,6} @ .*",
        _thrown,
        follow=_after_info,
        follow_lines=4,
        quotes=False,
    ),
    Rule(
        (b"Traceback (most recent",),
        r"Traceback \(most recent call last\):",
        lambda _: UNREAD,
        follow=_python_error,
        follow_lines=400,
        quotes=False,
    ),
)
