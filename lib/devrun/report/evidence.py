"""What a night's folder holds about one problem. The folder may come from anywhere, so nothing outside it is read."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from devrun.errors import UserError
from devrun.report.markup import clipped
from devrun.report.run import reproduction
from devrun.results.folder import OUTPUT, RECORD, read_record
from devrun.results.night import CaseResult, Problem
from devrun.results.record import RunRecord
from devrun.settings import Settings
from devrun.triage.findings import Finding, rank
from devrun.wire.rows import Status

_OUTPUT_BYTES = 65536
_OUTPUT_LINES = 25
_MOST_FINDINGS = 5
_ITEM_TYPES = {"command": str, "planned": str, "recovery": str, "findings": dict, "cards": dict}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(_ITEM_TYPES, list),
    **dict.fromkeys(("versions", "env"), dict),
    **dict.fromkeys(("reproduce", "target", "host", "probe", "case"), str),
    "duration_s": (int, float),
}
_WATCHER_PULSE = "Watcher checking device"
"""Printed all through a hang, where it would push out the last real words."""


class Evidence(NamedTuple):
    reason: str = ""
    """In full, where the problem's message has only the first line."""
    findings: Sequence[Finding] = ()
    run: Path | None = None
    record: RunRecord = RunRecord()
    reproduce: str | None = None
    output: str = ""
    """The end of it."""
    error_map: Path | None = None


def inside(folder: Path, *relative: object) -> Path | None:
    """The file, unless it is missing or a path or a link leads out of the folder."""
    with contextlib.suppress(OSError, ValueError, RuntimeError):
        path = folder.joinpath(*map(str, relative)).resolve()
        if path.is_relative_to(folder.resolve()) and path.is_file():
            return path
    return None


def sound_record(run: Path) -> RunRecord:
    """run.json, less any value of the wrong type: a wreck is still worth a report."""
    record: dict[str, Any] = dict(read_record(run))
    for key, kind in _TYPES.items():
        if not isinstance(record.get(key), kind):
            record.pop(key, None)
    for key, kind in _ITEM_TYPES.items():
        record[key] = [item for item in record.get(key, []) if isinstance(item, kind)]
    return cast("RunRecord", record)


def gather(folder: Path, problem: Problem, case: CaseResult | None) -> Evidence:
    failed = case if case and case.status is not Status.PASS and not problem.metric else None
    attempts = [attempt for attempt in (failed.with_watcher, failed.attempt) if attempt] if failed else []
    findings = rank(Finding.from_json(finding) for attempt in attempts for finding in attempt.findings)
    evidence = Evidence(failed.reason if failed else "", findings[:_MOST_FINDINGS])
    if failed and isinstance(artifacts := failed.row.get("artifacts"), dict):
        evidence = evidence._replace(error_map=inside(folder, artifacts.get("error_map")))
    # The run with the watcher knows more, if it hung again.
    runs = [attempt.run for attempt in attempts if attempt.status is not Status.PASS]
    run = next(filter(None, (*runs, problem.run, case and case.attempt and case.attempt.run)), None)
    if run is None or (path := inside(folder, run, RECORD)) is None:
        return evidence
    try:
        record = sound_record(path.parent)
    except UserError:
        return evidence
    # The end of a probe's output is about its last case, and a failed check speaks for itself.
    ended_it = problem.kind == "probe" or (failed and not (failed.status is Status.FAIL and "checks" in failed.row))
    return evidence._replace(
        run=Path(os.path.normpath(folder / run)),
        record=record,
        findings=evidence.findings or ([] if case else _findings_of(record)),
        reproduce=_reproduce(record, problem.case),
        output=output_tail(path.parent) if ended_it else "",
    )


def output_tail(run: Path) -> str:
    if (path := inside(run, OUTPUT)) is None:
        return ""
    with contextlib.suppress(OSError), path.open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _OUTPUT_BYTES))
        lines = log.read().decode(errors="replace").strip().splitlines()
        lines = [line for line in lines if _WATCHER_PULSE not in line]
        return "\n".join(clipped(line, 300) for line in lines[-_OUTPUT_LINES:])
    return ""


def _findings_of(record: RunRecord) -> list[Finding]:
    return [Finding.from_json(finding) for finding in record.get("findings", [])[:_MOST_FINDINGS]]


def _reproduce(record: RunRecord, case: str | None) -> str | None:
    """The stored line names the run's last or first bad case, and many cases may share a run."""
    stored = record.get("reproduce")
    # A command that runs a probe has its cases under that probe's name.
    own = next((name for name in (case, case and case.partition("/")[2]) if name in record.get("planned", [])), None)
    if not stored or not own:
        return stored
    narrowed = cast("RunRecord", {"target": "card", "verdict": "fail", "seed": 0, **record, "case": own})
    return f"{stored.partition(' -- ')[0]} -- {reproduction(narrowed, Settings()).partition(' -- ')[2]}"
