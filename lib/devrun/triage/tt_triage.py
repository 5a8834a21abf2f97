"""tt-triage's report: its call stacks, tripped asserts and failed checks, as boxed tables or as CSV."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice, starmap
from pathlib import PurePath
from typing import NamedTuple

from devrun.results.finding import Finding, Kind, Place
from devrun.triage import causes, suspects, text
from devrun.triage.causes.source import ReadSource
from devrun.triage.suspects import Processor, Stuck
from devrun.triage.waypoints import Activity, has_returned, implied, meaning
from devrun.wire.cores import Buffer, CoreState, Frame, Need, ProcessorState, Semaphore, Wait

ANCHORS = (
    *(b"Kernel Callstack", b",GO,", b" GO  ", b"#0 0x", b"kernel_main () at", b"check_noc_status.py:"),
    *(b"check_core_magic.py:", b": Skipping: ", b"Failed to read dispatcher"),
    *(b"dump_circular_buffers.py:", b"dump_semaphores.py:"),
)
"""Any part of a report worth reading holds one of these."""

_BAR = "[\u2502\u2503|]"
_LOCATION = r"\d{1,3}-\d{1,3} \((?P<type>[a-z]?)(?P<x>\d{1,3}),(?P<y>\d{1,3})\)"
_NEXT_CELL = rf"\"? {{0,60}}(?:,|{_BAR}) {{0,4}}\"?"
_ROW = rf"(?:\b(?P<device>\d{{1,4}}){_NEXT_CELL})?{_LOCATION}{_NEXT_CELL}(?P<risc>{text.RISC})(?P<rest>.*)"
_FRAME = r"#\d{1,3} {1,3}(?:0x\w{1,16} in )?(?P<function>[^#\n]{1,2000}?) \(\) at (?P<file>\S{1,500}) (?P<line>\d{1,7})"
_SERVICE_NAME = r"cq_|command_queue_|fabric_erisc_|tt_fabric_|fabric_router_mux_|tensor_prefetcher|drisc_relay"
_MAX_ROW = 20_000

_CELL = rf"{_NEXT_CELL}(N/A|global \w{{1,9}}|\w{{1,12}})"
_COUNTERS = rf"(?:\b(?P<device>\d{{1,4}}){_NEXT_CELL})?{_LOCATION}(?P<cells>(?:{_CELL}){{5,9}})"
_WAITS = {
    "CWFW": Wait(Need.TILES),
    "CRBW": Wait(Need.ROOM),
    "NSW": Wait(Need.SEMAPHORE, at_least=False),
    "NSMW": Wait(Need.SEMAPHORE),
}
_CORRUPTION_CHECKS = ("check_core_magic", "check_binary_integrity")
_NOISY_CHECKS = ("check_noc_status", "check_broken_components", "check_cb_inactive")
"""These fail on cores that are merely busy, or that tt-triage halted itself."""


class _Row(NamedTuple):
    script: str
    match: re.Match[str]
    lines: list[str]

    @property
    def cells(self) -> list[str]:
        """Those of the first line that follow the processor. Only the last ones can hold a comma."""
        return [cell.strip(' "') for cell in re.split(f",|{_BAR}", self.match["rest"][:1000])]

    @property
    def body(self) -> str:
        return "\n".join(self.lines)[:_MAX_ROW].replace("\\n", "\n")


class _Seen(NamedTuple):
    """One row of the call stacks, for grouping and for tracing."""

    processor: Processor
    state: ProcessorState


_Counters = dict[tuple[Place, str], list[Buffer | Semaphore]]


def read(report: str, read_source: ReadSource | None = None, paths: Mapping[int, str] = {}) -> list[Finding]:
    """With the kernels' sources, or the report's counters, a hang is traced to its cause. `paths` are by kernel id."""
    rows, failures, counters = _split(report)
    asserts: list[Finding] = []
    cores: dict[tuple[Place, str], list[_Seen]] = {}
    for row in rows:
        if "GO" in row.cells:
            if seen := _processor(row, paths):
                cores.setdefault(_core(row.match), []).append(seen)
        elif row.script == "dump_lightweight_asserts":
            asserts.append(_assert(row, *_core(row.match)))
    cores = {core: sorted(set(seen), key=lambda each: each.state.risc) for core, seen in cores.items()}
    if read_source or counters:
        states = [_core_state(*core, seen, counters) for core, seen in cores.items()]
        hangs = causes.explain(states, read_source or (lambda _: None))
    else:
        hangs = suspects.describe(filter(lambda core: core.processors, starmap(_stuck, cores.items())), "")
    if hangs and not read_source:
        caveat = "tt-triage takes one look, which is not proof of a hang."
        hangs[0] = replace(hangs[0], explanation=f"{hangs[0].explanation} {caveat}")
    found = [*_grouped(asserts), *failures, *hangs]
    return found if rows else [*found, *(_lone_stack(report) or _could_not_read(report))]


def _core(match: re.Match[str]) -> tuple[Place, str]:
    place = Place(int(match["device"]) if match["device"] else None, int(match["x"]), int(match["y"]))
    return place, {"e": "ethernet", "d": "dram"}.get(match["type"], "worker")


def _core_state(place: Place, core_type: str, seen: list[_Seen], counters: _Counters) -> CoreState:
    own = counters.get((place, core_type), [])
    # An excerpt may have lost the rows of a core, which is not to say that the core has no buffers.
    buffers = tuple(each for each in own if isinstance(each, Buffer)) or None
    semaphores = tuple(each for each in own if isinstance(each, Semaphore))
    return CoreState(*place, tuple(each.state for each in seen), buffers, semaphores, core_type)


def _stuck(core: tuple[Place, str], seen: list[_Seen]) -> Stuck:
    (device, x, y), core_type = core
    at_work = {each.state.kernel for each in seen if not each.state.finished}
    returned = {each.state.kernel: each.state.risc for each in reversed(seen) if each.state.kernel not in at_work}
    processors = tuple(each.processor for each in seen if each.processor.meaning.activity is not Activity.IDLE)
    return Stuck(device, core_type, x, y, processors, tuple((risc, kernel) for kernel, risc in returned.items()))


def _counter(script: str, cells: list[str]) -> Buffer | Semaphore | None:
    """The columns are those of ttnn 0.81.1."""
    with contextlib.suppress(ValueError):
        if script == "dump_circular_buffers":
            index, _, _, _, _, pages, pushed, popped, _ = cells
            return Buffer(int(index), int(pages), int(pushed), int(popped))
        _, number, address, value, _ = cells
        return Semaphore(int(address, 16), int(value), int(number) if number.isdecimal() else None)
    return None


def _lone_stack(report: str) -> list[Finding]:
    """One processor's call stack, copied out of its table."""
    frames = list(islice(re.finditer(_FRAME, report[: _MAX_ROW * 10]), 40))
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


