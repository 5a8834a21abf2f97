"""Making dirty cards fit for use: a health check, resets, and at last quarantine.

Only evidence against a card leads to another reset or to quarantine. Any other failure raises Unavailable, and
leaves the card dirty.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NoReturn

from devrun.errors import Unavailable
from devrun.protocol import versions
from devrun.protocol.card_commands import CardCommands, CommandResult, Shows
from devrun.protocol.card_context import CardContext
from devrun.results.record import CardNeed
from devrun.settings import Settings
from devrun.targets.card import boards, broker, devices, holders
from devrun.targets.card.devices import Card
from devrun.targets.card.locks import Locks

ATTEMPTS = 2


def reset_group(cards: Sequence[Card], settings: Settings) -> list[Card]:
    whole_host = not settings.reset_cmd and broker.runs()
    return boards.cabled_with(cards, "all" if whole_host else settings.cabled)


class Recovery:
    """Works from the marks and updates them at each step, so whoever comes after a KILL can carry on."""

    def __init__(self, context: CardContext, locks: Locks, note: Callable[[str], None]) -> None:
        self.asked_for = False
        """By `devrun reset`, whose user answers for holders that we cannot see."""
        self.spared: list[Card] = []
        """Cards that must not be reset, even along with a cabled board."""
        self._context = context
        self._commands = CardCommands(context, locks)
        self._locks = locks
        self._note = note
        self._resets: Counter[str] = Counter()
        """For each card, those that were for its own sake."""
        self._reached: set[str] = set()

    def recover(self, cards: Sequence[Card]) -> str | None:
        """Recover those of these locked cards that need it. Returns who is in the way, if it had to be put off."""
        while True:
            if obstacle := self.reset(cards):
                return obstacle
            if self._needing(cards, CardNeed.RESET):
                continue
            # With the cabled boards that were reset too. One of those that fails is left to its next user.
            ours = {card.address: card for card in devices.discover() if card.address in self._reached}
            ours = {address: card for address, card in ours.items() if address in self._locks.held and not card.problem}
            ours |= {card.address: card for card in cards}
            if not (doubtful := self._needing(sorted(ours.values()), CardNeed.CHECK)):
                return None
            if obstacle := self._locks.try_take(doubtful):
                return obstacle
            self._check_health(doubtful)

    def reset(self, cards: Sequence[Card]) -> str | None:
        """One reset of those that need it, after which they need a health check. Returns who is in the way."""
        if not (broken := self._needing(cards, CardNeed.RESET)):
            return None
        group = reset_group(broken, self._context.settings)
        if obstacle := self._who_else_is_on(group) or self._locks.try_take(group):
            return obstacle
        self._refuse_if_hidden(broken)
        if why := self._commands.why_no_reset() or self._why_holders_are_unknown(group):
            self._leave_dirty(broken, CommandResult(Shows.NOTHING, f"the reset could not be run: {why}"))
        again = any(self._resets[card.address] for card in broken)
        reached = self._commands.reach(group, again=again)
        self._resets.update(card.address for card in broken)
        self._reached.update(card.address for card in reached)
        for card in broken:
            if card not in reached:
                self._count_against([card], CommandResult(Shows.BAD_CARD, f"it cannot be reset: {card.problem}"))
        if broken := [card for card in broken if card in reached]:
            self._run_reset(broken, reached, again=again)
        return None

    def _run_reset(self, broken: list[Card], reached: list[Card], *, again: bool) -> None:
        for card in self._needing(reached, CardNeed.NOTHING):
            self._locks.held[card.address].add_cause(CardNeed.CHECK, "it was reset together with a cabled board")
        self._context.say(f"resetting {devices.names(reached)}")
        result = self._commands.reset(reached, again=again)
        if result.shows is Shows.NOTHING:
            self._leave_dirty(broken, result)
        self._note(str(result) or f"reset {devices.names(reached)}")
        if result.shows is Shows.BAD_CARD:
            self._count_against(broken, result)
            return
        # A quarantined neighbour stays so until someone asks for `devrun reset`.
        for card in self._needing(reached, CardNeed.RESET):
            file = self._locks.held[card.address]
            file.write(file.read()._replace(need=CardNeed.CHECK))

    def _check_health(self, cards: list[Card]) -> None:
        """Clear the marks of the healthy cards, and worsen those of the others."""
        together, each_board = self._run_check(cards), boards.by_board(cards)
        results = [(cards, together)]
        if together.shows is not Shows.SUCCESS and len(each_board) > 1:
            # One by one, so that a bad board does not take good ones into quarantine with it.
            alone = [(board, self._run_check(board)) for board in each_board]
            all_passed = all(result.shows is Shows.SUCCESS for _, result in alone)
            lies_between_boards = all_passed and together.shows is Shows.BAD_LINKS
            results = results if lies_between_boards else alone
        for checked, result in results:
            if result.shows is not Shows.SUCCESS:
                self._count_against(checked, result)
                continue
            for card in checked:
                file = self._locks.held[card.address]
                file.write(file.read()._replace(need=CardNeed.NOTHING, cause=""))

    def _run_check(self, cards: list[Card]) -> CommandResult:
        self._refuse_if_hidden(cards)
        self._context.say(f"checking the health of {devices.names(cards)}")
        if lost := [card for card in cards if card.problem]:
            result = CommandResult(Shows.BAD_CARD, f"the driver does not list {devices.names(lost)}")
        else:
            result = self._commands.check_health(cards)
        if result.shows is Shows.NOTHING:
            self._leave_dirty(cards, result)
        self._note(str(result) or f"{devices.names(cards)} passed the health check")
        return result

    def _count_against(self, cards: Sequence[Card], result: CommandResult) -> None:
        for card in cards:
            given_up = self._resets[card.address] >= ATTEMPTS
            self._locks.held[card.address].add_cause(
                CardNeed.QUARANTINE if given_up else CardNeed.RESET, result.summary
            )
            if given_up:
                self._note(f"quarantined {card} after {ATTEMPTS} failed recoveries; the last: {result}")

    def _leave_dirty(self, cards: Sequence[Card], result: CommandResult) -> NoReturn:
        for card in cards:
            self._locks.held[card.address].add_cause(CardNeed.CHECK, result.summary)
        raise Unavailable(f"{result}; that says nothing about {devices.names(cards)}; see `devrun doctor`")

    def _refuse_if_hidden(self, cards: Sequence[Card]) -> None:
        """A card that the driver has lost is at fault. One that we may not open is not."""
        for card in cards:
            if card.problem and card.number is not None:
                self._leave_dirty([card], CommandResult(Shows.NOTHING, card.problem))

    def _who_else_is_on(self, group: Sequence[Card]) -> str | None:
        for card in group:
            if any(card.address == spared.address for spared in self.spared):
                return f"the reset would reach {card}, which the command opened without holding it"
            # --monitors 0 lets runs start. One monitor that we cannot see looks like any number of users, though.
            if holders.UNSEEN in card.holders() and not self.asked_for:
                return f"{card} is open in {holders.describe([holders.UNSEEN])}"
        return None

    def _why_holders_are_unknown(self, group: Sequence[Card]) -> str | None:
        if self.asked_for or all(card.lists_holders for card in group if not card.problem):
            return None
        return (
            f"the driver does not say who has a card open; upgrade tt-kmd to {versions.DRIVER_WITH_HOLDERS} or later, "
            "or run `devrun reset` when nobody has"
        )

    def _needing(self, cards: Sequence[Card], need: CardNeed) -> list[Card]:
        return [card for card in devices.refreshed(cards) if self._locks.held[card.address].read().need == need]
