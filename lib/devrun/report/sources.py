"""Finding the folders that a report is about, and reading each as a night, whatever made it."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.errors import UserError
from devrun.gate import cases
from devrun.gate.rules import Rules, project_rules
from devrun.report.evidence import sound_record
from devrun.results import night as stored
from devrun.results.folder import RECORD
from devrun.results.night import Attempt, Blame, CaseResult, Problem, SuiteNight
from devrun.results.origin import Origin
from devrun.results.record import RunRecord, Verdict
from devrun.results.rows import RowSet, origin_of_run, read_rows
from devrun.suite import journal, outcomes
from devrun.wire.rows import Row, Status, status_of

_STATUSES = {status.value: status for status in Status}
_DEEPEST = 3


class Source(NamedTuple):
    folder: Path
    night: SuiteNight
    is_suite: bool
    label: str | None
    """--night."""

    @property
    def is_dated(self) -> bool:
        """Whether its problems were held against earlier nights, which happens as a night ends."""
        return self.is_suite and self.night.verdict is not Verdict.RUNNING


def read_sources(paths: Sequence[Path]) -> tuple[list[Source], list[str]]:
    """What could be read, and why the rest could not. Nothing at all is an error."""
    sources, unreadable = [], []
    for folder in (folder for path in paths for folder in list(_run_folders(path, _DEEPEST)) or [path]):
        try:
            sources.append(read_source(folder))
        except UserError as error:
            unreadable.append(str(error))
    if not sources:
        raise UserError("; ".join(unreadable[:3]))
    return sources, unreadable


def read_source(folder: Path) -> Source:
    is_suite = stored.is_night(folder)
    night = stored.read_suite_night(folder) if is_suite else _of_run(folder)
    if is_suite and night.verdict is Verdict.RUNNING:
        from devrun.report.killed import replayed

        night = replayed(night, folder)
    opened = journal.read_opening(folder)
    night = night._replace(problems=[*night.problems, *_unlisted_problems(night)])
    return Source(folder, night, is_suite, opened.label if opened else None)


def is_run(folder: Path) -> bool:
    return (folder / RECORD).exists() or stored.is_night(folder)


def _run_folders(path: Path, depth: int) -> Iterator[Path]:
    """People also name a run's record, a log folder, or the folder that they downloaded the shards into."""
    if path.name in (RECORD, stored.FILE) and path.is_file():
        yield path.parent
    elif is_run(path):
        yield path
    elif is_run(path / "latest"):
        yield path / "latest"
    elif depth and path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _run_folders(child, depth - 1) if child.is_dir() else ()


def _unlisted_problems(night: SuiteNight) -> Iterator[Problem]:
    """No failed case may go without a problem, and a plain run or a killed night may come with none."""
    listed = {(problem.probe, problem.case) for problem in night.problems}
    for case in night.cases:
        if case.status is not Status.PASS and (case.probe, case.case) not in listed:
            message = case.reason.strip().partition("\n")[0] or case.status.value
            blame = Blame.MACHINE if case.status in outcomes.NO_RESULT else Blame.CODE
            yield Problem(case.probe, case.case, None, case.status.value, message, blame)


def _of_run(folder: Path) -> SuiteNight:
    record = sound_record(folder)
    origin = origin_of_run({"id": folder.resolve().name, **record})
    verdict = next((known for known in Verdict if known.value == record.get("verdict")), Verdict.RUNNING)
    record["verdict"], reason = verdict.value, origin.reason or "the run has not finished"
    name = str(record.get("probe") or shlex.join(record["command"]) or "command")
    try:
        printed = read_rows(folder)
        lost = [damage.message for damage in printed.damage if damage.hides_rows]
    except UserError as error:
        printed, lost = RowSet([]), [str(error)]
    rules = project_rules()
    results = [_of_row(row, name, origin, rules) for row in printed.rows]
    results += _without_rows(record, name, reason, results, printed)
    # The run's findings belong to the case that ended it.
    if ended := [index for index, case in enumerate(results) if case.status not in (Status.PASS, Status.NOT_RUN)]:
        last = results[ended[-1]]
        results[ended[-1]] = last._replace(attempt=Attempt(".", last.status, findings=record.get("findings", [])))
    return SuiteNight(
        name,
        origin,
        verdict if verdict in (*outcomes.CUT_SHORT, Verdict.UNAVAILABLE, Verdict.PASS) else Verdict.FAIL,
        reason,
        host=record.get("host", ""),
        duration_s=record.get("duration_s"),
        cards=record.get("cards", []),
        cases=results,
        problems=[Problem(None, None, None, "results", message, Blame.MACHINE) for message in lost],
    )


def _of_row(row: Row, name: str, origin: Origin, rules: Rules) -> CaseResult:
    status = status_of(row, rules.ignore)
    reason = "" if status is Status.PASS else outcomes.reason_of(row, rules)
    names = str(row.get("probe") or name), cases.case_of(row, origin, rules).name
    return CaseResult(*names, status, reason, row=row, attempt=Attempt(".", status))


def _without_rows(
    record: RunRecord, name: str, reason: str, results: Sequence[CaseResult], printed: RowSet
) -> list[CaseResult]:
    """The run itself, unless a row tells how it ended, and the cases that it never came to."""
    status = Status.NOT_RUN if record["verdict"] == Verdict.UNAVAILABLE else outcomes.status_for(record)
    statuses = {case.status for case in results}
    own = []
    if not results or not (status in (Status.PASS, *statuses) or (status is Status.FAIL and Status.ERROR in statuses)):
        case = str(record.get("case") or name) if status is not Status.PASS else name
        own = [CaseResult(name, case, status, "" if status is Status.PASS else reason, record.get("duration_s"))]
    reached = {case.case for case in (*results, *own)}
    left = (case for _, case in printed.planned if case not in reached)
    return [*own, *(CaseResult(name, case, Status.NOT_RUN, "the run ended before it") for case in left)]
