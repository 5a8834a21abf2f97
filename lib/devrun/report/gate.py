"""The gate's judgement as terminal text."""

from __future__ import annotations

import glob
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from devrun import terminal
from devrun.gate.cases import Case
from devrun.gate.findings import GateFinding, GateVerdict, Judgement, NotGated
from devrun.report.markup import counted
from devrun.results import accepted
from devrun.results.accepted import Acceptance
from devrun.results.origin import Origin

if TYPE_CHECKING:
    from devrun.gate.request import GateRequest, GateResult

_MOST_FINDINGS = 50
_MOST_OTHERS = 10


def headline(judgement: Judgement) -> str:
    nights = counted(len(judgement.nights) - 1, "night")
    if judgement.verdict is GateVerdict.NO_BASELINE:
        return f"no_baseline: nothing was gated; the baseline has {nights} and nothing to compare with"
    counts = {"finding": len(judgement.findings), "suspect": len(judgement.suspects)}
    found = "".join(f"{counted(count, name)}; " for name, count in counts.items() if count)
    return f"{judgement.verdict.value}: {found}{counted(judgement.compared, 'metric')} compared with {nights}"


def describe(finding: GateFinding) -> str:
    """One line: what, how much, and since when."""
    label = _label(finding.subject, finding.metric)
    line = f"{label}: {finding.message}" if label else finding.message
    if finding.since:
        line += f"; since {_night(finding.since)}"
    if finding.last_good:
        line += f"; last good {_night(finding.last_good)}"
    return line


def render_result(request: GateRequest, result: GateResult) -> str:
    if result.accepted is not None:
        return _render_accepted(result.accepted, request.baseline / accepted.FILE, result.judgement.damaged)
    options = [
        f"--{name.replace('_', '-')}={value}"
        for name, given in request.rules.items()
        for value in (given if isinstance(given, list) else [given])
    ]
    folder = "FOLDER" if request.baseline.is_file() else request.baseline
    narrowed = bool(request.probes or request.cases)
    return render(result.judgement, request.results, folder, narrowed=narrowed, options=options)


def render(
    judgement: Judgement,
    results: object = "RESULTS",
    baseline: object = "FOLDER",
    *,
    narrowed: bool = False,
    options: Sequence[str] = (),
) -> str:
    """The rest is for the command that accepts a change: whether only some cases were judged, and by which rules."""
    tonight = judgement.nights[-1]
    findings = [f"{finding.kind.value:<14} {describe(finding)}" for finding in judgement.findings]
    changes = [*judgement.findings, *judgement.suspects]
    lines = [
        headline(judgement),
        *_listed(findings, _MOST_FINDINGS),
        *_section("Suspects", [describe(suspect) for suspect in judgement.suspects], most=_MOST_FINDINGS),
        *_section("Damaged", judgement.damaged, most=len(judgement.damaged)),
        *_section("Changed since the last good night", _version_changes(changes, tonight)),
        *_section("Improved", [describe(finding) for finding in judgement.improvements]),
        *_section("New cases", [_label(case) for case in judgement.new_cases]),
        *_not_gated(judgement.not_gated),
        *(f"Note: {note}" for note in judgement.notes),
    ]
    if (picks := _acceptable(changes, narrowed)) is not None:
        command = ["gate", str(results), "--baseline", str(baseline), *options, *picks, "--accept", "--reason", "TEXT"]
        lines.append(f"If that is intended: {terminal.program()} {shlex.join(command)}")
    return _text(lines)


def _acceptable(findings: Sequence[GateFinding], narrowed: bool) -> list[str] | None:
    """The flags that pick what can be accepted, and nothing that was not shown. None if nothing can."""
    failed = {finding.case for finding in findings if finding.kind.is_failure}
    chosen = [finding for finding in findings if finding.case not in failed]
    if None in failed or not chosen:
        return None
    if not (narrowed or failed):
        return []
    names = {"--probe": [finding.probe for finding in chosen], "--case": [finding.case for finding in chosen]}
    flags = (f"{flag}={glob.escape(name or '')}" for flag, listed in names.items() if all(listed) for name in listed)
    return list(dict.fromkeys(flags))


def _render_accepted(entries: Sequence[Acceptance], where: object, damaged: Sequence[str]) -> str:
    lines = []
    for entry in entries:
        if entry.value is not None:
            change = f"{entry.value:.4g}" if entry.previous is None else f"{entry.previous:.4g} -> {entry.value:.4g}"
        else:
            change = "no longer expected" if entry.params is None else "new parameters"
        lines.append(f"{_label(Case.of_acceptance(entry), entry.metric)}: {change}")
    title = f"accepted {counted(len(entries), 'change')} in {where}" if entries else "nothing to accept"
    return _text([title, *_listed(lines, _MOST_FINDINGS), *_section("Damaged", damaged, most=len(damaged))])


def _not_gated(entries: Iterable[NotGated]) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for case, metric, value, reason in entries:
        by_reason.setdefault(reason, []).append(f"{_label(case, metric)}: {value:.4g}")
    for reason, lines in by_reason.items():
        yield from _section(f"Not gated ({reason})", lines)


def _version_changes(findings: Iterable[GateFinding], tonight: Origin) -> list[str]:
    changes = (
        f"{name}: {version} -> {tonight.versions[name]}"
        for finding in findings
        if finding.last_good
        for name, version in finding.last_good.versions.items()
        if tonight.versions.get(name, version) != version
    )
    return list(dict.fromkeys(changes))


def _section(title: str, lines: Sequence[str], most: int = _MOST_OTHERS) -> list[str]:
    return [f"{title}:", *_listed(lines, most)] if lines else []


def _listed(lines: Sequence[str], most: int) -> list[str]:
    rest = [f"and {len(lines) - most} more; --json lists all"] if len(lines) > most else []
    return [f"  {line}" for line in (*lines[:most], *rest)]


def _text(lines: Iterable[str]) -> str:
    return "\n".join(terminal.plain(line).replace("\n", " ") for line in lines)


def _label(case: Case | None, metric: str | None = None) -> str:
    return " ".join(filter(None, (case and case.probe, case and case.name, metric)))


def _night(origin: Origin) -> str:
    return origin.name + (f" (commit {origin.commit[:12]})" if origin.commit else "")
