"""Trying a commit for real: check it out, build it without the card, and run the command under the hang protocol."""

from __future__ import annotations

import contextlib
import itertools
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from devrun import terminal
from devrun.bisect.checkout import Checkout, SubmoduleMissing
from devrun.bisect.observe import observe
from devrun.bisect.record import BisectRecord
from devrun.bisect.steps import Observation
from devrun.bisect.stops import StopRequests
from devrun.errors import Unavailable, UserError
from devrun.gate.rules import Rules
from devrun.protocol import provenance
from devrun.protocol.run import execute_in_series
from devrun.results.folder import RunFolder
from devrun.results.output_log import OutputLog
from devrun.results.record import Verdict
from devrun.results.secrets import Secrets
from devrun.supervise import guardian
from devrun.supervise.child import Child
from devrun.supervise.loop import Interrupted, Loop
from devrun.supervise.relay import Pipe


class CommitTrier:
    def __init__(self, checkout: Checkout, record: BisectRecord, rules: Rules, stops: StopRequests) -> None:
        self.built: str | None = None
        """The commit that the last build was of, if that succeeded."""
        self.has_built = False
        self._checkout, self._record, self._rules, self._stops = checkout, record, rules, stops
        self._request, self._settings = record.request, record.run_settings
        self._numbers = itertools.count(len(list(Path(record.folder).glob("[0-9]*"))) + 1)

    def try_commit(self, commit: str) -> Observation:
        build_s = None
        if commit != self.built:
            began, self.built = time.monotonic(), None
            trouble = self._check_out(commit) or self.build(commit)
            build_s = round(time.monotonic() - began, 3)
            if trouble:
                terminal.say(f"{commit[:10]}: skipped: {trouble}")
                return Observation(commit, why_not_judged=trouble, build_s=build_s)
        began, folder = time.monotonic(), self._new_folder(commit[:10])
        with _unattended():
            run = execute_in_series(self._request.command, self._settings, folder, f"{commit[:10]}: ")
        if run.verdict is Verdict.UNAVAILABLE:
            raise Unavailable(run.reason)
        if self._checkout.top.commit("HEAD") != commit:
            raise UserError(f"the build, the command or someone else has moved the checkout away from {commit[:10]}")
        seen = observe(commit, run, folder, self._request, self._rules)
        return seen._replace(run_s=round(time.monotonic() - began, 3), build_s=build_s)

    def build(self, commit: str) -> str | None:
        """Of what is checked out. Returns what went wrong."""
        if self._request.build:
            self.has_built, self.built = True, None
            folder = self._new_folder(f"{commit[:10]}-build")
            terminal.say(f"{commit[:10]}: building, with the output in {os.path.relpath(folder)}/output.log")
            if status := self._run_build(self._request.build, folder):
                return f"the build failed with status {status}; see {os.path.relpath(folder)}/output.log"
        self.built = commit
        return None

    def _check_out(self, commit: str) -> str | None:
        assert self._record.home
        provenance.forget_commit()
        with self._stops.held_back():
            try:
                self._checkout.move_to(commit, self._record.home)
                os.chdir(self._record.cwd)  # an older git may have removed the folder and made it again
            except SubmoduleMissing as error:
                return Secrets(os.environ).hide(str(error))
            except FileNotFoundError:
                os.chdir(self._checkout.top.folder)
                return f"it has no folder {self._record.cwd}"
        return None

    def _run_build(self, line: str, folder: Path) -> int:
        log = OutputLog(RunFolder(folder, terminal.say, Secrets(os.environ, [line])))
        with Loop() as loop, Path(os.devnull).open("rb") as nothing, contextlib.closing(log):
            pipe = Pipe(loop, log.write)
            streams = {0: nothing.fileno(), 1: pipe.write_end, 2: pipe.write_end}
            keep = [*self._checkout.top.locks, pipe.read_end]
            child = Child(loop, guardian.Command(["sh", "-c", line], os.environ, streams, self._settings.grace, keep))
            try:
                loop.wait(lambda: child.returncode is not None)
            finally:
                child.end()
                pipe.close()
        if loop.stop_request:
            raise Interrupted(loop.stop_request)
        return child.returncode or 0

    def _new_folder(self, name: str) -> Path:
        """With a .gitignore each time, since a build may clean the checkout."""
        parent = Path(self._record.folder)
        with contextlib.suppress(OSError):  # the run folder tells of it
            parent.mkdir(parents=True, exist_ok=True)
            (parent / ".gitignore").write_text("*\n")
        return parent / f"{next(self._numbers):04}-{name}"


@contextlib.contextmanager
def _unattended() -> Iterator[None]:
    """Each run gets the same stdin, an empty one. Our stdout is for the result, and no run may draw on it."""
    sys.stdout.flush()
    kept, nothing = [os.dup(0), os.dup(1)], os.open(os.devnull, os.O_RDWR)
    try:
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)
        yield
    finally:
        for stream, descriptor in enumerate(kept):
            os.dup2(descriptor, stream)
        for descriptor in (*kept, nothing):
            os.close(descriptor)
