"""What a finished run says about its commit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from devrun.bisect.metric import costs, level
from devrun.bisect.record import BisectRequest
from devrun.bisect.steps import Observation
from devrun.errors import did_you_mean
from devrun.gate.cases import Case, case_of
from devrun.gate.rules import SPEEDS, Rules
from devrun.results.record import Run
from devrun.results.rows import read_rows
from devrun.results.signature import failures_of
from devrun.wire.rows import Row, Status, status_of

_LONGEST_HINT = 300


def observe(commit: str, run: Run, folder: Path, request: BisectRequest, rules: Rules) -> Observation:
    stored = read_rows(folder)
    rows = [(_name(case_of(row, stored.origin, rules), request.case), row) for row in stored.rows]
    failures = failures_of(run, rows)
    passed = {case for case, row in rows if status_of(row) is Status.PASS} - {failure.case for failure in failures}
    seen = Observation(commit, failures, passed, folder=str(folder), judged_no_op=bool(run.ops and not run.ops.judged))
    cases = dict.fromkeys(case for case, _ in rows)
    if request.case and request.case not in (*cases, run.case):
        hint = f"; {did_you_mean(request.case, cases)[:_LONGEST_HINT]}" if cases else ""
        return seen._replace(why_not_judged=seen.reason or f"it has no case {request.case}{hint}")
    if request.metric:
        return _with_value(seen, [each for each in rows if request.case in (None, each[0])], request.metric, rules)
    return seen._replace(why_not_judged="no case was judged") if rows and not (passed or failures) else seen


def _name(case: Case, wanted: str | None) -> str:
    """--case may have the probe's name in front, as a night writes it for a command that runs several."""
    return wanted if wanted and wanted == f"{case.probe}/{case.name}" else case.name


def _with_value(seen: Observation, rows: Sequence[tuple[str, Row]], metric: str, rules: Rules) -> Observation:
    role = rules.role(metric)
    # An error counts even where it broke its bound. The time of a wrong answer says nothing.
    counted = (Status.PASS,) if role in SPEEDS else (Status.PASS, Status.FAIL)
    numbers = [
        (case, float(row[metric]))
        for case, row in rows
        if status_of(row) in counted and type(row.get(metric)) in (int, float) and abs(row[metric]) < 1e100
    ]
    if len(cases := dict.fromkeys(case for case, _ in numbers)) > 1:
        return seen._replace(why_not_judged=f"several cases have {metric}; give --case, such as {next(iter(cases))}")
    if values := [value for _, value in numbers if math.isfinite(costs([value], role)[0])]:
        return seen._replace(value=level(values, role))
    keys = [key for _, row in rows for key in row if rules.role(key) is role and key != metric]
    hint = f"; {did_you_mean(metric, keys)[:_LONGEST_HINT]}" if keys else ""
    return seen._replace(why_not_judged=seen.reason or f"no row has a value for {metric}{hint}")
