"""One command under the hang protocol, from the locks to the report."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from devrun import targets, terminal
from devrun.errors import OWN_ERROR_STATUS, UserError
from devrun.protocol import provenance
from devrun.protocol.command import WatchedCommand
from devrun.protocol.context import Observer, RunContext
from devrun.protocol.setup import prepare
from devrun.report.reproduce import invocation
from devrun.report.run import summary
from devrun.results.folder import RunFolder, new_run_path
from devrun.results.record import Run, Verdict
from devrun.results.secrets import Secrets
from devrun.settings import Settings, changed_options
from devrun.supervise import linux
from devrun.supervise.loop import Interrupted, Loop
from devrun.supervise.relay import Console
from devrun.wire.selection import Selection

_ENDED_BY_ITSELF = (Verdict.PASS, Verdict.FAIL, Verdict.CRASH)


def _eight_steps(argv: Sequence[str], context: RunContext) -> None:
    """As docs/hang-protocol.md lists them. What a card needs is in its mark before it is done, in case devrun dies."""
    with contextlib.ExitStack() as held, _whatever_goes_wrong(context):
        setup = prepare(argv, context, held)
        lease = setup.lease
        lease.lock()  # 1
        variables = lease.recover()  # 2
        with WatchedCommand(argv, context, setup, variables) as command:
            lease.mark(command.run())  # 3
            command.collect_evidence()  # 4
            lease.mark(command.end_tree())  # 5
            command.keep_remaining_evidence()
        lease.reset(context.run.survivors)  # 6
        lease.check_health()  # 7
    _report(context)  # 8


def execute_repeatedly(command: Sequence[str], settings: Settings) -> Run:
    """Stops at the first bad run, and returns the last. Raises if a run passed and yet all is not well."""
    for number in range(1, settings.repeat + 1):
        label = f"run {number} of {settings.repeat}: " if settings.repeat > 1 else ""
        context = _keep_going(command, settings, label) if settings.keep_going else _execute(command, settings, label)
        if context.run.verdict is not Verdict.PASS:
            break
        if context.loop.stop_request:
            raise Interrupted(context.loop.stop_request)
        if no_room := context.console.stdout.no_room:
            raise UserError(f"stdout was cut short: {no_room}; see output.log in the run folder")
    return context.run


def _keep_going(command: Sequence[str], settings: Settings, label: str) -> RunContext:
    """As in a suite, the time limit is for each case."""
    settings = settings._replace(timeout_per_case=True)
    first = last = _execute(command, settings, label, selection=Selection())
    if first.run.verdict is Verdict.PASS:
        return first
    from devrun.protocol.starts import Starts

    starts = Starts(first.folder, first.run)
    while not last.loop.stop_request and (again := starts.next()):
        terminal.say(f"{label}going on with the next case")
        last = _execute(command, settings, label, path=again[0], selection=again[1])
        starts.add(last.run, again[0])
    if last is not first:
        for line in (label + summary(starts.total, first.folder.path)).split("\n"):
            terminal.say(line)
    return last._replace(run=starts.total)


def execute(
    command: Sequence[str],
    settings: Settings,
    *,
    folder: Path | None = None,
    observer: Observer | None = None,
    selection: Selection | None = None,
) -> Run:
    """Run a command once, on this process's stdin, stdout and stderr. Call from the main thread.

    Without `folder` the run gets a new one under the log folder, and becomes `latest`. `observer` hears each of the
    probe's events once it is on disk. A signal does not raise: it gives the verdict `interrupted`.
    """
    return _execute(command, settings, "", folder, observer, selection).run


def execute_in_series(command: Sequence[str], settings: Settings, folder: Path, label: str) -> Run:
    """As `execute`, without showing the output. A request to stop raises, even one that came during recovery."""
    context = _execute(command, settings, label, folder, shows_output=False)
    if context.loop.stop_request:
        raise Interrupted(context.loop.stop_request)
    return context.run


def _execute(
    command: Sequence[str],
    settings: Settings,
    label: str,
    path: Path | None = None,
    observer: Observer | None = None,
    selection: Selection | None = None,
    *,
    shows_output: bool = True,
) -> RunContext:
    if not linux.proc_is_ours():
        raise UserError("/proc is not that of this PID namespace; mount it, as `unshare --mount-proc` does")
    with Loop() as loop:
        console = Console(loop)
        folder = RunFolder(path or new_run_path(settings.log_dir), console.say, Secrets(os.environ, command))
        run = provenance.opening_record(folder.path.name, command, targets.resolve(settings.target), folder.secrets)
        run.options = folder.secrets.hide_in(changed_options(settings.on(run.target)))
        folder.save(run)
        if path is None:
            folder.make_latest()
        if run.target != "card":
            why = "no Tenstorrent device here, so " if settings.target == "auto" else ""
            console.say(f"{label}{why}running on {targets.NOT_HARDWARE[run.target]}")
        context = RunContext(loop, console, settings, folder, run, observer, label, selection, shows_output)
        _eight_steps(command, context)
    return context


@contextlib.contextmanager
def _whatever_goes_wrong(context: RunContext) -> Iterator[None]:
    """Before the command has a verdict, a signal or an error becomes it. Afterwards it only puts the recovery off."""
    run = context.run
    try:
        yield
    except (Interrupted, UserError, OSError) as error:
        if run.verdict is not Verdict.RUNNING:
            run.recovery.append(f"left for the next run to recover: {error}")
        elif isinstance(error, Interrupted):
            run.verdict, run.reason, run.exit_code = Verdict.INTERRUPTED, str(error), 128 + error.received.number
        else:
            run.verdict, run.reason, run.exit_code = Verdict.UNAVAILABLE, str(error), OWN_ERROR_STATUS


def _report(context: RunContext) -> None:
    run, folder, hide = context.run, context.folder, context.folder.secrets.hide
    # These quote other programs, and other people's command lines.
    run.reason, run.recovery, run.survivors = (
        hide(run.reason),
        list(map(hide, run.recovery)),
        list(map(hide, run.survivors)),
    )
    run.reproduce = invocation(run).line()
    if run.watcher and run.verdict is Verdict.PASS and folder.whole:
        from devrun.report import vanished

        run.notes += vanished.notes(run, folder.path)
    folder.save(run)
    context.console.say(context.label + summary(run, folder.path if folder.whole else None))
    # The card is free by now. A reader may take as long as it likes over a command that ended by itself.
    context.console.close(math.inf if run.verdict in _ENDED_BY_ITSELF else max(context.settings.grace, 5))
