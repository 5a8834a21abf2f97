"""How a command ended, and what follows from that alone: what its card needs, and devrun's exit status."""

from __future__ import annotations

from typing import NamedTuple

from devrun.results.record import CardNeed, Verdict

TIME_IS_UP_STATUS = 124


class Cause(NamedTuple):
    """A verdict, and the first thing that led to it."""

    verdict: Verdict
    reason: str


class Ending(NamedTuple):
    cause: Cause
    returncode: int | None
    """As in subprocess. None while the command is still running, so that devrun has to end it."""
    device_stopped: bool = False
    """A hang or a fault that stopped the device has been proved."""
    died_on_card: bool = False
    """Another process of its tree died or was ended while it may have been using the card."""
    hints_at_device: bool = False
    """Short of proof: a core stood still in the watcher's last dumps, or the output has words that advise a reset."""


def card_need(ending: Ending) -> CardNeed:
    """The rules in docs/hang-protocol.md. A health check that fails leads to a reset in any case."""
    if ending.device_stopped:
        return CardNeed.RESET
    if ending.returncode is None or ending.returncode < 0 or ending.died_on_card:
        return CardNeed.CHECK
    if ending.hints_at_device and ending.cause.verdict is not Verdict.PASS:
        return CardNeed.CHECK
    return CardNeed.NOTHING


def exit_status(ending: Ending, stop_signal: int) -> int:
    verdict, returncode = ending.cause.verdict, ending.returncode or 0
    if verdict in (Verdict.HANG, Verdict.TIMEOUT):
        return TIME_IS_UP_STATUS
    if verdict is Verdict.INTERRUPTED:
        return 128 + stop_signal
    return 128 - returncode if returncode < 0 else returncode or int(verdict is not Verdict.PASS)
