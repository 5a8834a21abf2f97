"""Runs a hunt's cases in a probe's process, and starts another when that one has died or must be new."""

from __future__ import annotations

import contextlib
import itertools
import json
import pickle
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from devrun.errors import UserError
from devrun.hunt.search import CaseAnswer, HuntAnswer, Stopped
from devrun.hunt.space import Point, Space
from devrun.night import outcomes
from devrun.night.model import Blame
from devrun.protocol.lanes import Lane, Lanes
from devrun.results.folder import OUTPUT, read_run
from devrun.results.output_log import last_lines
from devrun.results.record import Run, Verdict
from devrun.results.rows import read_rows
from devrun.results.signature import signature_of
from devrun.settings import Settings
from devrun.supervise.loop import TICK_S
from devrun.wire.rows import Row, Status, status_of
from devrun.wire.selection import Selection

STARTS = "starts"
_TRIES = 3
_OLD_S = 120


class ProbeStarts:
    """What the lanes share: the cards, the folders, and the processes that are running."""

    def __init__(self, command: Sequence[str], settings: Settings, folder: Path, scratch: Path) -> None:
        self.command, self.settings, self.folder, self.scratch = command, settings, folder, scratch
        self.lanes = Lanes(settings)
        self.last_run = Run()
        self.troubles: list[str] = []
        """What went wrong outside the cases, in a process that ran some."""
        self.is_stopping = False
        self.running: set[subprocess.Popen[bytes]] = set()
        self.lock = threading.Lock()
        taken = (int(path.name) for path in (folder / STARTS).glob("[0-9]*"))
        self.numbers = itertools.count(max(taken, default=0) + 1)

    def stop(self, signal: int) -> None:
        with self.lock:
            self.is_stopping = True
            for process in self.running:
                process.send_signal(signal)

    def take_lane(self) -> tuple[Lane, Settings]:
        while not self.is_stopping:
            with self.lock:
                if not self.lanes.usable:
                    raise UserError(self.lanes.why_none)
                if lane := self.lanes.next_free(time.monotonic()):
                    return lane, self.lanes.take(lane, self.settings)
            time.sleep(TICK_S)
        raise Stopped


class _ProbeProcess:
    def __init__(self, starts: ProbeStarts) -> None:
        self._starts = starts
        self._lane, settings = starts.take_lane()
        self.number, self.began = next(starts.numbers), time.monotonic()
        self.folder = starts.folder / STARTS / str(self.number)
        self.statuses: list[Status] = []
        self._lines: TextIO | None = None
        address = str(starts.scratch / str(self.number))
        with socket.create_server(address, family=socket.AF_UNIX) as server:
            self._launch(pickle.dumps((starts.command, settings, self.folder, Selection(hunt=address))))
            server.settimeout(TICK_S)
            while self._lines is None and self._process.poll() is None:
                with contextlib.suppress(TimeoutError), server.accept()[0] as connection:
                    self._lines = connection.makefile("rw", encoding="utf-8")
        self.description = self._receive() or {}

    def ask(self, case: dict[str, Any]) -> dict[str, Any] | None:
        """None if it has ended."""
        with contextlib.suppress(OSError):
            if self._lines:
                print(json.dumps(case), file=self._lines, flush=True)
        return self._receive()

    def end(self) -> tuple[Run, list[Row]]:
        """The probe closes the device when no more cases come. After a hang, this waits for the card's recovery."""
        with contextlib.suppress(OSError):
            if self._lines:
                self._lines.close()
        self._process.wait()
        run = read_run(self.folder)
        with self._starts.lock:
            self._starts.running.discard(self._process)
            self._starts.lanes.give_back(self._lane, run, time.monotonic())
            self._starts.last_run = run
        return run, read_rows(self.folder).rows

    def _launch(self, request: bytes) -> None:
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with self._starts.lock:
            if self._starts.is_stopping:
                raise Stopped
            # Away from the terminal, so that Ctrl-C reaches it once, through the hunt.
            command = [sys.executable, "-I", "-m", "devrun.hunt.start"]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **quiet)
            self._starts.running.add(self._process)
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError), self._process.stdin as stdin:
            stdin.write(request)

    def _receive(self) -> dict[str, Any] | None:
        with contextlib.suppress(OSError, ValueError):
            return json.loads(self._lines.readline()) if self._lines else None
        return None


class ProbeRunner:
    """One lane's way to run cases."""

    space: Space

    def __init__(self, starts: ProbeStarts) -> None:
        self._starts = starts
        self._process: _ProbeProcess | None = None
        self._why_none = ""

    def describe(self) -> dict[str, Any]:
        """What the probe says of itself."""
        return self._started().description

    def _started(self) -> _ProbeProcess:
        for _ in range(_TRIES):
            self._process = self._process or _ProbeProcess(self._starts)
            if self._process.description:
                return self._process
            if self._end(self._process)[0].verdict is Verdict.PASS:
                raise UserError("it is no probe: it never called Probe(...).main()")
            if outcomes.blame_for(self._starts.last_run) is not Blame.MACHINE:
                break
        raise UserError(self._why_none)

    def run(self, point: Point) -> CaseAnswer:
        for _ in range(_TRIES):
            process = self._started()
            if (reply := process.ask(self.space.case(point))) is None:
                run, rows = self._end(process)
                if rows[len(process.statuses) :]:
                    return CaseAnswer(HuntAnswer.FAILED, process.number, signature_of(rows[-1], run.findings), rows[-1])
            elif (row := reply["row"]) is None:
                return CaseAnswer(HuntAnswer.EXCLUDED)
            else:
                process.statuses.append(status_of(row))
                if reply["is_refused"] or not status_of(row).is_failure:
                    answer = HuntAnswer.REFUSED if reply["is_refused"] else HuntAnswer.PASSED
                    return CaseAnswer(answer, process.number, None, row)
                return CaseAnswer(HuntAnswer.FAILED, process.number, signature_of(row), row)
        raise UserError(self._why_none)

    def restart(self, *, only_if_old: bool = False) -> None:
        if (process := self._process) and (time.monotonic() - process.began > _OLD_S or not only_if_old):
            self._end(process)

    def _end(self, process: _ProbeProcess) -> tuple[Run, list[Row]]:
        self._process = None
        run, rows = process.end()
        if self._starts.is_stopping or run.verdict in outcomes.CUT_SHORT:
            raise Stopped
        said = [line.strip() for line in last_lines(process.folder / OUTPUT) if line != "FAILED"]
        self._why_none = run.reason + "".join(f": {line[:300]}" for line in said[-1:] if run.verdict is Verdict.FAIL)
        statuses = set(map(status_of, rows))
        if rows and not outcomes.explain_the_end(run, statuses):
            self._starts.troubles.append(f"{self._why_none} ({STARTS}/{process.number})")
        elif statuses == {Status.PASS}:
            # Emptied, since its number must stay taken.
            shutil.rmtree(process.folder, ignore_errors=True)
            process.folder.mkdir(exist_ok=True)
        return run, rows
