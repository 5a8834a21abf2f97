"""The start of a night: a new folder, or the one that is to be resumed."""

from __future__ import annotations

import os
import sys
import time
from pathlib import Path

from devrun import terminal
from devrun.errors import UserError
from devrun.results import provenance
from devrun.results.folder import new_run_path
from devrun.results.night import SuiteNight, read_suite_night
from devrun.results.record import Verdict
from devrun.suite import folders, journal, worker
from devrun.suite.dispatch import Desk
from devrun.suite.journal import Journal, Opened, Resumed
from devrun.suite.ledger import Ledger
from devrun.suite.plan import ONE_NIGHT_S
from devrun.suite.request import Request
from devrun.supervise.loop import Loop

_WORKERS_DIE_WITHIN_S = 3


def begin(request: Request, commit: str | None, rerun_of: str | None) -> Desk:
    folder = new_run_path(request.settings.log_dir).absolute()
    folder.mkdir(parents=True)
    desk = _desk(folder, request)
    desk.journal.try_lock()
    record = provenance.opening_record(folder.name, ["devrun", *sys.argv[1:]], request.settings.target)
    record.update(
        {"commit": commit, "watcher": bool(request.settings.watcher), "env": provenance.shareable(os.environ)}
    )
    suite, shard = request.suite, list(request.shard)
    desk.record(Opened(journal.SCHEMA, suite.name, request.fingerprint, shard, request.label, rerun_of, record))
    desk.journal.sync()
    # Or the host's death could lose the journal's name, though not its content.
    for path in (folder, folder.parent):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
    return desk


def resume(request: Request, commit: str | None, loop: Loop) -> Desk | None:
    """None if tonight has not begun. A night that has already finished is returned as it is."""
    folder, opened = _newest(request)
    if folder is None or opened is None:
        return None
    same = (opened.fingerprint, opened.record.get("commit")) == (request.fingerprint, commit)
    desk = _desk(folder, request)
    if not loop.wait(desk.journal.try_lock, _WORKERS_DIE_WITHIN_S, tick_s=0.02):
        raise UserError(f"{folder} is still running, so it cannot be resumed")
    if not same:
        if any(isinstance(event, journal.Closed) for event in desk.journal.news()):
            desk.journal.close()
            return None
        raise UserError(f"{folder} was begun with other commands or at another commit; start anew, without --resume")
    desk.catch_up()
    if desk.ledger.closed:
        if request.label or time.time() - desk.ledger.closed.time < ONE_NIGHT_S:
            return desk
        # Or a scheduler that always passes --resume would report the same night for ever.
        desk.journal.close()
        return None
    for job in list(desk.ledger.running.values()):
        desk.record(worker.harvest(job.started, folder))
    desk.record(Resumed())
    terminal.say(f"resuming {folder.name}")
    return desk


def night_to_rerun(request: Request, name: str | None = None) -> SuiteNight:
    folder = request.settings.log_dir / "runs" / name if name else _newest(request)[0]
    if folder is None:
        raise UserError(
            f"{request.settings.log_dir} holds no night of this suite on {request.settings.target} to rerun"
        )
    night = read_suite_night(folder)
    if night.verdict not in (Verdict.PASS, Verdict.FAIL):
        raise UserError(f"the last night, {folder.name}, did not finish; go on with --resume")
    return night


def _newest(request: Request) -> tuple[Path, Opened] | tuple[None, None]:
    nights = folders.nights(request.settings.log_dir, request.suite.name, request.settings.target, request.shard)
    return next((night for night in nights if request.label in (None, night[1].label)), (None, None))


def _desk(folder: Path, request: Request) -> Desk:
    return Desk(folder, Journal(folder), Ledger(request.suite.entries, request.rules), [])
