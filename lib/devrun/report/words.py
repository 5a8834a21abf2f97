"""A report as plain text and as JSON."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from devrun import terminal
from devrun.report import findings
from devrun.report.entry import Entry, Topic, night_name
from devrun.report.markup import clean, line
from devrun.report.model import Report
from devrun.results.night import to_json
from devrun.triage.runs import of_failed_row
from devrun.wire.rows import Status

SCHEMA = 1
_MOST_LISTED = 10
_ACCEPTABLE = ("missing_case", "missing_metric", "changed", "less_accurate", "slower", "drift")


def closing(report: Report, page: Path | None) -> str:
    """What changed, in about a screen. `page` is report.html, if that was written."""
    lines = [f"{report.colour.upper()}: {report.title}: {report.headline}", report.tally, *report.caveats]
    for topic, entries in report.topics.items():
        lines += ["", f"{topic.heading}:"]
        lines += [text for entry in entries[:_MOST_LISTED] for text in _brief(entry)]
        lines += _more(entries)
    for heading, items in (("Improved", report.improvements), ("Notes", report.notes)):
        if items:
            lines += ["", f"{heading}:", *(f"  {line(item)}" for item in items[:_MOST_LISTED]), *_more(items)]
    lines += ["", *(f"{name}: {line(value, 1000)}" for name, value in context(report))]
    lines += [f"If that is intended: {command}" for command in accept_commands(report)]
    for entry in report.open_entries:
        if entry.source and (entry.evidence.findings or entry.evidence.error_map):
            command = f"{terminal.program()} report {short_path(entry.source.folder)} --issue"
            lines.append(f"If it is tt-metal's bug: {command}")
            break
    lines += [f"Report: {short_path(page)}"] if page else []
    return "\n".join(clean(text).replace("\n", " ") for text in lines).rstrip()


def context(report: Report) -> Iterator[tuple[str, str]]:
    """Where to start looking for the cause."""
    if not report.is_green and any(source.is_dated for source in report.sources):
        yield "Last green night", night_name(report.last_green) if report.last_green else "none is recorded"
        yield "Tonight", night_name(report.origin)
    if report.version_changes:
        yield "Versions since the night before", ", ".join(report.version_changes)


def accept_commands(report: Report) -> list[str]:
    sources = {id(e.source): e.source for e in report.open_entries if e.source and e.problem.kind in _ACCEPTABLE}
    return [
        f"{terminal.program()} gate {short_path(source.folder)} --baseline {short_path(Path(source.night.history))} "
        "--accept --reason TEXT"
        for source in sources.values()
    ]


def explanation(entry: Entry) -> str:
    """All that is known of one problem, apart from the command's output."""
    evidence = entry.evidence
    said = full_reason(entry)
    blocks = [
        ": ".join(filter(None, (entry.problem.metric, entry.message))) + (f"\n{said}" if said else ""),
        findings.render(evidence.findings),
        "\n".join(f"{name}: {value}" for name, value in particulars(entry)),
        evidence.reproduce and f"Reproduce: {evidence.reproduce}",
    ]
    return "\n\n".join(filter(None, blocks))


def full_reason(entry: Entry) -> str:
    """What the one-line message leaves out."""
    reason = entry.evidence.reason.strip()
    first, _, rest = reason.partition("\n")
    return rest if entry.message.startswith(first) else reason


def particulars(entry: Entry) -> Iterator[tuple[str, str]]:
    evidence, case, problem = entry.evidence, entry.case, entry.problem
    ended_it = entry.ended_its_run
    night = entry.source.night if entry.source else None
    python_line = str(evidence.record.get("python_line") or "")
    failed_a_check = problem.kind == Status.FAIL and case and case.row.get("checks")
    known = {
        "Next": failed_a_check and case and of_failed_row(case.row).next_step,
        "Since": problem.since and night_name(problem.since),
        "Last good": problem.last_good and night_name(problem.last_good),
        "Versions since then": ", ".join(entry.version_changes),
        "During": ended_it and evidence.record.get("case") != problem.case and evidence.record.get("case"),
        "Step": ended_it and evidence.record.get("step"),
        "Python": ended_it and python_line.removeprefix(f"{evidence.record.get('cwd')}/"),
        "With the watcher": case and case.with_watcher and case.with_watcher.status.value,
        "Measured": case and case.measured_again and problem.metric and "twice; this is the second result",
        "Card": case and case.attempt and case.attempt.card,
        "Recovery": ended_it and "; ".join(evidence.record.get("recovery", [])),
        "Shard": night and night.shard.of > 1 and f"{night.shard} on {night.host}",
        "Run folder": evidence.run and short_path(evidence.run),
    }
    return ((name, str(value)) for name, value in known.items() if value)


def as_json(report: Report, files: Sequence[Path]) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "verdict": "pass" if report.is_green else "fail",
        "title": report.title,
        "caveats": report.caveats,
        "cases": {status.value: count for status, count in report.statuses.items()},
        "compared": report.compared,
        "problems": [
            _entry_json(topic, each)
            for topic, entries in report.topics.items()
            for entry in entries
            for each in (entry, *entry.alike)
        ],
        "last_green": to_json(report.last_green),
        "version_changes": report.version_changes,
        "improvements": report.improvements,
        "notes": report.notes,
        "runs": [
            {"folder": str(folder), "id": night.origin.name, "shard": str(night.shard), "verdict": night.verdict.value}
            for folder, night, *_ in report.sources
        ],
        "files": list(map(str, files)),
    }


def short_path(path: Path) -> str:
    return shlex.quote(min(str(path), os.path.relpath(path), key=len))


def _entry_json(topic: Topic, entry: Entry) -> dict[str, Any]:
    found = [finding.to_json() for finding in entry.evidence.findings]
    return {"topic": topic.value, **to_json(entry.problem), "findings": found, "reproduce": entry.evidence.reproduce}


def _brief(entry: Entry) -> Iterator[str]:
    yield f"  {entry.kind:<9} " + ": ".join(filter(None, (line(entry.subject), line(entry.message))))
    yield from (f"{'':12}{line(text)}" for text in (entry.place, entry.dates) if text)


def _more(items: Sequence[object]) -> list[str]:
    return [f"  and {len(items) - _MOST_LISTED:,} more"] if len(items) > _MOST_LISTED else []
