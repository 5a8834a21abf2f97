"""Living beside tt-metal's wrapper scripts, which share one lock and one dirty flag for the whole host."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from devrun.errors import Unavailable
from devrun.targets.card import devices, marks
from devrun.targets.card.marks import CardFile, Care
from devrun.wire.machine import system_path

LOCK = "/tmp/tt-device.lock"
FLAG = "/tmp/tt-device.dirty"


class Wrappers:
    def __init__(self, state_dir: Path) -> None:
        self.descriptor = marks.open_shared(system_path(LOCK), os.O_RDONLY)
        self._state_dir = state_dir
        self._flag = system_path(FLAG)
        self._holding = False
        self._inside_one: bool | None = None

    def close(self) -> None:
        os.close(self.descriptor)

    def try_keep_out(self) -> str | None:
        """Take their lock shared. Returns what stands in the way, if anything does."""
        if self._holding:
            return None
        # flock lets shared holders overlap for ever, so a wrapper that is already waiting goes first.
        if self._one_is_waiting() or not marks.try_lock(self.descriptor, fcntl.LOCK_SH):
            if self._inside_one is None:
                self._inside_one = self._held_by_an_ancestor()
            return None if self._inside_one else f"a tt-metal wrapper script holds or awaits {LOCK}"
        if self.flag_is_theirs():
            # Changing a flock's mode lets go of it first, so a refusal leaves nothing held.
            if not marks.try_lock(self.descriptor, fcntl.LOCK_EX):
                return f"{FLAG} is set, and can be taken over only once every run has ended"
            self._take_over_flag()
            self.let_in()
            return self.try_keep_out()
        self._holding = True
        return None

    def let_in(self) -> None:
        self._holding = False
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def try_shut_again(self) -> bool:
        """Undo `let_in` during a run. Returns whether this call did so."""
        if self._holding or self._one_is_waiting() or self.flag_is_theirs():
            return False
        self._holding = marks.try_lock(self.descriptor, fcntl.LOCK_SH)
        return self._holding

    def one_is_running(self) -> bool:
        return not marks.try_lock(self.descriptor, fcntl.LOCK_SH)

    def is_open_in(self, pid: int) -> bool:
        return any(self._copies_in(pid))

    def flag_is_theirs(self) -> bool:
        """Whether the flag is set, and neither by devrun nor already taken over."""
        with self._known_flag() as known:
            return self._flag_identity() not in (b"", os.pread(known, 64, 0))

    def update_flag(self) -> None:
        """Set the flag while any card of the host is left unrecovered, and clear it again afterwards."""
        if self._inside_one:
            return
        with contextlib.suppress(OSError, Unavailable), self._known_flag() as known:
            identity = self._flag_identity()
            if not any(map(self._is_unrecovered, devices.discover())):
                if identity and identity == os.pread(known, 64, 0):
                    self._flag.unlink()
            elif not identity:
                os.close(marks.open_shared(self._flag, os.O_RDONLY))
                os.pwrite(known, self._flag_identity(), 0)

    def _is_unrecovered(self, card: devices.Card) -> bool:
        # A card in use is marked too, but then its mark has no cause.
        mark = marks.read_mark(self._state_dir, card.address)
        return mark.care > Care.NOTHING and bool(mark.cause)

    def _take_over_flag(self) -> None:
        """Their flag does not say which card is dirty, so all are. It stays set until all have been recovered."""
        with self._known_flag() as known:
            if identity := self._flag_identity():
                # In a container, the host's other cards were out of the wrapper's reach, and may be in use.
                for card in (card for card in devices.discover() if not card.problem):
                    with CardFile(self._state_dir, card.address) as file:
                        file.worsen(Care.RESET, f"a tt-metal wrapper script left {FLAG}")
                os.pwrite(known, identity, 0)

    @contextlib.contextmanager
    def _known_flag(self) -> Iterator[int]:
        """A locked file with the identity of the flag that our marks account for.

        The flag's absence cannot serve, since in /tmp one user cannot delete another's file.
        """
        descriptor = marks.open_shared(self._state_dir / "wrapper-flag", os.O_RDWR)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if not os.fstat(descriptor).st_size:
                with contextlib.suppress(OSError):  # now, so that a later write needs no room on a full disk
                    os.pwrite(descriptor, b" " * 64, 0)
            yield descriptor
        finally:
            os.close(descriptor)

    def _flag_identity(self) -> bytes:
        try:
            found = self._flag.lstat()
        except FileNotFoundError:
            return b""
        return f"{found.st_ino} {found.st_mtime_ns}".ljust(64).encode()

    def _one_is_waiting(self) -> bool:
        inode = f":{os.fstat(self.descriptor).st_ino} "
        with contextlib.suppress(OSError):
            lines = Path("/proc/locks").read_text().splitlines()
            return any("-> FLOCK" in line and " WRITE " in line and inode in line for line in lines)
        return False

    def _held_by_an_ancestor(self) -> bool:
        """As in `flock /tmp/tt-device.lock devrun ...`, where waiting for the lock would never end."""
        import psutil

        for process in (psutil.Process(), *psutil.Process().parents()):
            for number in self._copies_in(process.pid):
                with contextlib.suppress(OSError):
                    if " WRITE " in Path(f"/proc/{process.pid}/fdinfo/{number}").read_text():
                        return True
        return False

    def _copies_in(self, pid: int) -> Iterator[str]:
        from devrun.supervise import tree

        return (link.name for link in tree.descriptors_on(pid, Path(f"/proc/self/fd/{self.descriptor}").readlink()))
