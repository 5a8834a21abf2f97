"""The boards that the emulation can stand for. The supervisor's `--board` names one in a variable."""

from __future__ import annotations

import enum
import os
from typing import NamedTuple

from devrun.emu.strict import NotModelledError
from devrun.wire.events import BOARD_VARIABLE


class Arch(enum.Enum):
    WORMHOLE_B0 = enum.auto()
    BLACKHOLE = enum.auto()


class EmulatedBoard(NamedTuple):
    """The defaults are an n150's."""

    arch: Arch = Arch.WORMHOLE_B0
    mesh: tuple[int, int] = (1, 1)
    """Rows and columns of chips, as they are cabled."""
    grid: tuple[int, int] = (8, 8)
    """Worker cores across and down."""
    rows_for_dispatch: int = 0
    """Of that grid, if dispatch is moved from the Ethernet cores to the workers."""
    dram_banks: int = 12
    dram_bank_bytes: int = 1 << 30
    dram_alignment: int = 32
    l1_bytes: int = 1_393_312
    """What the firmware leaves of a core's L1."""


_BOARDS = {
    "n150": EmulatedBoard(),
    "n300": EmulatedBoard(mesh=(2, 1), rows_for_dispatch=1),
    "t3k": EmulatedBoard(mesh=(2, 4), rows_for_dispatch=1),
    "p150": EmulatedBoard(
        Arch.BLACKHOLE,
        grid=(11, 10),
        dram_banks=8,
        dram_bank_bytes=4_277_141_376,
        dram_alignment=64,
        l1_bytes=1_461_120,
    ),
}


def current_board() -> EmulatedBoard:
    name = os.environ.get(BOARD_VARIABLE) or "n150"
    if name not in _BOARDS:
        raise NotModelledError(f"the board {name!r} of {BOARD_VARIABLE}, only {', '.join(_BOARDS)}")
    return _BOARDS[name]
