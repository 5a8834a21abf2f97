"""Follow a growing watcher log and tell when a core has stood still for too long."""

from __future__ import annotations

import re

from devrun.results.finding import Finding
from devrun.triage import dumps, suspects
from devrun.triage.dumps import CoreKey, Dump

_MAX_DUMP = 8 << 20
"""Over ten times a dump of 32 Blackhole chips. Anything longer is not a dump, and is dropped."""
_MAX_LINE = 1 << 16
_LATE_S = 2


class StallTracker:
    """Time passes only from one complete dump to the next, so a watcher that has stopped proves nothing."""

    def __init__(self) -> None:
        self.last_progress: float | None = None
        """When a dump last showed a change on a core that runs no service kernel; None before the first dump."""
        self.dumps = 0
        self.interval: float | None = None
        """The longest time between two dumps."""
        self.is_attached = True
        """False from when a device is closed in good order until the watcher goes on."""
        self._partial_line = b""
        self._open_number: str | None = None
        self._open_text: list[str] = []
        self._open_size = 0
        self._dump = Dump([], {})
        self._dump_time = 0.0
        self._since: dict[CoreKey, float] = {}

    def feed(self, data: bytes, now: float) -> None:
        """Take the next bytes of the log, cut anywhere. `now` is when they were read."""
        lines, _, rest = (self._partial_line + data).rpartition(b"\n")
        self._partial_line = rest[-_MAX_LINE:]
        if not lines:
            return
        text = lines.decode(errors="replace") + "\n"
        position = 0
        for marker in dumps.markers(text):
            self._collect(text[position : marker.start()])
            self._mark(marker, now)
            position = marker.end()
        self._collect(text[position:])

    def stuck(self, stall_s: float) -> list[Finding]:
        """The hang, if a suspect core was the same in every complete dump over `stall_s` seconds; else nothing."""
        ages = {key: self._dump_time - since for key, since in self._since.items() if since < self._dump_time}
        overdue = [age for key, age in ages.items() if age >= stall_s and suspects.is_suspect(self._dump, key)]
        if not overdue:
            return []
        # Cores that came to rest a little later belong to the same picture; one that just happens to repeat does not.
        still = [key for key, age in ages.items() if age >= stall_s / 2]
        proof = f"The watcher saw no progress for {round(max(overdue), 1):g} s."
        return suspects.from_dump(self._dump, still, proof)

    def suspects(self) -> list[Finding]:
        """The cores that were running a user's kernel in the last complete dump."""
        return suspects.from_dump(self._dump, self._dump.records, "This is from the watcher's last dump.")

    def is_overdue(self, now: float) -> bool:
        return self.interval is not None and now - self._dump_time > self.interval + _LATE_S

    def restart(self) -> None:
        """Forget how long each core has stood still."""
        self._since = {}

    def _collect(self, text: str) -> None:
        self._open_size += len(text)
        if self._open_number is not None and self._open_size <= _MAX_DUMP:
            self._open_text.append(text)

    def _mark(self, marker: re.Match[str], now: float) -> None:
        self.is_attached = marker["change"] != "detach"
        if marker["completed"] and marker["number"] == self._open_number and self._open_size <= _MAX_DUMP:
            section = "".join(self._open_text)
            self._compare(Dump(dumps.read_records(section), dumps.read_names(section)), now)
        elif not marker["number"]:
            # Program and kernel ids begin again at each attach, so equal records no longer mean the same launch.
            device = marker["device"]
            kept = [record for record in self._dump.records.values() if device and record.device != device]
            self._dump = Dump(kept, self._dump.names)
            self._since = {key: since for key, since in self._since.items() if key in self._dump.records}
        self._open_number = None if marker["completed"] else marker["number"]
        self._open_text, self._open_size = [], 0

    def _compare(self, dump: Dump, now: float) -> None:
        before = self._dump.records
        user = {key: record for key, record in dump.records.items() if not dump.is_service(record)}
        changed = {key: record for key, record in user.items() if before.get(key) != record}
        if changed:
            self.last_progress = now
        again = dumps.launched_again(before, changed)
        self._since = {
            key: now if key in changed or record.launch_key in again else self._since.get(key, now)
            for key, record in user.items()
            if record.running
        }
        if self.dumps and now > self._dump_time:
            self.interval = max(self.interval or 0, now - self._dump_time)
        self._dump, self._dump_time, self.dumps = dump, now, self.dumps + 1
