"""Asks the driver whether the command has opened a card that its run does not hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from devrun.targets.card.devices import Card
from devrun.targets.card.holders import UNSEEN, Monitors

_LOOK_S = 0.15
# To find its own, ttnn opens every card of the host for an instant, and does so many times as it starts.
_LOOKS_IN_A_ROW = 4


class OtherCards:
    def __init__(self, cards: Sequence[Card], monitors: Monitors) -> None:
        self._cards = cards
        self._monitors = monitors
        self._next_look = 0.0
        self._looks: dict[tuple[Card, int], int] = {}

    def opened(self, now: float, members: Callable[[], set[int]]) -> dict[Card, int]:
        """The cards that a process of the command has just been found to keep open, each with its pid."""
        if now < self._next_look:
            return {}
        self._next_look = now + _LOOK_S
        listed = [(card, pid) for card in self._cards for pid in card.holders() if pid != UNSEEN]
        self._looks = {pair: self._looks.get(pair, 0) + 1 for pair in listed}
        # Each holder is judged once, so a neighbour's long run costs no walk of the process table.
        due = [pair for pair, looks in self._looks.items() if looks == _LOOKS_IN_A_ROW]
        ours = members() if due else set()
        return {card: pid for card, pid in due if pid in ours and pid not in self._monitors}
