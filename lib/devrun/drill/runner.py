"""Starts devrun as its users do, and sees for itself what each run left behind."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import psutil

from devrun import terminal
from devrun.drill.judge import DrillRun
from devrun.errors import UserError
from devrun.results.folder import latest_run, read_run
from devrun.supervise import linux

_MARK_VARIABLE = "DEVRUN_DRILL"
_WORTH_SHOWING = ("devrun: ", "unhealthy: ", "not judged: ")
_GUARDIAN_S = 1
"""How long after devrun its guardian process may take to go."""


class Runner:
    def __init__(self, log_dir: Path, options: Sequence[str]) -> None:
        self.options = [*options, f"--log-dir={log_dir}", "--watcher=1", "--repeat=1", "--hold=0"]
        self._log_dir = log_dir
        self._seen: set[Path] = set()

    def run(self, module: str, *arguments: str, stall_s: float) -> DrillRun:
        mark = os.urandom(8).hex()
        options = [*self.options, f"--stall={stall_s:f}"]
        # Not `-m devrun`, which would import from the working folder.
        start = f"import sys; sys.path[:] = {sys.path!r}; from devrun.cli.main import entry; entry()"
        # A session of its own, so that Ctrl-C reaches it once, from us: a second one would cut its clean-up short.
        with subprocess.Popen(
            [sys.executable, "-c", start, *options, "--", "python3", "-m", module, *arguments],
            env={**os.environ, _MARK_VARIABLE: mark},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
            # Or it would outlive a drill that is killed, or that loses its terminal.
            preexec_fn=lambda: linux.die_with_parent(of=signal.SIGTERM),
        ) as child:
            try:
                self._show_devruns_words(child.stderr or ())
            except BaseException:
                child.send_signal(signal.SIGINT)
                child.communicate()
                raise
        folder = latest_run(self._log_dir)
        if folder in self._seen:
            raise UserError(f"devrun exited with status {child.returncode}, and left no run folder in {self._log_dir}")
        self._seen.add(folder)
        return DrillRun(read_run(folder), str(self._log_dir / "runs" / folder.name), _end_leftovers(mark))

    def _show_devruns_words(self, lines: Iterable[str]) -> None:
        """What ttnn prints is in the run folder. What devrun says of it is what the drill is there to show."""
        for line in lines:
            if line.startswith(_WORTH_SHOWING) and not (self._seen and line.startswith("devrun: running on")):
                print(terminal.plain(line), end="", file=sys.stderr, flush=True)


def _end_leftovers(mark: str) -> list[str]:
    """Whatever a run started has the mark in its environment, wherever in the process tree it has gone since."""
    marked = [each for each in psutil.process_iter(["environ", "name"]) if _has(each, mark)]
    _, left = psutil.wait_procs(marked, timeout=_GUARDIAN_S)
    described = []
    for process in left:
        with contextlib.suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                described.append(f"{process.pid} ({process.name()})")
                process.kill()
    return described


def _has(process: psutil.Process, mark: str) -> bool:
    return (process.info["environ"] or {}).get(_MARK_VARIABLE) == mark
