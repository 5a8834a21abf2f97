"""What the driver says about the cards. A card's identity is its PCI address, since its number can change."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.errors import Unavailable, UserError, did_you_mean
from devrun.results.record import CardRecord, CardState
from devrun.wire.machine import has_tenstorrent_device, pci_devices, system_path

_ADDRESS = re.compile(r"(?:([0-9a-f]{4,5}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")
_BOARDS_WITH_LINKS = ("n300", "p300", "galaxy")


class Card(NamedTuple):
    address: str
    """In lower case, with its domain, as read from sysfs."""
    number: int | None
    """N of /dev/tenstorrent/N, or None if the driver has not taken the device."""
    board: str | None

    def __str__(self) -> str:
        return f"card {self.address}" if self.number is None else f"card {self.number} ({self.address})"

    @property
    def problem(self) -> str | None:
        """Why it cannot be opened from here."""
        if self.number is None:
            return "the driver does not list it"
        node = system_path(f"/dev/tenstorrent/{self.number}")
        if not node.exists():
            return f"/dev/tenstorrent/{self.number} is missing"
        return None if os.access(node, os.R_OK | os.W_OK) else f"no permission to open /dev/tenstorrent/{self.number}"

    def holders(self) -> list[int]:
        """Who has it open. 0 stands for processes in other PID namespaces."""
        return sorted(
            {int(word) for word in _read(f"/proc/driver/tenstorrent/{self.number}/pids").split() if word.isdecimal()}
        )

    def record(self, state: CardState) -> CardRecord:
        clock = _attribute(self.address, self.number, "tt_aiclk")
        return CardRecord(
            address=self.address,
            number=self.number,
            board=self.board,
            clock_mhz=int(clock) if clock and clock.isdecimal() else None,
            firmware=_attribute(self.address, self.number, "tt_fw_bundle_ver"),
            state=state.value,
        )


def discover() -> list[Card]:
    """Every card of the host, usable or not, by address. That is also the order in which they are locked."""
    numbers: dict[str, int | None] = {device.name: None for device in pci_devices()}
    for entry in system_path("/sys/bus/pci/devices").glob("*/tenstorrent/tenstorrent!*"):
        number = entry.name.partition("!")[2]
        if number.isdecimal():
            numbers[entry.parent.parent.name] = int(number)
    return [
        Card(address, number, _attribute(address, number, "tt_card_type"))
        for address, number in sorted(numbers.items())
        if _ADDRESS.fullmatch(address)
    ]


def refreshed(cards: Sequence[Card]) -> list[Card]:
    """The same cards as they are now: a reset can renumber one, or lose it."""
    found = {card.address: card for card in discover()}
    return [found.get(card.address, card._replace(number=None)) for card in cards]


def why_no_card() -> str:
    if has_tenstorrent_device():
        return "a Tenstorrent driver or device is present, but no card can be opened; it may have fallen off the bus"
    return "there is no Tenstorrent card on this machine"


def visible(cards: Sequence[Card], environ: Mapping[str, str]) -> list[Card]:
    """The cards that ttnn would open: the usable ones, narrowed by TT_VISIBLE_DEVICES as the runtime reads it."""
    usable = [card for card in cards if not card.problem]
    if not usable:
        raise Unavailable("; ".join([why_no_card(), *(f"{card}: {card.problem}" for card in cards)]))
    if "TT_VISIBLE_DEVICES" not in environ:
        return usable
    chosen: set[Card] = set()
    for entry in filter(None, map(str.strip, environ["TT_VISIBLE_DEVICES"].split(","))):
        # An integer counts the cards in address order. It is not a /dev number.
        matches = usable[int(entry) :][:1] if entry.isdecimal() else [card for card in usable if entry in card.address]
        if not matches:
            raise Unavailable(f"TT_VISIBLE_DEVICES: '{entry}' matches none of {names(usable)}")
        chosen.update(matches)
    if not chosen:
        raise Unavailable("TT_VISIBLE_DEVICES is empty, which hides every card")
    return sorted(chosen)


def means_any(text: str | None) -> bool:
    return (text or "").strip().lower() == "any"


def pick(text: str, cards: Sequence[Card], option: str = "--device") -> list[Card]:
    """The cards of a list such as `0,2` or `0000:0A:00.0`."""
    chosen: set[Card] = set()
    for word in re.split(r"[,\s]+", text.lower().strip(", ")):
        word = word.removeprefix("/dev/tenstorrent/")
        if word.isdecimal():
            matches = [card for card in cards if card.number == int(word)]
        elif address := _ADDRESS.fullmatch(word):
            matches = [card for card in cards if card.address == f"{address[1] or '0000'}:{address[2]}"]
        else:
            known = ["any", *(card.address for card in cards)]
            raise UserError(f"{option}: '{word}' is neither a number nor a PCI address; {did_you_mean(word, known)}")
        if not matches:
            raise Unavailable(f"{option}: there is no card {word}; this host has {names(cards) or 'none'}")
        chosen.update(matches)
    return sorted(chosen)


def cabled_with(wanted: Sequence[Card], cards: Sequence[Card], setting: str) -> list[Card]:
    """`wanted`, and every card that has to be reset together with one of them."""
    setting = setting.strip().lower()
    if setting == "auto":
        groups = [[card for card in cards if board in (card.board or "").lower()] for board in _BOARDS_WITH_LINKS]
    elif setting in ("all", "true"):
        groups = [list(cards)]
    elif setting in ("none", "false"):
        groups = []
    else:
        groups = [pick(group, cards, "--cabled") for group in setting.split(";")]
    addresses = {card.address for card in wanted}
    for _ in groups:  # groups that share a card are one group
        for group in groups:
            if any(card.address in addresses for card in group):
                addresses.update(card.address for card in group)
    return sorted({card.address: card for card in [*wanted, *cards] if card.address in addresses}.values())


def driver_version() -> str:
    return _read("/sys/module/tenstorrent/version")


def names(cards: Sequence[Card]) -> str:
    return ", ".join(map(str, cards))


def addresses(cards: Sequence[Card]) -> str:
    return ",".join(card.address for card in cards)


def _attribute(address: str, number: int | None, name: str) -> str | None:
    folder = Path("tenstorrent", f"tenstorrent!{number}", name)
    return _read(f"/sys/bus/pci/devices/{address}/{folder}") or _read(f"/sys/class/{folder}") or None


def _read(path: str) -> str:
    # Any attribute may be absent, and those of a hung card fail to read.
    with contextlib.suppress(OSError):
        return system_path(path).read_text(errors="replace").strip()
    return ""
