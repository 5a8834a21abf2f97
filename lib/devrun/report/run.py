"""The few lines at the end of a run."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from devrun import terminal
from devrun.report.ops import op_lines, ops_left_out
from devrun.results.record import Run, Verdict
from devrun.targets import NOT_HARDWARE

_MOST_FINDINGS = 3


def summary(run: Run, folder: Path | None) -> str:
    """`folder` is None if it could not be written."""
    verdict, seconds = run.verdict, run.duration_s
    took = "" if seconds is None else f" after {seconds:.1f} s"
    place = NOT_HARDWARE.get(run.target)
    where = f" on {place}; nothing ran on hardware" if place else ""
    if verdict is Verdict.PASS and (left_out := ops_left_out(run)):
        where += f"; {left_out}"
    kept = _shortest(folder, run.cwd) if folder else "not written whole"
    if verdict is Verdict.PASS and not (run.findings or run.recovery or run.survivors):
        said = [*(f"ops: {text}" for text in op_lines(run)), *(f"note: {note}" for note in run.notes)]
        return "\n".join([*said, f"pass{took}{where} (run folder: {kept})"])
    details = [
        ("case", run.case or run.first_failed_case),
        ("step", run.step if verdict not in (Verdict.PASS, Verdict.FAIL) else None),
        *(("finding", text) for text in _findings(run, folder)),
        ("python", None if run.findings and run.findings[0].python_line else run.python_line),
        *(("ops", text) for text in op_lines(run)),
        *(("note", note) for note in run.notes),
        ("survivors", ", ".join(run.survivors)),
        *(("recovery", action) for action in run.recovery),
        *(("card", f"{card.address} is {card.state.value}") for card in run.cards if seconds is not None),
        ("run folder", kept),
    ]
    if verdict not in (Verdict.PASS, Verdict.UNAVAILABLE, Verdict.INTERRUPTED):
        details += [("reproduce", run.reproduce), ("more", f"{terminal.program()} triage {kept}" if folder else None)]
    indented = (f"  {name:<11}" + text.replace("\n", "\n" + " " * 13) for name, text in details if text)
    closing = [f"{verdict.value}{where}"] if where else []
    return "\n".join([f"{verdict.value}{took}: {run.reason}", *indented, *closing])


def _findings(run: Run, folder: Path | None) -> list[str]:
    if not run.findings:
        return []
    from devrun.report.findings import brief

    return [brief(finding, folder) for finding in run.findings[:_MOST_FINDINGS]]


def _shortest(path: Path, cwd: str) -> str:
    return shlex.quote(min(str(path), os.path.relpath(path, cwd), key=len))
