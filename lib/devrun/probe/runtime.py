"""Which ttnn this process has, and what it can show."""

from __future__ import annotations

import os
from collections.abc import Iterable
from enum import Enum

from devrun.opcheck.checker import is_checking

import ttnn


class Runtime(str, Enum):
    CARD = "card"
    SIM = "sim"
    DRY = "dry"
    EMU = "emu"

    @classmethod
    def current(cls) -> Runtime:
        if getattr(ttnn, "IS_EMULATION", False):
            return cls.EMU
        if os.environ.get("TT_METAL_SIMULATOR"):
            return cls.SIM
        return cls.DRY if os.environ.get("TT_METAL_MOCK_CLUSTER_DESC_PATH") else cls.CARD

    def lacks(self, *needs: str) -> str | None:
        """Why this target cannot do it, or None. A need is one of the abilities below, or a name in ttnn."""
        return next(filter(None, (self._lacks(need) for need in needs)), None)

    def _lacks(self, need: str) -> str | None:
        match need:
            case "values":
                reasons = [(self is Runtime.DRY, "dry computes no values")]
            case "trace":
                reasons = [
                    (self is Runtime.DRY, "dry cannot capture a trace"),
                    (self is not Runtime.EMU and has_slow_dispatch(), "there is no trace under slow dispatch"),
                ]
            case "time":
                reasons = [
                    (watcher_is_on(), "the watcher is on, and slows every kernel"),
                    (is_checking(), "each op is being checked, which waits for the device"),
                    (self in (Runtime.SIM, Runtime.DRY), f"{self.value} says nothing about time"),
                ]
            case "footprint":
                reasons = [(self is not Runtime.DRY, "operations and L1 are counted on dry")]
            case _:
                reasons = [(not _in_ttnn(need.split(".")), f"the ttnn of {self.value} has no {need}")]
        return next((reason for applies, reason in reasons if applies), None)


def watcher_is_on() -> bool:
    """The runtime asks only whether the variable is there: 0 and the empty string turn it on too."""
    return "TT_METAL_WATCHER" in os.environ


def has_slow_dispatch() -> bool:
    return "TT_METAL_SLOW_DISPATCH_MODE" in os.environ


def _in_ttnn(path: Iterable[str]) -> bool:
    found = ttnn
    for name in path:
        found = getattr(found, name, None)
    return found is not None
