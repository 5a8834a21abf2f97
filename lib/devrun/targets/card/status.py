"""A look at the host's cards that takes nothing and waits for nobody."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict

from devrun.results.record import CardRecord
from devrun.supervise import tree
from devrun.targets.card import devices, marks, wrappers
from devrun.targets.card.marks import CardFile, Care


class CardStatus(CardRecord):
    """`state` may here also be `busy` or `missing`."""

    cause: str | None
    held_by: str | None
    open_in: list[str]


class Status(TypedDict):
    cards: list[CardStatus]
    notes: list[str]


def survey(state_setting: Path | None, device: str | None) -> Status:
    cards = devices.discover()
    if not cards:
        return Status(cards=[], notes=[devices.why_no_card()])
    if device and not devices.means_any(device):
        cards = devices.pick(device, cards)
    state_dir = marks.state_folder(state_setting)
    neighbours = wrappers.Wrappers(state_dir)
    try:
        busy, flagged = neighbours.one_is_running(), neighbours.flag_is_theirs()
    finally:
        neighbours.close()
    notes = [f"a tt-metal wrapper script holds {wrappers.LOCK}"] if busy else []
    left_flag = f"a tt-metal wrapper script left {wrappers.FLAG}" if flagged and not busy else None
    return Status(cards=[_status(card, state_dir, left_flag) for card in cards], notes=notes)


def _status(card: devices.Card, state_dir: Path, left_flag: str | None) -> CardStatus:
    with CardFile(state_dir, card.address) as file:
        mark, locked = file.read(), not file.try_lock()
    open_in = [tree.describe(pid) for pid in card.holders()]
    care = max(mark.care, Care.RESET) if left_flag else mark.care
    cause = card.problem or mark.cause or left_flag
    state = care.state.value
    if card.problem:
        state = "missing"
    elif (locked and not cause) or (open_in and not care):
        state = "busy"
    elif care and not cause:
        cause = mark.abandoned
    held_by = (f"processes that outlived KILL: {mark.survivors}" if mark.survivors else mark.holder) if locked else None
    return {**card.record(care.state), "state": state, "cause": cause, "held_by": held_by, "open_in": open_in}
