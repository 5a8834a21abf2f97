"""Where a command runs: on a card, on the simulator, on a mock chip or on the emulation."""

from __future__ import annotations

import importlib
from typing import cast

from devrun.targets.base import Target
from devrun.wire.machine import has_tenstorrent_device

NOT_HARDWARE = {
    "emu": "emu, devrun's host emulation of ttnn",
    "sim": "sim, real ttnn on a simulator",
    "dry": "dry, real ttnn on a mock chip that computes nothing",
}


def resolve(name: str) -> str:
    """`auto` never hides a broken card behind the emulation."""
    if name != "auto":
        return name
    return "card" if has_tenstorrent_device() else "emu"


def load(name: str) -> Target:
    return cast("Target", importlib.import_module(f"devrun.targets.{name}"))


def default_stall_s(name: str) -> float:
    # The simulator runs some thousand times slower than a card.
    return 300 if name == "sim" else 30
