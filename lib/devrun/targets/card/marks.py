"""A card's file in the state folder: its lock, and the mark that says how the card was left."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from devrun.errors import Unavailable
from devrun.results.record import CardState
from devrun.wire.machine import system_path

_SCHEMA = 1
_MARK_BYTES = 4096


class Care(IntEnum):
    """What a card needs before its next use, from least to most."""

    NOTHING = 0
    CHECK = 1
    RESET = 2
    QUARANTINE = 3

    @property
    def state(self) -> CardState:
        return {Care.NOTHING: CardState.HEALTHY, Care.QUARANTINE: CardState.QUARANTINED}.get(self, CardState.DIRTY)


class Mark(NamedTuple):
    care: Care = Care.NOTHING
    cause: str = ""
    """The first thing that went wrong."""
    holder: str = ""
    """Who took the lock last."""
    survivors: str = ""
    """Processes that outlived KILL. They count for as long as the lock is held."""

    @property
    def abandoned(self) -> str:
        """The cause of a mark that has none, and whose holder is gone: a card in use is marked without a cause."""
        return f"a run ended without handing it back: {self.holder}"


def state_folder(setting: Path | None) -> Path:
    return (setting or system_path("/var/tmp/devrun")).absolute()


def open_shared(path: Path, flags: int) -> int:
    """Open a file that every user must be able to lock, creating it if need be."""
    flags |= os.O_NOFOLLOW
    # First without O_CREAT, which Linux refuses for another user's file in a folder such as /tmp.
    with contextlib.suppress(FileNotFoundError):
        return os.open(path, flags)
    umask = os.umask(0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return os.open(path, flags)
    finally:
        os.umask(umask)


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class CardFile:
    """The lock goes with the last copy of the descriptor, so a guardian that has one keeps it."""

    def __init__(self, state_dir: Path, address: str) -> None:
        self._path = state_dir / f"{address}.card"
        self.descriptor = open_shared(self._path, os.O_RDWR)

    def __enter__(self) -> CardFile:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self.descriptor)

    def try_lock(self) -> bool:
        return try_lock(self.descriptor)

    def read(self) -> Mark:
        data = os.pread(self.descriptor, _MARK_BYTES, 0)
        if not data:
            return Mark()
        try:
            stored = json.loads(data)
            if stored["schema"] > _SCHEMA:
                raise Unavailable(f"{self._path}: schema {stored['schema']} is too new; upgrade devrun")
            return Mark(Care[stored["care"].upper()], *(str(stored[field]) for field in Mark._fields[1:]))
        except (ValueError, TypeError, KeyError, AttributeError):
            return Mark(Care.RESET, "its mark could not be read")

    def write(self, mark: Mark) -> None:
        """One page, overwritten in place: that cannot be cut short by KILL, and needs no room on a full disk."""
        texts = {field: getattr(mark, field) for field in Mark._fields[1:]}
        while len(data := json.dumps({"schema": _SCHEMA, "care": mark.care.name.lower(), **texts})) >= _MARK_BYTES:
            texts = {field: text[: len(text) // 2] for field, text in texts.items()}
        try:
            os.pwrite(self.descriptor, data.encode().ljust(_MARK_BYTES - 1) + b"\n", 0)
        except OSError as error:
            raise Unavailable(f"cannot mark the card in {self._path}: {error.strerror}") from None

    def worsen(self, care: Care, cause: str) -> None:
        """Ask for at least this much care. The first cause that called for a reset is the one kept."""
        mark = self.read()
        if care >= mark.care:
            self.write(mark._replace(care=care, cause=mark.cause if mark.care >= Care.RESET else cause))


def read_mark(state_dir: Path, address: str) -> Mark:
    with CardFile(state_dir, address) as file:
        return file.read()
