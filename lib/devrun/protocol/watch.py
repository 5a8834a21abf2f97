"""The life of a command: start it, watch it, keep the evidence, end its tree, and give the verdict."""

from __future__ import annotations

import contextlib
import math
import os
import signal
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from devrun import targets
from devrun.protocol import environment, tt_triage
from devrun.protocol.explain import exit_status, explain
from devrun.protocol.lease import Cause, Lease
from devrun.protocol.monitor import Monitor, Observer
from devrun.protocol.progress import Progress
from devrun.protocol.watcher_logs import WatcherLogs
from devrun.protocol.workspace import Workspace
from devrun.results import provenance
from devrun.results.folder import RunFolder
from devrun.results.output_log import OutputLog
from devrun.results.record import RunRecord, Verdict
from devrun.settings import Settings
from devrun.supervise import guardian
from devrun.supervise.child import Child
from devrun.supervise.linux import Signal
from devrun.supervise.loop import Interrupted, Loop
from devrun.supervise.relay import Console, Outlet, Pipe
from devrun.supervise.tty import shared_terminal
from devrun.targets.base import Launch
from devrun.wire import events
from devrun.wire.debugging import SUPERVISOR_VARIABLE
from devrun.wire.rows import Status

if TYPE_CHECKING:
    import psutil

    from devrun.protocol.evidence import Evidence
    from devrun.triage.findings import Finding

_ABORT_WAIT_S = 3
_LEFTOVER_WAIT_S = 0.5
_WATCHER_ROOM_BYTES = 256 << 20


class Stage(NamedTuple):
    """What a run has from start to end."""

    loop: Loop
    console: Console
    settings: Settings
    folder: RunFolder
    record: RunRecord
    observer: Observer | None = None


