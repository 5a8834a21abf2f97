"""Holding real cards for a run: lock, recover, mark dirty, and hand back."""

from __future__ import annotations

import contextlib
import os
import pwd
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from devrun.errors import Unavailable
from devrun.protocol.lease import HELD_VARIABLE, Cause, Lease
from devrun.protocol.recovery import Recovery, Workshop
from devrun.results.record import CardRecord, CardState
from devrun.settings import Settings
from devrun.targets.card import devices, marks
from devrun.targets.card.devices import Card
from devrun.targets.card.locks import Locks
from devrun.targets.card.marks import Care
from devrun.wire import events
from devrun.wire.debugging import SUPERVISOR_VARIABLE

if TYPE_CHECKING:
    import psutil

    from devrun.protocol.watch import Stage

_RETRY_S = 0.05
_SLOWEST_RETRY_S = 0.25
_SLOWEST_LOOK_S = 10


def workshop(stage: Stage, python: str, environ: Mapping[str, str]) -> Workshop:
    outputs: list[str] = []

    def keep_output(text: str) -> None:
        outputs.append(text)
        stage.folder.add_evidence("recovery.log", "".join(outputs))

    return Workshop(stage.loop, stage.settings, python, environ, stage.console.say, keep_output)


def versions() -> dict[str, str]:
    return {"tt-kmd": version} if (version := devices.driver_version()) else {}


def lease(workshop: Workshop, purpose: str) -> Lease:
    if inherited := ancestors_cards():
        return InheritedLease(workshop.settings, inherited)
    return CardLease(workshop, purpose)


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
    return cards


