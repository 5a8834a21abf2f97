"""Running a reset or a health check, and telling evidence against the card from the command's own trouble."""

from __future__ import annotations

import re
import signal
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from devrun.protocol import versions
from devrun.protocol.card_context import CardContext
from devrun.supervise.capture import Captured, capture
from devrun.targets.card import boards, broker, devices
from devrun.targets.card.devices import VISIBLE_VARIABLE, Card
from devrun.targets.card.locks import Locks
from devrun.wire.machine import CARDS_VARIABLE, CHECK_STATE_VARIABLE, DEVICE_TROUBLE, CheckState

_COULD_NOT_RUN = (125, 126, 127)
_GALAXY_CHIPS = 32
_LAST_LINES = 10
# tt-smi can exit 0 after any of these.
_RESET_FAILED = r"Reset failed\.|POST_RESET failed|Driver not loaded with \d+ devices"
_IPMI_FAILED = r"Reset error! Program exited|Reset failed! Program terminated|System call failed to execute"
_RUNTIME_ERROR = r"TT_(?:FATAL|THROW)\b|requires KMD version|Sysmem mapped at unexpected"
_BROKEN_COMMAND = (
    r"(?m)\b(?:Import|ModuleNotFound|Syntax|Indentation|Name|Attribute|Type|FileNotFound|Permission|Memory)Error\b"
    r"|No module named|can't open file|Fatal Python error|error while loading shared libraries|^usage: "
    r"|command not found|: not found$|^\S*sh: .*(?:cannot open|[Ss]yntax error|cd: )|file or directory not found"
    r"|No space left on device|^sudo: "
)


class Shows(Enum):
    """What the end of a reset or a health check shows."""

    SUCCESS = "success"
    BAD_CARD = "bad card"
    BAD_LINKS = "bad links"
    NOTHING = "nothing"


class CommandResult(NamedTuple):
    shows: Shows
    summary: str = ""
    """In devrun's words alone, and so fit for a mark."""
    quote: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.summary, self.quote]))


def reset_shows(ended: Captured, *, by_tt_smi: bool) -> Shows:
    """Success here says only that the reset was done: the health check has the last word."""
    if ended.returncode is None:
        # tt-smi waits for the chips to come back. Another command may be waiting for a password or a queue.
        return Shows.BAD_CARD if by_tt_smi and not _waits_for_a_lock(ended) else Shows.NOTHING
    if ended.returncode == 0 and not by_tt_smi:
        return Shows.SUCCESS
    if ended.returncode in _COULD_NOT_RUN or re.search(_IPMI_FAILED, ended.output):
        return Shows.NOTHING
    if re.search(_RESET_FAILED, ended.output) or (ended.returncode and re.search(DEVICE_TROUBLE, ended.output)):
        return Shows.BAD_CARD
    return Shows.NOTHING if ended.returncode else Shows.SUCCESS


def check_shows(ended: Captured, state: str, *, by_site: bool) -> Shows:
    """`state` is the CheckState that devrun's own check has left, if it ran. A site's line may include it."""
    status = ended.returncode
    bad = Shows.BAD_LINKS if state in (CheckState.ON_LINKS, CheckState.BAD_LINKS) else Shows.BAD_CARD
    if status == 0:
        return Shows.SUCCESS if by_site or state == CheckState.HEALTHY else Shows.NOTHING
    if state in (CheckState.UNHEALTHY, CheckState.BAD_LINKS):
        return bad
    if state == CheckState.NOT_JUDGED or status in _COULD_NOT_RUN:
        return Shows.NOTHING
    if re.search(DEVICE_TROUBLE, ended.output):
        return bad
    if status is None:
        reached_the_card = by_site or state in (CheckState.ON_DEVICE, CheckState.ON_LINKS)
        return bad if reached_the_card and not _waits_for_a_lock(ended) else Shows.NOTHING
    killed = status < 0 or 128 < status < 128 + signal.NSIG
    broken = re.search(_BROKEN_COMMAND, _last_lines(ended.output)) or re.search(_RUNTIME_ERROR, ended.output)
    return Shows.BAD_CARD if by_site and not killed and not broken else Shows.NOTHING


