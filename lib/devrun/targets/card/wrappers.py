"""Living beside tt-metal's wrapper scripts.

All of them take one lock for the whole host, and set one dirty flag. Those built on tt_device_pool.sh take that lock
shared, and have a lock and a flag for each card too.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from devrun.errors import Unavailable
from devrun.results.record import CardNeed
from devrun.targets.card import devices, holders, shared_files
from devrun.targets.card.devices import Card
from devrun.targets.card.marks import CardFile
from devrun.wire.files import try_lock
from devrun.wire.machine import system_path

LOCK = "/tmp/tt-device.lock"
FLAG = "/tmp/tt-device.dirty"
_POOL_SCRIPTS = {"run_safe_pytest.sh", "tt-probe.sh", "eval_test_runner.sh"}
_IDENTITY_BYTES = 64
_BRIEF_WAIT_S = 0.5


class WrapperLock:
    """devrun takes these shared: that keeps the wrappers out, and runs of devrun have their own locks."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.descriptor = shared_files.open_shared(system_path(name), os.O_RDONLY)
        self.holding = False

    def try_share(self) -> bool:
        # flock lets shared holders overlap for ever, so a wrapper that is already waiting goes first.
        if not self.holding and not self._is_awaited():
            self.holding = try_lock(self.descriptor, fcntl.LOCK_SH)
        return self.holding

    def let_go(self) -> None:
        self.holding = False
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self.descriptor)

    def is_taken(self) -> bool:
        return not try_lock(self.descriptor, fcntl.LOCK_SH)

    def copies_in(self, pid: int) -> list[str]:
        from devrun.supervise import tree

        return [link.name for link in tree.descriptors_on(pid, Path(f"/proc/self/fd/{self.descriptor}").readlink())]

    @cached_property
    def is_an_ancestors(self) -> bool:
        """As in `flock /tmp/tt-device.lock devrun ...`, where waiting for the lock would never end."""
        from devrun.supervise import tree

        for pid in tree.family(os.getpid()):
            for number in self.copies_in(pid):
                with contextlib.suppress(OSError):
                    if " WRITE " in Path(f"/proc/{pid}/fdinfo/{number}").read_text():
                        return True
        return False

    def _is_awaited(self) -> bool:
        inode = f":{os.fstat(self.descriptor).st_ino} "
        with contextlib.suppress(OSError):
            lines = Path("/proc/locks").read_text().splitlines()
            return any("-> FLOCK" in line and " WRITE " in line and inode in line for line in lines)
        return False


class PoolLock(WrapperLock):
    def __init__(self, index: int) -> None:
        super().__init__(f"/tmp/tt-device-{index}.lock")
        self.flag = f"/tmp/tt-device-{index}.dirty"

    @classmethod
    def of(cls, card: Card, cards: Sequence[Card]) -> PoolLock | None:
        """The pool counts the cards that it can open, in address order."""
        addresses = [each.address for each in cards if not each.problem]
        return cls(addresses.index(card.address)) if card.address in addresses else None

    def flag_identity(self) -> str:
        """Empty if the flag is not set. The pool leaves a flag that it finds as it is, but touches the lock."""
        flag = shared_files.identity(system_path(self.flag))
        return flag and f"{flag} {os.fstat(self.descriptor).st_mtime_ns}"


