"""What a run under --check-ops stores about its ops: counts in run.json, and a line for each op in ops.jsonl."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from devrun.results import schema
from devrun.wire.ops import OpAnswer


@dataclass
class OpCounts:
    judged: int = 0
    not_judged: dict[str, int] = field(default_factory=dict)


@dataclass
class OpDetails:
    wrong: int = 0
    by_golden_function: dict[str, int] = field(default_factory=dict)
    """Those of the judged that had only the looser test."""
    why_not_judged: dict[str, str] = field(default_factory=dict)
    """For each op, the first reason."""


@dataclass(frozen=True)
class OpRecord:
    number: int
    """From 1, in the order in which the ops ended."""
    op: str
    answer: OpAnswer
    python_line: str | None = None
    share: float | None = None
    """Its error as a share of its bound. None if it has no finite one."""
    relative_error: float | None = None
    by_golden_function: bool = False
    reason: str | None = None
    """What is wrong, or why it was not judged."""


def read_ops(path: Path) -> Iterator[OpRecord]:
    with contextlib.suppress(OSError):
        yield from schema.build_lines(OpRecord, path)
