"""A night as it goes, on stderr: a live display at a terminal, and plain lines anywhere else."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import TextIO

from devrun import terminal
from devrun.night.journal import CaseDone, JobEnded, JournalEvent, Purpose
from devrun.night.model import CaseKey, Cases
from devrun.night.state import NightState, OpenJob
from devrun.results.record import Verdict
from devrun.targets import NOT_HARDWARE
from devrun.wire.rows import Row, Status, reason_of, status_of

_TITLES = {
    Purpose.LIST: "listing the cases of {} probe{}",
    Purpose.RUN: "running {} case{}",
    Purpose.MEASURE_AGAIN: "measuring {} slower case{} again, with the other cards idle",
    Purpose.WATCH: "running {} hung case{} again, with the watcher",
}
_REDRAW_S = 0.1


def open_display(state: NightState) -> Display:
    is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
    return _LiveDisplay(state) if is_live else Display(state)


def print_if_read(text: str, stream: TextIO) -> None:
    """A reader who has gone changes neither the night nor its exit status."""
    try:
        print(text, file=stream, flush=True)
    except OSError:
        # Python flushes the stream again as it exits, and would then exit with 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Display:
    """A line for each case as it ends."""

    def __init__(self, state: NightState) -> None:
        self._state = state
        self._purpose, self._total = Purpose.LIST, 0
        self._wanted: dict[str, set[str]] = {}
        self._shown: dict[CaseKey, Status] = {}

    def begin(self, purpose: Purpose, cases: Cases, lanes: int) -> None:
        self._purpose, self._total = purpose, sum(map(len, cases.values()))
        self._shown = {key: outcome.status for key, outcome in self._state.outcomes[purpose].items()}
        self._wanted = {probe: set(names) for probe, names in cases.items()}
        left = self._total - len(self._shown)
        place = NOT_HARDWARE.get(self._state.opened.record.target) or f"{lanes} card{'s' * (lanes > 1)}"
        where = f" on {place}" if purpose is Purpose.RUN else ""
        self._say(f"devrun: {_TITLES[purpose].format(left, 's' * (left != 1))}{where}")

    def hear(self, event: JournalEvent) -> None:
        match event:
            # Any other status is not final until the job has ended.
            case CaseDone(job, row, seconds) if status_of(row) in (Status.PASS, Status.FAIL):
                started = self._state.jobs[job]
                if self._state.has_cases[started.probe] and row.get("case") in self._wanted.get(started.probe, ()):
                    self._show((started.probe, row["case"]), row, seconds)
            case JobEnded(job, record):
                started = self._state.jobs[job]
                for key in ((started.probe, case) for case in started.cases):
                    if outcome := self._state.outcomes[self._purpose].get(key):
                        worst = next((row for row in outcome.rows if status_of(row).is_failure), outcome.rows[0])
                        self._show(key, worst, outcome.seconds)
                refusal = [record.reason] if record.verdict == Verdict.UNAVAILABLE else []
                for news in (*record.recovery, *refusal):
                    self._say(f"devrun: {news}")

    def tick(self) -> None:
        """Called several times a second."""

    def close(self) -> None:
        pass

    def _show(self, key: CaseKey, row: Row, seconds: float | None) -> None:
        status = status_of(row)
        if self._shown.get(key) == status:
            return
        self._shown[key] = status
        if status != Status.PASS or self._shows_passes():
            took = "" if seconds is None else f" ({seconds:.1f} s)"
            why = "" if status == Status.PASS else reason_of(row).strip().partition("\n")[0]
            count = f"[{len(self._shown):>{len(str(self._total))}}/{self._total}]"
            line = f"{count} {status.value:<7} {' '.join(dict.fromkeys(key))}{took}{': ' * bool(why)}{why}"
            self._say(line, "red" if status.is_failure else "")

    def _shows_passes(self) -> bool:
        return self._purpose is not Purpose.LIST

    def _say(self, line: str, style: str = "") -> None:
        print_if_read(_one_line(line), sys.stderr)


class _LiveDisplay(Display):
    """A bar and what each card is doing, under the lines of the cases that did not pass."""

    def __init__(self, state: NightState) -> None:
        from rich.console import Console
        from rich.live import Live

        super().__init__(state)
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        # No thread to redraw it: the suite forks.
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._began = self._drawn = time.monotonic()
        self._live.start()

    def tick(self) -> None:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        now = time.monotonic()
        if now - self._drawn < _REDRAW_S:
            return
        self._drawn = now
        bad = sum(status.is_failure for status in self._shown.values())
        minutes, seconds = divmod(int(now - self._began), 60)
        counts = f"{len(self._shown)}/{self._total}" + f", {bad} not passed" * bool(bad)
        top = Table.grid(padding=(0, 2))
        top.add_row(ProgressBar(self._total, len(self._shown), width=30), counts, f"{minutes}:{seconds:02d}")
        jobs = (Text(_doing(job), no_wrap=True, overflow="ellipsis") for job in self._state.running.values())
        with contextlib.suppress(OSError):
            self._live.update(Group(top, *jobs), refresh=True)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._live.stop()

    def _shows_passes(self) -> bool:
        return self._purpose in (Purpose.MEASURE_AGAIN, Purpose.WATCH)

    def _say(self, line: str, style: str = "") -> None:
        with contextlib.suppress(OSError):
            self._console.print(_one_line(line), style=style or None, soft_wrap=True)


def _doing(job: OpenJob) -> str:
    return _one_line("  ".join(filter(None, (job.started.card, job.started.probe, job.case))))


def _one_line(text: str) -> str:
    return terminal.plain(text).replace("\n", " ")
