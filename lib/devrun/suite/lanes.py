"""Lanes: where jobs can run side by side. Each card is one, and any other target has a single lane."""

from __future__ import annotations

import contextlib
import os
from enum import Enum

from devrun.errors import Unavailable
from devrun.results.night import Blame, Problem, Weight
from devrun.results.record import CardState, RunRecord, Verdict
from devrun.settings import Settings
from devrun.suite import outcomes
from devrun.targets.card import devices, marks
from devrun.targets.card.devices import Card

_SHORT_WAIT_S = 2
_REST_S = 60


class State(Enum):
    FREE = "free"
    WORKING = "working"
    RESTING = "resting"
    """Its card was busy or would not open. The others get the work for a while."""
    LOST = "lost"


class Lane:
    def __init__(self, card: Card | None = None) -> None:
        self.card = card
        self.state = State.FREE
        self.rests_until = 0.0
        self.last_resort = False
        """Whether its job waits the whole --lock-timeout."""
        self.trouble: str | None = None
        """Why it could not take its last job, or will take no more."""

    @property
    def address(self) -> str | None:
        return self.card.address if self.card else None


class Lanes:
    def __init__(self, settings: Settings) -> None:
        self._missing: list[Problem] = []
        self._settings = settings
        self._mates: dict[Lane, list[Lane]] = {}
        try:
            self._all = self._find_cards() if settings.target == "card" else [Lane()]
        except Unavailable as error:
            self._all = []
            self._missing.append(_trouble(None, str(error)))

    @property
    def usable(self) -> list[Lane]:
        return [lane for lane in self._all if lane.state is not State.LOST]

    @property
    def in_service(self) -> list[Lane]:
        return [lane for lane in self._all if lane.state in (State.FREE, State.WORKING)]

    @property
    def troubles(self) -> list[Problem]:
        return self._missing + [_trouble(lane.address, lane.trouble) for lane in self._all if lane.trouble]

    @property
    def why_none(self) -> str:
        return "; ".join(dict.fromkeys(problem.message for problem in self.troubles))

    def next_free(self, now: float, prefer: str | None = None) -> Lane | None:
        for lane in self._all:
            if lane.state is State.RESTING and now >= lane.rests_until:
                lane.state = State.FREE
        stuck = all(lane.last_resort and lane.state is State.WORKING for lane in self.in_service)
        free = [lane for lane in self._all if lane.state is (State.RESTING if stuck else State.FREE)]
        # A reset needs the cabled boards idle, and would never get them if their jobs followed back to back.
        free = [lane for lane in free if not any(map(self._is_resetting, self._mates.get(lane, ())))]
        return min(free, key=lambda lane: (not self._needs_reset(lane), lane.address != prefer), default=None)

    def take(self, lane: Lane, settings: Settings) -> Settings:
        """The settings for a job in this lane. While other cards can work, it does not wait long for a busy one."""
        lane.last_resort = lane.state is State.RESTING or len(self.usable) == 1 or self._needs_reset(lane)
        lane.state = State.WORKING
        wait_s = settings.lock_timeout if lane.last_resort else min(settings.lock_timeout, _SHORT_WAIT_S)
        return settings._replace(device=lane.address or settings.device, lock_timeout=wait_s)

    def give_back(self, lane: Lane, record: RunRecord, now: float) -> None:
        refused = record["verdict"] == Verdict.UNAVAILABLE
        quarantined = any(card["state"] == CardState.QUARANTINED for card in record.get("cards", []))
        lane.state, lane.trouble = State.FREE, record["reason"] if refused else None
        if refused and (quarantined or lane.last_resort):
            lane.state = State.LOST
        elif quarantined and lane.card:
            lane.state = State.LOST
            lane.trouble = f"{lane.card} is quarantined. First cause: {self._mark(lane.card).cause}"
        elif record["verdict"] != Verdict.PASS and outcomes.blame_for(record) is Blame.MACHINE:
            lane.state, lane.rests_until = State.RESTING, now + _REST_S

    def _find_cards(self) -> list[Lane]:
        from devrun.protocol import cards

        present, settings = devices.discover(), self._settings
        chosen = cards.asked_for(settings, cards.ancestors_cards() or devices.visible(present, os.environ))
        if devices.means_any(settings.device):
            return [Lane()]
        if settings.device is None and "TT_VISIBLE_DEVICES" not in os.environ:
            self._missing += [_trouble(card.address, f"{card}: {card.problem}") for card in present if card.problem]
        lanes = {card: Lane(card) for card in chosen}
        for card, lane in lanes.items():
            group = devices.cabled_with([card], present, settings.cabled)
            self._mates[lane] = [lanes[mate] for mate in group if mate != card and mate in lanes]
        return list(lanes.values())

    def _mark(self, card: Card) -> marks.Mark:
        with contextlib.suppress(OSError, Unavailable):  # The card's next job says why.
            return marks.read_mark(marks.state_folder(self._settings.state_dir), card.address)
        return marks.Mark()

    def _needs_reset(self, lane: Lane) -> bool:
        """Only asked of cabled boards: any other is reset by the job that broke it."""
        return bool(lane.card and self._mates[lane] and self._mark(lane.card).care == marks.Care.RESET)

    def _is_resetting(self, lane: Lane) -> bool:
        return lane.state is State.WORKING and self._needs_reset(lane)


def _trouble(address: str | None, message: str) -> Problem:
    """A warning: if it cost any case its result, that case is red in its own right."""
    return Problem(None, None, address, "card", message, Blame.MACHINE, Weight.WARNING)
