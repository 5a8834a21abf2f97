"""`<history>/suite/`: a page for each finished night, with what the gate's history does not hold.

Pages tell new problems from lasting ones, and give the durations that shards are balanced by. None is a baseline.
"""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.results.night import Problem, Shard, problem_from_json, to_json
from devrun.results.origin import Origin
from devrun.results.schema import salvage
from devrun.suite.journal import Cases
from devrun.wire import rows
from devrun.wire.files import replace_text

FOLDER = "suite"
SCHEMA = 1
_KEPT_S = 90 * 86400


class Page(NamedTuple):
    origin: Origin
    ended: float
    """Seconds since 1970."""
    shard: Shard
    label: str | None
    basis: str | None
    seconds: Mapping[str, Mapping[str, float]]
    passed: Cases
    problems: Sequence[Problem]
    last_green: Origin | None
    """This night or an earlier one."""

    @property
    def began(self) -> float:
        return self.origin.order[0]


class Logbook(NamedTuple):
    pages: list[Page]
    """Newest first."""
    unreadable: list[str]


def read_logbook(history: Path, target: str, own_id: str) -> Logbook:
    pages, unreadable = [], []
    for path in sorted((history / FOLDER).glob("[!.]*.json"), reverse=True):
        try:
            page = _page(path)
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            unreadable.append(f"{path} cannot be read, so the night that it describes is left out: {error}")
            continue
        if page.origin.target == target and page.origin.name != own_id:
            pages.append(page)
    return Logbook(pages, unreadable)


def add_page(history: Path, page: Page, earlier: Sequence[Page]) -> None:
    folder = history / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    text = rows.dumps({"schema": SCHEMA, **to_json(page)}) + "\n"
    replace_text(folder / f"{page.origin.name}.json", text, durable=True)
    for old in earlier:
        if old.ended < time.time() - _KEPT_S:
            with contextlib.suppress(OSError):
                (folder / f"{Path(old.origin.name).name}.json").unlink()


def _page(path: Path) -> Page:
    fields = json.loads(path.read_bytes())
    if (schema := fields.pop("schema")) > SCHEMA:
        raise ValueError(f"schema {schema} is newer than this devrun reads ({SCHEMA}); upgrade devrun")
    page = Page(**fields)
    return page._replace(
        origin=salvage(Origin, fields["origin"]),
        ended=float(page.ended),
        shard=Shard(**fields["shard"]),
        seconds={probe: {case: float(s) for case, s in cases.items()} for probe, cases in page.seconds.items()},
        problems=list(map(problem_from_json, fields["problems"])),
        last_green=fields["last_green"] and salvage(Origin, fields["last_green"]),
    )