def _split(report: str) -> tuple[list[_Row], list[Finding], _Counters]:
    counters: _Counters = {}
    rows: list[_Row] = []
    failures: dict[str, Finding] = {}
    script, failing, row = "", False, None
    for line in report.split("\n"):
        line = line[:_MAX_ROW].rstrip()
        if heading := line.endswith(".py:") and re.search(r"\b(\w{1,60})\.py:$", line[-70:]):
            script, failing, row = heading[1], False, None
        elif script in ("dump_circular_buffers", "dump_semaphores") and (found := re.search(_COUNTERS, line[:400])):
            if counter := _counter(script, re.findall(_CELL, found["cells"])):
                counters.setdefault(_core(found), []).append(counter)
        elif match := "isc" in line[:300] and re.search(_ROW, line[:300]):
            match = re.compile(_ROW).match(line, match.start()) or match
            row = _Row(script, match, [match["rest"]])
            rows.append(row)
        elif row and len(row.lines) < 200 and "\u2502" in line:
            row.lines.append(line)
        elif failing and line and script.startswith("check_") and script not in _NOISY_CHECKS:
            failures.setdefault(script, _failure(script, line))
        else:
            failing, row = line.endswith("  fail"), None
    return rows, list(failures.values())[: suspects.MAX_GROUPS], counters


