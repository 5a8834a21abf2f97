"""The state of a night: the sum of its journal."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from devrun.gate.rules import Rules
from devrun.night import outcomes
from devrun.night.journal import (
    CaseBegan,
    CaseDone,
    Closed,
    JobEnded,
    JobStarted,
    JournalEvent,
    Opened,
    Planned,
    Purpose,
    Resumed,
)
from devrun.night.model import Attempt, Blame, CaseKey, Cases, Night, Problem, ProblemKind, Severity, Shard
from devrun.night.outcomes import CaseOutcome
from devrun.results.origin import Origin
from devrun.results.record import CardRecord, Run, Verdict
from devrun.wire.rows import Row, Status, reason_of

TRIES = 3
"""For work that the machine keeps from even starting."""
UNFINISHED = "the night has not finished"


class OpenJob:
    def __init__(self, started: JobStarted) -> None:
        self.started = started
        self.case: str | None = None
        self.rows: dict[str, Row] = {}
        self.seconds: dict[str, float | None] = {}


class NightState:
    opened: Opened

    def __init__(self, has_cases: Mapping[str, bool], rules: Rules) -> None:
        """`has_cases` has each entry of the suite: true for a probe, and false for a command."""
        self.has_cases, self.rules = has_cases, rules
        self.planned: Planned | None = None
        self.closed: Closed | None = None
        self.listed: Cases = {name: [name] for name, is_probe in has_cases.items() if not is_probe}
        self.outcomes: dict[Purpose, dict[CaseKey, CaseOutcome]] = {purpose: {} for purpose in Purpose}
        self.running: dict[int, OpenJob] = {}
        self.jobs: dict[int, JobStarted] = {}
        self._troubles: list[Problem] = []
        self._cards: dict[str, CardRecord] = {}
        self._versions: dict[str, str] = {}
        self._variant: str | None = None
        self._fruitless: Counter[tuple[Purpose, CaseKey]] = Counter()
        self._stopped: list[tuple[Purpose, CaseKey]] = []

    def hear(self, event: JournalEvent) -> None:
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
            case JobEnded(job, run, rows) if job in self.running:
                self._settle(self.running.pop(job), run, rows)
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

    @property
    def run(self) -> Run:
        """The night as one run."""
        opening = self.opened.record
        elsewhere = self.planned.elsewhere if self.planned else {}
        versions = opening.versions | self._versions
        cards = list(self._cards.values())
        return replace(opening, cards=cards, versions=versions, elsewhere=elsewhere, target_variant=self._variant)

    @property
    def origin(self) -> Origin:
        return replace(Origin.of_run(self.run), verdict=None)

    @property
    def troubles(self) -> list[Problem]:
        """What went wrong outside the cases."""
        unlisted = [
            Problem(ProblemKind.PROBE, reason_of(outcome.rows[0]), probe, blame=outcome.blame, run=outcome.attempt.run)
            for (probe, _), outcome in self.outcomes[Purpose.LIST].items()
            if outcome.attempt
        ]
        return [*unlisted, *self._troubles]

    def so_far(self) -> Night:
        """The night with no cases and no verdict yet."""
        opened, planned, origin = self.opened, self.planned, self.origin
        return Night(
            opened.suite,
            origin,
            Verdict.RUNNING,
            UNFINISHED,
            host=opened.record.host,
            duration_s=round(time.time() - origin.start_s, 1),
            cards=list(self._cards.values()),
            # A rerun is whole in itself, whichever shard it repeats.
            shard=Shard() if opened.rerun_of else opened.part,
            plan=planned.plan if planned else "",
            planned_in_all=planned.in_all if planned else 0,
            rerun_of=opened.rerun_of,
        )

    def _settle(self, open_job: OpenJob, run: Run, rows: list[Row]) -> None:
        job = open_job.started
        self._cards |= {card.address: card for card in run.cards}
        self._versions |= run.versions
        self._variant = run.target_variant or self._variant
        if run.verdict is Verdict.UNAVAILABLE:
            return
        if job.purpose is Purpose.LIST:
            reached = self._listing(job, run)
        elif not self.has_cases[job.probe]:
            reached = {job.probe: outcomes.of_command(job, run, rows, self.rules)}
        else:
            reached = outcomes.of_probe(job, run, _with_lost_rows(open_job, run, rows), open_job.seconds)
            is_explained = outcomes.explain_the_end(run, {outcome.status for outcome in reached.values()})
            if reached and job.purpose is not Purpose.WATCH and not is_explained:
                self._note(job, run, "outside its cases", Severity.RED)
        if run.verdict is Verdict.RUNNING and all(each.status is not Status.INTERRUPTED for each in reached.values()):
            self._note(job, run, "outside its cases", Severity.WARNING)
        for case, outcome in (reached or self._given_up(job, run)).items():
            self.outcomes[job.purpose][job.probe, case] = outcome
            if run.verdict is Verdict.INTERRUPTED and outcome.status in outcomes.NO_RESULT:
                self._stopped.append((job.purpose, (job.probe, case)))

    def _listing(self, job: JobStarted, run: Run) -> dict[str, CaseOutcome]:
        if run.verdict is not Verdict.PASS or not run.planned:
            return {}
        self.listed[job.probe] = list(dict.fromkeys(run.planned))
        return {job.probe: CaseOutcome([{"status": Status.PASS.value}])}

    def _given_up(self, job: JobStarted, run: Run) -> dict[str, CaseOutcome]:
        """For a job that reached no case: nothing if it is worth another try, else its cases as not run."""
        purpose, blame, cases = job.purpose, outcomes.blame_for(run), job.cases
        if blame is Blame.MACHINE:
            self._fruitless.update((purpose, (job.probe, case)) for case in cases)
            cases = [case for case in cases if self._fruitless[purpose, (job.probe, case)] >= TRIES]
            if run.verdict not in outcomes.CUT_SHORT:
                self._note(job, run, "before its first case", Severity.WARNING)
        if purpose is Purpose.LIST and run.verdict is Verdict.PASS:
            reason = "--list gave no cases; a script that does not use the harness is a [[command]]"
        elif purpose is Purpose.LIST:
            reason = f"its cases could not be listed: {run.reason}"
        else:
            reason = f"the run ended before this case: {run.reason}"
        attempt = Attempt(job.run, Status.NOT_RUN, job.card, run.findings)
        return {
            case: CaseOutcome([outcomes.without_result(job.probe, case, Status.NOT_RUN, reason)], attempt, None, blame)
            for case in cases
        }

    def _note(self, job: JobStarted, run: Run, when: str, weight: Severity) -> None:
        message, blame = f"{when}: {run.reason}", outcomes.blame_for(run)
        self._troubles.append(Problem(ProblemKind.PROBE, message, job.probe, blame=blame, weight=weight, run=job.run))


def _with_lost_rows(job: OpenJob, run: Run, rows: list[Row]) -> list[Row]:
    """The journal is forced to disk and a job's folder is not, so after a death it is the journal that knows."""
    if run.verdict not in outcomes.CUT_SHORT:
        return rows
    known = job.rows | {str(row.get("case")): row for row in rows}
    for case in filter(None, (job.case, run.case)):
        known.setdefault(case, outcomes.without_result(job.started.probe, case, Status.INTERRUPTED, run.reason))
    return list(known.values())
