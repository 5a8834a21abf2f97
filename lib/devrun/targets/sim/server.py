"""Serves Wolfpine's Wormhole to one ttnn process. Runs on the simulator's own Python.

The arguments are a lock file and the id of that process.
"""

from __future__ import annotations

import fcntl
import math
import os
import runpy
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

os.environ["TT_SIM_DEADLOCK"] = "0"  # hangs are for devrun to find, and looking for them slows every cycle
os.environ["OMP_NUM_THREADS"] = "1"  # the arrays are one tile each

import flatbuffers  # type: ignore[import-not-found]
import numpy as np
import pynng
from framework.bridge import DramCore, EthCore, Fabric, TensixCore, protocol
from framework.pe.rv.isa.m_isa import RV_M_ISA
from framework.sim.wormhole.coords import DRAM_COORD_MAP, ETH_COORD_MAP
from framework.sim.wormhole.wh_device import make_device

WORKERS = ((1, 1), (2, 1), (1, 2), (2, 2))  # the physical cores of grid.yaml
CYCLES_PER_POLL = 500
POLL_BYTES = 4
ETHERNET_FIRMWARE_ADDRESS, ETHERNET_FIRMWARE_VERSION = 0x210, 0x069000
DIV, DIVU, REM, REMU = 4, 5, 6, 7


def mend_division() -> None:
    """Wolfpine raises on the two divisions that RISC-V defines specially, and gives a remainder Python's sign."""
    others = RV_M_ISA.run

    def run(registers: Any, memory: Any, snoop: bool, instruction: int | None = None) -> bool:
        word = RV_M_ISA.fetch(registers, memory) if instruction is None else instruction
        if word & 0xFE00407F != 0x02004033:
            return others(registers, memory, snoop, word)
        kind = word >> 12 & 7
        sources = registers[word >> 15 & 31], registers[word >> 20 & 31]
        dividend, divisor = (source.read_int() if kind in (DIV, REM) else source.read_uint() for source in sources)
        quotient = int(dividend / divisor) if divisor else -1
        result = quotient if kind in (DIV, DIVU) else dividend - quotient * divisor
        registers[word >> 7 & 31].write((result & 0xFFFFFFFF).to_bytes(4, "little"))
        return True

    RV_M_ISA.run = staticmethod(run)


def mend_second_noc(interface: Any, core: tuple[int, int]) -> None:
    """Kernels name workers alike on both NoCs, as a card's translated coordinates let them. Wolfpine mirrors NoC 1."""
    interface.set_translated_coord(core)  # or a kernel that joins its own x with another core's y writes nowhere
    interface.broadcast_corners_descend = True  # a multicast there is written with its high corner first


def read_reply(data: bytes) -> bytes:
    """What Wolfpine's `build_msg` makes, without its loop over the words."""
    builder = flatbuffers.Builder(len(data) + 64)
    words = builder.CreateNumpyVector(np.frombuffer(data + bytes(-len(data) % 4), "<u4"))
    protocol.DRR.DeviceRequestResponseStart(builder)
    protocol.DRR.DeviceRequestResponseAddCommand(builder, protocol.CMD_READ)
    protocol.DRR.DeviceRequestResponseAddData(builder, words)
    builder.Finish(protocol.DRR.DeviceRequestResponseEnd(builder))
    return bytes(builder.Output())


class Chip:
    """Simulated time passes only while the host polls a worker, so transfers and watcher dumps cost no cycles."""

    def __init__(self) -> None:
        device = make_device(cycles_per_poll=0)
        self._clock = device.tt_device.clocks[0]
        self._run = device.tt_device.run
        self._polls_in_a_row = 0
        self._fabric = Fabric()
        for core, tile in DRAM_COORD_MAP.items():
            self._fabric.register(core, DramCore(device, tile))
        for core, tile in ETH_COORD_MAP.items():
            self._fabric.register(core, EthCore(device, tile))
            # The runtime refuses a chip whose Ethernet cores report no firmware.
            self._fabric.write(core, ETHERNET_FIRMWARE_ADDRESS, ETHERNET_FIRMWARE_VERSION.to_bytes(4, "little"))
        for core in WORKERS:
            tile = device.ensure_tensix_tile(core)
            self._fabric.register(core, TensixCore(device, tile))
            mend_second_noc(device.tt_device.tile_directory[tile].get_noc_nui(1), core)

    def answer(self, request: Any) -> bytes | None:
        match request.cmd:
            case protocol.CMD_READ:
                data = self._fabric.read(request.core, request.address, request.size)
                is_poll = request.size == POLL_BYTES and request.core in WORKERS
                self._polls_in_a_row = self._polls_in_a_row + 1 if is_poll else 0
                if is_poll:
                    self._advance()
                return read_reply(data)
            case protocol.CMD_WRITE:
                self._fabric.write(request.core, request.address, request.data)
            case protocol.CMD_RESET_ASSERT:
                self._fabric.assert_reset(request.core)
            case protocol.CMD_RESET_DEASSERT:
                self._fabric.deassert_reset(request.core)
        return None

    def _advance(self) -> None:
        if self._clock.quiescent_until == math.inf and self._polls_in_a_row > 2 * len(WORKERS):
            time.sleep(0.002)  # every core waits, so polling at full speed would only burn the machine
        self._run(CYCLES_PER_POLL)


def leave_with(host: int, socket_file: Path) -> None:
    """The driver never tells its simulator to stop."""
    while Path(f"/proc/{host}/exe").exists():
        time.sleep(0.1)
    socket_file.unlink(missing_ok=True)
    os._exit(0)


def lineage(pid: int) -> Iterator[int]:
    while pid:
        yield pid
        pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])


def take_turn(lock: IO[str], host: int) -> None:
    """The processes of one run share a kernel cache and a watcher log, so they take turns, as on a card.

    A turn lasts until its process exits, since the driver does not say when it closes the device. So a process must
    not wait for its ancestor, which may well be waiting for it.
    """
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.seek(0)
        if lock.read() in map(str, lineage(host)):
            return
        fcntl.flock(lock, fcntl.LOCK_EX)
    lock.truncate(0)
    print(host, end="", file=lock, flush=True)


def main(lock_file: Path, host: int) -> None:
    address = os.environ["NNG_SOCKET_ADDR"]
    socket_file = Path(address.removeprefix("ipc://"))
    threading.Thread(target=leave_with, args=(host, socket_file), daemon=True).start()
    with lock_file.open("a+") as lock:
        take_turn(lock, host)
        # Wolfpine's own server dials, and so does this release of the driver.
        with pynng.Pair1(recv_max_size=0, listen=address) as socket:
            mend_division()
            runpy.run_path(str(Path(__file__).with_name("bfloat8.py")))["add_bfloat8"]()  # -I keeps it off the path
            chip = Chip()
            socket.send(protocol.build_msg(protocol.CMD_EXIT))  # the greeting that the driver expects
            request = socket.recv()
            socket_file.unlink()  # it is in /tmp, and a killed run would leave it there
            while True:
                if reply := chip.answer(protocol.parse(request)):
                    socket.send(reply)
                request = socket.recv()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
