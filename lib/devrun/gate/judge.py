"""The gate itself."""

from __future__ import annotations

from collections.abc import Collection

from devrun.gate import metrics, noise, outcomes
from devrun.gate.cases import keys_by_role
from devrun.gate.findings import HOW_TO_SETTLE, GateKind, GateVerdict, Judgement
from devrun.gate.matrix import NightMatrix
from devrun.gate.rules import NUMBERS, Role, Rules
from devrun.gate.table import FAILED, SKIPPED, Scope
from devrun.results.history import StoredBaseline
from devrun.results.rows import RowSet
from devrun.wire.rows import stated_status


def judge(
    tonight: RowSet,
    baseline: StoredBaseline,
    rules: Rules | None = None,
    *,
    only: Scope | None = None,
    confirmed: Collection[metrics.MetricName] = (),
) -> Judgement:
    """`only(probe, case)` narrows it to some cases: the others are neither judged nor reported as missing.

    `confirmed` holds each (probe, case, metric) whose value tonight is a second measurement, and so never a suspect.
    """
    matrix = NightMatrix(tonight, baseline, rules or Rules(), only)
    skipped = matrix.tonight(SKIPPED)
    ran = [case for case in matrix.table.tonight_rows if case not in skipped]
    by_case = {case: outcomes.case_findings(matrix, case) for case in ran}
    changed = {case for case, found in by_case.items() if any(finding.kind is GateKind.CHANGED for finding in found)}
    changes = metrics.compare(matrix, matrix.tonight(FAILED), changed, confirmed)

    findings = [
        *outcomes.run_findings(tonight, matrix),
        *outcomes.cases_not_run(tonight, matrix, only),
        *(finding for found in by_case.values() for finding in found),
        *changes.findings,
    ]
    importance = list(GateKind)
    findings.sort(key=lambda finding: importance.index(finding.kind))
    if findings:
        verdict = GateVerdict.REGRESSED
    elif changes.suspects:
        verdict = GateVerdict.SUSPECT
    else:
        verdict = GateVerdict.PASS if changes.compared or _passed_again(matrix, ran) else GateVerdict.NO_BASELINE
    return Judgement(
        verdict=verdict,
        findings=findings,
        suspects=changes.suspects,
        improvements=changes.improvements,
        new_cases=[matrix.cases[case] for case in ran if case not in matrix.known_cases],
        not_gated=changes.not_gated,
        notes=_notes(tonight, matrix, changes),
        damaged=matrix.damaged,
        compared=changes.compared,
        series=changes.series,
        nights=matrix.nights,
    )


def _passed_again(matrix: NightMatrix, ran: list[int]) -> bool:
    """Results that measure nothing earn a pass this way. Beside metrics, a status is no substitute for comparing."""
    rows = matrix.table.tonight_rows
    roles = (role for case in ran for row in rows[case] for role in keys_by_role(tuple(row), matrix.rules).values())
    if any(role in (*NUMBERS, Role.FLAG) for role in roles):
        return False
    return any(stated_status(row) for case in matrix.known_cases.intersection(ran) for row in rows[case])


def _notes(tonight: RowSet, matrix: NightMatrix, changes: metrics.MetricChanges) -> list[str]:
    notes, speed_nights = [], changes.speed_nights
    notes += [HOW_TO_SETTLE] * bool(changes.suspects)
    if short := sum(nights < noise.FEWEST_NIGHTS for nights in speed_nights):
        notes.append(
            f"too little history: {short} series with fewer than {noise.FEWEST_NIGHTS} nights, so the limit is"
            f" {matrix.rules.threshold:g}%, or wider where the noise of all series together calls for it"
            f" (taken as {noise.ASSUMED:.0%} if they are too few to show it)"
        )
    if young := sum(nights < noise.ENOUGH_NIGHTS for nights in speed_nights) - short:
        notes.append(
            f"short history: {young} series with fewer than {noise.ENOUGH_NIGHTS} nights,"
            " so a false alarm is likelier than it will be"
        )
    if unknown := sorted({key for case in matrix.table.tonight_rows for key in matrix.unknown_numbers(case)}):
        notes.append(f"not gated: {', '.join(unknown)}, which changed; name metrics with --times, --rates or --errors")
    if others := sorted(map(str, matrix.table.other_conditions)):
        notes.append(f"not compared: the baseline's results from {', '.join(others)}")
    if skipped := len(matrix.tonight(SKIPPED) - matrix.known_cases):
        notes.append(f"not judged: {skipped} skipped tonight, which the baseline does not expect to run")
    known = (matrix.cases[case] for case in matrix.known_cases)
    if foreign := sum(not tonight.should_have(case.probe, case.name) for case in known):
        notes.append(f"not judged: {foreign} of the baseline's cases, which belong to other probes or shards")
    return notes
