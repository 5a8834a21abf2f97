"""What work on the cards needs from the run around it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from devrun.protocol import versions
from devrun.settings import Settings
from devrun.supervise.loop import Loop
from devrun.targets.card import boards, devices
from devrun.targets.card.devices import VISIBLE_VARIABLE, Card


@dataclass
class CardContext:
    loop: Loop
    settings: Settings
    python: str
    """The interpreter whose ttnn the command and the default health check use."""
    environ: Mapping[str, str]
    say: Callable[[str], None]
    keep_output: Callable[[str], None]

    def showing_only(self, cards: Sequence[Card]) -> dict[str, str]:
        """The variables that keep ttnn to these cards. Raises Unavailable if this ttnn cannot be kept to them."""
        # Any ttnn reads the address of card 0 rightly or opens the only card, so its version need not be looked up.
        alone = [card.number for card in cards] == [0] and devices.are_all_usable_ones(cards)
        listed = versions.visible_devices(cards, None if alone else self._ttnn_version)
        return {VISIBLE_VARIABLE: listed} if listed else {}

    @staticmethod
    def mesh_for(cards: Sequence[Card]) -> dict[str, str]:
        return {boards.MESH_VARIABLE: str(boards.ONE_CHIP_MESH)} if boards.lacks_a_mesh(cards) else {}

    @cached_property
    def _ttnn_version(self) -> str | None:
        found = versions.packages(self.loop, self.python, self.environ, "ttnn")
        return found["ttnn"].version if found else None
