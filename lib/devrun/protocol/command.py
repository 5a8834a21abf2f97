"""Steps 3 to 5, the life of a command: run it, collect the evidence, and end its tree."""

from __future__ import annotations

import contextlib
import math
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from devrun import targets
from devrun.protocol import environment, explain, provenance
from devrun.protocol.context import RunContext
from devrun.protocol.ending import Cause, Ending, exit_status
from devrun.protocol.monitor import Monitor
from devrun.protocol.ops import OpLog
from devrun.protocol.progress import Progress
from devrun.protocol.setup import Setup
from devrun.protocol.watcher_logs import WatcherLogs
from devrun.results.finding import FAULTS, Finding
from devrun.results.folder import RUNTIME_WATCHER_LOG
from devrun.results.output_log import OutputLog
from devrun.results.record import Verdict
from devrun.supervise import guardian
from devrun.supervise.child import Child
from devrun.supervise.linux import Signal
from devrun.supervise.loop import Interrupted
from devrun.supervise.relay import Outlet, Pipe
from devrun.supervise.tty import shared_terminal
from devrun.wire import events, selection
from devrun.wire.debugging import SUPERVISOR_VARIABLE
from devrun.wire.rows import Status

if TYPE_CHECKING:
    import psutil

    from devrun.protocol.evidence import Evidence
    from devrun.protocol.kernels import Kernels
    from devrun.protocol.live import LiveView

_ABORT_WAIT_S = 3
_LEFTOVER_WAIT_S = 0.5
_WATCHER_ROOM_BYTES = 256 << 20
_WORDS_ALONE = "the output speaks of trouble with a device, but nothing else about this run shows any"


def _live_view(context: RunContext) -> LiveView:
    from devrun.protocol.live import LiveView

    return LiveView(context.console)


