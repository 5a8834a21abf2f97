"""Getting boards to oneself: from other runs of devrun, from tt-metal's wrappers, and from whoever has them open."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from devrun.errors import Unavailable
from devrun.targets.card import boards, devices, holders
from devrun.targets.card.devices import Card
from devrun.targets.card.holders import Monitors
from devrun.targets.card.marks import CardFile
from devrun.targets.card.wrappers import PoolLock, Wrappers


def check_files(state_dir: Path) -> None:
    """Raises Unavailable if one of the files that a run locks cannot be used."""
    Wrappers(state_dir).host_lock.close()
    cards = devices.discover()
    for card in cards:
        with CardFile(state_dir, card.address) as file:
            file.read()
        if pool := PoolLock.of(card, cards):
            pool.close()


class Locks:
    """No call here waits: each returns what stands in the way, or None."""

    def __init__(self, state_dir: Path, holder: str, monitors: Monitors) -> None:
        self.held: dict[str, CardFile] = {}
        self.wrappers = Wrappers(state_dir)
        self._state_dir = state_dir
        self._holder = holder
        self._monitors = monitors

    @property
    def descriptors(self) -> list[int]:
        return [*(lock.descriptor for lock in self.wrappers.locks), *(file.descriptor for file in self.held.values())]

    def try_take(self, cards: Sequence[Card]) -> str | None:
        """Takes whole boards. What was won is kept, so that a run that needs many is not starved by smaller ones.

        That cannot deadlock, as long as whoever goes on waiting took their cards in address order.
        """
        return next(filter(None, self._obstacles(boards.whole(cards))), None)

    def release(self, keep: Sequence[Card] = ()) -> None:
        for address in self.held.keys() - {card.address for card in boards.whole(keep)}:
            with self.held.pop(address) as file:
                self.wrappers.release(address, file)

    def close(self) -> None:
        self.release()
        self.wrappers.host_lock.close()

    def _obstacles(self, cards: Sequence[Card]) -> Iterator[str | None]:
        yield self.wrappers.try_keep_out()
        yield from map(self._try_lock, cards)
        present = devices.discover()
        for card in cards:
            yield self.wrappers.try_keep_pool_out(card, self.held[card.address], present)
        for card in cards:
            if users := self._monitors.users_of(card):
                yield f"{card} is open in {holders.describe(users)}; name a mere monitor in --monitors"

    def _try_lock(self, card: Card) -> str | None:
        if card.address in self.held:
            return None
        file = CardFile(self._state_dir, card.address)
        if not file.try_lock():
            with file:
                mark = file.read()
            if mark.survivors:
                raise Unavailable(f"{card} is out of use while these outlive KILL: {mark.survivors}")
            return f"{card} is held by {mark.holder or 'another run'}"
        self.held[card.address] = file
        mark = file.read()
        if mark.need and not mark.cause:
            mark = mark._replace(cause=mark.abandoned)
        file.write(mark._replace(holder=self._holder, survivors=""))
        return None
