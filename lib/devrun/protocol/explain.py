"""What a finished run comes to: its cause, its exit status and its findings.

Triage is imported only where there is something to read, since most runs have nothing.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from devrun.protocol.lease import Cause
from devrun.protocol.monitor import Monitor
from devrun.results.record import Verdict
from devrun.supervise.child import Child
from devrun.supervise.linux import signal_name

if TYPE_CHECKING:
    from devrun.triage.findings import Finding

TIME_IS_UP_STATUS = 124


def explain(monitor: Monitor, child: Child, program: str, triage_output: str) -> tuple[Cause, list[Finding]]:
    found = monitor.findings()
    cause = monitor.cause or _cause_from_exit(child, program)
    if cause.verdict == Verdict.PASS:
        # An error that a passing command caught is its own business, unless the card suffered.
        found = [finding for finding in found if finding.reset]
    return cause, _ranked(cause, found, triage_output) if found or cause.verdict == Verdict.HANG else []


def exit_status(verdict: Verdict, returncode: int, stop_signal: int) -> int:
    if verdict in (Verdict.HANG, Verdict.TIMEOUT):
        return TIME_IS_UP_STATUS
    if verdict == Verdict.INTERRUPTED:
        return 128 + stop_signal
    return 128 - returncode if returncode < 0 else returncode or int(verdict != Verdict.PASS)


def _cause_from_exit(child: Child, program: str) -> Cause:
    returncode = child.returncode
    assert returncode is not None  # nothing but its exit ends the watch without a cause
    if child.start_error:
        return Cause(Verdict.FAIL, f"could not start {program}: {child.start_error}{_how_to_start(program)}")
    if returncode < 0:
        return Cause(Verdict.CRASH, f"the command died of {signal_name(-returncode)}")
    return Cause(Verdict.FAIL if returncode else Verdict.PASS, f"the command exited with status {returncode}")


def _how_to_start(program: str) -> str:
    if program in ("python", "pytest"):
        return "; activate the environment that has it, or give --python"
    return f"; write python {program}" if program.endswith(".py") and Path(program).is_file() else ""


def _ranked(cause: Cause, seen: list[Finding], triage_output: str) -> list[Finding]:
    """A hang always has a finding, even if nothing could say where."""
    from devrun.triage import tt_triage
    from devrun.triage.findings import Finding, Kind, rank

    found = [*seen, *tt_triage.read(triage_output)]
    if cause.verdict == Verdict.HANG and not any(item.kind in (Kind.HANG, Kind.DISPATCH_TIMEOUT) for item in found):
        explanation = f"The device stopped making progress: {cause.reason}. No watcher dump says where."
        found.append(Finding(Kind.HANG, explanation, "Run it again with --watcher to name the kernel.", reset=True))
    return rank(found)