class WatchedCommand:
    """A context manager: whatever happens inside, no process of the tree is left afterwards."""

    def __init__(self, argv: Sequence[str], context: RunContext, setup: Setup, variables: Mapping[str, str]) -> None:
        self._argv, self._context, self._setup = argv, context, setup
        self._loop, self._settings, self._run, self._lease = context.loop, context.settings, context.run, setup.lease
        self._run.cards = self._lease.records()
        saved_calls = setup.workspace.scratch / "calls"
        self._ops = OpLog(context, saved_calls)
        self._view = _live_view(context) if os.isatty(1) else None
        self._progress = Progress(context, self._ops, self._view.hear if self._view else None)
        self._stop: Signal | None = None
        self._hurried = self._ended = self._left_one_on_card = False
        self._causes: list[Finding] = []
        self._cwd = Path(self._run.cwd)  # the command may remove it
        stall_s = targets.default_stall_s(self._run.target) if self._settings.stall is None else self._settings.stall
        address = setup.workspace.scratch / "events"
        logs_root, is_own = self._logs_root()
        ours = {
            events.SOCKET_VARIABLE: str(address),
            events.ARTIFACTS_VARIABLE: str(context.folder.path / "artifacts"),
            events.CALLS_VARIABLE: str(saved_calls),
            events.BOARD_VARIABLE: self._run.board or "",
            events.VARIANT_VARIABLE: self._run.target_variant or "",
            SUPERVISOR_VARIABLE: str(os.getpid()),
            environment.LOGS_VARIABLE: str(logs_root),
        }
        if context.selection is not None:
            ours[selection.VARIABLE] = context.selection.write(setup.workspace.scratch / "selection.json")
        defaults = environment.watchdog_defaults(argv, self._settings, stall_s, setup.workspace)
        holds_all = self._settings.device is None and "TT_VISIBLE_DEVICES" not in setup.user
        if self._run.target != "card" or (environment.runs_pytest(argv) and not holds_all):
            ours |= environment.without_resets(setup.environ, setup.workspace)
        self._environ = environment.with_changes_noted({**defaults, **setup.environ, **variables, **ours}, setup.user)
        shown = {name: value for name, value in self._environ.items() if name != environment.HOOK_VARIABLE}
        self._run.env = provenance.shareable(shown, context.folder.secrets)
        self._run.watcher = "TT_METAL_WATCHER" in self._environ
        logs = WatcherLogs(self._cwd / logs_root, stall_s, lambda: self._child.members(), context.say, is_own=is_own)
        self._monitor = Monitor(context, address, stall_s, self._progress, logs, self._has_card_open)

    def __enter__(self) -> WatchedCommand:
        folder, console = self._context.folder, self._context.console
        folder.save(self._run)
        self._log, self._began = OutputLog(folder), self._loop.now
        stdout = self._pipe(1, console.stdout, self._monitor.hear_stdout)
        stderr = self._pipe(2, console.stderr, self._monitor.hear_stderr)
        self._pipes = stdout, stderr
        with contextlib.ExitStack() as terminal:
            group = terminal.enter_context(shared_terminal(lambda: self._child.returncode != 0))
            # The pipes too, so that a command that outlives devrun is not cut short by SIGPIPE as it cleans up.
            keep = [*self._lease.descriptors, *self._setup.workspace.descriptors, stdout.read_end, stderr.read_end]
            streams = {1: stdout.write_end, 2: stderr.write_end}
            launch = guardian.Command(
                self._argv, self._environ, streams, self._settings.grace, keep, group, self._abandoned
            )
            self._child = Child(self._loop, launch)
            self._terminal = terminal.pop_all()
        self._monitor.working_folders = self._working_folders
        return self

    def __exit__(self, *_: object) -> None:
        with self._terminal:
            if not self._ended:
                self._child.end()

    def run(self) -> Ending:
        """Returns when the command has exited, or as soon as it is certain that it must be ended."""
        began, limit_s = self._loop.now, self._settings.timeout or math.inf
        try:
            while not self._loop.wait(self._is_over, limit_s - (self._loop.now - began)):
                if self._settings.timeout_per_case and self._progress.last_case_change > began:
                    began = self._progress.last_case_change
                    continue
                reason = f"still running at its time limit of {limit_s:g} s"
                if self._monitor.logs.stuck(0):
                    reason += "; a core stood still in the watcher's last dumps, too briefly to prove a hang"
                self._monitor.blame(Verdict.TIMEOUT, reason)
                break
        except Interrupted as interruption:
            self._note(interruption)
        self._run.decided_s = round(self._loop.now - self._began, 3)
        return Ending(self._cause(), self._child.returncode, self._monitor.device_stopped)

    def collect_evidence(self) -> None:
        """All that needs the tree alive."""
        cause, child = self._cause(), self._child
        try:
            if cause.verdict is Verdict.HANG:
                self._examine_the_hang(cause)
            elif child.returncode is not None:
                self._notice_leftovers()
            elif self._stop and self._stop.number == signal.SIGINT:
                child.interrupt(self._stop)
                self._examine_unless_it_exits(self._settings.grace)
            elif self._monitor.must_stop:
                self._hurried = True
            elif not self._stop:
                # After a fault the watcher has more to print, and then aborts the process.
                aborts = cause.verdict is Verdict.FAULT or self._monitor.simulator_stopped
                self._examine_unless_it_exits(_ABORT_WAIT_S if aborts else 0)
        except Interrupted:
            self._hurried = True

    def end_tree(self) -> Ending:
        """Afterwards the run has its verdict and its findings."""
        run, monitor, self._ended = self._run, self._monitor, True
        run.survivors = self._child.end(at_once=self._hurried)
        self._terminal.close()
        run.duration_s = round(self._loop.now - self._began, 3)
        for pipe in self._pipes:
            pipe.close()
        self._log.close()
        monitor.close(self._child.returncode)
        if left_out := self._view and self._view.close():
            self._context.say(left_out)
        if self._child.interruption:
            self._note(self._child.interruption)
        cause, seen = explain.with_simulator_stop(self._cause(), monitor.findings(), monitor.open_waits)
        died = cause.verdict not in (Verdict.PASS, Verdict.FAIL)
        self._progress.close(Status(cause.verdict.value) if died else Status.ERROR, cause.reason)
        if cause.verdict is Verdict.PASS and (failure := self._progress.failure):
            cause = Cause(Verdict.FAIL, f"{failure}, although the command exited with status 0")
            run.verdict_before_gate = Verdict.PASS if self._progress.only_rows_failed else None
        elif cause.verdict is Verdict.FAIL and self._ops.failure and not monitor.must_stop:
            cause = Cause(Verdict.FAIL, f"{self._ops.failure}, and {cause.reason}")
        has_words = any(finding.reset or finding.kind in FAULTS for finding in seen)
        hints = any(finding.reset for finding in seen) or bool(monitor.logs.stuck(0))
        ending = Ending(
            cause, self._child.returncode, monitor.device_stopped, monitor.process_died or self._left_one_on_card, hints
        )
        run.verdict, run.reason = cause
        # The status of a command that we stopped would only tell of our own signal.
        run.exit_code = 1 if monitor.must_stop else exit_status(ending, self._stop.number if self._stop else 0)
        run.exit_code = 1 if cause.verdict is Verdict.FAIL and self._ops.failure else run.exit_code
        run.watcher |= bool(monitor.logs.paths)
        findings = explain.ranked(cause, [*self._causes, *seen], self._context.folder.secrets)
        run.findings = self._ops.close(cause.verdict, findings)
        run.reset_advised = monitor.device_stopped or any(finding.reset for finding in run.findings)
        run.notes += [_WORDS_ALONE] * (has_words and cause.verdict is Verdict.PASS)
        return ending

    def keep_remaining_evidence(self) -> None:
        """What does not need the tree alive."""
        run = self._run
        if run.verdict is Verdict.PASS or self._child.start_error:
            return
        with contextlib.suppress(Interrupted):
            self._evidence.keep_dying_words(self._monitor.stderr_tail, aborted=run.verdict is Verdict.FAULT)
            run.python_line = next((each.python_line for each in run.findings), None) or self._evidence.python_line
            self._evidence.keep_watcher_logs(self._monitor.logs.paths)
            if any(finding.kernel or finding.kernels for finding in run.findings):
                run.findings = list(map(self._kernels.with_sources_kept, run.findings))
            if run.verdict not in (Verdict.FAIL, Verdict.INTERRUPTED):
                self._evidence.keep_diff()

    def _logs_root(self) -> tuple[Path, bool]:
        """Where the runtime is to write its logs, and whether no other run can write there."""
        if theirs := self._setup.user.get(environment.LOGS_VARIABLE):
            return Path(theirs), False
        if environment.runs_a_wrapper_script(self._argv):
            return self._cwd, False
        # In the run folder, where it outlives a KILL, unless a full disk would blind the watchdog.
        folder = self._context.folder
        return folder.path if folder.has_room(_WATCHER_ROOM_BYTES) else self._setup.workspace.scratch, True

    def _pipe(self, stream: int, outlet: Outlet, hear: Callable[[bytes], None]) -> Pipe:
        def consume(chunk: bytes) -> None:
            self._log.write(chunk)
            hear(chunk)

        show = partial(self._view.show, stream) if self._view else None
        shown_on = outlet if self._context.shows_output else None
        return Pipe(self._loop, consume, shown_on, lambda read_end: self._child.let_go_of(read_end), show)

    def _cause(self) -> Cause:
        return self._monitor.cause or explain.cause_from_exit(self._child, self._argv[0])

    def _is_over(self) -> bool:
        if self._child.returncode is None:
            self._monitor.check()
            if reason := self._lease.poll(self._child.members):
                self._monitor.stop(reason)
        stopped = self._monitor.device_stopped or self._monitor.simulator_stopped or self._monitor.must_stop
        return self._child.returncode is not None or stopped

    def _has_card_open(self) -> bool:
        holders = self._lease.holders()
        return bool(holders) and any(member.pid in holders for member in self._child.members())

    def _note(self, interruption: Interrupted) -> None:
        self._monitor.blame(Verdict.INTERRUPTED, str(interruption))
        self._stop = self._stop or interruption.received

    def _examine_the_hang(self, cause: Cause) -> None:
        from devrun.protocol import tt_triage

        say = self._context.say
        say(f"hang: {cause.reason}; collecting evidence")
        self._examine()
        members = {member.pid for member in self._child.members()}
        if self._lease.holders() - members:
            say("someone else has a card open, so tt-triage is not run: it would halt their cores")
        elif self._run.target == "card":
            folder, roots = self._context.folder, self._evidence.source_roots
            report = tt_triage.run(self._loop, folder, self._lease, self._setup.python, self._environ, roots)
            log = self._cwd / self._environ[environment.LOGS_VARIABLE] / RUNTIME_WATCHER_LOG
            self._causes = self._kernels.causes_by_tt_triage(report, log.with_name("kernel_names.txt"))
        elif self._run.target == "sim":
            self._causes = self._kernels.causes_on_simulator(self._loop, self._environ, members)
        if self._settings.hold and not self._child.gone:
            pids = ", ".join(str(member.pid) for member in self._child.members())
            say(f"holding pid {pids} and the card for {self._settings.hold:g} s; Ctrl-C moves on")
            self._loop.wait(lambda: self._child.gone, self._settings.hold)
        self._evidence.abort_for_a_stack()

    def _examine(self) -> None:
        self._evidence.keep_watcher_logs(self._monitor.logs.paths)
        suspect = self._monitor.waiting_pid or self._progress.pid
        self._evidence.keep_processes(self._child.members(), self._setup.launch.own_processes, suspect)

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
            self._context.say(f"ending what the command left running ({len(left)}): {named}")
            self._left_one_on_card = bool(self._lease.holders())

    def _leftovers(self) -> list[psutil.Process]:
        from devrun.protocol.evidence import is_targets_own
        from devrun.supervise import tree

        # One that is already exiting has lost its command line, and with it what would mark it as the target's.
        members = [member for member in self._child.members() if tree.command_line(member)]
        return [member for member in members if not is_targets_own(member, self._setup.launch.own_processes)]

    @cached_property
    def _evidence(self) -> Evidence:
        from devrun.protocol.evidence import Evidence

        return Evidence(self._loop, self._context.folder, self._environ, self._cwd)

    @cached_property
    def _kernels(self) -> Kernels:
        from devrun.protocol.kernels import Kernels

        return Kernels(self._context.folder, self._evidence.source_roots)

    def _working_folders(self) -> list[Path]:
        from devrun.protocol.evidence import working_folders

        return [self._cwd, *working_folders(self._child.members())]

    def _abandoned(self) -> None:
        self._setup.workspace.remove_scratch()
        self._lease.abandoned()
