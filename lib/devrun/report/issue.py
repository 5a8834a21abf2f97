"""A bug report with the sections of tt-metal's own form. It is written to a file, and never sent."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from devrun.errors import UserError, did_you_mean
from devrun.gate.cases import params_of
from devrun.gate.rules import Rules
from devrun.night.model import SLOWDOWNS, Blame, ProblemKind
from devrun.report import details, findings, markup, summary
from devrun.report.anonymity import Anonymiser
from devrun.report.item import ReportItem, night_name, with_details
from devrun.report.model import Report
from devrun.report.reproduce import Invocation
from devrun.results.finding import FAULTS, Kind
from devrun.results.folder import EVIDENCE, OUTPUT
from devrun.results.secrets import Secrets
from devrun.targets import NOT_HARDWARE
from devrun.wire.rows import Status

FILE = "issue.md"
PRIVATE = {"kernels": "kernels/*", "diff": "uncommitted.diff", "stacks": "stacks.txt", "output": None}
"""By the name that --include takes: where it is under evidence/. Output is private too, for its tracebacks."""
_ROOM_FOR_PRIVATE = 40_000
"""Of the 65,536 characters that GitHub takes."""
_MOST_KERNELS = 8
_WORSE = (*SLOWDOWNS, ProblemKind.LESS_ACCURATE, ProblemKind.INVALID)
_PORTABLE = ("--target", "--board", "--timeout", "--stall", "--watcher", "--check-ops", "--repeat")
_SETTING = re.compile(r"(?!.*(?:CACHE|PATH|ADDRESS|VISIBLE|COMMAND|HOME|ROOT))(?:TT|ARCH_NAME|MESH_DEVICE)")


class PrivateText(NamedTuple):
    """Something that may hold source which is not public."""

    name: str
    file: str
    text: str
    included: bool


class Issue(NamedTuple):
    text: str
    pieces: list[PrivateText]
    others: list[str]
    """The failures that it is not about."""


def parse_included(given: Collection[str]) -> set[str]:
    names = {name.strip().lower() for word in given for name in word.split(",")}
    for name in sorted(names - {*PRIVATE, "all"}):
        raise UserError(f"--include: there is no '{name}'; {did_you_mean(name, [*PRIVATE, 'all'])}")
    return set(PRIVATE) if "all" in names else names


def compose(report: Report, case: str | None, included: Collection[str]) -> Issue:
    first, *others = _candidates(report, case)
    item = with_details(first)
    assert item.source
    night, record = item.source.night, item.details.record
    pieces = [PrivateText(name, file, text, name in included) for name, file, text in _private(item)]
    shown = [piece for piece in pieces if piece.included]
    found = findings.render(item.details.findings)
    secrets = Secrets(os.environ, record.command)
    anonymous = Anonymiser(record, [night.host], [item.details.reason, found, *(piece.text for piece in pieces)])

    def hide(text: object) -> str:
        return secrets.hide_in_source(anonymous(text))

    row = item.case.row if item.case else {}
    card = item.case and item.case.attempt and item.case.attempt.card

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
        item=item,
        problem=item.problem,
        **_classified(item),
        # A compiler's or Python's error goes on to quote the source.
        reason=summary.full_reason(item) if item.problem.kind is ProblemKind.FAIL else "",
        findings=found,
        step=record.step if item.ended_its_run else None,
        command=_command(item),
        repro=_repro(item),
        seed=row.get("seed", record.seed),
        params=", ".join(f"{key}={value}" for key, value in params_of(row, Rules()).items()),
        settings=" ".join(f"{key}={value}" for key, value in record.env.items() if _SETTING.match(key)),
        origin=night.origin,
        versions={**night.origin.versions, **record.versions},
        cards=[each for each in record.cards or night.cards if card in (None, each.address)],
        stand_in=NOT_HARDWARE.get(str(row.get("target"))) or NOT_HARDWARE.get(str(night.origin.target)),
        shown=shown,
        room=_ROOM_FOR_PRIVATE // max(1, len(shown)),
        withheld=[piece.file for piece in pieces if not piece.included],
    )
    return Issue(text, pieces, [other.subject for other in others])


def advice(issue: Issue, path: Path) -> list[str]:
    lines = [f"wrote {summary.short_path(path)} and sent nothing; read it before you post it"]
    for piece in issue.pieces:
        fate = "INCLUDED" if piece.included else f"left out (--include {piece.name} adds it)"
        lines.append(f"may be private, {fate}: {markup.line(piece.file)}")
    if issue.others:
        lines.append(f"not in it (--case picks another): {markup.line(', '.join(issue.others))}")
    return lines


def as_json(issue: Issue, path: Path) -> dict[str, Any]:
    private = [{"name": piece.name, "file": piece.file, "included": piece.included} for piece in issue.pieces]
    return {"schema": summary.SCHEMA, "file": str(path), "text": issue.text, "private": private, "others": issue.others}


def _candidates(report: Report, glob: str | None) -> list[ReportItem]:
    """What upstream could act on, the most telling first."""
    items = [
        item
        for item in report.open_items
        if item.problem.kind is ProblemKind.PROBE
        or item.problem.kind in _WORSE
        or (item.case and not item.problem.metric)
        if item.problem.kind is not ProblemKind.NOT_RUN or item.details.findings
    ]
    if not items:
        raise UserError(f"{report.sources[0].folder}: no case that ran has failed, so there is no bug to report")

    def names(item: ReportItem) -> list[str]:
        return [name for name in (item.subject, *item.problem.case_key) if name]

    chosen = [e for e in items if glob is None or any(name == glob or fnmatchcase(name, glob) for name in names(e))]
    if not chosen:
        known = [item.problem.case or item.subject for item in items]
        raise UserError(f"--case: no failure matches '{glob}'; {markup.line(did_you_mean(str(glob), known))}")
    return sorted(chosen, key=_telling_first)


def _telling_first(item: ReportItem) -> tuple[bool, ...]:
    problem, has_checks = item.problem, bool(item.case and "checks" in item.case.row)
    return (
        not problem.is_red,
        problem.blame is Blame.MACHINE,
        bool(problem.metric),
        not any(finding.kind is not Kind.OTHER for finding in item.details.findings),
        not has_checks,
    )


def _classified(item: ReportItem) -> dict[str, str]:
    """The answers to the form's questions. One hang does not show whether it always hangs."""
    problem, again = item.problem, item.case and item.case.with_watcher
    kinds = {finding.kind for finding in item.details.findings}
    frequency = "Seen in 1 run of 1; not repeated."
    if again and again.status in (Status.PASS, Status.HANG):
        frequency = f"Seen in {1 + (again.status is Status.HANG)} of 2 runs; the second had the watcher on."
    elif problem.metric and item.case and item.case.measured_again:
        frequency = "Seen in 2 of 2 measurements."
    if problem.kind is ProblemKind.HANG:
        by_second_run = {Status.HANG: "Deterministic Hang", Status.PASS: "Non-Deterministic Hang"}
        kind = (by_second_run.get(again.status) if again else None) or "Hang; not known whether deterministic"
        area, expected = "kernels" if Kind.HANG in kinds else "runtime", "The operation finishes."
    elif kinds & {Kind.L1_OVERFLOW, Kind.DRAM_OVERFLOW}:
        area, kind, expected = "ops", "Out of Memory", "The operation fits in the device's memory."
    elif Kind.WRONG_OP in kinds and problem.kind is ProblemKind.FAIL:
        area, kind, expected = "ops", "Bad Outputs", "The op's result is within its error bound of the exact one."
    elif problem.metric:
        kind = "Other" if problem.kind in SLOWDOWNS else "Bad Outputs"
        area, expected = "ops", "The metric stays at its earlier level."
    elif problem.kind is ProblemKind.FAIL and item.case and "checks" in item.case.row:
        area, kind, expected = "ops", "Bad Outputs", "The result passes the checks named above."
    else:
        area = "kernels" if kinds & FAULTS else "compiler" if Kind.COMPILE in kinds else "unknown"
        kind = "Runtime Crash" if problem.kind in (ProblemKind.CRASH, ProblemKind.FAULT, ProblemKind.ERROR) else "Other"
        expected = "The command ends with status 0 and no fault."
    return {"area": area, "issue_type": kind, "expected": expected, "frequency": frequency}


