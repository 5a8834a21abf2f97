"""The state of a night: the sum of its journal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from devrun.gate.rules import Rules
from devrun.results.night import Attempt, Blame, Problem, Weight
from devrun.results.record import CardRecord, RunRecord, Verdict
from devrun.suite import outcomes
from devrun.suite.file import Entry
from devrun.suite.journal import (
    CaseBegan,
    CaseDone,
    Cases,
    Closed,
    Event,
    JobEnded,
    JobStarted,
    Opened,
    Planned,
    Purpose,
    Resumed,
)
from devrun.suite.outcomes import Outcome
from devrun.wire.rows import Row, Status

Key = tuple[str, str]
"""Probe and case."""
TRIES = 3
"""For work that the machine keeps from even starting."""


class OpenJob:
    def __init__(self, started: JobStarted) -> None:
        self.started = started
        self.case: str | None = None
        self.rows: dict[str, Row] = {}
        self.seconds: dict[str, float | None] = {}


class Ledger:
    opened: Opened

    def __init__(self, entries: Mapping[str, Entry], rules: Rules) -> None:
        self.entries, self.rules = entries, rules
        self.planned: Planned | None = None
        self.closed: Closed | None = None
        self.listed: Cases = {name: [name] for name, entry in entries.items() if not entry.has_cases}
        self.outcomes: dict[Purpose, dict[Key, Outcome]] = {purpose: {} for purpose in Purpose}
        self.running: dict[int, OpenJob] = {}
        self.jobs: dict[int, JobStarted] = {}
        self.troubles: list[Problem] = []
        """What went wrong outside the cases."""
        self.cards: dict[str, CardRecord] = {}
        self.versions: dict[str, str] = {}
        self._fruitless: Counter[tuple[Purpose, Key]] = Counter()
        self._stopped: list[tuple[Purpose, Key]] = []

    def hear(self, event: Event) -> None:
        match event:
            case Opened():
                self.opened = event
            case Planned():
                self.planned = event
            case JobStarted(job):
                self.jobs[job], self.running[job] = event, OpenJob(event)
            case CaseBegan(job, case) if job in self.running:
                self.running[job].case = case
            case CaseDone(job, row, seconds) if job in self.running:
                case, open_job = str(row.get("case")), self.running[job]
                open_job.case, open_job.rows[case], open_job.seconds[case] = None, row, seconds
            case JobEnded(job, record, rows) if job in self.running:
                self._settle(self.running.pop(job), record, rows)
            case Resumed():
                # A signal is no fault of the case that it stopped. A death of the host may have been.
                for purpose, key in self._stopped:
                    del self.outcomes[purpose][key]
                self._stopped.clear()
                self._fruitless.clear()
            case Closed():
                self.closed = event

    def unsettled(self, purpose: Purpose, wanted: Cases) -> Cases:
        settled = self.outcomes[purpose]
        left = {probe: [case for case in cases if (probe, case) not in settled] for probe, cases in wanted.items()}
        return {probe: cases for probe, cases in left.items() if cases}

    def _settle(self, open_job: OpenJob, record: RunRecord, rows: list[Row]) -> None:
        job, purpose = open_job.started, Purpose(open_job.started.purpose)
        self.cards |= {card["address"]: card for card in record.get("cards", [])}
        self.versions |= record.get("versions", {})
        if record["verdict"] == Verdict.UNAVAILABLE:
            return
        if purpose is Purpose.LIST:
            reached = self._listing(job, record)
        elif not self.entries[job.probe].has_cases:
            reached = {job.probe: outcomes.of_command(job, record, rows, self.rules)}
        else:
            reached = outcomes.of_probe(
                job, record, _with_lost_rows(open_job, record, rows), open_job.seconds, self.rules
            )
            if reached and purpose is not Purpose.WATCH and not outcomes.explain_the_end(record, [*reached.values()]):
                self._note(job, record, "outside its cases", Weight.RED)
        if record["verdict"] == Verdict.RUNNING and all(each.status != Status.INTERRUPTED for each in reached.values()):
            self._note(job, record, "outside its cases", Weight.WARNING)
        for case, outcome in (reached or self._given_up(job, record)).items():
            self.outcomes[purpose][job.probe, case] = outcome
            if record["verdict"] == Verdict.INTERRUPTED and outcome.status in outcomes.NO_RESULT:
                self._stopped.append((purpose, (job.probe, case)))

    def _listing(self, job: JobStarted, record: RunRecord) -> dict[str, Outcome]:
        if record["verdict"] != Verdict.PASS or not record.get("planned"):
            return {}
        self.listed[job.probe] = list(dict.fromkeys(record["planned"]))
        return {job.probe: Outcome([{"status": Status.PASS.value}])}

    def _given_up(self, job: JobStarted, record: RunRecord) -> dict[str, Outcome]:
        """For a job that reached no case: nothing if it is worth another try, else its cases as not run."""
        purpose, blame, cases = Purpose(job.purpose), outcomes.blame_for(record), job.cases
        if blame is Blame.MACHINE:
            self._fruitless.update((purpose, (job.probe, case)) for case in cases)
            cases = [case for case in cases if self._fruitless[purpose, (job.probe, case)] >= TRIES]
            if record["verdict"] not in outcomes.CUT_SHORT:
                self._note(job, record, "before its first case", Weight.WARNING)
        if purpose is Purpose.LIST and record["verdict"] == Verdict.PASS:
            reason = "--list gave no cases; a script that does not use the harness is a [[command]]"
        elif purpose is Purpose.LIST:
            reason = f"--list failed: {record['reason']}"
        else:
            reason = f"the probe ended before this case: {record['reason']}"
        attempt = Attempt(job.run, Status.NOT_RUN, job.card, record.get("findings", []))
        return {
            case: Outcome([outcomes.without_result(job.probe, case, Status.NOT_RUN, reason)], attempt, None, blame)
            for case in cases
        }

    def _note(self, job: JobStarted, record: RunRecord, when: str, weight: Weight) -> None:
        message = f"{when}: {record['reason']}"
        blame = outcomes.blame_for(record)
        self.troubles.append(Problem(job.probe, None, None, "probe", message, blame, weight, run=job.run))


def _with_lost_rows(job: OpenJob, record: RunRecord, rows: list[Row]) -> list[Row]:
    """The journal is forced to disk and a job's folder is not, so after a death it is the journal that knows."""
    if record["verdict"] not in outcomes.CUT_SHORT:
        return rows
    known = job.rows | {str(row.get("case")): row for row in rows}
    for case in filter(None, (job.case, record.get("case"))):
        known.setdefault(case, outcomes.without_result(job.started.probe, case, Status.INTERRUPTED, record["reason"]))
    return list(known.values())
