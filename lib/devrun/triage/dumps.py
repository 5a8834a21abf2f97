"""The grammar of the watcher's log, in every format since 2023."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from devrun.triage import text
from devrun.triage.waypoints import DISPATCH_WAITS

_MARKER = (
    r"Dump #(?P<number>\d{1,12}) (?P<completed>completed )?at (?P<time>\d{1,12}(?:\.\d{1,9})?)s"
    r"|At [\d.]{1,22}s (?:starting|(?P<change>attach|detach) device (?P<device>\d{1,4}))"
)
_RECORD = (
    text.CORE + r"(?P<waypoints>[\w, \t]{0,80})rmsg:(?P<launch>[A-Z?][\d?][A-Z])\|?(?P<enables>[A-Za-z]{0,8})"
    r"(?: {1,4}h_id: {0,4}(?P<program>\d{1,20}))?(?: {1,4}smsg:(?P<states>[A-Z]{1,8}))?"
    # Since 0.81 the ids have a line of their own, which a paste gives the same prefix as every other line.
    r"(?:(?:[^\n]{0,400}?|[^\n]{0,400}\n{1,2}(?:(?!rmsg:)[^\n]){0,200}?)k_ids?:(?P<ids>[\d| ]{1,60}))?"
)
# A logger or a paste may put quotes around the path, and more after it.
_KERNEL_NAME = r"k_id\[ {0,4}(\d{1,9})\]: {1,4}`?([^\n]{1,1000}?\.c(?:pp|c)(?![\w./-])|[^\n\"`]{1,1000})"


class Record(NamedTuple):
    """One core in one dump. Fields stay text, empty where absent: most records are only ever compared."""

    device: str
    type: str
    x: str
    y: str
    waypoints: str
    launch: str
    """Who launched (D dispatch, H host), the NoC, and the state (G go, D done, ...)."""
    enables: str
    program: str
    states: str
    ids: str

    @property
    def running(self) -> bool:
        """False too for a preloaded program, whose processors show R before it has its go signal."""
        return self.launch[2] == "G"

    @property
    def launch_key(self) -> tuple[str, str, str]:
        """The same for the cores of a device that run the same kernels of the same program."""
        return self.device, self.program, self.ids

    def same_state(self, other: Record) -> bool:
        """Whether the core has not moved. The end of either line may be cut off."""
        if self == other:
            return True
        return self[:6] == other[:6] and all(
            a.startswith(b) or b.startswith(a) for a, b in zip(self[6:], other[6:], strict=True)
        )

    @property
    def codes(self) -> list[str]:
        return [code.strip() for code in self.waypoints.split(",")] if self.waypoints.strip() else []

    @property
    def is_worker(self) -> bool:
        return text.core_type(self.type) in ("worker", None) and self.enables[:1].upper() != "E"


CoreKey = tuple[str, ...]
"""A record's device, type, x and y."""


class Dump:
    """The records of one pass of the watcher over all its devices."""

    def __init__(self, records: list[Record], names: dict[int, str]) -> None:
        self.records: dict[CoreKey, Record] = {record[:4]: record for record in records}
        self.names = names
        self._fast_dispatch = any(record.launch[0] == "D" for record in records)
        self._kernels: dict[str, tuple[str | None, ...]] = {}
        self._service: dict[str, bool | None] = {}

    def kernels(self, record: Record) -> tuple[str | None, ...]:
        """The path of each processor's kernel, in the order of the waypoints."""
        if record.ids not in self._kernels:
            ids = [int(part.split()[0]) if part.strip() else 0 for part in record.ids.split("|")]
            if record.is_worker and len(ids) not in (3, 5):
                ids[-1] = 0  # The line was cut, perhaps within this number.
            ids += [ids[2]] * 2 if len(ids) == 3 else [0] * (5 - len(ids))
            self._kernels[record.ids] = tuple(self.names.get(number) if number else None for number in ids)
        return self._kernels[record.ids]

    def is_service(self, record: Record) -> bool:
        if record.ids not in self._service:
            paths = [path for path in self.kernels(record) if path and not text.may_be_cut(path)]
            self._service[record.ids] = all(map(text.is_service_kernel, paths)) if paths else None
        by_path = self._service[record.ids]
        if by_path is not None:
            return by_path
        # An excerpt may lack the names. Where dispatch kernels launch the programs, the host launches only those.
        return record.launch[0] == "H" and (
            self._fast_dispatch or not record.is_worker or not DISPATCH_WAITS.isdisjoint(record.codes)
        )

    def grid(self, device: str) -> tuple[int, int] | None:
        """Columns and rows of a device's workers, if every one of them is listed."""
        cores = [(int(r.x), int(r.y)) for r in self.records.values() if r.device == device and r.type and r.is_worker]
        if len(cores) < 2:
            return None
        columns, rows = (max(axis) + 1 for axis in zip(*cores, strict=True))
        return (columns, rows) if columns * rows == len(cores) and rows > 1 else None


def markers(log: str) -> Iterator[re.Match[str]]:
    """The lines between records: a dump begins or ends, a device comes or goes, or the watcher starts afresh."""
    return re.finditer(_MARKER, log)


def launched_again(before: Mapping[CoreKey, Record], after: Mapping[CoreKey, Record]) -> set[tuple[str, str, str]]:
    """The launch keys of programs that a core had finished and now runs again.

    A trace replays a program under the same id, so a core that is busy at every look can seem to stand still. No
    launch comes before all cores have finished the last one, so a neighbour that starts again clears it.
    """
    return {
        record.launch_key
        for key, record in after.items()
        if record.running and (old := before.get(key)) and not old.running and old.launch_key == record.launch_key
    }


def read_records(section: str) -> list[Record]:
    return list(map(Record._make, re.findall(_RECORD, section))) if "rmsg:" in section else []


def read_names(section: str) -> dict[int, str]:
    """Each device lists its kernels again. The longest entry for an id counts, since a line may be cut off."""
    entries = sorted(set(re.findall(_KERNEL_NAME, section)), key=lambda entry: (len(entry[1]), entry))
    return {int(number): path.strip() for number, path in entries}


def read_name_list(content: str) -> dict[int, str]:
    """The content of kernel_names.txt. Ids begin again at each attach, so the last entry for one counts."""
    return {int(number): path.strip() for number, path in re.findall(r"(?m)^(\d{1,9}): (.{1,1000})", content)}
