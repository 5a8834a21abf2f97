"""What a finished job means for its cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from devrun.gate.cases import case_of
from devrun.gate.rules import Rules
from devrun.night.journal import JobStarted
from devrun.night.model import Attempt, Blame
from devrun.results.finding import Kind
from devrun.results.origin import Origin
from devrun.results.record import Run, Verdict
from devrun.wire.rows import STATUS_WORDS, Row, Status, reason_of, stated_status, status_of

CUT_SHORT = (Verdict.RUNNING, Verdict.INTERRUPTED)
NO_RESULT = (Status.NOT_RUN, Status.INTERRUPTED)


class CaseOutcome(NamedTuple):
    """Of one planned case."""

    rows: Sequence[Row]
    """Its own first, then any that a command printed."""
    attempt: Attempt | None = None
    seconds: float | None = None
    blame: Blame = Blame.CODE

    @property
    def status(self) -> Status:
        return status_of(self.rows[0])


def without_result(probe: str, case: str, status: Status, reason: str) -> Row:
    return {"probe": probe, "case": case, "status": status.value, "error": reason}


def blame_for(run: Run) -> Blame:
    machines = (
        run.verdict in (*CUT_SHORT, Verdict.UNAVAILABLE)
        or (run.verdict is Verdict.HANG and run.step == "open device")
        or any(finding.kind in (Kind.DEVICE_INIT, Kind.CONTENTION) for finding in run.findings[:1])
    )
    return Blame.MACHINE if machines else Blame.CODE


def own_status(run: Run) -> Status:
    """Of the command itself. The rows that it printed have their own, so that a known failure can cover one."""
    if run.verdict is Verdict.UNAVAILABLE:
        return Status.NOT_RUN
    return Status.INTERRUPTED if run.verdict in CUT_SHORT else Status((run.verdict_before_gate or run.verdict).value)


def rows_of_command(name: str, run: Run, printed: Sequence[Row], rules: Rules) -> list[Row]:
    """The command's own row, then those that it printed, as the history of the entry `name` has them."""
    status = own_status(run)
    # What a command printed before it went wrong is a pass only where the row says so itself.
    counted = (row for row in printed if status is Status.PASS or stated_status(row) or status_of(row).is_failure)
    rows = [under_entry(name, _printed_name(row, name, rules), row, run) for row in counted]
    own: Row = {"status": status.value} | ({} if status is Status.PASS else {"error": run.reason})
    # A harness row says its board and whether the watcher was on, and the command's own row must agree with it.
    own |= {key: rows[0][key] for key in ("board", "watcher") if rows and key in rows[0]}
    return [under_entry(name, name, own, run), *rows]


def of_command(job: JobStarted, run: Run, printed: Sequence[Row], rules: Rules) -> CaseOutcome:
    rows = [under_folder(row, job.run) for row in rows_of_command(job.probe, run, printed, rules)]
    return CaseOutcome(rows, Attempt(job.run, own_status(run), job.card, run.findings), run.duration_s, blame_for(run))


def settled(rows: Sequence[Row]) -> list[Row]:
    """Those of a run's rows whose cases need not be run again, by a suite or by --keep-going.

    pytest-timeout fails a hung test and moves on. That row, and those of the tests that met the hung device, give way.
    """
    kept = [row for row in rows if status_of(row) is not Status.NOT_RUN]
    if kept and status_of(last := kept[-1]) in (Status.HANG, Status.FAULT):
        names = [(row.get("probe"), row.get("case")) for row in kept]
        kept[names.index(names[-1]) :] = [last]
    return kept


def of_probe(
    job: JobStarted, run: Run, rows: Sequence[Row], seconds: Mapping[str, float | None]
) -> dict[str, CaseOutcome]:
    """The cases that the job reached."""
    wanted, reached = set(job.cases), dict[str, CaseOutcome]()
    for row in settled(rows):
        case, status = str(row.get("case")), status_of(row)
        if case in wanted and not (case in reached and reached[case].status.is_failure):
            kept = under_folder(under_entry(job.probe, case, row, run), job.run)
            reached[case] = CaseOutcome([kept], Attempt(job.run, status, job.card), seconds.get(case))
    for case, last in list(reached.items())[-1:]:
        if last.status.is_failure and last.status is not Status.FAIL:
            attempt = Attempt(job.run, last.status, job.card, run.findings)
            rest = max(0, (run.duration_s or 0) - sum(filter(None, seconds.values())))
            reached[case] = CaseOutcome(last.rows, attempt, last.seconds or round(rest, 3) or None, blame_for(run))
    return reached


def explain_the_end(run: Run, statuses: set[Status]) -> bool:
    """Whether the cases account for a run's verdict. A crash as it closes the device is no case's doing."""
    if run.verdict is Verdict.FAIL:
        return any(status.is_failure for status in statuses)
    return run.verdict in (Verdict.PASS, *CUT_SHORT, *statuses)


def under_entry(entry: str, case: str, row: Row, run: Run) -> Row:
    """The row as a night keeps it: under the entry's name, and with its Status written out."""
    row = {"probe": entry, "case": case} | row | {"probe": entry, "case": case}
    if stated_status(row) not in (None, *STATUS_WORDS):
        row.setdefault("error", reason_of(row))
    row["status"] = status_of(row).value
    row.setdefault("watcher", run.watcher)
    for card in run.cards[:1]:
        row["board"] = row.get("board") or card.board
    for key, value in (("board", run.target_board), ("target_variant", run.target_variant)):
        if value:
            row[key] = row.get(key) or value
    return row


def _printed_name(row: Row, command: str, rules: Rules) -> str:
    name = case_of(row, Origin(), rules).name
    # One command may run several probes, and its own name is taken.
    prefix = row.get("probe") or (command if name == command else None)
    return f"{prefix}/{name}" if prefix else name


def under_folder(row: Row, folder: str) -> Row:
    """With paths that count from the folder above its run's."""
    if isinstance(row.get("artifacts"), dict):
        return row | {"artifacts": {kind: f"{folder}/{path}" for kind, path in row["artifacts"].items()}}
    return row
