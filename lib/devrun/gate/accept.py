"""Turns a judgement into the entries that declare it intended."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

from devrun.errors import UserError
from devrun.gate.cases import Case
from devrun.gate.findings import GateKind, Judgement
from devrun.gate.rules import SPEEDS
from devrun.results.accepted import Acceptance


def acceptances(judgement: Judgement, reason: str, metric: Callable[[str], bool] | None = None) -> list[Acceptance]:
    """Accepts every finding, suspect and improvement, and gives a level to what has none.

    Narrow the judgement to pick cases.
    With `metric`, it accepts tonight's value of just those metrics, whether or not they were found to have changed.
    """
    if not reason.strip():
        raise UserError("the reason is empty; say why the change is intended")
    for finding in judgement.findings:
        if finding.kind.is_failure:
            what = " ".join(filter(None, (finding.probe, finding.case, finding.metric)))
            cure = "fix it, or pick the other cases with --case" if what else "accept a run that passed"
            raise UserError(f"nothing was accepted: {f'{what} failed: ' if what else ''}{finding.message}; {cure}")
    *past, tonight = judgement.nights
    newest = past[-1] if past else None
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")

    def entry(case: Case, **fields: Any) -> Acceptance:
        after = {"after_night": newest.name, "after_started": newest.sorts_as or newest.started} if newest else {}
        fields |= {"commit": tonight.commit, "accepted_at": now, **case.conditions._asdict(), **after}
        return Acceptance(case.name, reason.strip(), case.probe, **fields)

    entries = []
    for finding in judgement.findings:
        if finding.subject is None or (metric and not (finding.metric and metric(finding.metric))):
            continue
        if finding.kind in (GateKind.MISSING_CASE, GateKind.SKIPPED, GateKind.MISSING_METRIC):
            entries.append(entry(finding.subject, metric=finding.metric))
        elif finding.kind is GateKind.CHANGED:
            entries.append(entry(finding.subject, params=dict(finding.params)))
    changes = (*judgement.findings, *judgement.suspects, *judgement.improvements)
    moved = {(change.subject, change.metric) for change in changes}
    for series in judgement.series:
        wanted = metric(series.metric) if metric else series.level is None or (series.subject, series.metric) in moved
        if wanted and (series.role not in SPEEDS or series.subject.conditions.keeps_time):
            fields = {"metric": series.metric, "seed": series.seed, "value": series.value}
            entries.append(entry(series.subject, **fields, previous=series.level and float(f"{series.level:.6g}")))
    return entries
