"""A night from start to end: list the cases, run them, look again at what was slow or hung, and judge."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
import time

from devrun import targets, terminal
from devrun.errors import OWN_ERROR_STATUS, UserError
from devrun.report.progress import Display, open_display, print_if_read
from devrun.results import provenance
from devrun.results.folder import RunFolder
from devrun.results.night import Blame, Problem
from devrun.results.record import Verdict
from devrun.suite import closing, folders, gating, opening, plan, tally
from devrun.suite.closing import Ending
from devrun.suite.dispatch import Desk, Dispatcher
from devrun.suite.journal import Cases, Closed, Event, JobEnded, Purpose
from devrun.suite.lanes import Lanes
from devrun.suite.logbook import Logbook, read_logbook
from devrun.suite.request import Mode, Request
from devrun.supervise.loop import Interrupted, Loop
from devrun.wire.rows import Status


def run_suite(request: Request) -> int:
    """Returns the exit status."""
    lanes = Lanes(request.settings)
    with Loop() as loop:
        try:
            desk = _open(request, loop)
        except Interrupted as interruption:
            return 128 + interruption.received.number
        if desk is None:
            return 0
        if desk.ledger.closed:
            terminal.say(f"{desk.folder.name} has already finished, so nothing was run")
            RunFolder(desk.folder, terminal.say).make_latest()
            status = desk.ledger.closed.status
        else:
            with contextlib.closing(open_display(desk.ledger)) as display:
                status = _Night(request, desk, loop, lanes, display).run()
        # Loaded late, like the gate, so that the workers are forked from a small process.
        from devrun.report.night import closing_text, write_reports

        write_reports(desk.folder)
        folders.prune(request.settings.log_dir, desk.ledger.opened, request.suite.keep, request.history)
    print_if_read(terminal.fitted(closing_text(desk.folder)), sys.stdout)
    return status


def _open(request: Request, loop: Loop) -> Desk | None:
    """None if there is nothing to do."""
    commit, rerun_of = provenance.commit(loop), None
    if request.mode is Mode.RESUME:
        if desk := opening.resume(request, commit, loop):
            return desk
        terminal.say("there is no night to resume, so a new one begins")
    if request.mode is Mode.RERUN_FAILED:
        last = opening.night_to_rerun(request)
        rerun_of = last.origin.name
        if last.verdict is Verdict.PASS:
            terminal.say(f"the last night, {rerun_of}, was green, so there is nothing to rerun")
            return None
        if not plan.red_cases(last, request.suite.entries):
            raise UserError(f"no case of the last night can be rerun; it was red for this: {last.reason}")
    return opening.begin(request, commit, rerun_of)


class _Night:
    def __init__(self, request: Request, desk: Desk, loop: Loop, lanes: Lanes, display: Display) -> None:
        self._request, self._desk, self._ledger, self._lanes = request, desk, desk.ledger, lanes
        self._display = display
        self._dispatcher = Dispatcher(desk, loop, lanes, request.by_entry, display.tick)
        self._folder = RunFolder(desk.folder, terminal.say)
        self._suspects: tally.Suspects = {}
        desk.listeners.extend([display.hear, self._keep_rows])

    def run(self) -> int:
        request, ledger = self._request, self._ledger
        self._save_so_far()
        self._folder.make_latest()
        basis = plan.find_basis(self._read_logbook().pages, ledger.opened.label)
        self._dispatcher.durations = basis.durations
        _load_for_workers(request.settings.target)
        if not ledger.planned:
            self._make_plan(basis)
        if ledger.planned:
            self._phase(Purpose.RUN, ledger.planned.cases)
        counted, gated = self._judge()
        self._suspects = gated.suspects
        # Before the hung cases, which may cost a card when they hang again.
        self._phase(Purpose.MEASURE_AGAIN, self._to_measure_again())
        self._phase(Purpose.WATCH, self._to_watch())
        if self._suspects:
            counted, gated = self._judge()
        else:
            counted = self._count()
        book = self._read_logbook()
        night, ending = closing.conclude(request, ledger, counted, gated, book, self._troubles(), self._cut_short())
        closing.save(self._desk, night, counted, ending.status)
        status = ending.status or 0
        if ending.verdict in (Verdict.PASS, Verdict.FAIL):
            self._desk.record(Closed(status, time.time()))
            self._desk.journal.sync()
        return status

    def _read_logbook(self) -> Logbook:
        """Not kept in between: the larger this process, the slower each fork."""
        return read_logbook(self._request.history, self._request.settings.target, self._ledger.opened.record["id"])

    def _make_plan(self, basis: plan.Basis) -> None:
        ledger, entries, red = self._ledger, self._ledger.entries, None
        if rerun_of := ledger.opened.rerun_of:
            red = plan.red_cases(opening.night_to_rerun(self._request, rerun_of), entries)
        probes = {name: [name] for name, entry in entries.items() if entry.has_cases and (red is None or name in red)}
        self._phase(Purpose.LIST, probes)
        if not ledger.unsettled(Purpose.LIST, probes):
            if red is None:
                self._desk.record(plan.shard_plan(ledger.opened, entries, ledger.listed, basis))
            else:
                self._desk.record(plan.rerun_plan(entries, ledger.listed, red))
            self._save_so_far()

    def _phase(self, purpose: Purpose, cases: Cases) -> None:
        if self._ledger.unsettled(purpose, cases) and self._lanes.usable and not self._dispatcher.interruption:
            self._display.begin(purpose, cases, len(self._lanes.usable))
            self._dispatcher.run(purpose, cases)

    def _to_measure_again(self) -> Cases:
        cases: Cases = {}
        for probe, case in self._suspects:
            cases[probe] = [*cases.get(probe, []), case] if self._ledger.entries[probe].has_cases else [probe]
        return cases

    def _to_watch(self) -> Cases:
        cases: Cases = {}
        for (probe, case), outcome in (
            self._ledger.outcomes[Purpose.RUN] | self._ledger.outcomes[Purpose.MEASURE_AGAIN]
        ).items():
            if outcome.status is Status.HANG and not outcome.rows[0].get("watcher"):
                cases.setdefault(probe, []).append(case)
        return cases

    def _count(self) -> tally.Tally:
        stopped = self._dispatcher.interruption
        why = str(stopped or self._lanes.why_none) if stopped or not self._lanes.usable else closing.UNDER_WAY.reason
        return tally.count(self._ledger, self._request.suite.excuses, self._suspects, why)

    def _judge(self) -> tuple[tally.Tally, gating.Gated]:
        counted = self._count()
        return counted, gating.gate(counted, closing.origin_of(self._ledger), self._request.history, self._ledger)

    def _troubles(self) -> list[Problem]:
        listed = self._ledger.outcomes[Purpose.LIST]
        unlisted = [
            name for name in self._ledger.entries if name not in self._ledger.listed and (name, name) not in listed
        ]
        message = "its cases were never listed, so none was run"
        lost = [Problem(name, None, None, "probe", message, Blame.MACHINE) for name in unlisted]
        return [*self._lanes.troubles, *([] if self._ledger.planned else lost)]

    def _cut_short(self) -> Ending | None:
        if stopped := self._dispatcher.interruption:
            return Ending(Verdict.INTERRUPTED, f"{stopped}; go on with --resume", 128 + stopped.received.number)
        if not self._lanes.usable and not self._ledger.outcomes[Purpose.RUN]:
            return Ending(Verdict.UNAVAILABLE, self._lanes.why_none, OWN_ERROR_STATUS)
        return None

    def _save_so_far(self) -> None:
        counted = self._count()
        ran = [row for outcome in self._ledger.outcomes[Purpose.RUN].values() for row in outcome.rows]
        closing.save(
            self._desk, closing.describe(self._request, self._ledger, counted), counted._replace(rows=ran), None
        )

    def _keep_rows(self, event: Event) -> None:
        """results.jsonl grows with each job, so that a night that is killed can still be read."""
        if isinstance(event, JobEnded) and (job := self._ledger.jobs[event.job]).purpose == Purpose.RUN:
            settled = filter(None, (self._ledger.outcomes[Purpose.RUN].get((job.probe, case)) for case in job.cases))
            self._folder.add_rows([row for outcome in settled for row in outcome.rows])


def _load_for_workers(target: str) -> None:
    """What a single run loads only when it needs it, and every worker would otherwise load again."""
    targets.load(target)
    importlib.import_module("devrun.triage.console")
    # Or each worker's first collection would copy every page that holds an object.
    gc.freeze()
