"""How a console message is recognised, and what it tells the supervisor."""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from devrun.triage.findings import Finding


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


class Rule(NamedTuple):
    anchors: tuple[bytes, ...]
    """A line is looked at only if it holds one of these. They must be rare in healthy output."""
    pattern: str
    read: Callable[[re.Match[str]], Finding] | None
    sign: SignKind | None = None
    follow: Callable[[Finding, str], Finding] | None = None
    """Adds what one of the next lines says to the finding."""
    follow_lines: int = 24
    quotes: bool = True
    """Whether the message is kept as evidence. Not where the explanation repeats it."""


def says(finding: Finding) -> Callable[[re.Match[str]], Finding]:
    """The reader for a message that always means the same, apart from the device."""

    def read(match: re.Match[str]) -> Finding:
        device = re.search(r"\bDevice (\d{1,4})\b", match.string)
        return finding._replace(device=int(device[1]) if device else None)

    return read
