"""A report as plain text and as JSON."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from devrun import terminal
from devrun.night.model import ProblemKind
from devrun.report import findings
from devrun.report.item import Group, ReportItem, Topic, night_name
from devrun.report.markup import clean, counted, line
from devrun.report.model import Report
from devrun.triage.runs import of_failed_row

SCHEMA = 1
_MOST_LISTED = 10


def closing(report: Report, page: Path | None) -> str:
    """What changed, in about a screen. `page` is report.html, if that was written."""
    lines = [f"{report.colour.upper()}: {report.title}: {report.headline}", report.tally, *report.caveats]
    for topic, groups in report.groups.items():
        lines += ["", f"{topic.heading}:"]
        lines += [text for group in groups[:_MOST_LISTED] for text in _brief(group)]
        lines += _more(groups)
    for heading, items in (("Improved", report.improvements), ("Notes", report.notes)):
        if items:
            lines += ["", f"{heading}:", *(f"  {line(item)}" for item in items[:_MOST_LISTED]), *_more(items)]
    lines += ["", *(f"{name}: {line(value, 1000)}" for name, value in context(report))]
    lines += [f"If that is intended: {command}" for command in accept_commands(report)]
    for item in report.open_items:
        if item.source and (item.details.findings or item.details.error_map):
            command = f"{terminal.program()} report {short_path(item.source.folder)} --issue"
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
    sources = {
        id(e.source): e.source
        for e in report.open_items
        if e.source and e.problem.kind.is_acceptable and e.problem.is_red
    }
    return [
        f"{terminal.program()} gate {short_path(source.folder)} --baseline {short_path(Path(source.night.history))} "
        "--accept --reason TEXT"
        for source in sources.values()
    ]


def explanation(item: ReportItem) -> str:
    """All that is known of one problem, apart from the command's output."""
    details = item.details
    said = full_reason(item)
    blocks = [
        ": ".join(filter(None, (item.problem.metric, item.message))) + (f"\n{said}" if said else ""),
        findings.render(details.findings),
        "\n".join(f"{name}: {value}" for name, value in particulars(item)),
        details.reproduce and f"Reproduce: {details.reproduce}",
        details.bisect and f"Find the commit: {details.bisect}",
    ]
    return "\n\n".join(filter(None, blocks))


def full_reason(item: ReportItem) -> str:
    """What the one-line message leaves out."""
    reason = item.details.reason.strip()
    first, _, rest = reason.partition("\n")
    return rest if item.message.startswith(first) else reason


def particulars(item: ReportItem) -> Iterator[tuple[str, str]]:
    details, case, problem = item.details, item.case, item.problem
    ended_it = item.ended_its_run
    night = item.source.night if item.source else None
    python_line = details.record.python_line or ""
    failed_a_check = problem.kind is ProblemKind.FAIL and case and case.row.get("checks")
    known = {
        "Next": failed_a_check and case and of_failed_row(case.row).next_step,
        "Since": problem.since and night_name(problem.since),
        "Last good": problem.last_good and night_name(problem.last_good),
        "Versions since then": ", ".join(item.version_changes),
        "During": ended_it and details.record.case != problem.case and details.record.case,
        "Step": ended_it and details.record.step,
        "Python": ended_it and python_line.removeprefix(f"{details.record.cwd}/"),
        "With the watcher": case and case.with_watcher and case.with_watcher.status.value,
        "Measured": case and case.measured_again and problem.metric and "twice; this is the second result",
        "Card": case and case.attempt and case.attempt.card,
        "Recovery": ended_it and "; ".join(details.record.recovery),
        "Shard": night and night.shard.of > 1 and f"{night.shard} on {night.host}",
        "Run folder": details.run and short_path(details.run),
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
            _item_json(topic, each)
            for topic, items in report.topics.items()
            for item in items
            for each in (item, *item.alike)
            if topic is not Topic.SUSPECT
        ],
        "suspects": [_item_json(Topic.SUSPECT, item) for item in report.topics.get(Topic.SUSPECT, ())],
        "events": [
            {"topic": topic.value, "problems": [item.subject for item in group.items], "commits": group.first.commits}
            for topic, groups in report.groups.items()
            for group in groups
            if group.items[1:] or group.first.commits
        ],
        "last_green": report.last_green,
        "version_changes": report.version_changes,
        "improvements": report.improvements,
        "notes": report.notes,
        "runs": [
            {
                "folder": str(each.folder),
                "id": each.night.origin.name,
                "shard": str(each.night.shard),
                "verdict": each.night.verdict.value,
            }
            for each in report.sources
        ],
        "files": list(map(str, files)),
    }


def short_path(path: Path) -> str:
    return shlex.quote(min(str(path), os.path.relpath(path), key=len))


def _item_json(topic: Topic, item: ReportItem) -> dict[str, Any]:
    found = list(item.details.findings)
    commands = {"reproduce": item.details.reproduce, "bisect": item.details.bisect}
    return {"topic": topic.value, **vars(item.problem), "findings": found, **commands}


def case_lines(group: Group) -> list[str]:
    """A line for each case of a group."""
    return [
        f"{case}: " + "; ".join(" ".join(filter(None, (item.problem.metric, item.message))) for item in items)
        for case, items in group.by_case.items()
    ]


def commit_lines(group: Group) -> list[str]:
    if (commits := group.first.commits) is None:
        return []
    heading = f"{counted(commits.count, 'commit')} in {commits.good[:10]}..{commits.bad[:10]}:"
    shown = commits.newest[:_MOST_LISTED]
    return [heading, *shown, *[f"and {commits.count - len(shown):,} more"] * (commits.count > len(shown))]


def _brief(group: Group) -> Iterator[str]:
    item, cases = group.first, case_lines(group) if group.items[1:] else []
    said = [group.headline] if cases else [item.subject, item.message]
    yield f"  {group.kind:<9} " + ": ".join(filter(None, map(line, said)))
    rest = [*cases[:_MOST_LISTED], *_more(cases), item.place, item.dates]
    yield from (f"{'':12}{line(text, 1000 if cases else 300)}" for text in rest if text)
    yield from (f"{'':{14 if number else 12}}{line(text, 100)}" for number, text in enumerate(commit_lines(group)))
    yield from [f"{'':12}find the commit: {group.bisect}"] if group.bisect else ()


def _more(items: Sequence[object]) -> list[str]:
    return [f"  and {len(items) - _MOST_LISTED:,} more"] if len(items) > _MOST_LISTED else []
