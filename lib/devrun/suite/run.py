"""A night from start to end: list the cases, run them, look again at what was slow or hung, and judge."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
import time
from dataclasses import replace

from devrun import targets, terminal
from devrun.errors import OWN_ERROR_STATUS, UserError
from devrun.night import cases, gating, summaries, verdict
from devrun.night.journal import Closed, JobEnded, JournalEvent, Purpose
from devrun.night.model import Blame, Cases, CommitRange, Night, Problem, ProblemKind
from devrun.night.state import UNFINISHED
from devrun.night.verdict import CutShort
from devrun.protocol import provenance
from devrun.protocol.lanes import Lanes
from devrun.results.folder import RunFolder
from devrun.results.record import Verdict
from devrun.suite import folders, opening, plan
from devrun.suite.dispatch import Dispatcher
from devrun.suite.display import Display, open_display, print_if_read
from devrun.suite.opening import OpenNight
from devrun.suite.request import Mode, Request
from devrun.supervise.loop import Interrupted, Loop
from devrun.wire.rows import Status

_MOST_COMMIT_RANGES = 20


def run_suite(request: Request) -> int:
    """Returns the exit status."""
    lanes = Lanes(request.settings)
    with Loop() as loop:
        try:
            night = _open(request, loop)
        except Interrupted as interruption:
            return 128 + interruption.received.number
        if night is None:
            return 0
        if night.state.closed:
            terminal.say(f"{night.folder.name} has already finished, so nothing was run")
            RunFolder(night.folder, terminal.say).make_latest()
            status = night.state.closed.status
        else:
            with contextlib.closing(open_display(night.state)) as display:
                status = _Phases(request, night, loop, lanes, display).run()
        # Loaded late, like the gate, so that the workers are forked from a small process.
        from devrun.report.files import write_own

        closing = write_own(night.folder)
        folders.prune(request.settings.log_dir, night.state.opened, request.suite.keep, request.history)
    print_if_read(terminal.fitted(closing), sys.stdout)
    return status


def _open(request: Request, loop: Loop) -> OpenNight | None:
    """None if there is nothing to do."""
    commit, rerun_of = provenance.commit(loop), None
    if request.mode is Mode.RESUME:
        if night := opening.resume(request, commit, loop):
            return night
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


class _Phases:
    def __init__(self, request: Request, night: OpenNight, loop: Loop, lanes: Lanes, display: Display) -> None:
        self._request, self._night, self._state, self._lanes = request, night, night.state, lanes
        self._loop, self._display = loop, display
        self._dispatcher = Dispatcher(night, loop, lanes, request, display.tick)
        self._folder = RunFolder(night.folder, terminal.say)
        self._slow: cases.SlowMetrics = {}
        night.listeners.extend([display.hear, self._keep_rows])

    def run(self) -> int:
        request, state = self._request, self._state
        self._save_so_far()
        self._folder.make_latest()
        basis = self._find_basis()
        self._dispatcher.durations = basis.durations
        _load_for_workers(request.settings.target)
        if not state.planned:
            self._make_plan(basis)
        if state.planned:
            self._phase(Purpose.RUN, state.planned.cases)
        gated = self._gate()
        self._slow = gated.slow
        # Before the hung cases, which may cost a card when they hang again.
        self._phase(Purpose.MEASURE_AGAIN, self._to_measure_again())
        self._phase(Purpose.WATCH, self._to_watch())
        return self._close(self._gate() if self._slow else gated)

    def _close(self, gated: gating.GatedNight) -> int:
        request, counted, cut_short = self._request, self._count(), self._cut_short()
        night = verdict.conclude(
            self._state,
            counted,
            gated,
            self._troubles(),
            request.history,
            require_baseline=request.require_baseline,
            cut_short=cut_short,
        )
        status = cut_short.status if cut_short else int(night.verdict is not Verdict.PASS)
        verdict.save(
            self._night.folder, replace(night, commits=self._commits(night)), self._state, counted.rows, status
        )
        if not cut_short:
            self._night.record(Closed(status, time.time()))
            self._night.journal.sync()
        return status

    def _find_basis(self) -> plan.Basis:
        """The past nights are not kept: the larger this process, the slower each fork."""
        opened = self._state.opened
        past = summaries.read_past(self._request.history, opened.record.target, opened.record.id)
        return plan.find_basis(past.summaries, opened.label)

    def _make_plan(self, basis: plan.Basis) -> None:
        state, entries, red = self._state, self._request.suite.entries, None
        if rerun_of := state.opened.rerun_of:
            red = plan.red_cases(opening.night_to_rerun(self._request, rerun_of), entries)
        probes = {name: [name] for name, entry in entries.items() if entry.has_cases and (red is None or name in red)}
        self._phase(Purpose.LIST, probes)
        if not state.unsettled(Purpose.LIST, probes):
            if red is None:
                self._night.record(plan.shard_plan(state.opened, entries, state.listed, basis))
            else:
                self._night.record(plan.rerun_plan(entries, state.listed, red))
            self._save_so_far()

    def _phase(self, purpose: Purpose, wanted: Cases) -> None:
        """Entries that need several cards at once go after the others, so that neither kind waits for the other."""
        state, entries = self._state, self._request.suite.entries
        if not (state.unsettled(purpose, wanted) and self._lanes.usable) or self._dispatcher.interruption:
            return
        self._display.begin(purpose, wanted, len(self._lanes.usable))
        by_width: dict[int | None, Cases] = {1: {}}
        for name, names in wanted.items():
            by_width.setdefault(1 if purpose is Purpose.LIST else entries[name].cards, {})[name] = names
        for width, part in by_width.items():
            with self._lanes.joined(width):
                self._dispatcher.run(purpose, part)

    def _to_measure_again(self) -> Cases:
        wanted: Cases = {}
        for probe, case in self._slow:
            wanted[probe] = [*wanted.get(probe, []), case] if self._state.has_cases[probe] else [probe]
        return wanted

    def _to_watch(self) -> Cases:
        wanted: Cases = {}
        outcomes = self._state.outcomes
        for (probe, case), outcome in (outcomes[Purpose.RUN] | outcomes[Purpose.MEASURE_AGAIN]).items():
            if outcome.status is Status.HANG and not outcome.rows[0].get("watcher"):
                wanted.setdefault(probe, []).append(case)
        return wanted

    def _count(self) -> cases.CountedCases:
        return cases.count(self._state, self._request.suite.known_failures, self._slow, self._why_not_run)

    def _why_not_run(self, entry: str) -> str:
        if self._dispatcher.interruption or not self._lanes.usable:
            return str(self._dispatcher.interruption or self._lanes.why_none)
        if (width := self._request.suite.entries[entry].cards) != 1:
            return (
                f"it needs {f'{width} boards of one type' if width else 'every board'} at once, and could not get them"
            )
        return UNFINISHED

    def _gate(self) -> gating.GatedNight:
        return gating.gate(self._count(), self._state, self._request.history, self._slow)

    def _troubles(self) -> list[Problem]:
        state = self._state
        tried = state.listed.keys() | {probe for probe, _ in state.outcomes[Purpose.LIST]}
        message = "its cases were never listed, so none was run"
        lost = [
            Problem(ProblemKind.PROBE, message, name, blame=Blame.MACHINE)
            for name in state.has_cases
            if name not in tried
        ]
        return [*self._lanes.troubles, *([] if state.planned else lost)]

    def _cut_short(self) -> CutShort | None:
        if stopped := self._dispatcher.interruption:
            return CutShort(Verdict.INTERRUPTED, f"{stopped}; go on with --resume", 128 + stopped.received.number)
        if not self._lanes.usable and not self._state.outcomes[Purpose.RUN]:
            return CutShort(Verdict.UNAVAILABLE, self._lanes.why_none, OWN_ERROR_STATUS)
        return None

    def _commits(self, night: Night) -> list[CommitRange]:
        """Asked of git now, since the report may be read where there is no checkout."""
        ranges = []
        ends = dict.fromkeys(filter(None, (night.commits_around(each) for each in night.problems if each.is_red)))
        with contextlib.suppress(Interrupted):  # the night has its colour, and is about to end anyway
            for good, bad in list(ends)[:_MOST_COMMIT_RANGES]:
                if between := provenance.commits_between(self._loop, good, bad):
                    ranges.append(CommitRange(good, bad, len(between), between[:20]))
        return ranges

    def _save_so_far(self) -> None:
        night = replace(self._state.so_far(), cases=self._count().cases, history=str(self._request.history))
        ran = [row for outcome in self._state.outcomes[Purpose.RUN].values() for row in outcome.rows]
        verdict.save(self._night.folder, night, self._state, ran, None)

    def _keep_rows(self, event: JournalEvent) -> None:
        """results.jsonl grows with each job, so that a night that is killed can still be read."""
        if isinstance(event, JobEnded) and (job := self._state.jobs[event.job]).purpose is Purpose.RUN:
            settled = filter(None, (self._state.outcomes[Purpose.RUN].get((job.probe, case)) for case in job.cases))
            self._folder.add_rows([row for outcome in settled for row in outcome.rows])


def _load_for_workers(target: str) -> None:
    """What a single run loads only when it needs it, and every worker would otherwise load again."""
    targets.load(target)
    importlib.import_module("devrun.triage.console")
    # Or each worker's first collection would copy every page that holds an object.
    gc.freeze()
