"""From stuck cores to findings: group them, choose the processor to blame, and put causes before victims."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from devrun.results.finding import Finding, Kind, Place
from devrun.triage import text
from devrun.triage.dumps import CoreKey, Dump, Record
from devrun.triage.waypoints import UNKNOWN, Activity, Meaning, has_returned, meaning

MAX_GROUPS = 40
_AFTER_RETURN = "Start with the kernel that has returned: it may have pushed or popped too few tiles."


class Processor(NamedTuple):
    risc: str | None
    waypoint: str | None
    kernel: str | None
    meaning: Meaning
    inferred: bool = False
    """Whether the waypoint was deduced from a call stack, and so is not in the log."""


class Stuck(NamedTuple):
    """One stuck core, whichever tool saw it."""

    device: int | None
    core_type: str | None
    """None if the log is too old to say, and then the coordinates are physical."""
    x: int
    y: int
    processors: tuple[Processor, ...]
    """Those that have not finished; at least one."""
    returned: tuple[tuple[str, str | None], ...] = ()
    """The processor and path of each kernel that has."""


def is_suspect(dump: Dump, key: CoreKey) -> bool:
    """Whether a core is at work on a user's kernel."""
    record = dump.records[key]
    return record.running and not dump.is_service(record) and bool(_unfinished(dump, record))


def from_dump(dump: Dump, keys: Iterable[CoreKey], proof: str) -> list[Finding]:
    """Findings for the suspects among the given cores. `proof` is a sentence on how sure the hang is."""
    records = [dump.records[key] for key in keys if is_suspect(dump, key)]
    stuck = [
        Stuck(
            int(r.device) if r.device else None,
            text.core_type(r.type),
            int(r.x),
            int(r.y),
            _unfinished(dump, r),
            _returned(dump, r),
        )
        for r in records
    ]
    # The program's other cores may have finished, and keep its number.
    programs = {(record.device, record.program) for record in records}
    members = [r for r in dump.records.values() if (r.device, r.program) in programs and not dump.is_service(r)]
    kernels = tuple(dict.fromkeys(path for r in (*records, *members) for path in dump.kernels(r) if path))
    findings = describe(stuck, proof)
    grids = {device: dump.grid(str(device)) for device in {finding.device for finding in findings}}
    return [replace(finding, grid=grids[finding.device], kernels=kernels) for finding in findings]


def _unfinished(dump: Dump, record: Record) -> tuple[Processor, ...]:
    riscs = text.WORKER_RISCS if record.is_worker else (None,) if "dram" in record.type else ("erisc", "erisc")
    kernels = dump.kernels(record)
    if not record.codes:
        # Without waypoints, smsg still tells which of the other four are at work. If none is, it is the first.
        busy = [index for index, state in enumerate(record.states, 1) if state == "G" and index < len(riscs)] or [0]
        return tuple(Processor(riscs[index], None, kernels[index], UNKNOWN) for index in busy)
    processors = [
        Processor(risc, code, kernel, meaning(code, risc))
        for risc, code, kernel in zip(riscs, record.codes, kernels, strict=False)
        if code
    ]
    # A BRISC with no kernel of its own can show R while it waits for the others.
    if record.enables.startswith("b") and record.codes[0] == "R":
        processors = processors[1:]
    return tuple(processor for processor in processors if processor.meaning.activity is not Activity.IDLE)


def _returned(dump: Dump, record: Record) -> tuple[tuple[str, str | None], ...]:
    if not record.is_worker or len(record.codes) != len(text.WORKER_RISCS):
        return ()
    # A capital letter is a processor with a kernel. The compute kernel has returned once its three parts have.
    parts = ("brisc", record.codes[:1]), ("ncrisc", record.codes[1:2]), ("the TRISCs", record.codes[2:])
    return tuple(
        (name, kernel)
        for (name, codes), letter, kernel in zip(parts, record.enables, dump.kernels(record), strict=False)
        if letter.isupper() and all(code != "X" and has_returned(code) for code in codes)
    )