class Wrappers:
    def __init__(self, state_dir: Path) -> None:
        self.host_lock = WrapperLock(LOCK)
        self._pool: dict[str, PoolLock] = {}
        self._state_dir = state_dir
        self._flag = system_path(FLAG)
        self._inside_one = False

    @property
    def locks(self) -> list[WrapperLock]:
        return [self.host_lock, *self._pool.values()]

    def try_keep_out(self) -> str | None:
        """Take the lock of the whole host. Returns what stands in the way, if anything does."""
        lock = self.host_lock
        if lock.holding:
            return None
        if not lock.try_share():
            self._inside_one = lock.is_an_ancestors
            return None if self._inside_one else f"a tt-metal wrapper script holds or awaits {LOCK}"
        try:
            if not self.flag_is_theirs():
                return None
            lock.let_go()
            if not try_lock(lock.descriptor):
                return f"{FLAG} is set, and can be taken over only once every run has ended"
            self._take_over_flag()
        except TimeoutError as error:
            lock.let_go()
            return str(error)
        except Unavailable:
            lock.let_go()
            raise
        lock.let_go()
        return self.try_keep_out()

    def try_keep_pool_out(self, card: Card, file: CardFile, cards: Sequence[Card]) -> str | None:
        """Take the pool's lock of a card whose file we have locked, and with it the pool's flag."""
        lock = self._pool.get(card.address) or PoolLock.of(card, cards)
        if not lock or lock.holding:
            return None
        self._pool[card.address] = lock
        if not lock.try_share():
            return None if lock.is_an_ancestors else f"a tt-metal wrapper script holds or awaits {lock.name}"
        if lock.flag_identity() not in ("", file.read().pool_flag):
            file.worsen(CardNeed.RESET, f"a tt-metal wrapper script left {lock.flag}")
            file.write(file.read()._replace(pool_flag=lock.flag_identity()))
        return None

    def release(self, address: str, file: CardFile) -> None:
        """The pool's flag stays until the card is recovered, and for good if it is another user's."""
        if lock := self._pool.pop(address, None):
            with contextlib.suppress(OSError, Unavailable):
                mark = file.read()
                if lock.holding and not mark.need and mark.pool_flag == lock.flag_identity() != "":
                    system_path(lock.flag).unlink()
            lock.close()

    def let_in(self) -> None:
        for lock in self.locks:
            lock.let_go()

    def try_shut_again(self) -> bool:
        """Undo `let_in` during a run. Returns whether this call did so."""
        # A flag is left for whoever next starts a run or a recovery, who takes it over along with the lock.
        free = [lock for lock in self._pool.values() if not lock.holding and not lock.flag_identity()]
        taken = [lock.try_share() for lock in free]
        with contextlib.suppress(TimeoutError, Unavailable):
            if not self.host_lock.holding and not self.flag_is_theirs():
                taken.append(self.host_lock.try_share())
        return any(taken)

    def runs_as(self, pid: int) -> bool:
        """Whether the process is a wrapper. The pool tries a lock and closes it at once, so it is known by name."""
        return bool(holders.program_names(pid) & _POOL_SCRIPTS) or any(lock.copies_in(pid) for lock in self.locks)

    def flag_is_theirs(self) -> bool:
        """Whether the flag is set, and neither by devrun nor already taken over."""
        if not self._flag_identity():
            return False
        with self._known_flag() as known:
            return self._flag_identity() not in (b"", os.pread(known, _IDENTITY_BYTES, 0))

    def update_flag(self) -> None:
        """Set the flag while any card of the host is left unrecovered, and clear it again afterwards."""
        if self._inside_one:
            return
        with contextlib.suppress(OSError, Unavailable), self._known_flag() as known:
            identity = self._flag_identity()
            if not any(map(self._is_unrecovered, devices.discover())):
                if identity and identity == os.pread(known, _IDENTITY_BYTES, 0):
                    self._flag.unlink()
            elif not identity:
                os.close(shared_files.open_shared(self._flag, os.O_RDONLY))
                os.pwrite(known, self._flag_identity(), 0)

    def _is_unrecovered(self, card: Card) -> bool:
        with contextlib.suppress(Unavailable), CardFile(self._state_dir, card.address) as file:
            mark = file.read()
            return bool(mark.need and mark.cause)
        return False

    def _take_over_flag(self) -> None:
        """Their flag does not say which card is dirty, so all are. It stays set until all have been recovered."""
        with self._known_flag() as known:
            if identity := self._flag_identity():
                # In a container, the host's other cards were out of the wrapper's reach, and may be in use.
                for card in (card for card in devices.discover() if not card.problem):
                    with CardFile(self._state_dir, card.address) as file:
                        file.worsen(CardNeed.RESET, f"a tt-metal wrapper script left {FLAG}")
                os.pwrite(known, identity, 0)

    @contextlib.contextmanager
    def _known_flag(self) -> Iterator[int]:
        """A locked file with the identity of the flag that our marks account for.

        The flag's absence cannot serve, since in /tmp one user cannot delete another's file.
        """
        path = self._state_dir / "wrapper-flag"
        descriptor = shared_files.open_shared(path, os.O_RDWR)
        try:
            # devrun holds it for an instant, but anyone can hold it for ever.
            deadline = time.monotonic() + _BRIEF_WAIT_S
            while not try_lock(descriptor):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process keeps {path} locked")
                time.sleep(0.002)
            if not os.fstat(descriptor).st_size:
                with contextlib.suppress(OSError):  # now, so that a later write needs no room on a full disk
                    os.pwrite(descriptor, b" " * _IDENTITY_BYTES, 0)
            yield descriptor
        finally:
            os.close(descriptor)

    def _flag_identity(self) -> bytes:
        identity = shared_files.identity(self._flag)
        return identity.ljust(_IDENTITY_BYTES).encode() if identity else b""
