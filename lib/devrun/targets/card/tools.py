"""The programs that reset a card and check its health."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from devrun.targets.card import devices
from devrun.targets.card.devices import Card
from devrun.wire.machine import system_path

COULD_NOT_RUN = (125, 126, 127)
"""Statuses that say nothing about the card: the program is missing, or the health check could not import ttnn."""


def broker_runs() -> bool:
    """Whether a tt-device-mcp broker is up. It forbids calling tt-smi behind its back, and resets the whole host."""
    sockets = ("/run/tt-device-broker/broker.sock", f"/tmp/tt-device-mcp-{os.getuid()}/state/daemon.sock")
    named = os.environ.get("TT_DEVICE_MCP_SOCKET", "")
    return os.access(named, os.F_OK) or any(os.access(system_path(path), os.F_OK) for path in sockets)


def reset_argv(cards: Sequence[Card]) -> list[str]:
    # tt-smi reads no target as "all", and so too any that it cannot match, such as an address in upper case.
    assert cards
    return ["tt-device-mcp", "reset"] if broker_runs() else ["tt-smi", "-r", *(card.address for card in cards)]


def reset_failed_quietly(output: str) -> bool:
    """tt-smi can exit 0 after this."""
    return "reset failed" in output.lower()


def environment_for(cards: Sequence[Card], environ: Mapping[str, str]) -> dict[str, str]:
    """With only these cards visible, even tt-smi's "all" would reach no other."""
    listed = devices.addresses(cards)
    # Without a dispatch timeout, the health check of a hung card would sit out the whole --recovery-timeout.
    return {"TT_METAL_OPERATION_TIMEOUT_SECONDS": "30", **environ, "TT_VISIBLE_DEVICES": listed, "DEVRUN_CARDS": listed}
