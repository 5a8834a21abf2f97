"""Findings from tt-triage's report: its call stacks, tripped asserts and failed checks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, starmap
from pathlib import PurePath
from typing import NamedTuple

from devrun.results.finding import Finding, Kind, Place
from devrun.triage import causes, suspects, text, tt_tables
from devrun.triage.causes.source import ReadSource
from devrun.triage.suspects import Processor, Stuck
from devrun.triage.tt_tables import LOCATION, MAX_ROW, Core, Row
from devrun.triage.waypoints import Activity, has_returned, implied, meaning
from devrun.wire.cores import Buffer, CoreState, Frame, Need, ProcessorState, Semaphore, Wait

_FRAME = r"#\d{1,3} {1,3}(?:0x\w{1,16} in )?(?P<function>[^#\n]{1,2000}?) \(\) at (?P<file>\S{1,500}) (?P<line>\d{1,7})"
_SERVICE_NAME = r"cq_|command_queue_|fabric_erisc_|tt_fabric_|fabric_router_mux_|tensor_prefetcher|drisc_relay"
_WAITS = {
    "CWFW": Wait(Need.TILES),
    "CRBW": Wait(Need.ROOM),
    "NSW": Wait(Need.SEMAPHORE, at_least=False),
    "NSMW": Wait(Need.SEMAPHORE),
}
_OTHER_STATES = frozenset({"DONE", "INIT", "RESET_READ_PTR", "RESET_READ_PTR_FROM_HOST"})
_CORRUPTION_CHECKS = ("check_core_magic", "check_binary_integrity")
_NOISY_CHECKS = ("check_noc_status", "check_broken_components", "check_cb_inactive")
"""These fail on cores that are merely busy, or that tt-triage halted itself."""


class _Seen(NamedTuple):
    """One row of the call stacks, for grouping and for tracing."""

    processor: Processor
    state: ProcessorState


def read(report: str, read_source: ReadSource | None = None, paths: Mapping[int, str] = {}) -> list[Finding]:
    """With the kernels' sources, or the report's counters, a hang is traced to its cause. `paths` are by kernel id."""
    rows, complaints, counters = tt_tables.split(report)
    failures = [_failure(script, line) for script, line in complaints.items() if script not in _NOISY_CHECKS]
    # The aggregated call stacks repeat the full ones, and lack most of their cores.
    if any("GO" in row.cells for row in rows):
        rows = [row for row in rows if row.core]
    asserts: list[Finding] = []
    cores: dict[Core, list[_Seen]] = {}
    for row in rows:
        if row.script == "dump_lightweight_asserts" and "GO" not in row.cells:
            asserts += [_assert(row, *core) for core in row.cores]
        elif seen := _processor(row, paths):
            for core in row.cores:
                cores.setdefault(core, []).append(seen)
    cores = {core: sorted(set(seen), key=lambda each: each.state.risc) for core, seen in cores.items()}
    if read_source or counters:
        states = [_core_state(*core, seen, counters.get(core, [])) for core, seen in cores.items()]
        hangs = causes.explain(states, read_source or (lambda _: None))
    else:
        hangs = suspects.describe(filter(lambda core: core.processors, starmap(_stuck, cores.items())), "")
    if hangs and not read_source:
        caveat = "tt-triage takes one look, which is not proof of a hang."
        hangs[0] = replace(hangs[0], explanation=f"{hangs[0].explanation} {caveat}")
    found = [*_grouped(asserts), *failures[: suspects.MAX_GROUPS], *hangs]
    return found if rows else [*found, *(_lone_stack(report) or _could_not_read(report))]


def _core_state(place: Place, core_type: str, seen: list[_Seen], own: list[Buffer | Semaphore]) -> CoreState:
    # An excerpt may have lost the rows of a core, which is not to say that the core has no buffers.
    buffers = tuple(each for each in own if isinstance(each, Buffer)) or None
    semaphores = tuple(each for each in own if isinstance(each, Semaphore))
    return CoreState(*place, tuple(each.state for each in seen), buffers, semaphores, core_type)


def _stuck(core: Core, seen: list[_Seen]) -> Stuck:
    (device, x, y), core_type = core
    at_work = {each.state.kernel for each in seen if not each.state.finished}
    returned = {each.state.kernel: each.state.risc for each in reversed(seen) if each.state.kernel not in at_work}
    processors = tuple(each.processor for each in seen if each.processor.meaning.activity is not Activity.IDLE)
    return Stuck(device, core_type, x, y, processors, tuple((risc, kernel) for kernel, risc in returned.items()))


def _lone_stack(report: str) -> list[Finding]:
    """One processor's call stack, copied out of its table."""
    frames = list(islice(re.finditer(_FRAME, report[: MAX_ROW * 10]), 40))
    end = next((index for index, frame in enumerate(frames) if frame["function"] == "kernel_main"), None)
    if end is None or text.is_service_kernel(kernel := frames[end]["file"].removeprefix("./")):
        return []
    known = meaning(_implied_waypoint(frames[: end + 1]) or "K", None)
    doing = known.doing if _implied_waypoint(frames[: end + 1]) else f"is in {frames[0]['function'][:80]}"
    explanation = (
        f"By its call stack, a kernel {doing}, at line {frames[end]['line']}. One look is not proof of a hang."
    )
    return [Finding(Kind.HANG, explanation, known.advice, reset=True, kernel=kernel)]


