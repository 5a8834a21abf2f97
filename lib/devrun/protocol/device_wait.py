"""The clock on a device wait that the harness has announced."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import NamedTuple

from devrun.wire import events

_COMPILER = re.compile(
    r"(.*-)?(g\+\+|gcc|c\+\+|cc|clang(\+\+)?|cc1(plus)?|lto1|lto-wrapper|collect2|ld|as|objcopy|s?ccache)"
)


class _Look(NamedTuple):
    stopped: bool
    """By a signal or a debugger."""
    ended_children: str
    """Changes whenever the process collects a child, as it does after each compile."""


class DeviceWait:
    """Time counts only since the last sign that the host, and not the device, was the one keeping the other waiting."""

    def __init__(self, pid: int, started: events.WaitStarted, now: float) -> None:
        self.pid = pid
        self.what = started.what
        self.since = now
        self.for_driver_lock = False
        self._operations = max(1, started.operations)
        self._last = _look_at(pid)

    def lasted(self, stall_s: float, now: float) -> bool:
        look = _look_at(self.pid)
        if look is None or look.stopped or look != self._last or self.for_driver_lock:
            self.since = now
        self._last = look
        if now - self.since < stall_s * self._operations:
            return False
        # Looked for only now, since it means a walk through every process of the host.
        if _is_compiling(self.pid) or _is_writing_to_pipe(self.pid):
            self.since = now
            return False
        return True


def _look_at(pid: int) -> _Look | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
        traced = "\nTracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return None
    state, children_page_faults = fields[0], fields[8]
    return None if state == "Z" else _Look(traced or state in "Tt", children_page_faults)


def _is_compiling(pid: int) -> bool:
    from devrun.supervise import tree

    # Two words, since the compiler may be a script, or run through ccache.
    programs = (word for process in tree.living(tree.descendants(pid)) for word in tree.command_line(process)[:2])
    return any(_COMPILER.fullmatch(Path(program).name) for program in programs)


def _is_writing_to_pipe(pid: int) -> bool:
    """It is then held up by a slow reader of its output."""
    for channel in Path(f"/proc/{pid}/task").glob("*/wchan"):
        with contextlib.suppress(OSError):
            if "pipe_write" in channel.read_text():
                return True
    return False
