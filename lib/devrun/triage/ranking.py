"""Putting findings in order: accounts of one event are merged, and causes come before their effects."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from devrun.results.finding import FAULTS, Finding, Kind
from devrun.triage import text

_OR_SLOW = " If one operation really takes this long, raise --stall."
NAME_THE_CORE = "Run again with --watcher to name the core and the kernel." + _OR_SLOW
_AFTER_A_HANG = "Start from the hang above, which says where the device stands still." + _OR_SLOW
_AFTER_A_FAULT = "Fix the fault above first: the runtime was waiting for the core that it stopped."


def reset_advised(findings: Iterable[Finding]) -> bool:
    return any(finding.reset for finding in findings)


def rank(findings: Iterable[Finding]) -> list[Finding]:
    """Merge accounts of the same event and put the most important first. Equals keep the order given."""
    merged: list[Finding] = []
    for finding in findings:
        index = next((index for index, known in enumerate(merged) if _same_event(known, finding)), None)
        if index is None:
            merged.append(finding)
        else:
            merged[index] = _merge(merged[index], finding)
    ranked = sorted((finding for finding in merged if not _is_echo(finding, merged)), key=_importance)
    return [_advised(finding, ranked[:index]) for index, finding in enumerate(ranked)]


def _advised(finding: Finding, above: list[Finding]) -> Finding:
    """A timeout's advice depends on what else is known. It is chosen each time, since a hang may be dropped later."""
    if finding.next_step not in (NAME_THE_CORE, _AFTER_A_HANG, _AFTER_A_FAULT):
        return finding
    # Only a core that needs a reset has stopped: after a stack overflow it runs on.
    stopped = [each for each in above if each.reset and (each.core or each.kernel) and _agree(each.case, finding.case)]
    if not stopped:
        return replace(finding, next_step=NAME_THE_CORE)
    return replace(finding, next_step=_AFTER_A_HANG if stopped[0].kind is Kind.HANG else _AFTER_A_FAULT)


def _is_echo(finding: Finding, others: list[Finding]) -> bool:
    """A core that a fault has halted, or that is known to wait for another, stands still. That is no second event."""
    if finding.kind is not Kind.HANG or not finding.cores:
        return False
    others = [each for each in others if each.core_type == finding.core_type and _agree(each.case, finding.case)]
    halted = {place for each in others if each.kind in (Kind.ASSERT, Kind.NOC) for place in each.cores}
    held_up = {place for each in others for place in each.explains if not finding.explains}
    return halted.issuperset(finding.cores) or held_up.issuperset(finding.cores)


# A stopped kernel leaves others waiting, the host's wait for those times out, and the next open of the card fails.
_CAUSAL_ORDER = {
    Kind.ASSERT: 0,
    Kind.NOC: 0,
    Kind.SIMULATOR: 0,
    Kind.STACK_OVERFLOW: 1,
    Kind.HANG: 2,
    Kind.DISPATCH_TIMEOUT: 3,
    Kind.WRONG_OP: 4,
    Kind.CONTENTION: 6,
    Kind.OTHER: 7,
}
_HOST_ERROR = 5


def _importance(finding: Finding) -> tuple[int, bool]:
    # The watcher stopped the device over corrupt memory or a lost link.
    is_fault = finding.kind is Kind.OTHER and finding.reset
    return 0 if is_fault else _CAUSAL_ORDER.get(finding.kind, _HOST_ERROR), not finding.explains


_LOCATION = ("device", "core", "core_type", "risc", "waypoint", "kernel")


def _same_event(a: Finding, b: Finding) -> bool:
    if (words := _own_words(a)) and (others := _own_words(b)):
        # The logger and the exception tell one error, and only the exception knows all of it and who raised it.
        return words.startswith(others) or others.startswith(words)
    # After a recovery, another case can stop the same core for a reason of its own.
    if a.kind is not b.kind or ((a.cores or b.cores) and not _agree(a.case, b.case)):
        return False
    if a.kind is Kind.HANG and a.cores and b.cores:
        # Two sources may blame different processors of a core, and it is still one stuck core.
        return a.core_type == b.core_type and (a.cores[0] in b.cores or b.cores[0] in a.cores)
    if a.kind is Kind.COMPILE and a.risc and b.risc:
        return _agree(a.kernel, b.kernel)  # a compute kernel is built three times, and fails three times
    if a.kind in FAULTS or a.kind is Kind.HANG:
        return all(_agree(getattr(a, name), getattr(b, name)) for name in _LOCATION)
    return a.explanation == b.explanation and _agree(a.op, b.op)


def _own_words(finding: Finding) -> str:
    return finding.explanation.partition(text.OWN_WORDS)[2]


def _agree(a: object, b: object) -> bool:
    return a is None or b is None or a == b


def _gaps(finding: Finding) -> tuple[int, bool]:
    return [getattr(finding, name) for name in _LOCATION].count(None), bool(
        _own_words(finding)
    ) and not finding.evidence


def _merge(first: Finding, second: Finding) -> Finding:
    """The fuller account, with its gaps filled from the other."""
    best, other = sorted((first, second), key=lambda finding: (0,) if finding.explains else (1, *_gaps(finding)))
    gaps = ["device", "core", "core_type", "grid", "evidence", "op", "arguments", "python_line", "case", "repro"]
    if (other.evidence or "").startswith(best.evidence or "\n"):
        best = replace(best, evidence=other.evidence)
    if _agree(best.risc, other.risc):
        gaps += ["risc", "waypoint", "kernel"]
    return replace(
        best,
        reset=best.reset or other.reset,
        callers=best.callers or other.callers,
        # Beside a traced cause, the watcher's group of like cores may be mostly victims.
        cores=best.cores if best.explains else tuple(dict.fromkeys(best.cores + other.cores)),
        explains=tuple(dict.fromkeys(best.explains + other.explains)),
        kernels=tuple(dict.fromkeys(best.kernels + other.kernels)),
        **{name: getattr(other, name) for name in gaps if getattr(best, name) is None},
    )
