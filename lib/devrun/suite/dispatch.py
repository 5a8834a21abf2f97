"""Keeps the lanes at work until a backlog is empty."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

from devrun.night import jobs
from devrun.night.journal import JobStarted, Purpose
from devrun.night.model import Cases
from devrun.protocol.lanes import Lane, Lanes
from devrun.suite import worker
from devrun.suite.backlog import Backlog, Durations
from devrun.suite.file import EntryKind
from devrun.suite.opening import OpenNight
from devrun.suite.request import Request
from devrun.supervise.loop import Interrupted, Loop

_MOST_CASES_A_JOB = 1000
"""Of a probe. Each is a word or two on a command line."""


class _Worker(NamedTuple):
    job: JobStarted
    lane: Lane
    pid: int


class Dispatcher:
    def __init__(self, night: OpenNight, loop: Loop, lanes: Lanes, request: Request, tick: Callable[[], None]) -> None:
        self.interruption: Interrupted | None = None
        self.durations = Durations({})
        self._night, self._loop, self._lanes, self._request, self._tick = night, loop, lanes, request, tick
        self._workers: dict[int, _Worker] = {}
        """By a descriptor that is readable once the worker has gone."""
        self._ended: list[int] = []

    def run(self, purpose: Purpose, wanted: Cases) -> None:
        """Returns when each case has an outcome, no lane is left, or a signal has stopped the workers."""
        cases = self._night.state.unsettled(purpose, wanted)
        backlog = Backlog(cases, self.durations, longest_first=len(self._lanes.usable) > 1)
        while self._workers or (backlog and self._lanes.usable and not self.interruption):
            try:
                # A look for signals, so that none is answered by starting a job.
                self._loop.wait(seconds=0)
                self._fill_lanes(purpose, backlog)
                self._night.journal.sync()
                self._loop.wait(self._has_news, seconds=1)
            except Interrupted as interruption:
                self.interruption = self.interruption or interruption
                for each in self._workers.values():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(each.pid, interruption.received.number)
            while self._ended:
                job = self._collect(self._ended.pop())
                backlog.put(job.probe, self._night.state.unsettled(purpose, {job.probe: job.cases}).get(job.probe, []))
        self._night.journal.sync()

    def _has_news(self) -> bool:
        self._night.catch_up()
        self._night.journal.sync()
        self._tick()
        return bool(self._ended)

    def _fill_lanes(self, purpose: Purpose, backlog: Backlog) -> None:
        alone, state = purpose is Purpose.MEASURE_AGAIN, self._night.state
        while backlog and not self.interruption and not (alone and self._workers):
            # On the same card, so that the idle neighbours are all that differs.
            first = state.outcomes[Purpose.RUN].get(backlog.next_case)
            lane = self._lanes.next_free(self._loop.now, first.attempt.card if first and first.attempt else None)
            if lane is None:
                return
            sharing = 1 if alone else max(1, len(self._lanes.in_service))
            is_pytest = self._request.suite.entries[backlog.next_case[0]].kind is EntryKind.PYTEST
            most = 1 if purpose is Purpose.WATCH else sys.maxsize if is_pytest else _MOST_CASES_A_JOB
            probe, cases = backlog.take(sharing, 0 if alone else self._under_way_s(), most)
            self._start(JobStarted(len(state.jobs) + 1, purpose, probe, cases, lane.address), lane)

    def _under_way_s(self) -> float:
        return sum(
            self.durations.of(job.started.probe, (case for case in job.started.cases if case not in job.rows))
            for job in self._night.state.running.values()
        )

    def _start(self, job: JobStarted, lane: Lane) -> None:
        folder, journal, state = self._night.folder, self._night.journal, self._night.state
        settings = self._lanes.take(lane, self._request.by_entry[job.probe])
        if job.purpose == Purpose.WATCH:
            settings = settings._replace(watcher=settings.watcher or 1)
        entry, listed = self._request.suite.entries[job.probe], state.listed.get(job.probe, ())
        self._night.record(job)
        journal.sync()
        # A pipe and not a pidfd, which older kernels and some sandboxes lack. Only the worker keeps its other end.
        gone, alive = os.pipe()
        pid = worker.start(job, entry, listed, settings, folder, journal, self._request.history)
        self._workers[gone] = _Worker(job, lane, pid)
        os.close(alive)
        self._loop.watch(gone, lambda: self._ended.append(gone))

    def _collect(self, gone: int) -> JobStarted:
        job, lane, pid = self._workers.pop(gone)
        self._loop.unwatch(gone)
        os.close(gone)
        os.waitpid(pid, 0)
        ended = jobs.read_job(job, self._night.folder, stopping=self.interruption is not None)
        self._night.record(ended)
        self._lanes.give_back(lane, ended.record, self._loop.now)
        return job
