"""What a finished job means for its cases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from devrun.gate import cases
from devrun.gate.rules import Rules
from devrun.results.night import Attempt, Blame
from devrun.results.origin import Origin
from devrun.results.record import RunRecord, Verdict
from devrun.suite.journal import JobStarted
from devrun.wire import rows as wire_rows
from devrun.wire.rows import Row, Status

CUT_SHORT = (Verdict.RUNNING, Verdict.INTERRUPTED)
NO_RESULT = (Status.NOT_RUN, Status.INTERRUPTED)
_MACHINE_FINDINGS = ("device_init", "contention")
_STATUSES = {status.value: status for status in Status}


class Outcome(NamedTuple):
    """Of one planned case."""

    rows: Sequence[Row]
    """Its own first, then any that a command printed."""
    attempt: Attempt | None = None
    seconds: float | None = None
    blame: Blame = Blame.CODE

    @property
    def status(self) -> Status:
        return Status(self.rows[0]["status"])


def without_result(probe: str, case: str, status: Status, reason: str) -> Row:
    return {"probe": probe, "case": case, "status": status.value, "error": reason}


def blame_for(record: RunRecord) -> Blame:
    verdict = record["verdict"]
    machines = (
        verdict in (*CUT_SHORT, Verdict.UNAVAILABLE)
        or (verdict == Verdict.HANG and record.get("step") == "open device")
        or any(finding["kind"] in _MACHINE_FINDINGS for finding in record.get("findings", [])[:1])
    )
    return Blame.MACHINE if machines else Blame.CODE


def status_for(record: RunRecord) -> Status:
    return Status.INTERRUPTED if record["verdict"] in CUT_SHORT else Status(record["verdict"])


def reason_of(row: Row, rules: Rules) -> str:
    return wire_rows.reason_of(row, rules.ignore)


def of_command(job: JobStarted, record: RunRecord, printed: Sequence[Row], rules: Rules) -> Outcome:
    status = status_for(record)
    # What a command printed before it went wrong counts only where the row vouches for itself.
    counted = (row for row in printed if status is Status.PASS or row.get("status") is not None)
    rows = [_stamped(row, job, record, rules, _printed_name(row, job.probe, rules)) for row in counted]
    own: Row = {"status": status.value} | ({} if status is Status.PASS else {"error": record.get("reason")})
    # A harness row says its board and whether the watcher was on, and the command's own row must agree with it.
    own |= {key: rows[0][key] for key in ("board", "watcher") if rows and key in rows[0]}
    attempt = Attempt(job.run, status, job.card, record.get("findings", []))
    own = _stamped(own, job, record, rules, job.probe)
    return Outcome([own, *rows], attempt, record.get("duration_s"), blame_for(record))


def of_probe(
    job: JobStarted, record: RunRecord, rows: Sequence[Row], seconds: Mapping[str, float | None], rules: Rules
) -> dict[str, Outcome]:
    """The cases that the job reached."""
    wanted, reached = set(job.cases), dict[str, Outcome]()
    for row in rows:
        case = str(row.get("case"))
        already_failed = case in reached and reached[case].status is not Status.PASS
        if case in wanted and row.get("status") != Status.NOT_RUN and not already_failed:
            stamped = _stamped(row, job, record, rules, case)
            reached[case] = Outcome([stamped], Attempt(job.run, Status(stamped["status"]), job.card), seconds.get(case))
    for case, last in list(reached.items())[-1:]:
        if last.status not in (Status.PASS, Status.FAIL):
            attempt = Attempt(job.run, last.status, job.card, record.get("findings", []))
            rest = max(0, (record.get("duration_s") or 0) - sum(filter(None, seconds.values())))
            reached[case] = Outcome(last.rows, attempt, last.seconds or round(rest, 3) or None, blame_for(record))
    return reached


def explain_the_end(record: RunRecord, outcomes: Sequence[Outcome]) -> bool:
    """Whether a probe's cases account for its verdict. A crash as it closes the device is no case's doing."""
    statuses = {outcome.status.value for outcome in outcomes}
    if record["verdict"] == Verdict.FAIL:
        return bool(statuses - {Status.PASS.value})
    return record["verdict"] in (Verdict.PASS, *CUT_SHORT, *statuses)


def _printed_name(row: Row, command: str, rules: Rules) -> str:
    name = cases.case_of(row, Origin(), rules).name
    # One command may run several probes, and its own name is taken.
    prefix = row.get("probe") or (command if name == command else None)
    return f"{prefix}/{name}" if prefix else name


def _stamped(row: Row, job: JobStarted, record: RunRecord, rules: Rules, case: str) -> Row:
    """The row as the night keeps it: under the entry's name, with a Status, and with paths from the night's folder."""
    row = {"probe": job.probe, "case": case} | row | {"probe": job.probe, "case": case}
    status = wire_rows.status_of(row, rules.ignore)
    if wire_rows.stated_status(row) not in (None, *wire_rows.STATUS_WORDS):
        row.setdefault("error", wire_rows.reason_of(row))
    row["status"] = status.value
    row.setdefault("watcher", bool(record.get("watcher")))
    for card in record.get("cards", [])[:1]:
        row["board"] = row.get("board") or card["board"]
    if isinstance(row.get("artifacts"), dict):
        row["artifacts"] = {kind: f"{job.run}/{path}" for kind, path in row["artifacts"].items()}
    return row