class CardCommands:
    def __init__(self, context: CardContext, locks: Locks) -> None:
        self._context = context
        self._settings = context.settings
        self._locks = locks

    def why_no_reset(self) -> str | None:
        if self._settings.reset_cmd or broker.runs():
            return None
        return versions.why_tt_smi_cannot_reset(self._tt_smi_version)

    def reach(self, group: Sequence[Card], *, again: bool) -> list[Card]:
        """The cards of a group that its reset gets to."""
        if self._settings.reset_cmd or self._resets_trays(group, again=again):
            return list(group)
        # A card that is gone must not be named to tt-smi, which would take that for "all".
        return [card for card in group if not card.problem]

    def reset(self, cards: Sequence[Card], *, again: bool) -> CommandResult:
        line, by_tt_smi = self._settings.reset_cmd, False
        # With only these visible, even tt-smi's "all" would reach no other. An address that is gone would stop it.
        shown = {VISIBLE_VARIABLE: devices.addresses([card for card in cards if not card.problem])}
        if line:
            argv = ["/bin/sh", "-c", line]
        elif broker.runs():
            argv = list(broker.RESET)
        else:
            # tt-smi reads no target as "all", and so too any that it cannot match, such as an address in upper case.
            assert cards
            targets = ["-r", *(card.address for card in cards)]
            argv, by_tt_smi = ["tt-smi", *(["-glx_reset"] if self._resets_trays(cards, again=again) else targets)], True
        if _is_whole_galaxy(cards) and argv[1] != "-r":
            shown = {}  # a tray reset waits until it sees all 32 chips, those that were gone included
        ended = self._run(argv, cards, shown)
        return self._result("the reset", ended, reset_shows(ended, by_tt_smi=by_tt_smi))

    def check_health(self, cards: Sequence[Card]) -> CommandResult:
        import tempfile

        line = self._settings.health_cmd
        argv = ["/bin/sh", "-c", line] if line else [self._context.python, "-m", "devrun.probe.health"]
        variables = {} if line and boards.MESH_VARIABLE in self._context.environ else self._context.mesh_for(cards)
        if not devices.are_all_usable_ones(cards):
            variables |= {VISIBLE_VARIABLE: devices.addresses(cards)} if line else self._context.showing_only(cards)
        with tempfile.NamedTemporaryFile(prefix="devrun-check-") as state:
            ended = self._run(argv, cards, variables | {CHECK_STATE_VARIABLE: state.name})
            shows = check_shows(ended, Path(state.name).read_text(errors="replace"), by_site=bool(line))
        return self._result("the health check", ended, shows)

    @cached_property
    def _tt_smi_version(self) -> str | None:
        return versions.tt_smi(self._context.loop, self._context.environ)

    def _resets_trays(self, group: Sequence[Card], *, again: bool) -> bool:
        """`tt-smi -r` needs CPLD firmware 1.16 on a Galaxy, and cannot bring back a chip that has dropped out."""
        dropped_out = len(group) < _GALAXY_CHIPS or any(card.number is None for card in group)
        return (again or dropped_out) and _is_whole_galaxy(group) and not broker.runs()

    def _run(self, argv: list[str], cards: Sequence[Card], variables: Mapping[str, str]) -> Captured:
        is_sites = argv[0] == "/bin/sh"
        # The user's mesh describes the cards of the command, which these may not be.
        dropped = (VISIBLE_VARIABLE,) if is_sites else (VISIBLE_VARIABLE, boards.MESH_VARIABLE)
        inherited = {name: value for name, value in self._context.environ.items() if name not in dropped}
        # Without a dispatch timeout, the health check of a hung card would sit out the whole --recovery-timeout.
        environ = {"TT_METAL_OPERATION_TIMEOUT_SECONDS": "30", **inherited, **variables}
        ended = capture(
            self._context.loop,
            argv,
            self._settings.recovery_timeout,
            env=environ | {CARDS_VARIABLE: devices.addresses(cards)},
            keep=self._locks.descriptors,
            if_orphaned=self._locks.wrappers.update_flag,
        )
        line = argv[-1] if is_sites else " ".join(argv)
        self._context.keep_output(f"$ {line}\n{ended.output}\n[status {ended.returncode}]\n")
        return ended

    def _result(self, what: str, ended: Captured, shows: Shows) -> CommandResult:
        if shows is Shows.SUCCESS:
            return CommandResult(shows)
        if ended.returncode is None:
            summary = f"{what} did not return within {self._settings.recovery_timeout:g} s"
        elif shows is Shows.NOTHING:
            summary = f"{what} could not be run (status {ended.returncode})"
        else:
            summary = f"{what} failed with status {ended.returncode}" if ended.returncode else f"{what} failed"
        # After an abort, the line that says why is followed by a stack.
        lines = [line.strip() for line in ended.output.splitlines() if line.strip()]
        telling = [line for line in lines if re.search(f"{DEVICE_TROUBLE}|{_RUNTIME_ERROR}|{_IPMI_FAILED}", line)]
        return CommandResult(shows, summary, "".join((telling or lines)[-1:])[:300])


def _is_whole_galaxy(cards: Sequence[Card]) -> bool:
    """A tray reset reaches all 32 chips, so none may be outside these, or outside our container or virtual machine."""
    if len(cards) <= _GALAXY_CHIPS // 2 or not any(card.is_a("galaxy") for card in cards):
        return False
    ours = {card.address for card in cards if card.number is None or not card.problem}
    return all(card.address in ours for card in devices.discover())


def _waits_for_a_lock(ended: Captured) -> bool:
    return "Waiting for lock '" in "".join(ended.output.strip().splitlines()[-1:])


def _last_lines(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-_LAST_LINES:])
