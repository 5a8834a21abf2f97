"""A finding: one thing that went wrong, where, and what to do next."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


class Kind(str, Enum):
    HANG = "hang"
    ASSERT = "assert"
    NOC = "noc"
    STACK_OVERFLOW = "stack_overflow"
    SIMULATOR = "simulator"
    DISPATCH_TIMEOUT = "dispatch_timeout"
    L1_OVERFLOW = "l1_overflow"
    DRAM_OVERFLOW = "dram_overflow"
    TRACE = "trace"
    COMPILE = "compile"
    DEVICE_INIT = "device_init"
    CONTENTION = "contention"
    WRONG_OP = "wrong_op"
    OTHER = "other"


FAULTS = frozenset({Kind.ASSERT, Kind.NOC, Kind.STACK_OVERFLOW})
"""What the watcher catches in a kernel. These are wrong even in a run that exits 0."""


class Place(NamedTuple):
    """A core, in logical coordinates."""

    device: int | None
    x: int
    y: int


class SourceLine(NamedTuple):
    """Its text is not here, since a run's record may be more readable than the source was."""

    file: str
    number: int
    kept: str | None = None
    """The file's copy, as a path in the run folder."""


@dataclass(frozen=True)
class Finding:
    """A field is None where the text does not say."""

    kind: Kind = Kind.OTHER
    explanation: str = ""
    next_step: str = ""
    reset: bool = False
    """Whether the card needs a reset before its next use."""
    device: int | None = None
    core: tuple[int, int] | None = None
    """Always logical. Coordinates of another system appear in the explanation only."""
    core_type: str | None = None
    """`worker`, `ethernet` or `dram`: each has a logical grid of its own."""
    risc: str | None = None
    waypoint: str | None = None
    kernel: str | None = None
    cores: tuple[Place, ...] = ()
    """Every core in this state, on all devices, `core` included."""
    grid: tuple[int, int] | None = None
    """Columns and rows of worker cores."""
    evidence: str | None = None
    """The words of the log that the finding rests on."""
    op: str | None = None
    """The ttnn op that was wrong, or that was running. The fields below are about its call."""
    arguments: str | None = None
    python_line: str | None = None
    callers: tuple[str, ...] = ()
    """The lines that led to it, innermost first."""
    case: str | None = None
    repro: str | None = None
    """The script in the run folder that makes this call alone."""
    kernels: tuple[str, ...] = ()
    """Of a hang: every kernel of the program."""
    explains: tuple[Place, ...] = ()
    """Only of a hang that was traced to its cause: the cores that it holds up, its own included."""
    lines: tuple[SourceLine, ...] = ()
    """Those that the explanation names."""
