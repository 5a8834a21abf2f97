"""Getting cards to oneself: from other runs of devrun, from tt-metal's wrappers, and from whoever has them open."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from devrun.errors import Unavailable
from devrun.targets.card.devices import Card
from devrun.targets.card.marks import CardFile
from devrun.targets.card.wrappers import Wrappers


class Locks:
    """No call here waits: each returns what stands in the way, or None."""

    def __init__(self, state_dir: Path, holder: str) -> None:
        self.held: dict[str, CardFile] = {}
        self.wrappers = Wrappers(state_dir)
        self._state_dir = state_dir
        self._holder = holder

    @property
    def descriptors(self) -> list[int]:
        return [self.wrappers.descriptor, *(file.descriptor for file in self.held.values())]

    def try_take(self, cards: Sequence[Card]) -> str | None:
        """What was won is kept, so that a run that needs many cards is not starved by runs that need one.

        That cannot deadlock, as long as whoever goes on waiting took their cards in address order.
        """
        obstacle = self.wrappers.try_keep_out() or next(filter(None, map(self._try_lock, cards)), None)
        return obstacle or next(filter(None, map(describe_holders, cards)), None)

    def release(self, keep: Sequence[Card] = ()) -> None:
        for address in self.held.keys() - {card.address for card in keep}:
            self.held.pop(address).close()

    def close(self) -> None:
        self.release()
        self.wrappers.close()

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
        if mark.care and not mark.cause:
            mark = mark._replace(cause=mark.abandoned)
        file.write(mark._replace(holder=self._holder, survivors=""))
        return None


def describe_holders(card: Card) -> str | None:
    pids = card.holders()
    if not pids:
        return None
    from devrun.supervise import tree

    return f"{card} is open in {', '.join(map(tree.describe, pids))}"
