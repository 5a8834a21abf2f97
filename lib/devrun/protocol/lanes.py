"""Lanes: where jobs can run side by side. Each board is one, and any other target has a single lane."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from enum import Enum

from devrun.errors import Unavailable
from devrun.night import outcomes
from devrun.night.model import Blame, Problem, ProblemKind, Severity
from devrun.results.record import CardNeed, CardState, Run, Verdict
from devrun.settings import Settings
from devrun.targets.card import boards, devices, marks
from devrun.targets.card.devices import Card

_SHORT_WAIT_S = 2
_REST_S = 60


class LaneState(Enum):
    FREE = "free"
    WORKING = "working"
    RESTING = "resting"
    """Its card was busy or would not open. The others get the work for a while."""
    LOST = "lost"


class Lane:
    def __init__(self, cards: Sequence[Card] = ()) -> None:
        self.cards = cards
        """One board, or as many as an entry asks for."""
        self.state = LaneState.FREE
        self.rests_until = 0.0
        self.last_resort = False
        """Whether its job waits the whole --lock-timeout."""
        self.trouble: str | None = None
        """Why it could not take its last job, or will take no more."""

    @property
    def address(self) -> str | None:
        return self.cards[0].address if self.cards else None


class Lanes:
    def __init__(self, settings: Settings) -> None:
        self._missing: list[Problem] = []
        self._settings = settings
        self._mates: dict[Lane, list[Lane]] = {}
        self._boards: list[list[Card]] = []
        try:
            self._all = self._find_cards() if settings.target == "card" else [Lane()]
        except Unavailable as error:
            self._all = []
            self._missing.append(_trouble(None, str(error)))

    @property
    def usable(self) -> list[Lane]:
        return [lane for lane in self._all if lane.state is not LaneState.LOST]

    @property
    def in_service(self) -> list[Lane]:
        return [lane for lane in self._all if lane.state in (LaneState.FREE, LaneState.WORKING)]

    @property
    def troubles(self) -> list[Problem]:
        return self._missing + [_trouble(lane.address, lane.trouble) for lane in self._all if lane.trouble]

    @property
    def why_none(self) -> str:
        return "; ".join(dict.fromkeys(problem.message for problem in self.troubles))

    @contextlib.contextmanager
    def joined(self, width: int | None) -> Iterator[None]:
        """For a while, each lane has `width` boards of one type, or with None every board. There may then be none."""
        if width == 1 or not self._boards:
            yield
            return
        single = self._all
        lost = {card for lane in single if lane.state is LaneState.LOST for card in lane.cards}
        by_type: dict[str | None, list[list[Card]]] = {}
        for board in (board for board in self._boards if lost.isdisjoint(board)):
            by_type.setdefault(board[0].board, []).append(board)
        if width is None:
            sets = [] if lost else [self._boards]
        else:
            sets = [
                alike[start : start + width]
                for alike in by_type.values()
                for start in range(0, len(alike) - width + 1, width)
            ]
        self._all = self._lanes_of([[card for board in each for card in board] for each in sets])
        try:
            yield
        finally:
            self._missing += [_trouble(lane.address, lane.trouble) for lane in self._all if lane.trouble]
            self._all = single

    def next_free(self, now: float, prefer: str | None = None) -> Lane | None:
        for lane in self._all:
            if lane.state is LaneState.RESTING and now >= lane.rests_until:
                lane.state = LaneState.FREE
        stuck = all(lane.last_resort and lane.state is LaneState.WORKING for lane in self.in_service)
        free = [lane for lane in self._all if lane.state is (LaneState.RESTING if stuck else LaneState.FREE)]
        # A reset needs the cabled boards idle, and would never get them if their jobs followed back to back.
        free = [lane for lane in free if not any(map(self._is_resetting, self._mates.get(lane, ())))]
        return min(free, key=lambda lane: (not self._needs_reset(lane), lane.address != prefer), default=None)

    def take(self, lane: Lane, settings: Settings) -> Settings:
        """The settings for a job in this lane. While other cards can work, it does not wait long for a busy one."""
        lane.last_resort = lane.state is LaneState.RESTING or len(self.usable) == 1 or self._needs_reset(lane)
        lane.state = LaneState.WORKING
        wait_s = settings.lock_timeout if lane.last_resort else min(settings.lock_timeout, _SHORT_WAIT_S)
        return settings._replace(device=devices.addresses(lane.cards) or settings.device, lock_timeout=wait_s)

    def give_back(self, lane: Lane, record: Run, now: float) -> None:
        refused = record.verdict == Verdict.UNAVAILABLE
        quarantined = any(card.state == CardState.QUARANTINED for card in record.cards)
        lane.state, lane.trouble = LaneState.FREE, record.reason if refused else None
        if refused and (quarantined or lane.last_resort):
            lane.state = LaneState.LOST
        elif quarantined and lane.cards:
            lane.state = LaneState.LOST
            lane.trouble = f"{lane.cards[0]} is quarantined. First cause: {self._worst_mark(lane).cause}"
        elif record.verdict != Verdict.PASS and outcomes.blame_for(record) is Blame.MACHINE:
            lane.state, lane.rests_until = LaneState.RESTING, now + _REST_S

    def _find_cards(self) -> list[Lane]:
        from devrun.protocol import cards

        present, settings = devices.discover(), self._settings
        chosen = cards.asked_for(settings, cards.ancestors_cards() or devices.visible(present, os.environ))
        self._boards = boards.by_board(chosen)
        if devices.means_any(settings.device):
            return [Lane()]
        if settings.device is None and devices.VISIBLE_VARIABLE not in os.environ:
            self._missing += [_trouble(card.address, f"{card}: {card.problem}") for card in present if card.problem]
        return self._lanes_of(self._boards)

    def _lanes_of(self, sets: Sequence[Sequence[Card]]) -> list[Lane]:
        from devrun.protocol import recovery

        lanes = list(map(Lane, sets))
        for lane in lanes:
            group = recovery.reset_group(lane.cards, self._settings)
            self._mates[lane] = [mate for mate in lanes if mate is not lane and mate.cards[0] in group]
        return lanes

    def _worst_mark(self, lane: Lane) -> marks.Mark:
        state_dir = marks.state_folder(self._settings.state_dir)
        return max((marks.read_mark(state_dir, card.address) for card in lane.cards), key=lambda mark: mark.need)

    def _needs_reset(self, lane: Lane) -> bool:
        """Only asked of cabled boards: any other is reset by the job that broke it."""
        return bool(self._mates.get(lane)) and self._worst_mark(lane).need == CardNeed.RESET

    def _is_resetting(self, lane: Lane) -> bool:
        return lane.state is LaneState.WORKING and self._needs_reset(lane)


def _trouble(address: str | None, message: str) -> Problem:
    """A warning: if it cost any case its result, that case is red in its own right."""
    return Problem(ProblemKind.CARD, message, card=address, blame=Blame.MACHINE, weight=Severity.WARNING)
