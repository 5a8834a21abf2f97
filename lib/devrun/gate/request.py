"""The gate on files: judge stored results, and add them or their changes to the baseline."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devrun.errors import UserError
from devrun.gate import selection
from devrun.gate.accept import acceptances
from devrun.gate.findings import Judgement
from devrun.gate.judge import judge
from devrun.gate.rules import Rules, project_rules
from devrun.results import folder, history
from devrun.results.accepted import Acceptance, add_accepted
from devrun.results.rows import RowSet, read_rows


@dataclass(frozen=True)
class GateRequest:
    results: Path
    baseline: Path
    rules: Mapping[str, str | list[str]]
    """Changes to the project's rules."""
    probes: Sequence[str] = ()
    cases: Sequence[str] = ()
    record: bool = False
    reason_to_accept: str | None = None
    metrics_to_accept: Sequence[str] = ()


@dataclass(frozen=True)
class GateResult:
    judgement: Judgement
    accepted: list[Acceptance] | None
    """None unless accepting was asked for."""

    @property
    def exit_status(self) -> int:
        return self.judgement.verdict.exit_status if self.accepted is None else 0

    def to_json(self) -> dict[str, Any]:
        if self.accepted is None:
            return self.judgement.to_json()
        return {"accepted": self.accepted, "damaged": self.judgement.damaged}


def carry_out(request: GateRequest, read: Callable[[Path, Rules], RowSet] | None = None) -> GateResult:
    """`read` is for results whose rows have other names in the baseline."""
    _check_baseline(request)
    gc.disable()  # History is millions of small objects and no cycles: collecting only costs time.
    try:
        return _carry_out(request, read)
    except RecursionError:
        raise UserError(f"{request.results} or {request.baseline}: a row is nested hundreds of levels deep") from None
    finally:
        gc.enable()


def _carry_out(request: GateRequest, read: Callable[[Path, Rules], RowSet] | None) -> GateResult:
    rules = project_rules().changed_by(request.rules, "the command line")
    tonight = read(request.results, rules) if read else read_rows(request.results)
    only = selection.GlobScope(request.probes, request.cases)
    judgement = judge(tonight, history.load_baseline(request.baseline, tonight), rules, only=only)
    only.check_used()
    if not request.baseline.exists():
        judgement.notes.append(f"the baseline {request.baseline} does not exist")
    entries = None
    if request.reason_to_accept is not None:
        metrics = selection.metrics(request.metrics_to_accept, judgement)
        if entries := acceptances(judgement, request.reason_to_accept, metrics):
            add_accepted(request.baseline, entries)
    if request.record:
        history.record_night(request.baseline, tonight)
    return GateResult(judgement, entries)


def _check_baseline(request: GateRequest) -> None:
    if (request.record or request.reason_to_accept is not None) and request.baseline.is_file():
        raise UserError(f"{request.baseline} is a file; to accept or record, move it into a folder and name that")
    if request.record and folder.is_run(request.baseline):
        raise UserError(f"{request.baseline} is one run's folder; to record, name a folder for the history")
