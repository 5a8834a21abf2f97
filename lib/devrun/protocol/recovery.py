"""Making dirty cards fit for use: a health check, resets, and at last quarantine."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from devrun.errors import Unavailable
from devrun.settings import Settings
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop
from devrun.targets.card import devices, tools
from devrun.targets.card.devices import Card
from devrun.targets.card.locks import Locks
from devrun.targets.card.marks import Care

ATTEMPTS = 2


class Workshop(NamedTuple):
    """What recovery needs from the run around it."""

    loop: Loop
    settings: Settings
    python: str
    """An interpreter with ttnn, for the default health check."""
    environ: Mapping[str, str]
    say: Callable[[str], None]
    keep_output: Callable[[str], None]


class Recovery:
    """Works from the marks and updates them at each step, so whoever comes after a KILL can carry on."""

    def __init__(self, workshop: Workshop, locks: Locks, note: Callable[[str], None]) -> None:
        self._shop = workshop
        self._settings = workshop.settings
        self._locks = locks
        self._note = note
        self._resets: Counter[str] = Counter()

    def reset_group(self, cards: Sequence[Card]) -> list[Card]:
        whole_host = not self._settings.reset_cmd and tools.broker_runs()
        return devices.cabled_with(cards, devices.discover(), "all" if whole_host else self._settings.cabled)

    def recover(self, cards: Sequence[Card]) -> str | None:
        """Recover those of these locked cards that need it. Returns who is in the way, if it had to be put off.

        Raises Unavailable, with the cards left dirty, if the reset or the health check cannot be run at all.
        """
        while True:
            if obstacle := self.reset(cards):
                return obstacle
            if self._needing(cards, Care.RESET):
                continue
            # With the cabled boards that were reset too. One of those that fails is left to its next user.
            held = [card for card in devices.discover() if card.address in self._locks.held]
            neighbours = [card for card in held if self._resets[card.address]]
            if not (doubtful := self._needing(sorted({*devices.refreshed(cards), *neighbours}), Care.CHECK)):
                return None
            if obstacle := self._locks.try_take(doubtful):
                return obstacle
            for card, problem in self._check_health(doubtful).items():
                self._count_against(card, problem)

    def reset(self, cards: Sequence[Card]) -> str | None:
        """One reset of those that need it, after which they need a health check. Returns who is in the way."""
        if not (broken := self._needing(cards, Care.RESET)):
            return None
        group = self.reset_group(broken)
        if obstacle := self._locks.try_take(group):
            return obstacle
        self._resets.update(card.address for card in group)
        for card, problem in self._reset(broken, group).items():
            self._count_against(card, problem)
        return None

    def _count_against(self, card: Card, problem: str) -> None:
        if self._resets[card.address] < ATTEMPTS:
            self._worsen(card, Care.RESET, problem)
        else:
            self._worsen(card, Care.QUARANTINE, "")
            self._note(f"quarantined {card} after {ATTEMPTS} failed recoveries; the last: {problem}")

    def _needing(self, cards: Sequence[Card], care: Care) -> list[Card]:
        return [card for card in devices.refreshed(cards) if self._locks.held[card.address].read().care == care]

    def _worsen(self, card: Card, care: Care, problem: str) -> None:
        file = self._locks.held[card.address]
        file.worsen(care, "; then ".join(filter(None, [file.read().cause, problem])))

    def _reset(self, broken: list[Card], group: list[Card]) -> dict[Card, str]:
        # A card that is gone must not be named to tt-smi, which would take that for "all".
        targets = [card for card in group if self._settings.reset_cmd or not card.problem]
        gone = {card: f"it cannot be reset: {card.problem}" for card in broken if card not in targets}
        if len(gone) == len(broken):
            return gone
        for card in targets:
            if self._locks.held[card.address].read().care == Care.NOTHING:
                self._worsen(card, Care.CHECK, "it was reset together with a cabled board")
        self._shop.say(f"resetting {devices.names(targets)}")
        problem = self._run("the reset", self._settings.reset_cmd, tools.reset_argv(targets), targets)
        self._note(problem or f"reset {devices.names(targets)}")
        if problem:
            return dict.fromkeys(broken, problem)
        # A quarantined neighbour stays so until someone asks for `devrun reset`.
        for card in self._needing(targets, Care.RESET):
            file = self._locks.held[card.address]
            file.write(file.read()._replace(care=Care.CHECK))
        return gone

    def _check_health(self, cards: list[Card]) -> dict[Card, str]:
        """Clear the marks of the healthy cards, and say what is wrong with the others."""
        self._shop.say(f"checking the health of {devices.names(cards)}")
        check = [self._shop.python, "-m", "devrun.probe.health"]
        missing = next((f"{card}: {card.problem}" for card in cards if card.problem), None)
        problem = missing or self._run("the health check", self._settings.health_cmd, check, cards)
        self._note(problem or f"{devices.names(cards)} passed the health check")
        if problem and len(cards) > 1:
            # One by one, so that a bad card does not take good ones into quarantine with it.
            return {bad: why for card in cards for bad, why in self._check_health([card]).items()}
        if problem:
            return {cards[0]: problem}
        for card in cards:
            file = self._locks.held[card.address]
            file.write(file.read()._replace(care=Care.NOTHING, cause=""))
        return {}

    def _run(self, what: str, site_line: str | None, default: list[str], cards: list[Card]) -> str | None:
        """Returns what went wrong, or None."""
        argv = ["/bin/sh", "-c", site_line] if site_line else default
        limit_s = self._settings.recovery_timeout
        returncode, output = capture(
            self._shop.loop,
            argv,
            limit_s,
            env=tools.environment_for(cards, self._shop.environ),
            keep=self._locks.descriptors,
            if_orphaned=self._locks.wrappers.update_flag,
        )
        self._shop.keep_output(f"$ {site_line or ' '.join(default)}\n{output}\n[status {returncode}]\n")
        last_words = "".join(f": {line.strip()[:200]}" for line in output.strip().splitlines()[-1:])
        if returncode is None:
            return f"{what} did not return within {limit_s:g} s"
        if returncode in tools.COULD_NOT_RUN and not site_line:
            raise Unavailable(f"{what} could not be run{last_words}; see `devrun doctor`")
        if returncode != 0:
            return f"{what} failed with status {returncode}{last_words}"
        return f"{what} failed{last_words}" if not site_line and tools.reset_failed_quietly(output) else None
