"""One command under the hang protocol, from the locks to the report."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path

from devrun import targets
from devrun.errors import OWN_ERROR_STATUS, UserError
from devrun.protocol import environment
from devrun.protocol.lease import Cause, Lease
from devrun.protocol.monitor import Observer
from devrun.protocol.watch import Stage, Watch
from devrun.protocol.workspace import Workspace
from devrun.report.run import reproduction, summary
from devrun.results import provenance
from devrun.results.folder import RunFolder, new_run_path
from devrun.results.record import RunRecord, Verdict
from devrun.settings import Settings
from devrun.supervise import linux
from devrun.supervise.loop import Interrupted, Loop
from devrun.supervise.relay import Console
from devrun.targets.base import Site

_ENDED_BY_ITSELF = (Verdict.PASS, Verdict.FAIL, Verdict.CRASH)


def execute_repeatedly(command: Sequence[str], settings: Settings) -> RunRecord:
    """Stops at the first bad run, and returns the last. Raises if a run passed and yet all is not well."""
    for number in range(1, settings.repeat + 1):
        label = f"run {number} of {settings.repeat}: " if settings.repeat > 1 else ""
        loop = Loop()
        record, console = _execute(loop, command, settings, None, None, label)
        if record["verdict"] != Verdict.PASS:
            break
        if loop.stop_request:
            raise Interrupted(loop.stop_request)
        if console.stdout.no_room:
            raise UserError(f"stdout was cut short: {console.stdout.no_room}; see output.log in the run folder")
    return record


def execute(
    command: Sequence[str],
    settings: Settings,
    *,
    folder: Path | None = None,
    observer: Observer | None = None,
    label: str = "",
) -> RunRecord:
    """Run a command once, on this process's stdin, stdout and stderr. Call from the main thread.

    Without `folder` the run gets a new one under the log folder, and becomes `latest`. `observer` hears each of the
    probe's events once it is on disk. A signal does not raise: it gives the verdict `interrupted`.
    """
    return _execute(Loop(), command, settings, folder, observer, label)[0]


def _execute(
    loop: Loop, command: Sequence[str], settings: Settings, folder: Path | None, observer: Observer | None, label: str
) -> tuple[RunRecord, Console]:
    if not linux.proc_is_ours():
        raise UserError("/proc is not that of this PID namespace; mount it, as `unshare --mount-proc` does")
    with loop:
        console = Console(loop)
        run_folder = RunFolder(folder or new_run_path(settings.log_dir), console.say)
        record = provenance.opening_record(run_folder.path.name, command, targets.resolve(settings.target))
        run_folder.save(record)
        if folder is None:
            run_folder.make_latest()
        if record["target"] != "card":
            why = "no Tenstorrent device here, so " if settings.target == "auto" else ""
            console.say(f"{label}{why}running on {targets.NOT_HARDWARE[record['target']]}")
        with run_folder.room_kept():
            cause = _lock_run_and_hand_back(command, Stage(loop, console, settings, run_folder, record, observer))
        record.update({"verdict": cause.verdict.value, "reason": cause.reason})
        record["reproduce"] = reproduction(record, settings)
        run_folder.save(record)
        console.say(label + summary(record, run_folder.path if run_folder.whole else None))
        # The card is free by now. A reader may take as long as it likes over a command that ended by itself.
        console.close(math.inf if cause.verdict in _ENDED_BY_ITSELF else max(settings.grace, 5))
    return record, console


def _lock_run_and_hand_back(command: Sequence[str], stage: Stage) -> Cause:
    loop, console, settings, _, record, _ = stage
    lease, cause = Lease(), None
    with contextlib.ExitStack() as held:
        try:
            record["commit"] = provenance.commit(loop)
            workspace = held.enter_context(contextlib.closing(Workspace(record["target"])))
            user, chosen_python = environment.users_own(), environment.find_python(settings.python)
            with loop.interruptible():
                site = Site(workspace.kept, workspace.scratch, user, chosen_python, console.say)
                launch = targets.load(record["target"]).prepare(site)
            environ = environment.for_target(user, launch, workspace)
            python = launch.python or environment.interpreter_of(command, environ)
            if record["target"] == "card":
                from devrun.protocol import cards

                context = cards.context_of(stage, python, dict(environ))
                lease = held.enter_context(contextlib.closing(cards.lease(context, Path(command[0]).name)))
                record["versions"] |= cards.versions()
            environ |= lease.acquire()
            record["cards"] = lease.records()
            watch = Watch(stage, workspace, lease, launch._replace(python=python), environ)
            cause = watch.run(command)
            lease.reset(record.get("survivors", []))
            lease.check_health()
        except Interrupted as interruption:
            if cause is None:
                cause = Cause(Verdict.INTERRUPTED, str(interruption))
                record["exit_code"] = 128 + interruption.received.number
            else:
                lease.actions.append(f"left for the next run to recover: {interruption}")
        except (UserError, OSError) as error:
            if cause is None:
                cause = Cause(Verdict.UNAVAILABLE, str(error))
                record["exit_code"] = OWN_ERROR_STATUS
            else:
                console.say(f"could not hand the cards back: {error}")
        record.update({"cards": lease.records(), "recovery": lease.actions})
    return cause
