"""The start of a night: a new folder, or the one that is to be resumed."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from devrun import terminal
from devrun.errors import UserError
from devrun.night import jobs, journal, summaries
from devrun.night.journal import Journal, JournalEvent, Opened, Resumed
from devrun.night.model import ONE_NIGHT_S, Night, read_night
from devrun.night.state import NightState
from devrun.protocol import provenance
from devrun.results.folder import new_run_path
from devrun.results.origin import Origin, just_after
from devrun.results.record import Verdict
from devrun.results.secrets import Secrets
from devrun.suite import folders
from devrun.suite.request import Request
from devrun.supervise.loop import Loop

_WORKERS_DIE_WITHIN_S = 3


class OpenNight(NamedTuple):
    """What a night has from start to end."""

    folder: Path
    journal: Journal
    state: NightState
    listeners: list[Callable[[JournalEvent], None]]
    """Each hears an event after the state has."""

    def catch_up(self) -> None:
        for event in self.journal.news():
            self.state.hear(event)
            for listener in self.listeners:
                listener(event)

    def record(self, event: JournalEvent) -> None:
        self.journal.add(event)
        self.catch_up()


def begin(request: Request, commit: str | None, rerun_of: str | None) -> OpenNight:
    target = request.settings.target
    earlier = [Origin.of_run(opened.record) for _, opened in _nights(request)]
    earlier += [summary.origin for summary in summaries.read_past(request.history, target).summaries]
    folder = new_run_path(request.settings.log_dir).absolute()
    folder.mkdir(parents=True)
    night = _open(folder, request)
    night.journal.try_lock()
    command = ["devrun", *sys.argv[1:]]
    run = provenance.opening_record(folder.name, command, target, Secrets(os.environ, command))
    run.commit, run.watcher = commit, bool(request.settings.watcher)
    run.target_board = request.settings.board
    # Whichever clock was wrong, tonight comes after the nights that are already there.
    if (newest := max(earlier, key=lambda origin: origin.order, default=None)) and newest.order > Origin.of_run(
        run
    ).order:
        run.sorts_as = just_after(newest.position_s)
    shard = request.shard.number, request.shard.of
    night.record(
        Opened(
            journal.SCHEMA,
            request.suite.name,
            request.fingerprint,
            shard,
            request.label,
            rerun_of,
            run,
            request.unique_name,
        )
    )
    night.journal.sync()
    # Or the host's death could lose the journal's name, though not its content.
    for path in (folder, folder.parent):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
    return night


def resume(request: Request, commit: str | None, loop: Loop) -> OpenNight | None:
    """None if tonight has not begun. A night that has already finished is returned as it is."""
    # A rerun that has finished says nothing of the cases that it left out.
    unfinished = ((path, opened) for path, opened in _nights(request) if not (opened.rerun_of and _is_closed(path)))
    folder, opened = next(unfinished, (None, None))
    if folder is None or opened is None:
        return None
    same = (opened.fingerprint, opened.record.commit) == (request.fingerprint, commit)
    night = _open(folder, request)
    if not loop.wait(night.journal.try_lock, _WORKERS_DIE_WITHIN_S, tick_s=0.02):
        raise UserError(f"{folder} is still running, so it cannot be resumed")
    if not same:
        if _is_closed(folder):
            night.journal.close()
            return None
        raise UserError(f"{folder} was begun with other commands or at another commit; start anew, without --resume")
    night.catch_up()
    if night.state.closed:
        if request.label or abs(time.time() - night.state.closed.time) < ONE_NIGHT_S:
            return night
        # Or a scheduler that always passes --resume would report the same night for ever.
        night.journal.close()
        return None
    for job in list(night.state.running.values()):
        night.record(jobs.read_job(job.started, folder))
    night.record(Resumed())
    terminal.say(f"resuming {folder.name}")
    return night


def night_to_rerun(request: Request, name: str | None = None) -> Night:
    log_dir = request.settings.log_dir
    folder = log_dir / "runs" / name if name else next((path for path, _ in _nights(request)), None)
    if folder is None:
        raise UserError(f"{log_dir} holds no night of this suite on {request.settings.target} to rerun")
    night = read_night(folder)
    if night.verdict not in (Verdict.PASS, Verdict.FAIL):
        raise UserError(f"the last night, {folder.name}, did not finish; go on with --resume")
    return night


def _nights(request: Request) -> list[tuple[Path, Opened]]:
    found = folders.nights(request.settings.log_dir, request.unique_name, request.settings.target, request.shard)
    return [(path, opened) for path, opened in found if request.label in (None, opened.label)]


def _is_closed(folder: Path) -> bool:
    return any(isinstance(event, journal.Closed) for event in journal.read_events(folder))


def _open(folder: Path, request: Request) -> OpenNight:
    has_cases = {name: entry.has_cases for name, entry in request.suite.entries.items()}
    return OpenNight(folder, Journal(folder), NightState(has_cases, request.rules), [])
