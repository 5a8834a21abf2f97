"""Waiting for busy cards, up to --lock-timeout."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from devrun.errors import Unavailable
from devrun.protocol.card_context import CardContext
from devrun.targets.card.locks import Locks

_RETRY_S = 0.05
_SLOWEST_RETRY_S = 0.25


class CardWait:
    def __init__(self, context: CardContext, locks: Locks) -> None:
        self._context = context
        self._locks = locks
        self._began = context.loop.now
        self._told: set[str] = set()

    def until_clear(self, attempt: Callable[[], str | None]) -> None:
        """`attempt` returns what stands in the way."""
        while obstacle := attempt():
            self.pause(obstacle)

    def pause(self, obstacle: str) -> None:
        """Wait a moment before the next attempt, or raise Unavailable if the time is up."""
        # Not while waiting: the run ahead of us may be wrapping a script that needs these locks.
        self._locks.wrappers.let_in()
        loop, limit_s = self._context.loop, self._context.settings.lock_timeout
        if loop.now - self._began >= limit_s:
            raise Unavailable(f"still busy after {limit_s:g} s: {obstacle}")
        if obstacle not in self._told:
            self._told.add(obstacle)
            self._context.say(f"waiting: {obstacle}")
        loop.suspenders.append(self._holding_nothing)
        try:
            loop.wait(seconds=min(_RETRY_S + (loop.now - self._began) / 50, _SLOWEST_RETRY_S))
        finally:
            loop.suspenders.remove(self._holding_nothing)

    @contextlib.contextmanager
    def _holding_nothing(self, _: object) -> Iterator[None]:
        """A run that is suspended while it waits must not keep others from the cards that it has won so far."""
        self._locks.release()
        yield