def _kernel(row: _Row, frames: list[re.Match[str]]) -> tuple[str | None, str]:
    """The kernel's path, or else its name, and the place in it that the stack shows."""
    names = [re.sub(r"^\d+: ?", "", cell) for cell in row.cells[:8]]
    name = next((name for name in names if re.fullmatch(r"[A-Za-z_][\w.-]{2,200}", name)), None)
    for frame in frames:
        file = frame["file"].rpartition("/")[2]
        if file == f"{name}.cpp" or (frame["function"] == "kernel_main" and file.endswith(".cpp")):
            return frame["file"].removeprefix("./"), f"{file}:{frame['line']}"
    return name, ""


def _processor(row: _Row, paths: Mapping[int, str]) -> _Seen | None:
    cells = row.cells
    go = cells.index("GO")
    if all(cell in ("", "N/A", "blank") or cell.lstrip("-").isdigit() for cell in cells[:go]):
        return None  # the processor has no kernel in this program
    frames = list(re.finditer(_FRAME, row.body))
    kernel, line = _kernel(row, frames)
    if kernel and (text.is_service_kernel(kernel) or re.match(_SERVICE_NAME, kernel.rpartition("/")[2])):
        return None
    # One that has returned has no frame to give its path.
    listed = (paths.get(int(cell), "") for cell in cells[:go] if cell.isdecimal() and len(cell) < 10)
    kernel = next((path for path in listed if PurePath(path).stem == kernel), kernel)
    risc = text.risc_name(row.match["risc"])
    shown = next((cell for cell in cells[go + 1 : go + 3] if re.fullmatch(r"(?!X$)[A-Z][A-Z0-9]{0,3}", cell)), None)
    by_stack = _implied_waypoint(frames)
    code = shown or by_stack
    known = meaning(code or "K", risc)
    doing = known.doing if code else f"is in {frames[0]['function'][:80]}" if frames else "has not finished its kernel"
    stack = tuple(Frame(each["function"], each["file"].removeprefix("./"), int(each["line"])) for each in frames)
    return _Seen(
        Processor(risc, code, kernel, known._replace(doing=doing + (f", at {line}" if line else "")), not shown),
        ProcessorState(
            risc or row.match["risc"], kernel, has_returned(code or ""), stack, _WAITS.get(by_stack or code or "")
        ),
    )


def _implied_waypoint(frames: list[re.Match[str]]) -> str | None:
    functions = [frame["function"] for frame in frames]
    # A whole stack with no frame of the kernel is back in firmware. In tensix_sync, its last instructions are queued.
    in_firmware = functions[-1:] == ["main"] and all("/hw/" in frame["file"] for frame in frames)
    code = implied(functions)
    return "W" if in_firmware and code != "NTW" and "tensix_sync" not in " ".join(functions) else code


def _assert(row: _Row, place: Place, core_type: str) -> Finding:
    body = row.body
    kernel, line = _kernel(row, list(re.finditer(_FRAME, body)))
    source = re.search(r"\b\w{0,20}ASSERT\([^#]{0,300}", body)
    return Finding(
        Kind.ASSERT,
        f"{row.match['risc'].upper()} is halted at a failed lightweight assert{f', under {line}' if line else ''}. "
        "To the host that looks like a hang.",
        "Read the assert, with the arguments and locals that tt-triage lists beside it.",
        reset=True,
        device=place.device,
        core=(place.x, place.y),
        core_type=core_type,
        risc=text.risc_name(row.match["risc"]),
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
    where = re.search(rf"Device (?P<device>\d{{1,4}}): \w{{1,30}} \[{_LOCATION}\]", line)
    if not where or where["type"]:
        return finding
    place = Place(int(where["device"]), int(where["x"]), int(where["y"]))
    return replace(finding, device=place.device, core=(place.x, place.y), core_type="worker", cores=(place,))