def describe(cores: Iterable[Stuck], proof: str) -> list[Finding]:
    """One finding for each set of cores in the same state, the likeliest cause first."""
    by_state: dict[object, list[Stuck]] = {}
    for core in cores:
        by_state.setdefault((core.core_type, core.processors, core.returned), []).append(core)
    groups = sorted(by_state.values(), key=_likelihood)
    findings = [_finding(group, proof if group is groups[0] else _victim(group)) for group in groups[:MAX_GROUPS]]
    if left_out := sum(map(len, groups[MAX_GROUPS:])):
        last = findings[-1]
        findings[-1] = replace(last, explanation=f"{last.explanation} Cores in further states: {left_out}.")
    return findings


def _likelihood(group: list[Stuck]) -> tuple[int, ...]:
    """A core that waits for nobody comes before those that wait, and the odd one out before the crowd."""
    activity = _blame(group[0]).meaning.activity
    return _waits(group[0]), len(group), activity is Activity.SEMAPHORE, activity


def _waits(core: Stuck) -> bool:
    """Whether the core may only be waiting for another to move."""
    activities = {processor.meaning.activity for processor in core.processors}
    return min(activities) >= Activity.SEMAPHORE and min(activities) is not Activity.COMPUTE


def _victim(group: list[Stuck]) -> str:
    return "This may only follow from the finding listed first." if _waits(group[0]) else ""


def _blame(core: Stuck) -> Processor:
    first = min(core.processors, key=lambda processor: processor.meaning.activity)
    compute = [processor for processor in core.processors if processor.meaning.activity is Activity.COMPUTE]
    waypoints = {processor.waypoint for processor in core.processors}
    # With its input full and its output empty, it is the compute kernel that does not move.
    squeezed = first.meaning.activity is Activity.BUFFER and {"CRBW", "CWFW"} <= waypoints
    if compute and (squeezed or first in compute):
        return compute[-1] if "MWDW" in waypoints else compute[0]  # at MWDW, math waits for the packer
    return first


def _finding(group: list[Stuck], remark: str) -> Finding:
    core = group[0]
    blamed = _blame(core)
    others = [
        f"{(other.risc or '').upper()} at {other.waypoint}"
        for other in core.processors
        if other != blamed and other.waypoint not in (None, "NTW")
    ]
    # Without waypoints, any of several unfinished processors may be the one.
    if blamed.meaning is UNKNOWN and len(core.processors) > 1:
        kernels = {processor.kernel for processor in core.processors}
        blamed = Processor(None, None, blamed.kernel if len(kernels) == 1 else None, UNKNOWN)
    sentences = [f"{(blamed.risc or '').upper() or 'The core'} {blamed.meaning.doing}."]
    if others:
        sentences.append(f"On the same core: {', '.join(others)}.")
    sentences += [
        f"{kernel.rpartition('/')[2] if kernel else 'The kernel'} on {risc.upper() if risc.islower() else risc} "
        "has already returned."
        for risc, kernel in core.returned
    ]
    is_left_waiting = core.returned and blamed.meaning.activity is Activity.BUFFER
    if not core.core_type:
        more = f", with {len(group) - 1} more in the same state" if len(group) > 1 else ""
        sentences.append(f"The log gives only the physical core, ({core.x},{core.y}){more}.")
    return Finding(
        Kind.HANG,
        " ".join([*sentences, remark]).strip(),
        _AFTER_RETURN if is_left_waiting else blamed.meaning.advice,
        reset=True,
        device=core.device,
        core=(core.x, core.y) if core.core_type else None,
        core_type=core.core_type,
        risc=blamed.risc,
        waypoint=None if blamed.inferred else blamed.waypoint,
        kernel=blamed.kernel,
        cores=tuple(Place(member.device, member.x, member.y) for member in group if core.core_type),
    )
