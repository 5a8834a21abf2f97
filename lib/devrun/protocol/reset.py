"""`devrun reset`: recovery on request, under the same locks as a run."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from devrun.errors import UserError
from devrun.protocol import cards, environment
from devrun.protocol.card_context import CardContext
from devrun.protocol.workspace import Workspace
from devrun.results.record import CardRecord, CardState
from devrun.settings import Settings
from devrun.supervise.loop import Loop
from devrun.targets.base import Launch
from devrun.targets.card import devices
from devrun.terminal import say


class ResetResult(NamedTuple):
    healthy: bool
    cards: list[CardRecord]
    recovery: list[str]


def reset_cards(settings: Settings) -> ResetResult:
    if cards.ancestors_cards():
        raise UserError("this is inside a run of devrun, which holds the cards and resets them itself")
    if devices.means_any(settings.device):
        raise UserError("--device any does not say which card to reset; see `devrun status`")
    launch = Launch(environment.find_python(settings.python))
    with Loop() as loop, contextlib.closing(Workspace("card")) as workspace:
        environ = environment.for_target(environment.users_own(), launch, workspace)
        python = launch.python or environment.interpreter_of([], environ)
        context = CardContext(loop, settings, python, environ, say, keep_output=lambda _: None)
        with contextlib.closing(cards.CardLease(context, "devrun reset")) as lease:
            try:
                lease.force_reset()
            finally:
                for action in lease.actions:
                    say(action)
            records = lease.records()
    return ResetResult(all(card.state == CardState.HEALTHY for card in records), records, lease.actions)
