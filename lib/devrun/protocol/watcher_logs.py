"""Following the watcher logs that a run writes."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from devrun.results.folder import RUNTIME_WATCHER_LOG

if TYPE_CHECKING:
    from devrun.triage.findings import Finding

_READ_BYTES = 8 << 20
_MOST_LOGS = 64


class _Log:
    def __init__(self, path: Path, inode: int) -> None:
        from devrun.triage.stall import StallTracker

        self.path, self.offset, self.inode = path, 0, inode
        self.tracker = StallTracker()


class WatcherLogs:
    def __init__(self, own_folder: Path | None) -> None:
        """A log under `own_folder`, which no other run uses, is followed even if its announcement never arrives."""
        # The kernel stamps files by a coarser clock than ours.
        self._began_ns = time.time_ns() - 20_000_000
        self._candidates = [own_folder / RUNTIME_WATCHER_LOG] if own_folder else []
        self._own = set(self._candidates)
        self._logs: dict[Path, _Log] = {}
        self._last_read = 0.0
        self.overflows: list[Finding] = []
        """Stack overflows. They do not stop the command, and its console may have been redirected."""

    @property
    def paths(self) -> list[Path]:
        """The log with the likeliest hang comes first."""
        return [log.path for log in sorted(self._logs.values(), key=lambda log: not log.tracker.stuck(0))]

    @property
    def last_progress(self) -> float:
        return max((log.tracker.last_progress or 0 for log in self._logs.values()), default=0)

    def follow(self, path: Path) -> None:
        path = Path(os.path.normpath(path))
        if path not in self._candidates and len(self._candidates) < _MOST_LOGS:
            self._candidates.append(path)

    def read(self, now: float) -> None:
        for path in self._candidates:
            with contextlib.suppress(OSError, ValueError):
                if path.is_file():
                    self._read_news(path, now)
        self._last_read = now

    def stuck(self, stall_s: float) -> list[Finding]:
        return [finding for log in self._logs.values() for finding in log.tracker.stuck(stall_s)]

    def suspects(self) -> list[Finding]:
        """The best that the watcher can say about a hang that something else has proved."""
        return self.stuck(0) or [finding for log in self._logs.values() for finding in log.tracker.suspects()]

    def _read_news(self, path: Path, now: float) -> None:
        found, log = path.stat(), self._logs.get(path)
        if found.st_mtime_ns < self._began_ns or not found.st_size:
            return  # yesterday's, or not begun
        is_new = log is None
        if log is None or found.st_size < log.offset or found.st_ino != log.inode:
            log = self._logs[path] = _Log(path, found.st_ino)
        if found.st_size - log.offset > _READ_BYTES:
            # A watcher with no pause can outrun us, and what the skipped dumps showed is then unknown.
            log.offset = found.st_size - _READ_BYTES
            log.tracker.restart()
        if found.st_size > log.offset:
            with path.open("rb") as file:
                file.seek(log.offset)
                data = file.read(found.st_size - log.offset)
            log.offset += len(data)
            if is_new and path not in self._own:
                data = data[max(0, data.rfind(b"s starting\n")) :]  # what came before is some earlier run's
            # When it was written, not when it was read: being a tick short of the limit would cost a whole interval.
            written = now - (time.time() - found.st_mtime)
            log.tracker.feed(data, min(now, max(self._last_read, written)))
            if b"(OVERFLOW)" in data and not self.overflows:
                from devrun.triage.findings import Kind
                from devrun.triage.logs import read_text

                found_in_text = read_text(data.decode(errors="replace"))
                self.overflows = [finding for finding in found_in_text if finding.kind is Kind.STACK_OVERFLOW]
