"""A look at the host's cards that takes nothing and waits for nobody."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.errors import Unavailable
from devrun.results.record import CardNeed, CardRecord
from devrun.settings import Settings
from devrun.targets.card import devices, holders, marks, wrappers
from devrun.targets.card.devices import Card
from devrun.targets.card.holders import Monitors
from devrun.targets.card.marks import CardFile, Mark


class CardStatus(NamedTuple):
    record: CardRecord
    state: str
    """A CardState, `busy` or `missing`."""
    cause: str | None
    held_by: str | None
    open_in: list[str]

    def to_json(self) -> dict[str, object]:
        return vars(self.record) | {name: value for name, value in self._asdict().items() if name != "record"}


class HostStatus(NamedTuple):
    cards: list[CardStatus]
    notes: list[str]


def survey(settings: Settings) -> HostStatus:
    cards = present = devices.discover()
    if not cards:
        return HostStatus(cards=[], notes=[devices.why_no_card()])
    if settings.device and not devices.means_any(settings.device):
        cards = devices.pick(settings.device, cards)
    state_dir = marks.state_folder(settings.state_dir)
    notes, left_flag = [], None
    try:
        neighbours = wrappers.Wrappers(state_dir)
        with contextlib.closing(neighbours.host_lock) as lock:
            if lock.is_taken():
                notes.append(f"a tt-metal wrapper script holds {wrappers.LOCK}")
            elif neighbours.flag_is_theirs():
                left_flag = wrappers.FLAG
    except (Unavailable, TimeoutError) as error:
        notes.append(str(error))
    monitors = Monitors(settings.monitors)
    return HostStatus(cards=[_status(card, present, state_dir, left_flag, monitors) for card in cards], notes=notes)


def _status(
    card: Card, present: Sequence[Card], state_dir: Path, left_flag: str | None, monitors: Monitors
) -> CardStatus:
    try:
        mark, held_by, left_flag = _marks_and_locks(card, present, state_dir, left_flag)
    except Unavailable as error:
        mark, held_by = Mark(CardNeed.CHECK, str(error)), None
    need = max(mark.need, CardNeed.RESET) if left_flag else mark.need
    cause = card.problem or mark.cause or (left_flag and f"a tt-metal wrapper script left {left_flag}")
    state = need.state.value
    if card.problem:
        state = "missing"
    elif (held_by and not cause) or (monitors.users_of(card) and not need):
        state = "busy"
    elif need and not cause:
        cause = mark.abandoned
    open_in = [holders.describe([pid]) + ", a monitor" * (pid in monitors) for pid in card.holders()]
    return CardStatus(card.record(need.state), state, cause, held_by, open_in)


def _marks_and_locks(
    card: Card, present: Sequence[Card], state_dir: Path, left_flag: str | None
) -> tuple[Mark, str | None, str | None]:
    """The card's mark, who holds it, and the flag that a wrapper has left for it."""
    with CardFile(state_dir, card.address) as file:
        mark = file.read()
        if not file.try_lock():
            holder = f"processes that outlived KILL: {mark.survivors}" if mark.survivors else mark.holder
            return mark, holder or "another run", left_flag
    if pool := wrappers.PoolLock.of(card, present):
        with contextlib.closing(pool):
            if pool.is_taken():
                return mark, f"a tt-metal wrapper script, through {pool.name}", left_flag
            if pool.flag_identity() not in ("", mark.pool_flag):
                left_flag = pool.flag
    return mark, None, left_flag