def _could_not_read(report: str) -> list[Finding]:
    """Its checks say `pass` for a device that they had to skip."""
    failure = re.search(
        r"Device (\d{1,4}): (?:Skipping|.{0,80}Failed to read dispatcher[^:\n]{0,80}): (.{1,300})", report
    )
    if not failure:
        return []
    words = failure[2].partition("\\n")[0]
    is_mismatch = re.search("incompatible function arguments|has no attribute", words)
    return [
        Finding(
            Kind.OTHER,
            "tt-triage could not read a device, so its report proves nothing about it, even where it says pass.",
            "Install the versions of tt-exalens and tt-umd that the runtime pins, and run it again before any reset."
            if is_mismatch
            else "Go by the error that it gives.",
            device=int(failure[1]),
            evidence=words,
        )
    ]


def _kernel(row: Row, frames: list[re.Match[str]]) -> tuple[str | None, str]:
    """The kernel's path, or else its name, and the place in it that the stack shows."""
    names = [re.sub(r"^\d+: ?", "", cell) for cell in row.cells[:8]]
    name = next((name for name in names if re.fullmatch(r"[A-Za-z_][\w.-]{2,200}", name)), None)
    for frame in frames:
        file = frame["file"].rpartition("/")[2]
        if file == f"{name}.cpp" or (frame["function"] == "kernel_main" and file.endswith(".cpp")):
            return frame["file"].removeprefix("./"), f"{file}:{frame['line']}"
    return name, ""


def _processor(row: Row, paths: Mapping[int, str]) -> _Seen | None:
    cells = row.cells
    frames = list(re.finditer(_FRAME, row.body))
    kernel, line = _kernel(row, frames)
    by_stack = _implied_waypoint(frames)
    go = cells.index("GO") if "GO" in cells else None
    if go is None:
        # Where a table does not say which cores are at work, only a stack that is inside a kernel does.
        if not _OTHER_STATES.isdisjoint(cells) or not (line or by_stack) or has_returned(by_stack or ""):
            return None
    elif all(cell in ("", "N/A", "blank") or cell.lstrip("-").isdigit() for cell in cells[:go]):
        return None  # the processor has no kernel in this program
    if kernel and (text.is_service_kernel(kernel) or re.match(_SERVICE_NAME, kernel.rpartition("/")[2])):
        return None
    # One that has returned has no frame to give its path.
    listed = (paths.get(int(cell), "") for cell in cells[:go] if cell.isdecimal() and len(cell) < 10)
    kernel = next((path for path in listed if PurePath(path).stem == kernel), kernel)
    risc = text.risc_name(row.risc)
    after_go = [] if go is None else cells[go + 1 : go + 3]
    shown = next((cell for cell in after_go if re.fullmatch(r"(?!X$)[A-Z][A-Z0-9]{0,3}", cell)), None)
    code = shown or by_stack
    known = meaning(code or "K", risc)
    doing = known.doing if code else f"is in {frames[0]['function'][:80]}" if frames else "has not finished its kernel"
    stack = tuple(Frame(each["function"], each["file"].removeprefix("./"), int(each["line"])) for each in frames)
    return _Seen(
        Processor(risc, code, kernel, known._replace(doing=doing + (f", at {line}" if line else "")), not shown),
        ProcessorState(risc or row.risc, kernel, has_returned(code or ""), stack, _WAITS.get(by_stack or code or "")),
    )


def _implied_waypoint(frames: list[re.Match[str]]) -> str | None:
    functions = [frame["function"] for frame in frames]
    # A whole stack with no frame of the kernel is back in firmware. In tensix_sync, its last instructions are queued.
    in_firmware = functions[-1:] == ["main"] and all("/hw/" in frame["file"] for frame in frames)
    code = implied(functions)
    return "W" if in_firmware and code != "NTW" and "tensix_sync" not in " ".join(functions) else code


def _assert(row: Row, place: Place, core_type: str) -> Finding:
    body = row.body
    kernel, line = _kernel(row, list(re.finditer(_FRAME, body)))
    source = re.search(r"\b\w{0,20}ASSERT\([^#]{0,300}", body)
    return Finding(
        Kind.ASSERT,
        f"{row.risc.upper()} is halted at a failed lightweight assert{f', under {line}' if line else ''}. "
        "To the host that looks like a hang.",
        "Read the assert, with the arguments and locals that tt-triage lists beside it.",
        reset=True,
        device=place.device,
        core=(place.x, place.y),
        core_type=core_type,
        risc=text.risc_name(row.risc),
        kernel=kernel,
        cores=(place,),
        evidence=" ".join(source[0].replace("\u2502", "").replace('""', '"').split()) if source else None,
    )


def _grouped(asserts: list[Finding]) -> list[Finding]:
    groups: dict[tuple[object, ...], list[Finding]] = {}
    for finding in asserts:
        groups.setdefault((finding.core_type, finding.kernel, finding.explanation), []).append(finding)
    merged = [replace(group[0], cores=tuple(member.cores[0] for member in group)) for group in groups.values()]
    return merged[: suspects.MAX_GROUPS]


def _failure(script: str, line: str) -> Finding:
    corrupt = script in _CORRUPTION_CHECKS
    finding = Finding(
        Kind.OTHER,
        f"tt-triage's {script} failed{': code or firmware memory on a core was overwritten' if corrupt else ''}.",
        "Run again with --watcher, which catches stray NoC writes." if corrupt else "Read that section of its report.",
        reset=corrupt,
        evidence=text.quote(line[max(line.find("Device "), 0) :]),
    )
    where = re.search(rf"Device (?P<device>\d{{1,4}}): \w{{1,30}} \[{LOCATION}\]", line)
    if not where or where["type"]:
        return finding
    place = Place(int(where["device"]), int(where["x"]), int(where["y"]))
    return replace(finding, device=place.device, core=(place.x, place.y), core_type="worker", cores=(place,))
