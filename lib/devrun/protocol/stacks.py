"""Stacks of a hung command, and the line of the user's Python that they point to."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import psutil

from devrun.supervise import tree
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop

_LIMIT_S = 15
_MOST_PROCESSES = 8
_SPY_FRAME = re.compile(r"^ +(?P<function>\S+) \((?P<file>.+\.py|<string>|<stdin>):(?P<line>\d+)\)$", re.MULTILINE)
_PYTHON_FRAME = re.compile(r'^ +File "(?P<file>.+)", line (?P<line>\d+),? in (?P<function>\S+)$', re.MULTILINE)
_NOT_THE_USERS = re.compile(
    r"/lib/python3[\d.]*/(?!site-packages/devrun/ops/)|/devrun/(probe|wire|emu|opcheck|reference)/|/ttnn/ttnn/|^<frozen"
)


def pythons(members: Iterable[psutil.Process], suspect: int | None) -> list[psutil.Process]:
    """The Python processes of a tree, likeliest first: the suspect, those that have loaded ttnn, the newest."""
    members = list(members)
    hooks = [member for member in members if any("devrun.wire.hook" in word for word in tree.command_line(member))]
    family = tree.family(suspect) if suspect else []

    def rank(member: psutil.Process) -> tuple[int, bool]:
        return family.index(member.pid) if member.pid in family else len(family), "/ttnn/" not in _maps(member)

    found = [member for member in reversed(members) if member not in hooks and _is_python(member)]
    return sorted(found, key=rank)[:_MOST_PROCESSES]


def py_spy() -> str:
    return shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"


def python_stack(loop: Loop, process: psutil.Process) -> str:
    """With native frames where py-spy can unwind them. On failure, its reason."""
    for native in (["--native"], []):
        argv = [py_spy(), "dump", "--full-filenames", "--pid", str(process.pid), *native]
        returncode, output = capture(loop, argv, _LIMIT_S)
        if returncode == 0 and _SPY_FRAME.search(output):
            return output
    return f"py-spy could not read pid {process.pid}: {output.strip() or 'it ran out of time'}\n"


def native_stack(loop: Loop, process: psutil.Process) -> str:
    # -readnever: symbol names are enough, and reading tt-metal's debug information takes minutes.
    argv = ["gdb", "-batch", "-nx", "-readnever", "-p", str(process.pid), "-ex", "thread apply all backtrace"]
    return capture(loop, argv, _LIMIT_S).output


def line_in_dump(dump: str) -> str | None:
    """From py-spy's output. A native dump lists threads in no useful order, so the main one is looked at first."""
    pid = re.match(r"Process (\d+)", dump)
    threads = sorted(dump.split("\nThread "), key=lambda thread: not (pid and thread.startswith(f"{pid[1]} ")))
    return _users_line([frame for thread in threads for frame in _SPY_FRAME.finditer(thread)])


def dying_words(stderr: str) -> str:
    """What faulthandler printed as a Python process died."""
    start = stderr.rfind("Fatal Python error")
    return stderr[start:] if start >= 0 else ""


def line_in_stderr(stderr: str) -> str | None:
    """From faulthandler, which puts the innermost frame first, or else from a traceback, which puts it last."""
    if words := dying_words(stderr):
        return _users_line(list(_PYTHON_FRAME.finditer(words)))
    return _users_line(list(_PYTHON_FRAME.finditer(stderr.rpartition("Traceback (most recent")[2]))[::-1])


def _users_line(innermost_first: list[re.Match[str]]) -> str | None:
    own = (frame for frame in innermost_first if not _NOT_THE_USERS.search(frame["file"]))
    frame = next(own, innermost_first[0] if innermost_first else None)
    if frame is None:
        return None
    # devrun's own files are imported through a link that the next run removes.
    file = os.path.realpath(frame["file"]) if "/launch/path/devrun/" in frame["file"] else frame["file"]
    return f"{file}:{frame['line']} in {frame['function']}"


def _is_python(process: psutil.Process) -> bool:
    # The command line is all that there is to go by where looking into the process is forbidden.
    program = "".join(tree.command_line(process)[:1])
    return Path(program).name.startswith("python") or bool(re.search(r"/(lib)?python3[^/\n]*$", _maps(process), re.M))


def _maps(process: psutil.Process) -> str:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process.pid}/maps").read_text(errors="replace")
    return ""
