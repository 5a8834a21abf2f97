"""One look at the cores of a program that has hung. The built-in simulator and tt-triage both give it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


@dataclass(frozen=True)
class Frame:
    function: str
    file: str
    line: int


class Need(str, Enum):
    TILES = "tiles"
    ROOM = "room"
    SEMAPHORE = "semaphore"
    """Any word of L1 that a kernel polls."""


@dataclass(frozen=True)
class Wait:
    """A field is None where it is not known."""

    need: Need
    index: int | None = None
    """The number of the circular buffer, or the address of the semaphore."""
    amount: int | None = None
    at_least: bool = True


@dataclass(frozen=True)
class Supply:
    """A kernel meets a need of others: it pushes tiles, makes room by popping them, or signals a semaphore."""

    need: Need
    index: int | None = None
    stack: tuple[Frame, ...] = ()
    times: int = 0
    """How often it was seen to. With 0, only its source says that it may."""
    to: tuple[int, int] | None = None
    """The core that it signalled."""
    unread: bool = False
    """No kernel there has read the semaphore since."""


@dataclass(frozen=True)
class ProcessorState:
    risc: str
    kernel: str | None = None
    finished: bool = False
    stack: tuple[Frame, ...] = ()
    """Innermost first."""
    wait: Wait | None = None
    supplies: tuple[Supply, ...] = ()


@dataclass(frozen=True)
class Buffer:
    """A circular buffer. Its counters wrap at 16 bits."""

    index: int
    pages: int
    pushed: int
    popped: int

    def has(self, need: Need) -> int:
        tiles = (self.pushed - self.popped) % (1 << 16)
        return tiles if need is Need.TILES else self.pages - tiles


@dataclass(frozen=True)
class Semaphore:
    address: int
    value: int
    id: int | None = None
    """Only those that the program created have one."""


@dataclass(frozen=True)
class CoreState:
    device: int | None
    x: int
    y: int
    processors: tuple[ProcessorState, ...]
    """Those that have a kernel."""
    buffers: tuple[Buffer, ...] | None = None
    semaphores: tuple[Semaphore, ...] = ()
    type: str = "worker"
