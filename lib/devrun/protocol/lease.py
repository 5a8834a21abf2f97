"""What a run holds while its command lives. Only the `card` target has anything to lock, mark or reset."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from devrun.protocol.ending import Cause, Ending, card_need
from devrun.results.record import CardNeed, CardRecord

if TYPE_CHECKING:
    import psutil

HELD_VARIABLE = "DEVRUN_HELD_CARDS"


class Lease:
    """The lease of a run that holds no card. The leases of `protocol.cards` override what they need."""

    def __init__(self) -> None:
        self.actions: list[str] = []
        """What was done to the cards, in order."""

    @property
    def descriptors(self) -> Sequence[int]:
        """The locks, for a guardian to share."""
        return ()

    def lock(self) -> None:
        """Wait until the cards are ours alone."""

    def recover(self) -> Mapping[str, str]:
        """Recover those left dirty, and mark all dirty. Returns the variables that show the command them alone."""
        return {}

    def poll(self, members: Callable[[], list[psutil.Process]]) -> str | None:
        """Called now and then while the command runs. Returns why it must be stopped at once, if it must."""
        return None

    def holders(self) -> set[int]:
        """Whom the driver lists as having one of the cards open."""
        return set()

    def mark(self, ending: Ending) -> None:
        """Note what the cards need after this ending. It is done at once, in case devrun dies."""
        if need := card_need(ending):
            self._ask_for(need, ending.cause)

    def _ask_for(self, need: CardNeed, cause: Cause) -> None:
        pass

    def reset(self, survivors: Sequence[str]) -> None:
        """Call once the tree has ended: reset the cards whose marks call for it."""

    def check_health(self) -> None:
        """Call after `reset`: check every doubtful card, and go on to further resets and quarantine if one fails."""

    def abandoned(self) -> None:
        """Called in a guardian whose supervisor has died."""

    def records(self) -> list[CardRecord]:
        return []

    def close(self) -> None:
        """Let go of the locks."""
