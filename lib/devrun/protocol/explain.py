"""The findings of a run, from all that was seen of it."""

from __future__ import annotations

from devrun.protocol.lease import Cause
from devrun.results.record import Verdict
from devrun.triage.findings import Finding, Kind, rank


def explain(cause: Cause, seen: list[Finding], triage_output: str) -> list[Finding]:
    """A hang always has a finding, even if nothing could say where."""
    found = rank(seen)
    if cause.verdict == Verdict.HANG and not any(item.kind in (Kind.HANG, Kind.DISPATCH_TIMEOUT) for item in found):
        explanation = f"The device stopped making progress: {cause.reason}. No watcher dump says where."
        found = rank([Finding(Kind.HANG, explanation, "Run it again with --watcher to name the kernel.", True), *found])
    return found