class CardLease(Lease):
    def __init__(self, workshop: Workshop, purpose: str) -> None:
        super().__init__()
        self.cards: list[Card] = []
        self._shop = workshop
        self._settings = workshop.settings
        self._choices = asked_for(self._settings, devices.visible(devices.discover(), os.environ))
        self._state_dir = marks.state_folder(self._settings.state_dir)
        try:
            self._locks = Locks(self._state_dir, _introduce(purpose))
        except OSError as error:
            raise Unavailable(f"cannot lock the cards: {error.filename}: {error.strerror}") from None
        self._recovery = Recovery(workshop, self._locks, self.actions.append)
        # Now, so that a bad --cabled shows before a hang does.
        self._recovery.reset_group(self._choices)
        self._deadline = workshop.loop.now + self._settings.lock_timeout
        self._put_off: str | None = None
        self._told: set[str] = set()
        self._began = self._next_look = workshop.loop.now

    @property
    def descriptors(self) -> Sequence[int]:
        return self._locks.descriptors

    def acquire(self) -> Mapping[str, str]:
        while not self.cards or any(self._care(card) for card in self.cards):
            self._locks.release()
            self._wait_for(self._try_any if devices.means_any(self._settings.device) else self._try_all)
            self._recover_patiently()
        for card in self.cards:
            file = self._locks.held[card.address]
            file.write(file.read()._replace(care=Care.CHECK))
        self._began = self._next_look = self._shop.loop.now
        listed = devices.addresses(self.cards)
        return {HELD_VARIABLE: listed} | ({"TT_VISIBLE_DEVICES": listed} if self._settings.device else {})

    def force_reset(self) -> None:
        """`devrun reset`: whatever their marks say."""
        self.cards = self._choices
        self._wait_for(lambda: self._locks.try_take(self._recovery.reset_group(self.cards)))
        before = {card: self._locks.held[card.address].read() for card in self.cards}
        try:
            for card, mark in before.items():
                cause = mark.cause or "`devrun reset` was asked for"
                self._locks.held[card.address].write(mark._replace(care=Care.RESET, cause=cause))
            self._recover_patiently()
        finally:
            for card, mark in before.items():
                if mark.care == Care.QUARANTINE and card.address in self._locks.held and self._care(card):
                    self._locks.held[card.address].write(mark)

    def poll(self, members: Callable[[], list[psutil.Process]]) -> str | None:
        """A wrapper script inside the command would wait for ever for the lock that we hold."""
        now = self._shop.loop.now
        if now >= self._next_look + _RETRY_S * 2:
            self._next_look = now + min((now - self._began) / 2, _SLOWEST_LOOK_S)
            if any(self._locks.wrappers.is_open_in(member.pid) for member in members()):
                self._locks.wrappers.let_in()
            elif self._locks.wrappers.try_shut_again():
                self._began = self._next_look = now  # another may follow at once
        return None

    def holders(self) -> set[int]:
        return {pid for card in self.cards for pid in card.holders()}

    def suspect(self, cause: Cause, *, needs_reset: bool) -> None:
        for card in self.cards:
            why = f"{cause.verdict.value}: {cause.reason}"
            self._locks.held[card.address].worsen(Care.RESET if needs_reset else Care.CHECK, why)
        self._locks.wrappers.update_flag()

    def reset(self, survivors: Sequence[str]) -> None:
        for card in self.cards:
            file = self._locks.held[card.address]
            mark = file.read()
            if survivors:
                cause = mark.cause or "processes outlived KILL"
                file.write(mark._replace(cause=cause, survivors=", ".join(survivors)))
            elif not mark.cause:
                file.write(mark._replace(care=Care.NOTHING))
        self._unless_put_off(lambda: "processes outlived KILL" if survivors else self._recovery.reset(self.cards))

    def check_health(self) -> None:
        self._unless_put_off(lambda: self._recovery.recover(self.cards))

    def _unless_put_off(self, step: Callable[[], str | None]) -> None:
        if self._put_off:
            return
        try:
            self._put_off = step()
        except Unavailable as error:
            self._put_off = str(error)
        if self._put_off:
            self.actions.append(f"left for the next run to recover: {self._put_off}")

    def abandoned(self) -> None:
        for card in self.cards:
            file = self._locks.held[card.address]
            if (mark := file.read()).care and not mark.cause:
                file.worsen(mark.care, mark.abandoned)
        self._locks.wrappers.update_flag()

    def records(self) -> list[CardRecord]:
        return [card.record(self._care(card).state) for card in devices.refreshed(self.cards or self._choices)]

    def close(self) -> None:
        if self._locks.held:
            self._locks.wrappers.update_flag()
        self._locks.close()

    def _care(self, card: Card) -> Care:
        with contextlib.suppress(OSError, Unavailable):  # an attempt to lock it says why
            return marks.read_mark(self._state_dir, card.address).care
        return Care.RESET

    def _try_all(self) -> str | None:
        for card in self._choices:
            self._refuse_if_quarantined(card)
        self.cards = devices.refreshed(self._choices)
        return self._locks.try_take(self.cards)

    def _try_any(self) -> str | None:
        obstacles, refusals = [], []
        for card in sorted(devices.refreshed(self._choices), key=self._care):
            try:
                self._refuse_if_quarantined(card)
                obstacle = self._locks.try_take([card])
            except (Unavailable, OSError) as refusal:
                self._locks.release()
                refusals.append(str(refusal))
                continue
            if not obstacle:
                self.cards = [card]
                return None
            obstacles.append(obstacle)
            self._locks.release()
        if not obstacles:
            raise Unavailable("; ".join(refusals))
        return "; ".join(dict.fromkeys(obstacles))

    def _refuse_if_quarantined(self, card: Card) -> None:
        mark = marks.read_mark(self._state_dir, card.address)
        if mark.care == Care.QUARANTINE:
            cure = f"`devrun reset --device {card.address}`"
            raise Unavailable(f"{card} is quarantined until {cure} succeeds. First cause: {mark.cause}")

    def _recover_patiently(self) -> None:
        for card in self.cards:
            if (mark := self._locks.held[card.address].read()).care:
                self._shop.say(f"{card} is dirty ({mark.cause})")
        while obstacle := self._recovery.recover(self.cards):
            self._endure(obstacle)
            # Cabled boards are needed too. Starting afresh keeps to address order.
            self._locks.release()
            self._wait_for(lambda: self._locks.try_take(self._recovery.reset_group(devices.refreshed(self.cards))))
        self._locks.release(keep=self.cards)

    def _wait_for(self, attempt: Callable[[], str | None]) -> None:
        while obstacle := attempt():
            self._endure(obstacle)

    def _endure(self, obstacle: str) -> None:
        # Not while waiting: the run ahead of us may be wrapping a script that needs this lock.
        self._locks.wrappers.let_in()
        if self._shop.loop.now >= self._deadline:
            raise Unavailable(f"still busy after {self._settings.lock_timeout:g} s: {obstacle}")
        if obstacle not in self._told:
            self._told.add(obstacle)
            self._shop.say(f"waiting: {obstacle}")
        loop = self._shop.loop
        loop.suspenders.append(self._out_of_the_queue)
        try:
            loop.wait(seconds=min(_RETRY_S + (loop.now - self._began) / 50, _SLOWEST_RETRY_S))
        finally:
            loop.suspenders.remove(self._out_of_the_queue)

    @contextlib.contextmanager
    def _out_of_the_queue(self, _: object) -> Iterator[None]:
        """A run that is suspended while it waits must not keep others from the cards that it has won so far."""
        self._locks.release()
        yield


class InheritedLease(Lease):
    """A devrun inside a devrun uses its ancestor's cards, and tells it what they need."""

    def __init__(self, settings: Settings, held: list[Card]) -> None:
        super().__init__()
        cards = asked_for(settings, held)
        self._cards = cards[:1] if devices.means_any(settings.device) else cards
        self._news: events.InnerRunWentWrong | None = None

    def acquire(self) -> Mapping[str, str]:
        return dict.fromkeys((HELD_VARIABLE, "TT_VISIBLE_DEVICES"), devices.addresses(self._cards))

    def suspect(self, cause: Cause, *, needs_reset: bool) -> None:
        if not (self._news and self._news.needs_reset):
            self._news = events.InnerRunWentWrong(cause.verdict.value, f"in an inner run, {cause.reason}", needs_reset)

    def reset(self, survivors: Sequence[str]) -> None:
        # Only now, since the outer run answers by ending this one, evidence and all.
        if self._news:
            events.send(self._news)
            self.actions.append("left to the outer devrun")

    def records(self) -> list[CardRecord]:
        return [card.record(CardState.DIRTY) for card in self._cards]


def _introduce(purpose: str) -> str:
    user = f"user {os.getuid()}"
    with contextlib.suppress(KeyError):  # a container's users often have no name
        user = pwd.getpwuid(os.getuid()).pw_name
    return f"{user}, devrun pid {os.getpid()}, started {time.strftime('%F %T')}: {' '.join(purpose.split())[:200]}"
