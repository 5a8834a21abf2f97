"""The gate itself."""

from __future__ import annotations

from devrun.gate import levels, metrics, outcomes
from devrun.gate.findings import GateKind, GateVerdict, Judgement
from devrun.gate.history import History
from devrun.gate.rules import SPEEDS, Rules
from devrun.gate.table import FAILED, Scope
from devrun.results.history import StoredBaseline
from devrun.results.rows import RowSet


def judge(
    tonight: RowSet, baseline: StoredBaseline, rules: Rules | None = None, *, only: Scope | None = None
) -> Judgement:
    """`only(probe, case)` narrows it to some cases: the others are neither judged nor missed."""
    history = History(tonight, baseline, rules or Rules(), only)
    present = history.table.tonight_rows
    by_case = {case: outcomes.case_findings(history, case) for case in present}
    failed = {case for case in present if history.states[case, -1] == FAILED}
    changed = {case for case, found in by_case.items() if any(finding.kind is GateKind.CHANGED for finding in found)}
    comparison = metrics.compare(history, failed, changed)

    findings = [
        *outcomes.run_findings(tonight, history),
        *outcomes.missing_cases(tonight, history, only),
        *(finding for found in by_case.values() for finding in found),
        *(change for change in comparison.changes if change.kind is not GateKind.IMPROVED),
    ]
    importance = list(GateKind)
    findings.sort(key=lambda finding: importance.index(finding.kind))
    # A command that measures nothing still earns a pass by passing again.
    passed_again = any(_only_has_a_status(history, case) for case in history.known_cases & present.keys())
    if findings:
        verdict = GateVerdict.REGRESSED
    else:
        verdict = GateVerdict.PASS if comparison.compared or passed_again else GateVerdict.NO_BASELINE
    return Judgement(
        verdict=verdict,
        findings=findings,
        improvements=[change for change in comparison.changes if change.kind is GateKind.IMPROVED],
        new_cases=[history.cases[case] for case in present if case not in history.known_cases],
        not_gated=comparison.not_gated,
        notes=_notes(tonight, history, comparison.speed_nights),
        damaged=history.damaged,
        compared=comparison.compared,
        series=comparison.series,
        nights=history.nights,
    )


def _only_has_a_status(history: History, case: int) -> bool:
    timed = history.cases[case].setting.keeps_time
    gateable = (timed or history.roles[series] not in SPEEDS for series in history.series_of_case.get(case, ()))
    return history.table.tonight_rows[case][-1].get("status") is not None and not any(gateable)


def _notes(tonight: RowSet, history: History, speed_nights: list[float]) -> list[str]:
    notes = []
    if short := sum(nights < levels.NIGHTS_FOR_NOISE for nights in speed_nights):
        notes.append(
            f"too little history: {short} series with fewer than {levels.NIGHTS_FOR_NOISE} nights, so the limit is"
            f" {history.rules.threshold:g}%, or wider where the noise of all series together calls for it"
            f" (taken as {levels.ASSUMED_NOISE:.0%} if they are too few to show it)"
        )
    if young := sum(nights < levels.NIGHTS_FOR_FULL_CONFIDENCE for nights in speed_nights) - short:
        notes.append(
            f"short history: {young} series with fewer than {levels.NIGHTS_FOR_FULL_CONFIDENCE} nights,"
            " so a false alarm is likelier than it will be"
        )
    if unknown := sorted({key for case in history.table.tonight_rows for key in history.unknown_numbers(case)}):
        notes.append(f"not gated: {', '.join(unknown)}, which changed; name metrics with --times, --rates or --errors")
    if others := sorted(map(str, history.table.other_settings)):
        notes.append(f"not compared: the baseline's results from {', '.join(others)}")
    if foreign := sum(not tonight.should_have(*history.cases[case][:2]) for case in history.known_cases):
        notes.append(f"not judged: {foreign} of the baseline's cases, which belong to other probes or shards")
    return notes
