"""`<history>/suite/`: a summary of each finished night, with what the gate's history does not hold.

They tell new problems from lasting ones, and give the durations that shards are balanced by. None is a baseline.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from devrun.errors import UserError
from devrun.night.model import Cases, Problem, Shard
from devrun.results import schema
from devrun.results.origin import Origin
from devrun.wire import rows
from devrun.wire.files import replace_text

FOLDER = "suite"
SCHEMA = 1
_KEPT_S = 90 * 86400


@dataclass(frozen=True)
class NightSummary:
    origin: Origin
    ended: float
    """Seconds since 1970, on the scale of `origin.position_s`."""
    shard: Shard
    label: str | None
    basis: str | None
    seconds: dict[str, dict[str, float]]
    passed: Cases
    problems: list[Problem]
    last_green: Origin | None
    """This night or an earlier one."""


class PastNights(NamedTuple):
    summaries: list[NightSummary]
    """Newest first."""
    unreadable: list[str]


def read_past(history: Path, target: str, own_id: str | None = None) -> PastNights:
    summaries, unreadable = [], []
    for path in (history / FOLDER).glob("[!.]*.json"):
        try:
            summary = schema.build(NightSummary, schema.load(path, SCHEMA), path)
        except UserError as error:
            unreadable.append(f"{error}; the night that it describes is left out")
            continue
        if summary.origin.target == target and summary.origin.name != own_id:
            summaries.append(summary)
    return PastNights(sorted(summaries, key=lambda summary: summary.origin.order, reverse=True), sorted(unreadable))


def add_summary(history: Path, summary: NightSummary, earlier: Sequence[NightSummary]) -> None:
    folder = history / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    text = rows.dumps({"schema": SCHEMA, **vars(summary)}) + "\n"
    replace_text(folder / f"{summary.origin.name}.json", text, durable=True)
    # By the night before as well, so that one night under a clock that ran ahead deletes nothing.
    now = min([time.time(), *(each.origin.start_s for each in earlier[:1])])
    for old in earlier:
        if old.ended < now - _KEPT_S:
            with contextlib.suppress(OSError):
                (folder / f"{Path(old.origin.name).name}.json").unlink()
