"""The grammar of tt-triage's report, as boxed tables or as CSV, in every layout since 2025."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from devrun.results.finding import Place
from devrun.triage import text
from devrun.wire.cores import Buffer, Semaphore

ANCHORS = (
    *(b"Kernel Callstack", b",GO,", b" GO  ", b"#0 0x", b"kernel_main () at", b"Assert line with"),
    *(b"check_arc.py", b"check_binary_integrity.py", b"check_core_magic.py", b"check_dram_health.py"),
    *(b"check_eth_status.py", b"check_l1_status.py", b"check_noc_locations.py", b"check_noc_status.py"),
    *(b": Skipping: ", b"Failed to read dispatcher"),
    *(b"dump_circular_buffers.py", b"dump_semaphores.py", b"dump_lightweight_asserts.py"),
)
"""Any part of a report worth reading holds one of these."""

MAX_ROW = 20_000
LOCATION = r"\d{1,3}-\d{1,3} \((?P<type>[a-z]?)(?P<x>\d{1,3}),(?P<y>\d{1,3})\)"
BAR = "[\u2502\u2503|]"
_NEXT_CELL = rf"\"? {{0,60}}(?:,|{BAR}) {{0,4}}\"?"
_DEVICE = rf"(?:\b(?P<device>\d{{1,4}}){_NEXT_CELL})?"
_RISC = rf"(?P<risc>{text.RISC})"
_ROWS = (
    rf"{_DEVICE}{LOCATION}{_NEXT_CELL}{_RISC}(?P<rest>.*)",
    # At first, a core had only its logical coordinates.
    rf"{_DEVICE}\b(?P<type>e?)(?P<x>\d{{1,3}}),(?P<y>\d{{1,3}}) {{1,60}}{BAR} {_RISC}(?P<rest>.*)",
)
_AGGREGATED = rf"\d{_NEXT_CELL}{_RISC}{_NEXT_CELL}\d"
"""The end of the count of cores, the processor, and the start of the devices."""
_MEMBER = rf"\b(?:(?P<device>\d{{1,4}})|0x\w{{1,16}}):{LOCATION}"
_CELL = rf"{_NEXT_CELL}(N/A|global \w{{1,9}}|\w{{1,12}})"
_COUNTERS = rf"{_DEVICE}{LOCATION}(?P<cells>(?:{_CELL}){{5,9}})"
_HEADING = r"\b(\w{1,60})\.py(?: \[[\d.]{1,12}s\])?:$"
_WARNINGS = r"Skipping|[Bb]roken|is not trained|is unreadable|heartbeat is down|no GDDR telemetry"
"""Only their colour tells these from a check's failures."""

Core = tuple[Place, str]
"""With its type."""


class Row(NamedTuple):
    """One processor, on one core or, in the aggregated call stacks, on many."""

    script: str
    core: Core | None
    risc: str
    lines: list[str]

    @property
    def cells(self) -> list[str]:
        """Those of the first line, after a single core's processor. Only the last ones can hold a comma."""
        return [cell.strip(' "') for cell in re.split(f",|{BAR}", self.lines[0][:1000])]

    @property
    def body(self) -> str:
        return "\n".join(self.lines)[:MAX_ROW].replace("\\n", "\n")

    @property
    def cores(self) -> list[Core]:
        return [self.core] if self.core else list(map(_core, re.finditer(_MEMBER, self.body)))


class Report(NamedTuple):
    rows: list[Row]
    complaints: dict[str, str]
    """The first of each check."""
    counters: dict[Core, list[Buffer | Semaphore]]


def split(report: str) -> Report:
    found = Report([], {}, {})
    script, last, row = "", "", None
    for line in report.split("\n"):
        line = line[:MAX_ROW].rstrip()
        if heading := line.endswith(":") and re.search(_HEADING, line[-90:]):
            script, last, row = heading[1], line, None
        elif script in ("dump_circular_buffers", "dump_semaphores") and (cells := re.search(_COUNTERS, line[:400])):
            if counter := _counter(script, re.findall(_CELL, cells["cells"])):
                found.counters.setdefault(_core(cells), []).append(counter)
        elif started := _row(script, line):
            found.rows.append(row := started)
        elif row and len(row.lines) < 200 and "\u2502" in line:
            row.lines.append(line)
        elif script.startswith("check_") and _is_complaint(line, last):
            found.complaints.setdefault(script, line)
        else:
            last, row = line, None
    return found


def _is_complaint(line: str, last: str) -> bool:
    """A check that prints a table has no verdict, and lists what it found straight after its heading."""
    if last.endswith("  fail"):
        return bool(line)
    return last.endswith(":") and bool(re.search(rf"  Device \d{{1,4}}: (?!.*(?:{_WARNINGS}))", line[:400]))


def _row(script: str, line: str) -> Row | None:
    if "isc" not in line.lower():
        return None
    for pattern in _ROWS:
        if match := re.search(pattern, line[:300]):
            return Row(script, _core(match), match["risc"].lower(), [line[match.start("rest") :]])
    match = re.search(_AGGREGATED, line) if re.search(_MEMBER, line) else None
    return Row(script, None, match["risc"].lower(), [line]) if match else None


def _core(match: re.Match[str]) -> Core:
    place = Place(int(match["device"]) if match["device"] else None, int(match["x"]), int(match["y"]))
    return place, {"e": "ethernet", "d": "dram"}.get(match["type"], "worker")


def _counter(script: str, cells: list[str]) -> Buffer | Semaphore | None:
    """The columns are those of ttnn 0.81.1."""
    with contextlib.suppress(ValueError):
        if script == "dump_circular_buffers":
            index, _, _, _, _, pages, pushed, popped, _ = cells
            return Buffer(int(index), int(pages), int(pushed), int(popped))
        _, number, address, value, _ = cells
        return Semaphore(int(address, 16), int(value), int(number) if number.isdecimal() else None)
    return None
