"""A hunt as it goes, on stderr: one line that changes at a terminal, and a new one now and then anywhere else."""

from __future__ import annotations

import contextlib
import os
import sys
import time

from devrun import terminal
from devrun.hunt.search import HuntAnswer, Search
from devrun.results.signature import Signature
from devrun.targets import NOT_HARDWARE
from devrun.wire.table import ERASE_LINE

_NEW_LINE_S = 30


class HuntProgress:
    def __init__(self, probe: str, target: str) -> None:
        self._is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._told: set[Signature] = set()
        self._began = self._shown = time.monotonic()
        self._say(f"hunting {probe} on {NOT_HARDWARE.get(target, 'the card')}")

    def show(self, search: Search | None) -> None:
        if search is None:
            return
        for signature in [each for each in list(search.studies) if each not in self._told]:
            self._told.add(signature)
            self._say(f"found a failure: {signature}; shrinking it")
        now, refused = time.monotonic(), search.counts[HuntAnswer.REFUSED]
        minutes, seconds = divmod(int(now - self._began), 60)
        line = f"{minutes}:{seconds:02d}  {search.tried:,} tried, {refused:,} refused, {len(self._told)} found"
        if self._is_live:
            self._write(f"{ERASE_LINE}{line}")
        elif now - self._shown >= _NEW_LINE_S:
            self._shown = now
            self._say(line)

    def close(self) -> None:
        self._write(ERASE_LINE * self._is_live)

    def _say(self, text: str) -> None:
        self._write(f"{ERASE_LINE * self._is_live}devrun: {terminal.plain(text)}\n")

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):
            print(text, end="", file=sys.stderr, flush=True)
