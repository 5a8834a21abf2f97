"""Following the watcher logs that a run writes."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from devrun.results.finding import Finding, Kind
from devrun.results.folder import RUNTIME_WATCHER_LOG

if TYPE_CHECKING:
    import psutil

    from devrun.triage.stall import StallTracker

_READ_BYTES = 8 << 20
_MOST_LOGS = 64


class _Log:
    def __init__(self, path: Path, inode: int, members: list[psutil.Process]) -> None:
        from devrun.supervise import tree
        from devrun.triage.stall import StallTracker

        self.path, self.offset, self.inode = path, 0, inode
        self.tracker = StallTracker()
        writers = [member for member in members if tree.writes_to(member.pid, path)]
        self.writers, self.has_our_writer = writers or members, bool(writers)


class WatcherLogs:
    def __init__(
        self,
        root: Path,
        stall_s: float,
        members: Callable[[], list[psutil.Process]],
        say: Callable[[str], None],
        *,
        is_own: bool,
    ) -> None:
        """The log under `root` is followed even if its announcement never arrives. `is_own` if no other run uses it."""
        # The kernel stamps files by a coarser clock than ours.
        self._began_ns = time.time_ns() - 20_000_000
        self._candidates = [Path(os.path.normpath(root / RUNTIME_WATCHER_LOG))]
        self._own = set(self._candidates if is_own else ())
        self._logs: dict[Path, _Log] = {}
        self._shared: set[Path] = set()
        self._stall_s, self._members, self._say = stall_s, members, say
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

    @property
    def writers(self) -> list[int]:
        """The processes that have a device open under the watcher."""
        return [writer.pid for path in self.paths for writer in self._logs[path].writers]

    @property
    def dumps(self) -> int:
        return sum(tracker.dumps for tracker in self._surely_ours())

    @property
    def is_attached(self) -> bool:
        """Whether the watcher of this run has a device that it has not let go of."""
        return any(tracker.is_attached for tracker in self._surely_ours())

    @property
    def has_a_rhythm(self) -> bool:
        """Whether it is known when its next dump is due."""
        return all(tracker.interval is not None for tracker in self._surely_ours() if tracker.is_attached)

    def has_fallen_silent(self, now: float) -> bool:
        return any(tracker.is_attached and tracker.is_overdue(now) for tracker in self._surely_ours())

    def _surely_ours(self) -> list[StallTracker]:
        return [log.tracker for path, log in self._logs.items() if path in self._own or log.has_our_writer]

    def follow(self, path: Path) -> None:
        path = Path(os.path.normpath(path))
        if path not in self._candidates and len(self._candidates) < _MOST_LOGS:
            self._candidates.append(path)

    def read(self, now: float) -> None:
        for path in self._candidates:
            with contextlib.suppress(OSError, ValueError):
                if path not in self._shared and path.is_file():
                    self._read_news(path, now)
        self._last_read = now
        for log in self._logs.values():
            from devrun.supervise import tree

            # A debugger stops the watcher too, maybe between reading a core and ending its dump.
            if any(map(tree.is_stopped, log.writers)):
                log.tracker.restart()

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
            log = self._logs[path] = _Log(path, found.st_ino, self._members())
        # A watcher with no pause can outrun us. Skipping dumps makes it one that pauses.
        log.offset = max(log.offset, found.st_size - _READ_BYTES)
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
            overflowed = b"(OVERFLOW)" in data and not self.overflows
            accuses = overflowed or (self._stall_s and log.tracker.stuck(self._stall_s))
            if accuses and path not in self._own and self._is_shared(path, is_growing=not overflowed):
                self._shared.add(self._logs.pop(path).path)
                self._say(f"warning: another run writes {path} too, so it proves nothing; unset TT_METAL_LOGS_PATH")
            elif overflowed:
                from devrun.triage.logs import read_text

                found_in_text = read_text(data.decode(errors="replace"))
                self.overflows = [finding for finding in found_in_text if finding.kind is Kind.STACK_OVERFLOW]

    def _is_shared(self, path: Path, *, is_growing: bool) -> bool:
        """Asked only before a verdict, since it means a walk through every process of the host."""
        import psutil

        from devrun.supervise import tree

        writers = {pid for pid in psutil.pids() if tree.writes_to(pid, path)}
        strangers = writers - {member.pid for member in self._members()}
        # Another user's descriptors cannot be seen, so a log that grows without a writer of ours is a stranger's.
        if not (writers or self._logs[path].has_our_writer) and (is_growing or path.stat().st_uid != os.geteuid()):
            return True
        return any(tree.writes_to(pid, path) for pid in strangers)  # and not one of ours that has just ended
