"""A card's file in the state folder: its lock, and the mark that says how the card was left.

Every user can read a mark, so it never holds a command's arguments or output.
"""

from __future__ import annotations

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from devrun.errors import Unavailable, UserError
from devrun.results import schema
from devrun.results.record import CardNeed
from devrun.targets.card import shared_files
from devrun.wire.files import try_lock
from devrun.wire.machine import system_path

_SCHEMA = 1
_MARK_BYTES = 4096
_NEED_KEY = "care"
_TEXTS = ("cause", "holder", "survivors", "pool_flag")


class Mark(NamedTuple):
    need: CardNeed = CardNeed.NOTHING
    cause: str = ""
    """What went wrong, in order. A card in use is marked without a cause."""
    holder: str = ""
    """Who took the lock last."""
    survivors: str = ""
    """Processes that outlived KILL. They count for as long as the lock is held."""
    pool_flag: str = ""
    """The identity of the device pool's dirty flag that this mark accounts for."""

    @property
    def abandoned(self) -> str:
        """The cause of a mark that has none, and whose holder is gone."""
        return f"a run ended without handing it back: {self.holder}"


def state_folder(setting: Path | None) -> Path:
    return (setting or system_path("/var/tmp/devrun")).absolute()


class CardFile:
    """The lock goes with the last copy of the descriptor, so a guardian that has one keeps it."""

    def __init__(self, state_dir: Path, address: str) -> None:
        self._path = state_dir / f"{address}.card"
        self.descriptor = shared_files.open_shared(self._path, os.O_RDWR)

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
            stored = schema.parse(data, _SCHEMA, self._path)
            texts = {name: _one_line(stored.get(name, "")) for name in _TEXTS}
            return Mark(CardNeed[stored[_NEED_KEY].upper()], **texts)
        except schema.NewerSchema as error:
            raise Unavailable(str(error)) from None
        except (UserError, KeyError, AttributeError):
            return Mark(CardNeed.CHECK, "its mark could not be read")

    def write(self, mark: Mark) -> None:
        """One page, overwritten in place: that cannot be cut short by KILL, and needs no room on a full disk."""
        texts = {name: getattr(mark, name) for name in _TEXTS}
        while len(data := json.dumps({"schema": _SCHEMA, _NEED_KEY: mark.need.name.lower(), **texts})) >= _MARK_BYTES:
            longest = max(texts, key=lambda name: len(texts[name]))
            texts[longest] = texts[longest][: len(texts[longest]) // 2]
        try:
            os.pwrite(self.descriptor, data.encode().ljust(_MARK_BYTES - 1) + b"\n", 0)
        except OSError as error:
            raise Unavailable(f"cannot mark the card in {self._path}: {error.strerror}") from None

    def worsen(self, need: CardNeed, cause: str) -> None:
        """Ask for at least this much. The first cause that called for a reset is the one kept."""
        mark = self.read()
        if need >= mark.need:
            self.write(mark._replace(need=need, cause=mark.cause if mark.need >= CardNeed.RESET else cause))

    def add_cause(self, need: CardNeed, cause: str) -> None:
        """Ask for at least this much, and say what has gone wrong since."""
        mark = self.read()
        causes = mark.cause if cause in mark.cause else "; then ".join(filter(None, [mark.cause, cause]))
        self.write(mark._replace(need=max(need, mark.need), cause=causes))


def read_mark(state_dir: Path, address: str) -> Mark:
    """For a look without the lock. A card whose file cannot be used is dirty, and an attempt to lock it fails."""
    try:
        with CardFile(state_dir, address) as file:
            return file.read()
    except Unavailable as error:
        return Mark(CardNeed.CHECK, str(error))


def mark_if_free(state_dir: Path, address: str, need: CardNeed, cause: str) -> None:
    with contextlib.suppress(Unavailable), CardFile(state_dir, address) as file:
        if file.try_lock():
            file.worsen(need, cause)


def _one_line(text: str) -> str:
    """Anyone may have written it, and it goes into messages and records."""
    return "".join(letter if letter.isprintable() else " " for letter in text.strip())
