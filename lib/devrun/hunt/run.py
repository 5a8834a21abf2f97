"""A hunt from start to end: ask the probe for its space, keep the lanes at work, and leave one run folder."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from devrun import targets, terminal
from devrun.errors import UserError, why_unreadable
from devrun.hunt import closing
from devrun.hunt.journal import HuntEntry, HuntJournal, HuntOpening, last_hunt
from devrun.hunt.processes import ProbeRunner, ProbeStarts
from devrun.hunt.progress import HuntProgress
from devrun.hunt.search import Budget, CaseAnswer, HuntAnswer, Search, Stopped
from devrun.hunt.space import Point, Space
from devrun.protocol import provenance
from devrun.protocol.workspace import new_scratch
from devrun.results.folder import RunFolder, new_run_path
from devrun.results.hunt import HuntResult, read_finds
from devrun.results.record import Run
from devrun.results.secrets import Secrets
from devrun.settings import Settings, changed_options
from devrun.supervise.loop import Interrupted, Loop

DEFAULT_SECONDS, DEFAULT_RESETS = 600, 60
_CALL_SCRIPT_SIGN = b"with must_be_right():"


class HuntRequest(NamedTuple):
    probe: Path
    arguments: Sequence[str] = ()
    seconds: float | None = None
    cases: int | None = None
    seed: int = 0
    resets: int = DEFAULT_RESETS
    resume: bool = False
    finds: Path | None = None
    """By default under the log folder."""


def hunt(request: HuntRequest, settings: Settings, path: Path | None = None) -> tuple[Run, HuntResult, Path]:
    """Without `path` it gets a new run folder, which becomes `latest`. A signal gives the verdict `interrupted`."""
    settings = settings.on(targets.resolve(settings.target))._replace(timeout_per_case=True, hold=0)
    command = [*_program(request.probe), *request.arguments]
    request = request._replace(finds=request.finds or settings.log_dir / "hunts" / f"{request.probe.stem}.json")
    with Loop() as loop, contextlib.ExitStack() as held:
        secrets = Secrets(os.environ, command)
        run = provenance.opening_record("", command, settings.target, secrets)
        run.commit, run.options = provenance.commit(loop), secrets.hide_in(changed_options(settings))
        opening = HuntOpening(run.command, run.target, run.options or {}, run.commit, request.seed)
        place = path or (last_hunt(settings.log_dir, opening) if request.resume else new_run_path(settings.log_dir))
        folder = RunFolder(place, terminal.say, secrets)
        journal = held.enter_context(contextlib.closing(HuntJournal(folder.path, opening)))
        run.id = folder.path.name
        folder.save(run)
        if path is None:
            folder.make_latest()
        held.callback(shutil.rmtree, scratch := new_scratch(), ignore_errors=True)
        starts = ProbeStarts([*command, "--no-time"], settings, folder.path, scratch)
        lanes = _HuntLanes(request, starts, journal, secrets, held)
        with contextlib.closing(HuntProgress(request.probe.name, settings.target)) as progress:
            status = lanes.run(loop, progress)
        ending = closing.HuntEnding(lanes.search, lanes.past_finds, lanes.why_stopped, status, lanes.seconds)
        assert request.finds
        return *closing.conclude(run, folder, starts, ending, request.probe.stem, request.finds), folder.path


def _program(probe: Path) -> list[str]:
    try:
        is_one_call = _CALL_SCRIPT_SIGN in probe.read_bytes()
    except OSError as error:
        raise UserError(f"{probe}: {why_unreadable(probe, error)}") from None
    return ["python", *["-m", "devrun.probe.one_call"] * is_one_call, str(probe)]


class _HuntLanes:
    def __init__(
        self,
        request: HuntRequest,
        starts: ProbeStarts,
        journal: HuntJournal,
        secrets: Secrets,
        held: contextlib.ExitStack,
    ) -> None:
        self.search: Search | None = None
        self.past_finds: list[list[Point]] = []
        self.why_stopped: str | None = None
        self._request, self._starts, self._journal, self._secrets, self._held = request, starts, journal, secrets, held
        self._finds = read_finds(request.finds) if request.finds else []
        self._began = time.monotonic()
        self._pool = ThreadPoolExecutor(max(1, len(starts.lanes.usable)))
        self._work: list[Future[None]] = []

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 3)

    def run(self, loop: Loop, progress: HuntProgress) -> int | None:
        """Returns the exit status for a signal that stopped it."""

        def is_over() -> bool:
            progress.show(self.search)
            return all(each.done() for each in list(self._work))

        status = None
        self._add_lane(self._open)
        while not is_over():
            try:
                loop.wait(is_over)
            except Interrupted as interruption:
                status, self.why_stopped = 128 + interruption.received.number, str(interruption)
                self._starts.stop(interruption.received.number)
        for each in self._work:
            each.result()
        self.why_stopped = self.why_stopped or (self.search.why_stopped if self.search else None)
        return status

    def _add_lane(self, work: Callable[[ProbeRunner], None]) -> None:
        def lane() -> None:
            runner = ProbeRunner(self._starts)
            try:
                with contextlib.suppress(Stopped):
                    work(runner)
            except BaseException as error:
                if not isinstance(error, UserError):
                    self._starts.stop(signal.SIGTERM)
                    raise
                self.why_stopped = self.why_stopped or str(error)
            finally:
                with contextlib.suppress(Stopped, UserError):
                    runner.restart()

        self._work.append(self._pool.submit(lane))

    def _open(self, runner: ProbeRunner) -> None:
        request, description = self._request, runner.describe()
        if not description["space"]:
            raise UserError(f"{request.probe} declares no space; give it Probe(cases, setup, space={{...}})")
        if description["is_mesh"] and len(self._starts.lanes.usable) > 1:
            runner.restart()
            self._held.enter_context(self._starts.lanes.joined(None))
        space = Space(description["space"])
        sequences = ([space.point(case) for case in find] for find in ([*description["first"]], *self._finds))
        self.past_finds = [[point for point in each if point] for each in sequences if each and all(each)]
        limit = request.seconds or (None if request.cases else DEFAULT_SECONDS)
        budget = Budget(request.cases, lambda: limit is None or self.seconds < limit, request.resets)
        search = Search(space, request.seed, budget, self.past_finds)
        earlier_s = 0.0
        for entry in self._journal.entries():
            if point := space.point(entry.case):
                search.note(point, entry.result)
                earlier_s = entry.seconds
        self._began, search.resets = time.monotonic() - earlier_s, 0
        search.listeners.append(lambda point, result: self._keep(space, point, result))
        self.search = search

        def work(runner: ProbeRunner) -> None:
            runner.space = space
            search.work(runner)

        for _ in self._starts.lanes.usable[1:]:
            self._add_lane(work)
        work(runner)

    def _keep(self, space: Space, point: Point, result: CaseAnswer) -> None:
        if result.answer is not HuntAnswer.EXCLUDED:
            is_needed = result.answer is not HuntAnswer.PASSED or [point] in self.past_finds
            kept = replace(result, row=self._secrets.hide_in(result.row) if is_needed else {})
            self._journal.add(HuntEntry(space.case(point), kept, self.seconds))
