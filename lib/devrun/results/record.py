"""The content of run.json."""

from __future__ import annotations

from enum import Enum
from typing import Any, TypedDict

SCHEMA = 1


class Verdict(str, Enum):
    RUNNING = "running"
    PASS = "pass"
    FAIL = "fail"
    CRASH = "crash"
    FAULT = "fault"
    HANG = "hang"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"
    UNAVAILABLE = "unavailable"


class CardState(str, Enum):
    HEALTHY = "healthy"
    DIRTY = "dirty"
    """In use, or left in an unknown state: the next run recovers it first."""
    QUARANTINED = "quarantined"


class CardRecord(TypedDict):
    address: str
    number: int | None
    board: str | None
    clock_mhz: int | None
    firmware: str | None
    state: str
    """A CardState: how the run left the card."""


class RunRecord(TypedDict, total=False):
    """Readers use `.get`: a run that was killed has only the keys known at its start."""

    schema: int
    id: str
    command: list[str]
    cwd: str
    reproduce: str
    """A shell line that repeats the run, narrowed to the case that went wrong where there is one."""
    target: str
    watcher: bool
    started: str
    """ISO 8601, in UTC."""
    host: str
    load: list[float]
    commit: str | None
    versions: dict[str, str]
    env: dict[str, str]
    cards: list[CardRecord]

    verdict: str
    """A Verdict."""
    reason: str
    """The verdict's first cause, in one line."""
    exit_code: int | None
    """devrun's own exit status."""
    duration_s: float | None
    """From the command's start to the end of its tree. Waits for cards and their recovery do not count."""
    decided_s: float
    """From the command's start to the verdict."""
    findings: list[dict[str, Any]]
    reset_advised: bool
    recovery: list[str]
    """What was done to the cards, in order."""
    probe: str | None
    seed: int | None
    planned: list[str]
    """Every case that the probe meant to run."""
    case: str | None
    """The case or pytest test that was running at the end."""
    first_failed_case: str
    step: str | None
    python_line: str | None
    survivors: list[str]
    """Processes that outlived KILL."""
