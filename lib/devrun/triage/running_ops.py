"""tt-triage's table of the operations that were running, which people often paste without its call stacks."""

from __future__ import annotations

import csv
import re

from devrun.results.finding import Finding, Kind
from devrun.triage import text
from devrun.triage.rules import Message, Rule
from devrun.triage.tt_tables import BAR

_MAX_OPS = 4


def _cells(line: str) -> list[str]:
    cells = re.split(BAR, line)[1:] if re.match(BAR, line) else next(csv.reader([line]), [])
    return [cell.strip() for cell in cells]


def _describe(row: dict[str, str]) -> str:
    name, before = (row.get(column, "").replace("N/A", "") for column in ("Op Name", "Prev Op Name"))
    devices = row.get("Devices", "")
    details = [f"id {row['Op Id']}", devices and f"devices {devices}", before and f"after {before}"]
    return f"{name or 'an op'} ({', '.join(filter(None, details))})"


def _running(message: Message) -> Finding | None:
    columns, rows = _cells(message.entry.text), []
    for line in message.after:
        if line.endswith(".py:"):
            break
        row = dict(zip(columns, _cells(line), strict=False))
        rows += [row] * bool(re.fullmatch(r"[0-9]{1,12}", row.get("Op Id", "")))
    if not rows:
        return None
    rows.sort(key=lambda row: int(row["Op Id"]))
    return Finding(
        Kind.OTHER,
        text.quote(f"tt-triage found these operations running: {'; '.join(map(_describe, rows[:_MAX_OPS]))}."),
        "If the run hung, start from the one with the lowest id, since later ones may only wait for it. "
        "dump_callstacks.py shows where its kernels are.",
    )


RULES = (Rule((b"Op Params",), r"\bOp Id\W{1,40}Op Name\W{1,200}Op Params", _running, lines_after=400),)
