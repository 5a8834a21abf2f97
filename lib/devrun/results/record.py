"""The content of run.json."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any

from devrun.results.finding import Finding
from devrun.results.ops import OpCounts, OpDetails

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


class CardNeed(IntEnum):
    """What a card needs before its next use, from least to most."""

    NOTHING = 0
    CHECK = 1
    RESET = 2
    QUARANTINE = 3

    @property
    def state(self) -> CardState:
        states = {CardNeed.NOTHING: CardState.HEALTHY, CardNeed.QUARANTINE: CardState.QUARANTINED}
        return states.get(self, CardState.DIRTY)


@dataclass(frozen=True)
class CardRecord:
    address: str = ""
    number: int | None = None
    board: str | None = None
    clock_mhz: int | None = None
    firmware: str | None = None
    state: CardState = CardState.DIRTY
    """How the run left the card."""


@dataclass(frozen=True)
class PytestCall:
    """A command that is pytest itself, taken apart."""

    command: list[str]
    """Without the paths of its tests."""
    root: str
    """The folder that node ids count from."""


@dataclass(frozen=True)
class Start:
    """One of the runs that --keep-going made of a command."""

    folder: str
    failed: list[str]
    """Its cases that did not pass."""


@dataclass
class Run:
    """A run that was killed has only what was known at its start, so every field has a default."""

    id: str = ""
    command: list[str] = field(default_factory=list)
    cwd: str = ""
    target: str = ""
    target_board: str | None = None
    """What --board made dry or emu stand in for."""
    target_variant: str | None = None
    """Set for the user's simulator, and for dry with a real compiler."""
    watcher: bool = False
    started: str | None = None
    """ISO 8601, in UTC."""
    host: str = ""
    load: list[float] = field(default_factory=list)
    commit: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    user_env: dict[str, str] = field(default_factory=dict)
    """The part of `env` that was set before devrun started."""
    options: dict[str, str] | None = None
    """The settings that were not at their default, by flag. None in a run that is older than this key."""
    cards: list[CardRecord] = field(default_factory=list)

    verdict: Verdict = Verdict.RUNNING
    reason: str = ""
    """The verdict's first cause, in one line."""
    verdict_before_gate: Verdict | None = None
    """`pass` if only its rows made it fail. The gate judges rows for itself, and may be asked about some of them."""
    exit_code: int | None = None
    """devrun's own exit status."""
    duration_s: float | None = None
    """From the command's start to the end of its tree. Waits for cards and their recovery do not count."""
    decided_s: float | None = None
    """From the command's start to the verdict."""
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reset_advised: bool = False
    recovery: list[str] = field(default_factory=list)
    """What was done to the cards, in order."""
    survivors: list[str] = field(default_factory=list)
    """Processes that outlived KILL."""
    reproduce: str | None = None
    """A shell line for people. devrun itself works from the fields that it was made of."""

    probe: str | None = None
    seed: int | None = None
    planned: list[str] = field(default_factory=list)
    """Every case that the probe meant to run, in order."""
    case: str | None = None
    """The case or pytest test that was running at the end."""
    first_failed_case: str | None = None
    step: str | None = None
    python_line: str | None = None
    pytest: PytestCall | None = None
    starts: list[Start] = field(default_factory=list)
    """Only if there were several."""
    ops: OpCounts | None = None
    """With `op_details`, only under --check-ops."""
    op_details: OpDetails | None = None

    elsewhere: dict[str, list[str] | None] = field(default_factory=dict)
    """Of a night: by entry, the cases left to other shards. None is all of them."""
    sorts_as: str | None = None
    """Of a night: see `Origin.sorts_as`."""

    @property
    def board(self) -> str | None:
        return "+".join(sorted({card.board for card in self.cards if card.board})) or self.target_board

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | {
            key: value for key, value in vars(self).items() if value or key not in _ONLY_IF_SET
        }


_ONLY_IF_SET = (
    *("verdict_before_gate", "notes", "survivors", "probe", "first_failed_case", "elsewhere", "sorts_as"),
    *("target_board", "target_variant", "ops", "op_details", "pytest", "starts"),
)
