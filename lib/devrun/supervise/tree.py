"""Finding, describing and ending the descendants of a process."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import psutil

KILL_WAIT_S = 5.0
_SWEEP_S = 0.05


def descendants(pid: int) -> list[psutil.Process]:
    """Oldest first. A psutil.Process knows its start time, so a reused id is never signalled."""
    try:
        return sorted(psutil.Process(pid).children(recursive=True), key=lambda found: (found.create_time(), found.pid))
    except psutil.NoSuchProcess:
        return []


def living(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            # A process whose first thread has ended shows as a zombie while its other threads run on.
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                found.append(process)
    return found


def is_stopped(process: psutil.Process) -> bool:
    """By a signal or a debugger."""
    with contextlib.suppress(psutil.Error):
        return process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False


def family(pid: int) -> list[int]:
    """The process and its ancestors, nearest first."""
    with contextlib.suppress(psutil.Error):
        return [pid, *(parent.pid for parent in psutil.Process(pid).parents())]
    return [pid]


def writes_to(pid: int, path: Path) -> bool:
    for link in descriptors_on(pid, Path(os.path.realpath(path))):
        with contextlib.suppress(OSError):
            if link.lstat().st_mode & stat.S_IWUSR:  # the link's mode is the one that the file was opened with
                return True
    return False


def descriptors_on(pid: int, real_path: Path) -> Iterator[Path]:
    # By name: a stat of each open file could block on someone's dead network mount.
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if link.readlink() == real_path:
                    yield link


def send(processes: Iterable[psutil.Process], *numbers: int) -> None:
    for process in processes:
        for number in numbers:
            # One that may not be signalled, as under sudo, ends up among the survivors.
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)


def command_line(process: psutil.Process) -> list[str]:
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def describe(pid: int) -> str:
    if pid == 0:  # how the kernel names a process that our PID namespace cannot see
        return "a process in another container (pid 0)"
    try:
        process = psutil.Process(pid)
        line = " ".join(" ".join(command_line(process)).split()) or process.name()
        return f"pid {pid} ({process.username()}: {line[:100]})"
    except psutil.Error:
        return f"pid {pid}"


def end(
    members: Callable[[], list[psutil.Process]], gone_within: Callable[[float], bool], grace_s: float
) -> list[psutil.Process]:
    """TERM, the grace period, KILL and a bounded wait. Returns the survivors."""
    # CONT, because a stopped process would not act on TERM.
    send(members(), signal.SIGTERM, signal.SIGCONT)
    if gone_within(grace_s):
        return []
    # In sweeps, because a member may fork between being listed and being killed.
    for _ in range(round(KILL_WAIT_S / _SWEEP_S)):
        send(members(), signal.SIGKILL)
        if gone_within(_SWEEP_S):
            return []
    return living(members())
