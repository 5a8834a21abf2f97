"""A worker: a fork of the suite that runs one job under the hang protocol."""

from __future__ import annotations

import functools
import os
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

from devrun.errors import OWN_ERROR_STATUS
from devrun.night.jobs import LISTING
from devrun.night.journal import CaseBegan, CaseDone, JobStarted, Journal, Purpose
from devrun.protocol.run import execute
from devrun.settings import Settings
from devrun.suite.file import EntryKind, SuiteEntry
from devrun.supervise import linux
from devrun.supervise.loop import STOP_SIGNALS
from devrun.wire import events
from devrun.wire.selection import Selection


def command_for(job: JobStarted, entry: SuiteEntry, listed: Sequence[str]) -> list[str]:
    if entry.kind is EntryKind.PYTEST:
        return [*entry.argv, *["--collect-only", "-qq"] * (job.purpose == Purpose.LIST)]
    if job.purpose == Purpose.LIST:
        return [*entry.argv, "--list"]
    if not entry.has_cases or len(job.cases) == len(listed):
        return list(entry.argv)
    flag, cases = "--case", job.cases
    # A probe runs what any of its --case options matches, so the entry's own can only be narrowed by --skip.
    if any(word.partition("=")[0] == flag for word in entry.argv):
        flag, cases = "--skip", sorted(set(listed) - set(cases))
    return [*entry.argv, *(word for case in cases for word in (flag, case))]


def start(
    job: JobStarted,
    entry: SuiteEntry,
    listed: Sequence[str],
    settings: Settings,
    night: Path,
    journal: Journal,
    history: Path,
) -> int:
    """Returns the worker's process id."""
    suite, folder, selection = os.getpid(), night / job.run, None
    if entry.kind is EntryKind.PYTEST:
        selection = Selection(lists=True) if job.purpose == Purpose.LIST else Selection(only=job.cases)
    command, clock = command_for(job, entry, listed), _CaseClock(job.job, journal, has_tests=selection is not None)
    run = functools.partial(execute, command, settings, folder=folder, observer=clock.hear, selection=selection)
    return os.fork() or _work(
        job, lambda: _hunt(entry, settings, folder, history) if entry.hunt_s else run(), folder, suite
    )


def _hunt(entry: SuiteEntry, settings: Settings, folder: Path, history: Path) -> None:
    from devrun.hunt.run import HuntRequest, hunt

    # Other cases each night. The finds lie with the history, which shards and hosts share.
    seed, finds = int(time.strftime("%Y%m%d", time.gmtime())), history / "hunts" / f"{entry.name}.json"
    hunt(HuntRequest(Path(entry.argv[1]), entry.argv[2:], entry.hunt_s, seed=seed, finds=finds), settings, folder)


def _work(job: JobStarted, run: Callable[[], object], folder: Path, suite: int) -> NoReturn:
    status, complaints = OWN_ERROR_STATUS, 2
    try:
        linux.die_with_parent()
        if os.getppid() != suite:
            os._exit(status)
        # Away from the terminal: Ctrl-C reaches the job once, through the suite, and no job can prompt.
        os.setsid()
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        complaints = os.dup(2)
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in range(3):
            os.dup2(nothing, stream)
        if job.purpose == Purpose.LIST:
            folder.mkdir(parents=True, exist_ok=True)
            os.dup2(os.open(folder / LISTING, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666), 1)
        run()
        status = 0
    except BaseException:
        os.write(complaints, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(status)


class _CaseClock:
    """Puts each case on disk as it begins and ends, since the next one may take the host down."""

    def __init__(self, job: int, journal: Journal, *, has_tests: bool) -> None:
        self._job, self._journal, self._has_tests = job, journal, has_tests
        self._began: float | None = None

    def hear(self, event: events.Event) -> None:
        if self._has_tests:
            self._hear_of_a_test(event)
            return
        if isinstance(event, events.CaseStarted):
            self._began = time.monotonic()
            self._journal.add(CaseBegan(self._job, event.case))
        elif isinstance(event, events.CaseEnded):
            seconds, self._began = self._began and round(time.monotonic() - self._began, 3), None
            self._journal.add(CaseDone(self._job, event.row, seconds))
        self._journal.sync()

    def _hear_of_a_test(self, event: events.Event) -> None:
        """The suite forces these to disk as it reads them, since most tests take less time than that does."""
        if isinstance(event, events.TestStarted):
            self._journal.add(CaseBegan(self._job, event.node_id))
        elif isinstance(event, events.TestReported):
            self._journal.add(CaseDone(self._job, event.row, event.seconds))
