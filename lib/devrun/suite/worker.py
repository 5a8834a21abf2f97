"""A worker: a fork of the suite that runs one job under the hang protocol, and what the job leaves behind."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, cast

from devrun import terminal
from devrun.errors import OWN_ERROR_STATUS, UserError
from devrun.protocol.run import execute
from devrun.results.folder import OUTPUT, read_record
from devrun.results.record import RunRecord, Verdict
from devrun.results.rows import read_rows
from devrun.settings import Settings
from devrun.suite.file import Entry
from devrun.suite.journal import CaseBegan, CaseDone, JobEnded, JobStarted, Journal, Purpose
from devrun.supervise import linux
from devrun.supervise.loop import STOP_SIGNALS
from devrun.wire import events

_LISTING = "cases.txt"
_KEPT = [
    "verdict",
    "reason",
    "duration_s",
    "findings",
    "cards",
    "recovery",
    "versions",
    "watcher",
    "case",
    "step",
    "planned",
]


def command_for(job: JobStarted, entry: Entry, listed: Sequence[str]) -> list[str]:
    if job.purpose == Purpose.LIST:
        return [*entry.argv, "--list"]
    if not entry.has_cases or len(job.cases) == len(listed):
        return list(entry.argv)
    flag, cases = "--case", job.cases
    # A probe runs what any of its --case options matches, so the entry's own can only be narrowed by --skip.
    if any(word.partition("=")[0] == flag for word in entry.argv):
        flag, cases = "--skip", sorted(set(listed) - set(cases))
    return [*entry.argv, *(word for case in cases for word in (flag, case))]


def start(job: JobStarted, command: Sequence[str], settings: Settings, night: Path, journal: Journal) -> int:
    """Returns the worker's process id."""
    suite = os.getpid()
    return os.fork() or _work(job, command, settings, night / job.run, journal, suite)


def _work(
    job: JobStarted, command: Sequence[str], settings: Settings, folder: Path, journal: Journal, suite: int
) -> NoReturn:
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
            os.dup2(os.open(folder / _LISTING, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666), 1)
        execute(command, settings, folder=folder, observer=_CaseClock(job.job, journal).hear)
        status = 0
    except BaseException:
        os.write(complaints, traceback.format_exc().encode(errors="replace"))
    finally:
        os._exit(status)


class _CaseClock:
    """Puts each case on disk as it begins and ends, since the next one may take the host down."""

    def __init__(self, job: int, journal: Journal) -> None:
        self._job, self._journal = job, journal
        self._began: float | None = None

    def hear(self, event: events.Event) -> None:
        if isinstance(event, events.CaseStarted):
            self._began = time.monotonic()
            self._journal.add(CaseBegan(self._job, event.case))
        elif isinstance(event, events.CaseEnded):
            seconds, self._began = self._began and round(time.monotonic() - self._began, 3), None
            self._journal.add(CaseDone(self._job, event.row, seconds))
        self._journal.sync()


def harvest(job: JobStarted, night: Path, *, stopping: bool = False) -> JobEnded:
    """What a job's folder says, once its worker is gone. `stopping` is whether the suite was told to stop."""
    folder, rows = night / job.run, []
    record: dict[str, Any] = {}
    with contextlib.suppress(UserError):
        record = {key: value for key, value in read_record(folder).items() if key in _KEPT}
        rows = read_rows(folder).rows
    if record.setdefault("verdict", Verdict.RUNNING.value) == Verdict.RUNNING:
        record["reason"] = "devrun was killed, or the host went down"
    # A scheduler signals every process at once, and the probe may be the first to go.
    if stopping and record["verdict"] in (Verdict.RUNNING, Verdict.CRASH):
        record |= {"verdict": Verdict.INTERRUPTED.value, "reason": "the suite was told to stop"}
        rows = [row for row in rows if row.get("status") != Verdict.CRASH]
    if record["verdict"] == Verdict.FAIL and (words := _last_words(folder)):
        record["reason"] += f": {words}"
    if job.purpose == Purpose.LIST and "planned" not in record:
        with contextlib.suppress(OSError):
            names = _lines((folder / _LISTING).read_bytes())
            # A script that ignores --list prints its rows and its chatter instead.
            record["planned"] = names if all(re.fullmatch(r"[^\s{}]+", name) for name in names) else []
    return JobEnded(job.job, cast("RunRecord", record), rows)


def _last_words(folder: Path) -> str:
    with contextlib.suppress(OSError), (folder / OUTPUT).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 4096))
        said = [line for line in _lines(log.read()) if line != "FAILED" and not line.startswith("{")]
        return said[-1][:300] if said else ""
    return ""


def _lines(data: bytes) -> list[str]:
    lines = data.decode("utf-8-sig", errors="replace").splitlines()
    return [text for line in lines if (text := terminal.plain(line).strip())]
