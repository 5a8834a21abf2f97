"""A bug report with the sections of tt-metal's own form. It is written to a file, and never sent."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from devrun.errors import UserError, did_you_mean
from devrun.gate.cases import params_of
from devrun.gate.findings import GateKind
from devrun.gate.rules import project_rules
from devrun.report import evidence, findings, markup, words
from devrun.report.anonymity import Anonymiser
from devrun.report.entry import Entry, night_name, with_evidence
from devrun.report.model import Report
from devrun.results.folder import EVIDENCE, OUTPUT
from devrun.results.night import Blame, Weight
from devrun.targets import NOT_HARDWARE
from devrun.triage.findings import FAULTS, Kind
from devrun.wire.rows import Status

FILE = "issue.md"
PRIVATE = {"kernels": "kernels/*", "diff": "uncommitted.diff", "stacks": "stacks.txt", "output": None}
"""By the name that --include takes: where it is under evidence/. Output is private too, for its tracebacks."""
_ROOM_FOR_PRIVATE = 40_000
"""Of the 65,536 characters that GitHub takes."""
_MOST_KERNELS = 8
_WORSE = (GateKind.SLOWER, GateKind.DRIFT, GateKind.LESS_ACCURATE, GateKind.INVALID)
_SETTING = re.compile(r"(?!.*(?:CACHE|PATH|ADDRESS|VISIBLE|COMMAND|HOME|ROOT))(?:TT|ARCH_NAME|MESH_DEVICE)")


class Piece(NamedTuple):
    """Something that may hold source which is not public."""

    name: str
    file: str
    text: str
    included: bool


class Issue(NamedTuple):
    text: str
    pieces: list[Piece]
    others: list[str]
    """The failures that it is not about."""


def parse_included(given: Collection[str]) -> set[str]:
    names = {name.strip().lower() for word in given for name in word.split(",")}
    for name in sorted(names - {*PRIVATE, "all"}):
        raise UserError(f"--include: there is no '{name}'; {did_you_mean(name, [*PRIVATE, 'all'])}")
    return set(PRIVATE) if "all" in names else names


def compose(report: Report, case: str | None, included: Collection[str]) -> Issue:
    first, *others = _candidates(report, case)
    entry = with_evidence(first)
    assert entry.source
    night, record = entry.source.night, entry.evidence.record
    pieces = [Piece(name, file, text, name in included) for name, file, text in _private(entry)]
    shown = [piece for piece in pieces if piece.included]
    found = findings.render(entry.evidence.findings)
    hide = Anonymiser(record, [night.host], [entry.evidence.reason, found, *(piece.text for piece in pieces)])
    row = entry.case.row if entry.case else {}
    card = entry.case and entry.case.attempt and entry.case.attempt.card

    # Every filter hides names before it cuts a text short, and the template prints nothing foreign without one.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("devrun.report"), undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters.update(
        prose=lambda text, most=300: markup.prose(hide(text), most),
        code=lambda text, most=300: markup.code(hide(text), most),
        fenced=lambda text, most, language="text": markup.fenced(hide(text), most, language),
        night=night_name,
    )
    text = environment.get_template("issue.md.j2").render(
        entry=entry,
        problem=entry.problem,
        **_classified(entry),
        # A compiler's or Python's error goes on to quote the source.
        reason=words.full_reason(entry) if entry.problem.kind == Status.FAIL else "",
        findings=found,
        step=record.get("step") if entry.ended_its_run else None,
        command=_command(entry),
        seed=row.get("seed", record.get("seed")),
        params=", ".join(f"{key}={value}" for key, value in params_of(row, project_rules()).items()),
        settings=" ".join(f"{key}={value}" for key, value in record.get("env", {}).items() if _SETTING.match(key)),
        origin=night.origin,
        versions={**night.origin.versions, **record.get("versions", {})},
        cards=[each for each in record.get("cards") or night.cards if card in (None, each.get("address"))],
        stand_in=NOT_HARDWARE.get(str(row.get("target"))) or NOT_HARDWARE.get(str(night.origin.target)),
        shown=shown,
        room=_ROOM_FOR_PRIVATE // max(1, len(shown)),
        withheld=[piece.file for piece in pieces if not piece.included],
    )
    return Issue(text, pieces, [other.subject for other in others])


def advice(issue: Issue, path: Path) -> list[str]:
    lines = [f"wrote {words.short_path(path)} and sent nothing; read it before you post it"]
    for piece in issue.pieces:
        fate = "INCLUDED" if piece.included else f"left out (--include {piece.name} adds it)"
        lines.append(f"may be private, {fate}: {markup.line(piece.file)}")
    if issue.others:
        lines.append(f"not in it (--case picks another): {markup.line(', '.join(issue.others))}")
    return lines


def as_json(issue: Issue, path: Path) -> dict[str, Any]:
    private = [{"name": piece.name, "file": piece.file, "included": piece.included} for piece in issue.pieces]
    return {"schema": words.SCHEMA, "file": str(path), "text": issue.text, "private": private, "others": issue.others}


def _candidates(report: Report, glob: str | None) -> list[Entry]:
    """What upstream could act on, the most telling first."""
    entries = [
        entry
        for entry in report.open_entries
        if entry.problem.kind == "probe" or entry.problem.kind in _WORSE or (entry.case and not entry.problem.metric)
        if entry.problem.kind != Status.NOT_RUN or entry.evidence.findings
    ]
    if not entries:
        raise UserError(f"{report.sources[0].folder}: no case that ran has failed, so there is no bug to report")

    def names(entry: Entry) -> list[str]:
        return [name for name in (entry.subject, *entry.problem[:2]) if name]

    chosen = [e for e in entries if glob is None or any(name == glob or fnmatchcase(name, glob) for name in names(e))]
    if not chosen:
        known = [entry.problem.case or entry.subject for entry in entries]
        raise UserError(f"--case: no failure matches '{glob}'; {markup.line(did_you_mean(str(glob), known))}")
    return sorted(chosen, key=_telling_first)


def _telling_first(entry: Entry) -> tuple[bool, ...]:
    problem, has_checks = entry.problem, bool(entry.case and "checks" in entry.case.row)
    return (
        problem.weight is not Weight.RED,
        problem.blame is Blame.MACHINE,
        bool(problem.metric),
        not any(finding.kind is not Kind.OTHER for finding in entry.evidence.findings),
        not has_checks,
    )


def _classified(entry: Entry) -> dict[str, str]:
    """The answers to the form's questions. One hang does not show whether it always hangs."""
    problem, again = entry.problem, entry.case and entry.case.with_watcher
    kinds = {finding.kind for finding in entry.evidence.findings}
    frequency = "Seen in 1 run of 1; not repeated."
    if again and again.status in (Status.PASS, Status.HANG):
        frequency = f"Seen in {1 + (again.status is Status.HANG)} of 2 runs; the second had the watcher on."
    elif problem.metric and entry.case and entry.case.measured_again:
        frequency = "Seen in 2 of 2 measurements."
    if problem.kind == Status.HANG:
        by_second_run = {Status.HANG: "Deterministic Hang", Status.PASS: "Non-Deterministic Hang"}
        kind = (by_second_run.get(again.status) if again else None) or "Hang; not known whether deterministic"
        area, expected = "kernels" if Kind.HANG in kinds else "runtime", "The operation finishes."
    elif kinds & {Kind.L1_OVERFLOW, Kind.DRAM_OVERFLOW}:
        area, kind, expected = "ops", "Out of Memory", "The operation fits in the device's memory."
    elif problem.metric:
        kind = "Other" if problem.kind in (GateKind.SLOWER, GateKind.DRIFT) else "Bad Outputs"
        area, expected = "ops", "The metric stays at its earlier level."
    elif problem.kind == Status.FAIL and entry.case and "checks" in entry.case.row:
        area, kind, expected = "ops", "Bad Outputs", "The result passes the checks named above."
    else:
        area = "kernels" if kinds & FAULTS else "compiler" if Kind.COMPILE in kinds else "unknown"
        kind = "Runtime Crash" if problem.kind in (Status.CRASH, Status.FAULT, Status.ERROR) else "Other"
        expected = "The command ends with status 0 and no fault."
    return {"area": area, "issue_type": kind, "expected": expected, "frequency": frequency}


def _command(entry: Entry) -> str | None:
    """Without the choices of interpreter and card, which hold only on the machine that it ran on."""
    if not entry.evidence.reproduce:
        return shlex.join(entry.evidence.record.get("command", [])) or None
    options, _, command = entry.evidence.reproduce.partition(" -- ")
    kept = re.findall(r" --(?:(?:target|timeout|stall) \S+|watcher)", options)
    return f"devrun{''.join(kept)} -- {command}"


def _private(entry: Entry) -> Iterator[tuple[str, str, str]]:
    if (run := entry.evidence.run) is None:
        return
    for name, glob in PRIVATE.items():
        for path in sorted((run / EVIDENCE).glob(glob))[:_MOST_KERNELS] if glob else ():
            if found := evidence.inside(run, path.relative_to(run)):
                with contextlib.suppress(OSError), found.open(encoding="utf-8", errors="replace") as file:
                    yield name, str(path.relative_to(run)), file.read(2 * _ROOM_FOR_PRIVATE)
    if output := evidence.output_tail(run):
        yield "output", OUTPUT, output
