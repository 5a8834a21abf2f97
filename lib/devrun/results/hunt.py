"""hunt.json, what a hunt found; and the finds that later hunts of the same probe try first."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devrun.results import schema
from devrun.wire import rows
from devrun.wire.files import replace_text

FILE = "hunt.json"
SCHEMA = 1
_MOST_FINDS = 100

Params = dict[str, Any]


@dataclass(frozen=True)
class HuntPlot:
    """Over the two parameters that matter most. A mark is a share of each axis."""

    names: tuple[str, str]
    ends: tuple[tuple[str, str], tuple[str, str]]
    """For each axis, its first and its last value."""
    passes: list[tuple[float, float]]
    failures: list[tuple[float, float]]
    smallest: tuple[float, float]


@dataclass(frozen=True)
class HuntFailure:
    status: str
    signature: str
    smallest: Params
    before: list[Params]
    """The cases that it needs before it, in the same process."""
    rule: str
    runs: int
    """How many the rule rests on."""
    failing_runs: int
    rate: float | None
    """How often the smallest case fails, if not always."""
    nearest_pass: Params | None
    case: str
    reason: str
    reproduce: str
    run: str
    """The folder with its evidence, inside the hunt's."""
    plot: HuntPlot | None = None


@dataclass(frozen=True)
class HuntResult:
    probe: str
    tried: int = 0
    refused: int = 0
    resets: int = 0
    failures: list[HuntFailure] = field(default_factory=list)
    refusals: dict[str, int] = field(default_factory=dict)
    """The commonest reasons."""
    troubles: list[str] = field(default_factory=list)
    """Failures outside any case."""
    stopped: str | None = None
    """Why it ended before it was done."""


def write_hunt(folder: Path, result: HuntResult) -> None:
    replace_text(folder / FILE, rows.dumps({"schema": SCHEMA, **vars(result)}) + "\n")


def read_hunt(file: Path) -> HuntResult:
    return schema.salvage(HuntResult, schema.load(file, SCHEMA))


def read_finds(file: Path) -> list[list[Params]]:
    """Each is a sequence of cases, mostly of one."""
    return schema.build(list[list[Params]], schema.load(file, SCHEMA).get("finds"), file) if file.exists() else []


def add_finds(file: Path, new: list[list[Params]]) -> None:
    finds = [*new, *(find for find in read_finds(file) if find not in new)]
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_text(file, rows.dumps({"schema": SCHEMA, "finds": finds[:_MOST_FINDS]}, indent=1) + "\n")
