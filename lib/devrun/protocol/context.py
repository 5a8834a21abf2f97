"""What a run has from start to end."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from devrun.results.folder import RunFolder
from devrun.results.record import Run
from devrun.settings import Settings
from devrun.supervise.loop import Loop
from devrun.supervise.relay import Console
from devrun.wire import events
from devrun.wire.selection import Selection

Observer = Callable[[events.Event], None]


class RunContext(NamedTuple):
    loop: Loop
    console: Console
    settings: Settings
    folder: RunFolder
    run: Run
    observer: Observer | None
    label: str
    """Says which run of a --repeat this is."""
    selection: Selection | None = None
    shows_output: bool = True
    """Otherwise the command's output goes only to the run folder."""

    def say(self, text: str) -> None:
        self.console.say(self.folder.secrets.hide(text))
