"""How a console message is recognised, and what it tells the supervisor."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from devrun.results.finding import Finding, Kind
from devrun.triage import text

if TYPE_CHECKING:
    from devrun.triage.wrappers import Entry


class SignKind(Enum):
    WATCHER_LOG = "watcher_log"
    """The watcher announced its log. The detail is the path as printed, perhaps relative."""
    FAULT = "fault"
    """The watcher saw a fault and let the device run on: a stack overflow."""
    DEVICE_STOPPED = "device_stopped"
    """The watcher saw a fault and stopped the device. The process is about to abort."""
    DISPATCH_TIMEOUT = "dispatch_timeout"
    LOCK_WAIT = "lock_wait"
    """The driver waits for a lock. It prints nothing when it gets it."""
    PAUSE = "pause"
    """A kernel called PAUSE(), and the watcher waits for a line on stdin."""


class Sign(NamedTuple):
    """What the supervisor must know at once."""

    kind: SignKind
    detail: str
    """The log's path, or else the message."""


class Weight(Enum):
    CAUSE = "cause"
    """A finding, unless it was logged as a mere warning and the program went on."""
    SURVIVABLE = "survivable"
    """Healthy runs log it too, even as an error. It counts if it was raised, or if the program did not go on."""
    HAZARD = "hazard"
    """A warning that may explain wrong values. By itself it counts only as a log's last word."""
    DEATH = "death"
    """A process died, with no word of why. It counts unless a cause came before it."""
    SYMPTOM = "symptom"
    """A stack or a loose complaint. It counts only in a log with no cause."""
    LAST_RESORT = "last_resort"
    """It says only that something failed, and counts where nothing else does."""


class Message(NamedTuple):
    match: re.Match[str]
    entry: Entry
    before: list[str]
    after: list[str]
    """The messages that came next, as many as the rule asks for."""

    @property
    def quoted(self) -> str:
        return text.quote(self.match[0])


class Rule(NamedTuple):
    anchors: tuple[bytes, ...]
    """A message is looked at only if it holds one of these. They must be rare in healthy output."""
    pattern: str
    read: Callable[[Message], Finding | None]
    sign: SignKind | None = None
    lines_after: int = 0
    sign_needs: str = ""
    """A pattern that the line must hold too for the sign, where `pattern` alone could be part of any sentence."""
    weight: Weight = Weight.CAUSE

    def match(self, line: str) -> re.Match[str] | None:
        match = re.search(self.pattern, line)
        return None if match is None or _is_only_mentioned(match) else match


def _is_only_mentioned(match: re.Match[str]) -> bool:
    """Tracebacks, compilers and grep show code that holds a message as a string, and pytest a test's name."""
    before = match.string[: match.start()][-200:]
    if re.search(r"[Ee]xpected .{0,100}to (?:contain|match)\b", before):
        return True  # a test of the message says that it did not come
    before = before[-80:]
    if not before.endswith(('"', "'", "`", "[")):
        return False
    # Reports quote real messages too: as an exception's repr, a JSON row's error or a JUnit attribute.
    return "raise " in before or not before.endswith(("Error('", '"error": "', '"message": "', 'message="'))


def says(finding: Finding) -> Callable[[Message], Finding]:
    """The reader for a message that always means the same, apart from the device."""

    def read(message: Message) -> Finding:
        device = re.search(r"\bDevice (\d{1,4})\b", message.match.string)
        # Where the wrapping is known, all that it held is the message. A bare line may start with anything.
        evidence = text.quote(message.entry.text) if message.entry.level else message.quoted
        return replace(finding, device=int(device[1]) if device else None, evidence=evidence)

    return read


def family(
    kind: Kind, explanation: str, advice: str, formats: str, *, reset: bool = False, weight: Weight = Weight.CAUSE
) -> Rule:
    """A rule for messages that mean the same. They are given one a line, with `{}` where a value is filled in."""
    pieces = [line.strip().split("{}") for line in formats.strip().splitlines()]
    anchors = tuple(max(each, key=len).encode() for each in pieces)
    # A value never starts with a brace, so that a format string in source code is no match.
    pattern = "|".join("[^{].{0,160}?".join(map(_literal, each)) for each in pieces)
    return Rule(anchors, f"(?:{pattern}).*", says(Finding(kind, explanation, advice, reset)), weight=weight)


def _literal(words: str) -> str:
    return words.translate(_SPECIAL)


_SPECIAL = {ord(character): f"\\{character}" for character in r".^$*+?()[]|\\"}
