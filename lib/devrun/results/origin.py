"""Where a set of rows came from, and its place among the others."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from datetime import datetime, timezone

from devrun.results.record import Run, Verdict


@dataclass(frozen=True)
class Origin:
    """A bare file of rows has only a name."""

    name: str = ""
    """The run's id, else the file's name."""
    started: str | None = None
    commit: str | None = None
    target: str | None = None
    """Like `board` and `watcher`, it applies to the rows that do not give their own."""
    board: str | None = None
    watcher: bool = False
    verdict: str | None = None
    reason: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    sorts_as: str | None = None
    """Stands in for `started` where a wrong clock, its own or an earlier night's, would put it out of order."""
    target_variant: str | None = None

    @classmethod
    def of_run(cls, run: Run) -> Origin:
        firmware = "+".join(sorted({card.firmware for card in run.cards if card.firmware}))
        return cls(
            name=run.id,
            started=run.started,
            commit=run.commit,
            target=run.target or None,
            board=run.board,
            watcher=run.watcher,
            verdict=(run.verdict_before_gate or run.verdict).value,
            reason=run.reason or None,
            versions=run.versions | ({"firmware": firmware} if firmware else {}),
            sorts_as=run.sorts_as,
            target_variant=run.target_variant,
        )

    @property
    def ended_badly(self) -> bool:
        return self.verdict not in (None, Verdict.PASS)

    @property
    def identity(self) -> tuple[str, str | None]:
        return self.name, self.started

    @property
    def start_s(self) -> float:
        """By its own clock, in seconds since 1970."""
        return _timestamp(self.started)

    @property
    def position_s(self) -> float:
        return _timestamp(self.sorts_as or self.started)

    @property
    def order(self) -> tuple[float, list[str | int]]:
        """Sorts by starting time. Nights without one come first, by name, with night9 before night10."""
        parts = re.split(r"([0-9]{1,50})", re.sub(r"\.jsonl?$", "", self.name.lower()))
        return self.position_s, [int(part) if index % 2 else part for index, part in enumerate(parts)]


def just_after(position_s: float) -> str:
    """A value for `Origin.sorts_as`."""
    return datetime.fromtimestamp(position_s + 1, timezone.utc).isoformat()


def _timestamp(started: str | None) -> float:
    try:
        moment = datetime.fromisoformat((started or "").replace("Z", "+00:00"))
    except ValueError:
        return -math.inf
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
