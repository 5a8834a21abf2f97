"""What Wolfpine lacks or gets wrong. Runs on the simulator's own Python, where this is a top-level package.

The behaviour follows Tenstorrent's ISA documentation for Wormhole. None of it has been compared with a card. Whatever
is still not modelled raises NotImplementedError, which devrun reports as a limit of the simulator.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from framework.device import tiles
from framework.network.alignment import NoCAlignmentError
from framework.network.multicast_order import MulticastOrderError
from framework.network.tt_noc import NUI
from framework.pe.rv.breakpoint import RiscvBreakpoint
from framework.pe.tensix import backend
from framework.pe.tensix.backends.matrix import SrcDvalidError
from framework.pe.tensix.semaphore_contract import SemaphoreContractError

from .block_floats import Matrix
from .counters import Miscellaneous
from .division import mend_division
from .dst import Dst
from .fast_cores import FastCore
from .fast_tiles import remember_decodings, shorten_waits_and_clears, skip_idle_units
from .load_macro import MacroVector
from .noc import Core, Initiator, mend_second_noc, refuse_missing_core
from .packer import Packer
from .unpacker import Unpacker

ILLEGAL = (MulticastOrderError, NoCAlignmentError, RiscvBreakpoint, SemaphoreContractError, SrcDvalidError)
"""What Wolfpine raises for a kernel that would go wrong on a card too. Any other error is the simulator's own."""


def mend_wolfpine() -> None:
    """Before a chip is made."""
    # The faster cores and tiles know only these, which are the defaults.
    os.environ.update(TT_SIM_COST_MODEL="0", TT_SIM_FIRMWARE_IDLE="1")
    mend_division()
    remember_decodings()
    shorten_waits_and_clears()
    tiles.BabyRISCV = FastCore
    NUI.RequestInitiator = Initiator
    backend.MatrixUnit, backend.VectorUnit = Matrix, MacroVector
    backend.UnPackerUnit, backend.PackerUnit = Unpacker, Packer
    backend.MiscellaneousUnit = Miscellaneous


def mend_chip(chip: Any, workers: Mapping[Core, Any]) -> None:
    chip.set_directory_miss_hook(refuse_missing_core)
    for core, tile in workers.items():
        mend_second_noc(tile.get_noc_nui(1), core)
        tile.tensix_coprocessor.getBackend().dst = Dst(tile.tile_ctrl)
        skip_idle_units(tile)
        for processor in tile.get_baby_cores():
            processor.unknown_instr_is_error = True  # it would be skipped
