"""Which cards belong together: the two chips of a p300, cabled boards, and the sets that ttnn can open."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from devrun.targets.card import devices
from devrun.targets.card.devices import Card

MESH_VARIABLE = "TT_MESH_GRAPH_DESC_PATH"
ONE_CHIP_MESH = Path(__file__).with_name("one_chip.textproto")
_KINDS_WITH_LINKS = ("n300", "p300", "galaxy")
_COUNTS_WITH_A_MESH = {"p100": (1,), "p150": (1, 2, 4, 8), "p300": (2, 4)}


def by_board(cards: Sequence[Card]) -> list[list[Card]]:
    """The cards, with the two chips of each p300 together. Every other board is one card.

    Only the serial number tells which chips are a pair, and a hung chip may not give it. Such chips are taken for one
    board with every chip that lacks its partner.
    """
    boards: dict[str, list[Card]] = {}
    for card in sorted(cards):
        boards.setdefault((card.serial() or "") if card.is_a("p300") else card.address, []).append(card)
    if unknown := boards.pop("", None):
        lone = [name for name, chips in boards.items() if len(chips) == 1 and chips[0].is_a("p300")]
        boards[""] = sorted([*unknown, *(boards.pop(name)[0] for name in lone)])
    return sorted(boards.values())


def whole(wanted: Sequence[Card]) -> list[Card]:
    """`wanted`, and the other chips on their boards."""
    if not any(card.is_a("p300") for card in wanted):
        return sorted(wanted)
    return _joined(wanted, by_board(devices.discover()))


def cabled_with(wanted: Sequence[Card], setting: str) -> list[Card]:
    """`wanted`, and every card that has to be reset together with one of them."""
    cards, setting = devices.discover(), setting.strip().lower()
    if setting == "auto":
        kinds = [kind for kind in _KINDS_WITH_LINKS if any(card.is_a(kind) for card in (*wanted, *cards))]
        # A card that does not say what it is may be the worst hung of its group.
        groups = [[card for card in (*wanted, *cards) if card.is_a(kind) or not card.board] for kind in kinds]
    elif setting in ("all", "true"):
        groups = [[*wanted, *cards]]
    elif setting in ("none", "false"):
        groups = []
    else:
        groups = [devices.pick(group, cards, "--cabled") for group in setting.split(";")]
    return _joined(wanted, [*groups, *by_board(cards)])


def lacks_a_mesh(cards: Sequence[Card]) -> bool:
    """Whether ttnn refuses to start on these cards unless it is given a mesh descriptor."""
    return any(
        all(card.is_a(kind) for card in cards) and len(cards) not in counts
        for kind, counts in _COUNTS_WITH_A_MESH.items()
    )


def _joined(wanted: Sequence[Card], groups: Sequence[Sequence[Card]]) -> list[Card]:
    """Groups that share a card are one group."""
    found = {card.address: card for card in wanted}
    while True:
        count = len(found)
        for group in groups:
            if any(card.address in found for card in group):
                found = {card.address: card for card in group} | found
        if len(found) == count:
            return sorted(found.values())
