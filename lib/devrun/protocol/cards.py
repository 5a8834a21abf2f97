"""Holding real cards for a run: lock, recover, mark dirty, and hand back."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from devrun.errors import Unavailable
from devrun.protocol import environment
from devrun.protocol.card_context import CardContext
from devrun.protocol.card_wait import CardWait
from devrun.protocol.context import RunContext
from devrun.protocol.ending import Cause
from devrun.protocol.lease import HELD_VARIABLE, Lease
from devrun.protocol.other_cards import OtherCards
from devrun.protocol.recovery import Recovery, reset_group
from devrun.results.record import CardNeed, CardRecord, CardState, Verdict
from devrun.settings import Settings
from devrun.targets.card import boards, devices, holders, marks
from devrun.targets.card.devices import VISIBLE_VARIABLE, Card
from devrun.targets.card.holders import Monitors
from devrun.targets.card.locks import Locks
from devrun.wire import events
from devrun.wire.debugging import SUPERVISOR_VARIABLE

if TYPE_CHECKING:
    import psutil

_FIRST_LOOK_S = 0.1
_SLOWEST_LOOK_S = 10
# The reasons for the other verdicts can quote the command or its output, and every user can read a mark.
_REASONS_FIT_FOR_A_MARK = (Verdict.HANG, Verdict.TIMEOUT, Verdict.INTERRUPTED)


def context_of(run: RunContext, python: str, environ: Mapping[str, str]) -> CardContext:
    outputs: list[str] = []

    def keep_output(text: str) -> None:
        outputs.append(text)
        run.folder.add_evidence("recovery.log", "".join(outputs))

    return CardContext(run.loop, run.settings, python, environ, run.say, keep_output)


def versions() -> dict[str, str]:
    return {"tt-kmd": version} if (version := devices.driver_version()) else {}


def lease(context: CardContext, program: str) -> Lease:
    """`program` is shown to whoever waits for the cards, so it is a name without arguments."""
    if inherited := ancestors_cards():
        return InheritedLease(context, inherited)
    return CardLease(context, program)


def ancestors_cards() -> list[Card]:
    """The cards of a devrun that this one runs inside. Variables alone do not do: tmux keeps them past a run."""
    held, supervisor = os.environ.get(HELD_VARIABLE), os.environ.get(SUPERVISOR_VARIABLE)
    if not held:
        return []
    import psutil

    is_ancestor = any(str(parent.pid) == supervisor for parent in psutil.Process().parents())
    return devices.pick(held, devices.discover(), HELD_VARIABLE) if is_ancestor else []


def asked_for(settings: Settings, among: Sequence[Card]) -> list[Card]:
    """The cards that --device names, or for `any` those to choose from."""
    if settings.device is None or devices.means_any(settings.device):
        return list(among)
    cards = devices.pick(settings.device, devices.discover())
    for card in cards:
        if card not in among:
            raise Unavailable(f"{card}: {card.problem or f'this run may use only {devices.names(among)}'}")
    # ttnn opens a p300 whole, unless the user's own mesh says otherwise.
    if environment.users_own().get(boards.MESH_VARIABLE):
        return cards
    return [card for card in boards.whole(cards) if card in among]


class CardLease(Lease):
    def __init__(self, context: CardContext, program: str) -> None:
        super().__init__()
        self.cards: list[Card] = []
        """Those that the command is shown. The locks cover their whole boards."""
        self._context = context
        self._settings = context.settings
        self._choices = asked_for(self._settings, devices.visible(devices.discover(), os.environ))
        boards.cabled_with(self._choices, self._settings.cabled)  # now, so that a bad --cabled shows before a hang does
        self._state_dir = marks.state_folder(self._settings.state_dir)
        self._monitors = Monitors(self._settings.monitors)
        self._locks = Locks(self._state_dir, _introduce(program), self._monitors)
        self._recovery = Recovery(context, self._locks, self.actions.append)
        self._wait = CardWait(context, self._locks)
        self._others = OtherCards([], self._monitors)
        self._members: Callable[[], list[psutil.Process]] = list
        self._put_off: str | None = None
        self._is_narrowed = self._settings.device is not None or VISIBLE_VARIABLE in context.environ
        self._began = self._next_look = context.loop.now

    @property
    def descriptors(self) -> Sequence[int]:
        return self._locks.descriptors

    def lock(self) -> None:
        any_one = devices.means_any(self._settings.device)
        if self._is_narrowed:  # an old ttnn is refused before anything is waited for or touched
            self._context.showing_only(boards.by_board(self._choices)[0] if any_one else self._choices)
        self._locks.release()
        self._wait.until_clear(self._try_any if any_one else self._try_all)

    def recover(self) -> Mapping[str, str]:
        self._recover_patiently()
        while any(self._need(card) for card in self.cards):
            self.lock()  # which refuses a card that has just been quarantined, or for `any` takes another
            self._recover_patiently()
        self.cards = devices.refreshed(self.cards)
        variables = _variables(self._context, self.cards, narrowed=self._is_narrowed)
        for card in self.cards:
            file = self._locks.held[card.address]
            file.write(file.read()._replace(need=CardNeed.CHECK))
        others = [card for card in devices.discover() if card.address not in self._locks.held]
        self._others = OtherCards(others, self._monitors)
        self._began = self._next_look = self._context.loop.now
        return variables

    def force_reset(self) -> None:
        """`devrun reset`: whatever their marks say."""
        self.cards, self._recovery.asked_for = self._choices, True
        self._wait.until_clear(self._try_reset_group)
        before = {card: self._locks.held[card.address].read() for card in self.cards}
        try:
            for card, mark in before.items():
                cause = mark.cause or "`devrun reset` was asked for"
                self._locks.held[card.address].write(mark._replace(need=CardNeed.RESET, cause=cause))
            self._recover_patiently()
        finally:
            for card, mark in before.items():
                if mark.need == CardNeed.QUARANTINE and card.address in self._locks.held and self._need(card):
                    self._locks.held[card.address].write(mark)

    def poll(self, members: Callable[[], list[psutil.Process]]) -> str | None:
        self._members, now = members, self._context.loop.now
        if now >= self._next_look + _FIRST_LOOK_S:
            self._next_look = now + min((now - self._began) / 2, _SLOWEST_LOOK_S)
            # A wrapper script inside the command would wait for ever for the locks that we hold.
            if any(map(self._locks.wrappers.runs_as, self._pids())):
                self._locks.wrappers.let_in()
            elif self._locks.wrappers.try_shut_again():
                self._began = self._next_look = now  # another may follow at once
        if not (opened := self._others.opened(now, self._pids)):
            return None
        self._recovery.spared += opened
        return (
            f"{holders.describe(set(opened.values()))} opened {devices.names(list(opened))}, but this run holds only "
            f"{devices.names(self.cards)}; leave {VISIBLE_VARIABLE} to devrun, and choose cards with --device"
        )

    def holders(self) -> set[int]:
        return {pid for card in self.cards for pid in self._monitors.users_of(card)}

    def _ask_for(self, need: CardNeed, cause: Cause) -> None:
        reason = cause.reason if cause.verdict in _REASONS_FIT_FOR_A_MARK else "the run's own record says why"
        for card in self.cards:
            self._locks.held[card.address].worsen(need, f"{cause.verdict.value}: {reason}")
        self._locks.wrappers.update_flag()

    def reset(self, survivors: Sequence[str]) -> None:
        for card in self.cards:
            file = self._locks.held[card.address]
            mark = file.read()
            if survivors:
                named = holders.describe(sorted(self._pids())) or "processes that /proc does not show"
                file.write(mark._replace(cause=mark.cause or "processes outlived KILL", survivors=named))
            elif not mark.cause:
                file.write(mark._replace(need=CardNeed.NOTHING))
        for card in self._recovery.spared:
            marks.mark_if_free(self._state_dir, card.address, CardNeed.CHECK, "another card's run was ended on it")
        self._unless_put_off(lambda: "processes outlived KILL" if survivors else self._recovery.reset(self.cards))

    def check_health(self) -> None:
        self._unless_put_off(lambda: self._recovery.recover(self.cards))

    def abandoned(self) -> None:
        for card in self.cards:
            file = self._locks.held[card.address]
            if (mark := file.read()).need and not mark.cause:
                file.worsen(mark.need, mark.abandoned)
        self._locks.wrappers.update_flag()

    def records(self) -> list[CardRecord]:
        return [card.record(self._need(card).state) for card in devices.refreshed(self.cards or self._choices)]

    def close(self) -> None:
        if self._locks.held:
            self._locks.wrappers.update_flag()
        self._locks.close()

    def _pids(self) -> set[int]:
        return {member.pid for member in self._members()}

    def _need(self, card: Card) -> CardNeed:
        return marks.read_mark(self._state_dir, card.address).need

    def _unless_put_off(self, step: Callable[[], str | None]) -> None:
        if self._put_off:
            return
        try:
            self._put_off = step()
        except Unavailable as error:
            self._put_off = str(error)
        if self._put_off:
            self.actions.append(f"left for the next run to recover: {self._put_off}")

    def _try_all(self) -> str | None:
        self._refuse_if_quarantined(self._choices)
        cards = devices.refreshed(self._choices)
        if not (obstacle := self._locks.try_take(cards)):
            self.cards = cards
        return obstacle

    def _try_any(self) -> str | None:
        obstacles, refusals = [], []
        for board in sorted(boards.by_board(devices.refreshed(self._choices)), key=lambda b: max(map(self._need, b))):
            try:
                self._refuse_if_quarantined(board)
                obstacle = self._locks.try_take(board)
            except Unavailable as refusal:
                self._locks.release()
                refusals.append(str(refusal))
                continue
            if not obstacle:
                self.cards = board
                return None
            obstacles.append(obstacle)
            self._locks.release()
        if not obstacles:
            raise Unavailable("; ".join(dict.fromkeys(refusals)))
        return "; ".join(dict.fromkeys(obstacles))

    def _try_reset_group(self) -> str | None:
        return self._locks.try_take(reset_group(devices.refreshed(self.cards), self._settings))

    def _refuse_if_quarantined(self, cards: Sequence[Card]) -> None:
        for card in cards:
            mark = marks.read_mark(self._state_dir, card.address)
            if mark.need == CardNeed.QUARANTINE:
                cure = f"`devrun reset --device {card.address}`"
                raise Unavailable(f"{card} is quarantined until {cure} succeeds. First cause: {mark.cause}")

    def _recover_patiently(self) -> None:
        for card in self.cards:
            if (mark := self._locks.held[card.address].read()).need:
                self._context.say(f"{card} is dirty ({mark.cause})")
        while obstacle := self._recovery.recover(self.cards):
            self._wait.pause(obstacle)
            # Cabled boards are needed too. Starting afresh keeps to address order.
            self._locks.release()
            self._wait.until_clear(self._try_reset_group)
        self._locks.release(keep=self.cards)


class InheritedLease(Lease):
    """A devrun inside a devrun uses its ancestor's cards, and tells it what they need."""

    def __init__(self, context: CardContext, held: list[Card]) -> None:
        super().__init__()
        cards = asked_for(context.settings, held)
        self._context = context
        self._cards = boards.by_board(cards)[0] if devices.means_any(context.settings.device) else cards
        self._monitors = Monitors(context.settings.monitors)
        self._news: events.InnerRunWentWrong | None = None

    def recover(self) -> Mapping[str, str]:
        return _variables(self._context, self._cards, narrowed=True)

    def holders(self) -> set[int]:
        return {pid for card in self._cards for pid in self._monitors.users_of(card)}

    def _ask_for(self, need: CardNeed, cause: Cause) -> None:
        if not (self._news and self._news.needs_reset):
            self._news = events.InnerRunWentWrong(
                cause.verdict.value, f"in an inner run, {cause.reason}", need is CardNeed.RESET
            )

    def reset(self, survivors: Sequence[str]) -> None:
        # Only now, since the outer run answers by ending this one, evidence and all.
        if self._news:
            events.send(self._news)
            self.actions.append("left to the outer devrun")

    def records(self) -> list[CardRecord]:
        return [card.record(CardState.DIRTY) for card in self._cards]


def _variables(context: CardContext, cards: Sequence[Card], *, narrowed: bool) -> dict[str, str]:
    variables = {HELD_VARIABLE: devices.addresses(cards)} | (context.showing_only(cards) if narrowed else {})
    if (mesh := context.mesh_for(cards)) and not context.environ.get(boards.MESH_VARIABLE):
        if len(cards) > 1:
            context.say(f"ttnn has no mesh of {len(cards)} such chips, so each opens alone; see {boards.MESH_VARIABLE}")
        variables |= mesh
    return variables


def _introduce(program: str) -> str:
    return f"{holders.user_name(os.getuid())}, devrun pid {os.getpid()}, started {time.strftime('%F %T')}: {program}"
