"""The processes that have a card open: those that use it, and those that only monitor it."""

from __future__ import annotations

import contextlib
import os
import pwd
from collections.abc import Iterable
from pathlib import Path

from devrun.targets.card.devices import Card

UNSEEN = 0
"""How the driver names every process that our PID namespace cannot see."""
_TT_SMI_RESET_FLAGS = ("-r", "--r", "-g", "--g")  # by their beginnings, which tt-smi accepts too


class Monitors:
    """The driver does not say what a process does with a card, so a monitor is known by its name or pid."""

    def __init__(self, setting: str) -> None:
        self._listed = {"tt-smi", *(Path(word).name for word in setting.replace(",", " ").split())}

    def __contains__(self, pid: int) -> bool:
        names = program_names(pid)
        if "tt-smi" in names and any(word.startswith(_TT_SMI_RESET_FLAGS) for word in command_line(pid)):
            return False
        return not self._listed.isdisjoint({str(pid), *names})

    def users_of(self, card: Card) -> list[int]:
        return [pid for pid in card.holders() if pid not in self]


def command_line(pid: int) -> list[str]:
    with contextlib.suppress(OSError):
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]
    return []


def program_names(pid: int) -> set[str]:
    """The program, and for an interpreter also its script or module."""
    names = [Path(word).name for word in command_line(pid)[:3] if not word.startswith("-")]
    is_interpreter = bool(names) and names[0].rstrip("0123456789.") in ("python", "bash", "sh")
    return set(names[: 2 if is_interpreter else 1])


def describe(pids: Iterable[int]) -> str:
    """Without their arguments, which may hold secrets."""
    return ", ".join(map(_describe, pids))


def user_name(uid: int) -> str:
    with contextlib.suppress(KeyError):  # a container's users often have no name
        return pwd.getpwuid(uid).pw_name
    return f"user {uid}"


def _describe(pid: int) -> str:
    if pid == UNSEEN:
        return "a process in another container (pid 0)"
    with contextlib.suppress(OSError):
        folder = Path(f"/proc/{pid}")
        name = (folder / "comm").read_text(errors="replace")
        return f"pid {pid} ({user_name(folder.stat().st_uid)}: {''.join(filter(str.isprintable, name))})"
    return f"pid {pid}"
