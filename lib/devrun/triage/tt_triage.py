"""tt-triage's report: its call stacks, tripped asserts and failed checks, as boxed tables or as CSV."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from devrun.results.finding import Finding, Kind, Place
from devrun.triage import suspects, text
from devrun.triage.suspects import Processor, Stuck
from devrun.triage.waypoints import Activity, meaning

ANCHORS = (
    *(b"Kernel Callstack", b",GO,", b" GO  ", b"#0 0x", b"kernel_main () at", b"check_noc_status.py:"),
    *(b"check_core_magic.py:", b": Skipping: ", b"Failed to read dispatcher"),
)
"""Any part of a report worth reading holds one of these."""

_BAR = "[\u2502\u2503|]"
_LOCATION = r"\d{1,3}-\d{1,3} \((?P<type>[a-z]?)(?P<x>\d{1,3}),(?P<y>\d{1,3})\)"
_NEXT_CELL = rf"\"? {{0,60}}(?:,|{_BAR}) {{0,4}}\"?"
_ROW = rf"(?:\b(?P<device>\d{{1,4}}){_NEXT_CELL})?{_LOCATION}{_NEXT_CELL}(?P<risc>{text.RISC})(?P<rest>.*)"
_FRAME = r"#\d{1,3} {1,3}(?:0x\w{1,16} in )?(?P<function>[^#\n]{1,2000}?) \(\) at (?P<file>\S{1,500}) (?P<line>\d{1,7})"
_SERVICE_NAME = r"cq_|command_queue_|fabric_erisc_|tt_fabric_|fabric_router_mux_|tensor_prefetcher|drisc_relay"
_MAX_ROW = 20_000

# Without the watcher there are no waypoints, but these calls are where it would have put them.
_WAYPOINT_OF_CALL = {
    r"cb_wait_front|::wait_front": "CWFW",
    r"cb_reserve_back|::reserve_back": "CRBW",
    r"semaphore_wait_min|::wait_min": "NSMW",
    r"semaphore_wait|Semaphore.{0,80}::wait": "NSW",
    r"async_read_barrier": "NRBW",
    r"async_write_barrier": "NWBW",
    r"async_atomic_barrier": "NABW",
    r"writes_flushed": "NWFW",
    r"wait_for_dest_available": "MWDW",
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


def read(report: str) -> list[Finding]:
    rows, failures = _split(report)
    asserts: list[Finding] = []
    cores: dict[tuple[Place, str], list[Processor]] = {}
    for row in rows:
        match = row.match
        place = Place(int(match["device"]) if match["device"] else None, int(match["x"]), int(match["y"]))
        core_type = {"e": "ethernet", "d": "dram"}.get(match["type"], "worker")
        if "GO" in row.cells:
            if processor := _processor(row):
                cores.setdefault((place, core_type), []).append(processor)
        elif row.script == "dump_lightweight_asserts":
            asserts.append(_assert(row, place, core_type))
    stuck = [
        Stuck(place.device, core_type, place.x, place.y, tuple(sorted(set(processors), key=_waypoint_order)))
        for (place, core_type), processors in cores.items()
    ]
    proof = "tt-triage takes one look, which is not proof of a hang."
    found = [*_grouped(asserts), *failures, *suspects.describe(stuck, proof)]
    return found if rows else [*found, *(_lone_stack(report) or _could_not_read(report))]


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


def _waypoint_order(processor: Processor) -> str:
    return processor.risc or ""  # brisc, ncrisc, trisc0: the alphabet agrees with the watcher


def _split(report: str) -> tuple[list[_Row], list[Finding]]:
    rows: list[_Row] = []
    failures: dict[str, Finding] = {}
    script, failing, row = "", False, None
    for line in report.split("\n"):
        line = line[:_MAX_ROW].rstrip()
        if heading := line.endswith(".py:") and re.search(r"\b(\w{1,60})\.py:$", line[-70:]):
            script, failing, row = heading[1], False, None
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
    return rows, list(failures.values())[: suspects.MAX_GROUPS]


def _kernel(row: _Row, frames: list[re.Match[str]]) -> tuple[str | None, str]:
    """The kernel's path, or else its name, and the place in it that the stack shows."""
    names = [re.sub(r"^\d+: ?", "", cell) for cell in row.cells[:8]]
    name = next((name for name in names if re.fullmatch(r"[A-Za-z_][\w.-]{2,200}", name)), None)
    for frame in frames:
        file = frame["file"].rpartition("/")[2]
        if file == f"{name}.cpp" or (frame["function"] == "kernel_main" and file.endswith(".cpp")):
            return frame["file"].removeprefix("./"), f"{file}:{frame['line']}"
    return name, ""


def _processor(row: _Row) -> Processor | None:
    cells = row.cells
    go = cells.index("GO")
    if all(cell in ("", "N/A", "blank") or cell.lstrip("-").isdigit() for cell in cells[:go]):
        return None  # the processor has no kernel in this program
    frames = list(re.finditer(_FRAME, row.body))
    kernel, line = _kernel(row, frames)
    if kernel and (text.is_service_kernel(kernel) or re.match(_SERVICE_NAME, kernel.rpartition("/")[2])):
        return None
    risc = text.risc_name(row.match["risc"])
    shown = next((cell for cell in cells[go + 1 : go + 3] if re.fullmatch(r"(?!X$)[A-Z][A-Z0-9]{0,3}", cell)), None)
    code = shown or _implied_waypoint(frames)
    known = meaning(code or "K", risc)
    if known.activity is Activity.IDLE:
        return None
    doing = known.doing if code else f"is in {frames[0]['function'][:80]}" if frames else "has not finished its kernel"
    return Processor(risc, code, kernel, known._replace(doing=doing + (f", at {line}" if line else "")), not shown)


def _implied_waypoint(frames: list[re.Match[str]]) -> str | None:
    calls = " ".join(frame["function"][:200] for frame in frames)
    if "wait_ncrisc_trisc" in calls or "wait_subordinates" in calls:
        return "NTW"
    if frames and all("/hw/" in frame["file"] for frame in frames) and frames[-1]["function"] == "main":
        return "W"  # a whole stack with no frame of the kernel: back in firmware
    return next((code for pattern, code in _WAYPOINT_OF_CALL.items() if re.search(pattern, calls)), None)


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