def _command(item: ReportItem) -> str | None:
    """Without the choices of interpreter, card and folders, which hold only on the machine that it ran on."""
    if (own := item.details.invocation) is None:
        return None
    variables = {name: value for name, value in own.variables.items() if _SETTING.match(name)}
    # Without these the line would lead to another simulator or compiler. Their folders are private.
    names = {flag: Path(path).name for flag in ("--simulator", "--sfpi") if (path := own.options.get(flag))}
    return Invocation(
        variables,
        {flag: value for flag, value in own.options.items() if flag in _PORTABLE} | names,
        Secrets({}).hide_command(own.command),
    ).line("devrun")


def _repro(item: ReportItem) -> tuple[str, str] | None:
    """The name and the text of the script that makes the one call."""
    name = next((finding.repro for finding in item.details.findings if finding.repro), None)
    if name and item.details.run and (path := details.inside(item.details.run, name)):
        with contextlib.suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
            return name, file.read(_ROOM_FOR_PRIVATE)
    return None


def _private(item: ReportItem) -> Iterator[tuple[str, str, str]]:
    if (run := item.details.run) is None:
        return
    for name, glob in PRIVATE.items():
        for path in sorted((run / EVIDENCE).glob(glob))[:_MOST_KERNELS] if glob else ():
            if found := details.inside(run, path.relative_to(run)):
                with contextlib.suppress(OSError), found.open(encoding="utf-8", errors="replace") as file:
                    yield name, str(path.relative_to(run)), file.read(2 * _ROOM_FOR_PRIVATE)
    if output := details.output_tail(run):
        yield "output", OUTPUT, output
