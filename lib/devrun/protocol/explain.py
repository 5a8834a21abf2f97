"""The words for how a command ended, and its findings.

Triage is imported only where there is something to read, since most runs have nothing.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from devrun.protocol.ending import Cause
from devrun.results.finding import Finding, Kind
from devrun.results.record import Verdict
from devrun.results.secrets import Secrets
from devrun.supervise.child import Child
from devrun.supervise.linux import signal_name
from devrun.wire.events import SimulatorStopped


def cause_from_exit(child: Child, program: str) -> Cause:
    returncode = child.returncode
    assert returncode is not None  # nothing but its exit ends the watch without a cause
    if child.start_error:
        return Cause(Verdict.FAIL, f"could not start {program}: {child.start_error}{_how_to_start(program)}")
    if returncode < 0:
        return Cause(Verdict.CRASH, f"the command died of {signal_name(-returncode)}")
    return Cause(Verdict.FAIL if returncode else Verdict.PASS, f"the command exited with status {returncode}")


def with_simulator_stop(cause: Cause, seen: list[Finding], open_waits: list[str]) -> tuple[Cause, list[Finding]]:
    """ttsim ends its process with a bare status of 1. The wait that was never closed tells the operation."""
    stop = next((finding for finding in seen if finding.kind is Kind.SIMULATOR), None)
    if stop is None or cause.verdict is not Verdict.FAIL:
        return cause, seen
    during = f" It happened in a wait for the device ({open_waits[0]})." if len(open_waits) == 1 else ""
    placed = replace(stop, explanation=stop.explanation + during)
    reason = f"{cause.reason}: {placed.explanation[0].lower()}{placed.explanation[1:].rstrip('.')}"
    return Cause(cause.verdict, reason), [placed if finding is stop else finding for finding in seen]


def simulator_stop(event: SimulatorStopped, wait: str | None) -> tuple[Cause, Finding]:
    what = "something that would go wrong on a card too" if event.illegal else "a limit of its own"
    reason = f"the simulator stopped at {what}" + (f", during {wait}" if wait else "")
    next_step = (
        "Run it again with --watcher, which names the core and the kernel of a bad NoC transfer."
        if event.illegal
        else "This is no hang, and the kernel has not been judged. Try another data type or shape, or run it on a card."
    )
    finding = Finding(Kind.SIMULATOR, f"{reason[0].upper()}{reason[1:]}: {event.reason}", next_step)
    return Cause(Verdict.CRASH, reason), finding


def ranked(cause: Cause, seen: list[Finding], secrets: Secrets) -> list[Finding]:
    """A hang always has a finding, even if nothing could say where. An error that a pass caught is its own business."""
    if cause.verdict is Verdict.PASS or not (seen or cause.verdict is Verdict.HANG):
        return []
    from devrun.triage.ranking import rank

    found = list(seen)
    if cause.verdict is Verdict.HANG and not any(item.kind in (Kind.HANG, Kind.DISPATCH_TIMEOUT) for item in found):
        explanation = f"The device stopped making progress: {cause.reason}. No watcher dump says where."
        found.append(Finding(Kind.HANG, explanation, "Run it again with --watcher to name the kernel.", reset=True))
    return [
        replace(
            item,
            explanation=secrets.hide(item.explanation),
            evidence=item.evidence and secrets.hide(item.evidence),
            case=item.case and secrets.hide(item.case),
        )
        for item in rank(found)
    ]


def _how_to_start(program: str) -> str:
    if program in ("python", "pytest"):
        return "; activate the environment that has it, or give --python"
    return f"; write python {program}" if program.endswith(".py") and Path(program).is_file() else ""