class Watch:
    def __init__(self, stage: Stage, workspace: Workspace, lease: Lease, launch: Launch, environ: dict[str, str]):
        self._loop, self._console, self._settings, self._folder, self._record, observer = stage
        self._workspace, self._lease, self._launch = workspace, lease, launch
        self._progress = Progress(self._record, self._folder)
        self._stop: Signal | None = None
        self._triage_output = ""
        self._cwd = Path(self._record["cwd"])  # the command may remove it
        stall_s = self._settings.stall
        stall_s = targets.default_stall_s(self._record["target"]) if stall_s is None else stall_s
        user, address = environment.users_own(), workspace.scratch / "events"
        own_logs = None
        if "TT_METAL_LOGS_PATH" not in user:
            # In the run folder, where it outlives a KILL, unless a full disk would blind the watchdog.
            own_logs = self._folder.path if self._folder.has_room(_WATCHER_ROOM_BYTES) else workspace.scratch
            environ = environ | {"TT_METAL_LOGS_PATH": str(own_logs)}
        ours = {
            events.SOCKET_VARIABLE: str(address),
            events.ARTIFACTS_VARIABLE: str(self._folder.path / "artifacts"),
            events.BOARD_VARIABLE: self._progress.board,
            SUPERVISOR_VARIABLE: str(os.getpid()),
        }
        defaults = environment.watchdog_defaults(self._settings, stall_s, workspace)
        self._environ = environment.with_changes_noted(defaults | environ | ours, user)
        shown = {name: value for name, value in self._environ.items() if name != environment.HOOK_VARIABLE}
        self._record.update({"env": provenance.shareable(shown), "watcher": "TT_METAL_WATCHER" in self._environ})
        logs = WatcherLogs(own_logs, stall_s, lambda: self._child.members(), self._console.say)
        self._monitor = Monitor(self._loop, address, stall_s, self._progress, logs, self._console.say, observer)

    def run(self, command: Sequence[str]) -> Cause:
        """Returns once the tree has ended, with the record filled in and the lease told what the cards need."""
        self._folder.save(self._record)
        log, began = OutputLog(self._folder), self._loop.now
        stdout = self._pipe(self._console.stdout, log, self._monitor.hear_stdout)
        stderr = self._pipe(self._console.stderr, log, self._monitor.hear_stderr)
        with shared_terminal(lambda: self._child.returncode != 0) as group:
            # The pipes too, so that a command that outlives devrun is not cut short by SIGPIPE as it cleans up.
            keep = [*self._lease.descriptors, *self._workspace.descriptors, stdout.read_end, stderr.read_end]
            streams = {1: stdout.write_end, 2: stderr.write_end}
            grace_s = self._settings.grace
            launch = guardian.Command(command, self._environ, streams, grace_s, keep, group, self._abandoned)
            self._child = Child(self._loop, launch)
            self._monitor.working_folders = self._working_folders
            try:
                self._watch()
                self._record["decided_s"] = round(self._loop.now - began, 3)
                hurried = self._before_the_end()
            except BaseException:
                self._child.end()
                raise
            survivors = self._child.end(at_once=hurried)
        self._record["duration_s"] = round(self._loop.now - began, 3)
        stdout.close()
        stderr.close()
        log.close()
        self._monitor.close()
        if survivors:
            self._record["survivors"] = survivors
        return self._conclude(command)

    def _pipe(self, outlet: Outlet, log: OutputLog, hear: Callable[[bytes], None]) -> Pipe:
        def consume(chunk: bytes) -> None:
            log.write(chunk)
            hear(chunk)

        return Pipe(self._loop, consume, outlet)

    def _watch(self) -> None:
        began, limit_s = self._loop.now, self._settings.timeout or math.inf
        try:
            while (left_s := limit_s - (self._loop.now - began)) > 0:
                if self._loop.wait(self._is_over, left_s):
                    return
                if self._settings.timeout_per_case:
                    began = max(began, self._progress.last_case_change)
            reason = f"still running at its time limit of {limit_s:g} s"
            if self._monitor.logs.stuck(0):
                reason += "; a core stood still in the watcher's last dumps, too briefly to prove a hang"
            self._monitor.blame(Verdict.TIMEOUT, reason)
        except Interrupted as interruption:
            self._note(interruption)

    def _is_over(self) -> bool:
        if self._child.returncode is None:
            self._monitor.check()
            if reason := self._lease.poll(self._child.members):
                self._monitor.blame(Verdict.FAIL, reason)
                return True
        return self._child.returncode is not None or self._monitor.device_broken

    def _note(self, interruption: Interrupted) -> None:
        self._monitor.blame(Verdict.INTERRUPTED, str(interruption))
        self._stop = self._stop or interruption.received

    def _before_the_end(self) -> bool:
        """All that needs the tree alive. Returns whether the user has asked to hurry."""
        cause, child = self._monitor.cause, self._child
        if cause and (child.returncode is None or self._monitor.device_broken):
            self._lease.suspect(cause, needs_reset=self._monitor.device_broken)
        try:
            if cause and cause.verdict == Verdict.HANG:
                self._examine_the_hang(cause)
            elif child.returncode is not None:
                self._notice_leftovers()
            elif self._stop and self._stop.number == signal.SIGINT:
                child.interrupt(self._stop)
                self._examine_unless_it_exits(self._settings.grace)
            elif cause and not self._stop:
                # After a fault the watcher has more to print, and then aborts the process.
                self._examine_unless_it_exits(_ABORT_WAIT_S if cause.verdict == Verdict.FAULT else 0)
        except Interrupted:
            return True
        return False

    def _examine_the_hang(self, cause: Cause) -> None:
        self._console.say(f"hang: {cause.reason}; collecting evidence")
        self._examine()
        if self._lease.holders() - {member.pid for member in self._child.members()}:
            self._console.say("someone else has a card open, so tt-triage is not run: it would halt their cores")
        elif self._record["target"] == "card" and self._launch.python:
            self._triage_output = tt_triage.run(
                self._loop, self._folder, self._lease, self._launch.python, self._environ, self._evidence.source_roots
            )
        if self._settings.hold and not self._child.gone:
            pids = ", ".join(str(member.pid) for member in self._child.members())
            self._console.say(f"holding pid {pids} and the card for {self._settings.hold:g} s; Ctrl-C moves on")
            self._loop.wait(lambda: self._child.gone, self._settings.hold)
        self._evidence.abort_for_a_stack()

    def _examine(self) -> None:
        self._evidence.keep_watcher_logs(self._monitor.logs.paths)
        suspect = self._monitor.waiting_pid or self._progress.pid
        self._evidence.keep_processes(self._child.members(), self._launch.own_processes, suspect)

    def _examine_unless_it_exits(self, within_s: float) -> None:
        if not self._loop.wait(lambda: self._child.returncode is not None, within_s):
            self._examine()

    def _notice_leftovers(self) -> None:
        # The `tee` of a script's `exec > >(tee log)` is about to end by itself, and has the last lines.
        if self._child.gone or self._loop.wait(lambda: not self._leftovers(), _LEFTOVER_WAIT_S):
            return
        from devrun.supervise import tree

        if left := self._leftovers():
            named = ", ".join(tree.describe(member.pid) for member in left[:5])
            self._console.say(f"ending what the command left running ({len(left)}): {named}")
            if self._lease.holders():
                self._lease.suspect(Cause(Verdict.CRASH, "a leftover process had the card open"), needs_reset=False)

    def _leftovers(self) -> list[psutil.Process]:
        from devrun.protocol.evidence import is_targets_own
        from devrun.supervise import tree

        # One that is already exiting has lost its command line, and with it what would mark it as the target's.
        members = [member for member in self._child.members() if tree.command_line(member)]
        return [member for member in members if not is_targets_own(member, self._launch.own_processes)]

    def _conclude(self, command: Sequence[str]) -> Cause:
        if self._child.interruption:
            self._note(self._child.interruption)
        cause, findings = explain(self._monitor, self._child, command[0], self._triage_output)
        stop_signal = self._stop.number if self._stop else 0
        self._record["exit_code"] = exit_status(cause.verdict, self._child.returncode or 0, stop_signal)
        self._record["watcher"] |= bool(self._monitor.logs.paths)
        needs_reset = self._monitor.device_broken or any(finding.reset for finding in findings)
        self._record.update({"findings": [finding.to_json() for finding in findings], "reset_advised": needs_reset})
        if needs_reset:
            why = cause if self._monitor.device_broken else Cause(cause.verdict, findings[0].explanation)
            self._lease.suspect(why, needs_reset=True)
        elif (self._child.returncode or 0) < 0 or (cause.verdict == Verdict.FAIL and self._monitor.logs.stuck(0)):
            self._lease.suspect(cause, needs_reset=False)
        elif self._monitor.doubt:
            self._lease.suspect(self._monitor.doubt, needs_reset=False)
        died = cause.verdict not in (Verdict.PASS, Verdict.FAIL)
        self._progress.close_open_case(Status(cause.verdict.value) if died else Status.ERROR, cause.reason)
        if cause.verdict != Verdict.PASS and not self._child.start_error:
            with contextlib.suppress(Interrupted):
                self._keep_the_rest(cause, findings)
        return cause

    def _keep_the_rest(self, cause: Cause, findings: Sequence[Finding]) -> None:
        """What does not need the tree alive."""
        self._evidence.keep_dying_words(self._monitor.stderr_tail, aborted=cause.verdict == Verdict.FAULT)
        self._record["python_line"] = self._evidence.python_line
        self._evidence.keep_watcher_logs(self._monitor.logs.paths)
        self._evidence.keep_kernel_sources(finding.kernel for finding in findings if finding.kernel)
        if cause.verdict not in (Verdict.FAIL, Verdict.INTERRUPTED):
            self._evidence.keep_diff()

    @cached_property
    def _evidence(self) -> Evidence:
        from devrun.protocol.evidence import Evidence

        return Evidence(self._loop, self._folder, self._environ, self._cwd)

    def _working_folders(self) -> list[Path]:
        from devrun.protocol.evidence import working_folders

        return [self._cwd, *working_folders(self._child.members())]

    def _abandoned(self) -> None:
        self._workspace.remove_scratch()
        self._lease.abandoned()
