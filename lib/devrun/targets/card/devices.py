"""What the driver says about the cards. A card's identity is its PCI address, since its number can change."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.errors import Unavailable, UserError, did_you_mean
from devrun.results.record import CardRecord, CardState
from devrun.wire import machine
from devrun.wire.machine import read_system_file, system_path

VISIBLE_VARIABLE = "TT_VISIBLE_DEVICES"
_ADDRESS = re.compile(r"(?:([0-9a-f]{4,5}):)?([0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")
_BOARD_TYPES = {
    0x14: "n300",
    0x18: "n150",
    0x35: "galaxy-wormhole",
    0x36: "p100",
    0x40: "p150a",
    0x41: "p150b",
    0x42: "p150c",
    0x43: "p100a",
    0x44: "p300b",
    0x45: "p300a",
    0x46: "p300c",
    0x47: "galaxy-blackhole",
}
"""By the code that is both the PCI subsystem id and the third to seventh digit of the serial number."""


class Card(NamedTuple):
    """One PCI device: a board, or one chip of a p300 or a Galaxy."""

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

    @property
    def lists_holders(self) -> bool:
        return system_path(machine.pids_file(self.number)).exists()

    def holders(self) -> list[int]:
        return sorted(machine.pids_with_open(self.number))

    def is_a(self, kind: str) -> bool:
        return (self.board or "").lower().startswith(kind)

    def serial(self) -> str | None:
        """The board's. It is read from the chip, so a hung one gives none, or all ones."""
        serial = _attribute(self.address, self.number, "tt_serial") or ""
        return serial if _board_type(serial[2:7]) else None

    def record(self, state: CardState) -> CardRecord:
        clock = _attribute(self.address, self.number, "tt_aiclk")
        return CardRecord(
            address=self.address,
            number=self.number,
            board=self.board,
            clock_mhz=int(clock) if clock and clock.isdecimal() else None,
            firmware=_attribute(self.address, self.number, "tt_fw_bundle_ver"),
            state=state,
        )


def discover() -> list[Card]:
    """Every card of the host, usable or not, by address. That is also the order in which they are locked."""
    numbers = dict.fromkeys(device.name for device in machine.pci_devices()) | machine.device_numbers()
    return [
        Card(address, number, _board(address, number))
        for address, number in sorted(numbers.items())
        if _ADDRESS.fullmatch(address)
    ]


def refreshed(cards: Sequence[Card]) -> list[Card]:
    """The same cards as they are now: a reset can renumber one, or lose it."""
    found = {card.address: card for card in discover()}
    return [found.get(card.address, card._replace(number=None)) for card in cards]


def are_all_usable_ones(cards: Sequence[Card]) -> bool:
    return {card.address for card in cards} >= {card.address for card in discover() if not card.problem}


def why_no_card() -> str:
    if machine.has_tenstorrent_device():
        return "a Tenstorrent driver or device is present, but no card can be opened; it may have fallen off the bus"
    return "there is no Tenstorrent card on this machine"


def visible(cards: Sequence[Card], environ: Mapping[str, str]) -> list[Card]:
    """The cards that ttnn would open: the usable ones, narrowed by TT_VISIBLE_DEVICES as the runtime reads it."""
    usable = [card for card in cards if not card.problem]
    if not usable:
        raise Unavailable("; ".join([why_no_card(), *(f"{card}: {card.problem}" for card in cards)]))
    if VISIBLE_VARIABLE not in environ:
        return usable
    chosen: set[Card] = set()
    for entry in filter(None, map(str.strip, environ[VISIBLE_VARIABLE].split(","))):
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


def driver_version() -> str:
    return read_system_file("/sys/module/tenstorrent/version")


def names(cards: Sequence[Card]) -> str:
    return ", ".join(map(str, cards))


def addresses(cards: Sequence[Card]) -> str:
    return ",".join(card.address for card in cards)


def _board(address: str, number: int | None) -> str | None:
    # The kernel keeps the PCI ids. The card type is read from the chip, and is lost when it is most needed.
    if board := _board_type(read_system_file(f"/sys/bus/pci/devices/{address}/subsystem_device")):
        return board
    board = _attribute(address, number, "tt_card_type")
    return None if board == "unknown" else board


def _board_type(code: str) -> str | None:
    return _BOARD_TYPES.get(int(code, 16)) if re.fullmatch(r"(?:0x)?[0-9a-fA-F]+", code) else None


def _attribute(address: str, number: int | None, name: str) -> str | None:
    folder = Path("tenstorrent", f"tenstorrent!{number}", name)
    return (
        read_system_file(f"/sys/bus/pci/devices/{address}/{folder}") or read_system_file(f"/sys/class/{folder}") or None
    )
