"""Serves Wolfpine's Wormhole to one ttnn process. Runs on the simulator's own Python.

The arguments are a lock file and the id of that process.
"""

from __future__ import annotations

import dataclasses
import fcntl
import json
import math
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

os.environ["TT_SIM_DEADLOCK"] = "0"  # hangs are for devrun to find, and looking for them slows every cycle
os.environ["OMP_NUM_THREADS"] = "1"  # the arrays are one tile each
# -I keeps these off the path. The folder that holds devrun may hold another Python's packages too, so it does not stay.
sys.path += [str(Path(__file__).parent), str(Path(__file__).parents[3])]
from devrun.wire import simulator

sys.path.pop()

import flatbuffers  # type: ignore[import-not-found]
import mends  # type: ignore[import-not-found]
import numpy as np
import pynng
import snapshot  # type: ignore[import-not-found]
from framework.bridge import DramCore, EthCore, Fabric, TensixCore, protocol
from framework.sim.wormhole.coords import DRAM_COORD_MAP, ETH_COORD_MAP
from framework.sim.wormhole.wh_device import make_device
from snapshot.layout import DONE, GO, GO_MESSAGE, PROGRAM, SIGNAL  # type: ignore[import-not-found]

WORKERS = ((1, 1), (2, 1), (1, 2), (2, 2))  # the physical cores of grid.yaml
CYCLES_PER_STEP = 500
LONGEST_POLL_S = 0.25
"""The runtime sleeps for 0.1 s whenever it finds a worker busy, so the answer waits for the worker, up to this long."""
ETHERNET_FIRMWARE_ADDRESS, ETHERNET_FIRMWARE_VERSION = 0x210, 0x069000
CORE_INFO = 0x7A8  # in a worker's L1
SPARE_TRANSLATED_CORES = CORE_INFO + 32 + 3 * (35 + 16)
"""In the watcher's list of translated cores, after the Ethernet ones. An entry is x, y and the kind, 0 for a worker."""


def read_reply(data: bytes) -> bytes:
    """What Wolfpine's `build_msg` makes, without its loop over the words."""
    builder = flatbuffers.Builder(len(data) + 64)
    words = builder.CreateNumpyVector(np.frombuffer(data + bytes(-len(data) % 4), "<u4"))
    protocol.DRR.DeviceRequestResponseStart(builder)
    protocol.DRR.DeviceRequestResponseAddCommand(builder, protocol.CMD_READ)
    protocol.DRR.DeviceRequestResponseAddData(builder, words)
    builder.Finish(protocol.DRR.DeviceRequestResponseEnd(builder))
    return bytes(builder.Output())


class CycleCounter:
    """Adds up the programs' lengths, each from the host's GO to the slowest worker's DONE, in a file for the host."""

    def __init__(self, file: Path) -> None:
        self._file, self._total, self._started = file, 0, 0
        self._running: list[Any] = []
        file.write_text("0")

    def start(self, l1: Any, cycle: int) -> None:
        if not self._running:
            self._started = cycle
        self._running.append(l1)

    def after(self, cycle: int) -> None:
        while self._running and self._running[-1][SIGNAL] == DONE:
            self._running.pop()
            if not self._running:
                self._total += cycle + 1 - self._started
                self._file.write_text(str(self._total))


class Chip:
    """Simulated time passes only while the host asks whether a worker is done.

    So transfers and watcher dumps cost no cycles, and the machine's load cannot change a count.
    """

    def __init__(self, cycles: CycleCounter) -> None:
        device = make_device(cycles_per_poll=0)
        self._cycles, self._clock = cycles, device.tt_device.clocks[0]
        self._clock.on_tick = cycles.after
        self._fabric = Fabric()
        self._workers = {}
        for core, tile in DRAM_COORD_MAP.items():
            self._fabric.register(core, DramCore(device, tile))
        for core, tile in ETH_COORD_MAP.items():
            self._fabric.register(core, EthCore(device, tile))
            # The runtime refuses a chip whose Ethernet cores report no firmware.
            self._fabric.write(core, ETHERNET_FIRMWARE_ADDRESS, ETHERNET_FIRMWARE_VERSION.to_bytes(4, "little"))
        for core in WORKERS:
            tile = device.ensure_tensix_tile(core)
            self._fabric.register(core, TensixCore(device, tile))
            self._workers[core] = device.tt_device.tile_directory[tile]
        mends.mend_chip(device.tt_device, self._workers)
        self.history = snapshot.History({(x - 1, y - 1): tile for (x, y), tile in self._workers.items()})
        self.busy = threading.Lock()

    def answer(self, request: Any) -> bytes | None:
        match request.cmd:
            case protocol.CMD_READ:
                if request.address == GO_MESSAGE and request.core in WORKERS:
                    self._run_until_done(self._workers[request.core].L1_mem.memory)
                return read_reply(self._fabric.read(request.core, request.address, request.size))
            case protocol.CMD_WRITE:
                self._fabric.write(request.core, request.address, request.data)
                if request.core in WORKERS:
                    self._after_write(request.core, request.address)
            case protocol.CMD_RESET_ASSERT:
                self._fabric.assert_reset(request.core)
            case protocol.CMD_RESET_DEASSERT:
                self._fabric.deassert_reset(request.core)
        return None

    def _after_write(self, core: tuple[int, int], address: int) -> None:
        l1 = self._workers[core].L1_mem.memory
        if address == GO_MESSAGE and l1[SIGNAL] == GO:
            self._cycles.start(l1, self._clock.clock_tick_num)
            self.history.note_launch(self._workers[core])
        elif address == CORE_INFO:
            # Or the watcher takes the workers' coordinates for physical ones, and refuses every multicast on NoC 1.
            self._fabric.write(core, SPARE_TRANSLATED_CORES, b"".join(bytes([x, y, 0]) for x, y in WORKERS))

    def _run_until_done(self, l1: Any) -> None:
        """However many polls a program takes, it gets the same steps: its own, and one for the firmware to settle."""
        deadline = time.monotonic() + LONGEST_POLL_S
        while l1[SIGNAL] != DONE:
            self._clock.run(CYCLES_PER_STEP)
            if all(worker.L1_mem.memory[SIGNAL] == DONE for worker in self._workers.values()):
                self._clock.run(CYCLES_PER_STEP)
            elif l1[SIGNAL] != DONE and (self._clock.quiescent_until == math.inf or time.monotonic() > deadline):
                return
        # Fast dispatch gives zeros to a core whose arguments were not set, and ttnn's reshape relies on that.
        # Slow dispatch would leave it the last program's.
        l1[PROGRAM] = 0


def leave_with(host: int, socket_file: Path) -> None:
    """The driver never tells its simulator to stop."""
    while Path(f"/proc/{host}/exe").exists():
        time.sleep(0.1)
    socket_file.unlink(missing_ok=True)
    os._exit(0)


def give_snapshots(chip: Chip, request: Path, answer: Path) -> None:
    """On a thread, since the host may have stopped asking. It examines a fork, so the chip is left as it is."""
    while True:
        time.sleep(0.1)
        if not request.exists():
            continue
        with chip.busy:
            child = os.fork()
        if not child:
            try:
                cores = list(map(dataclasses.asdict, snapshot.take(chip.history)))
                answer.write_text(json.dumps({"schema": simulator.SNAPSHOT_SCHEMA, "cores": cores}))
            except Exception:
                answer.write_text(traceback.format_exc())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        request.unlink()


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
            mends.mend_wolfpine()
            chip = Chip(CycleCounter(simulator.cycles_file(lock_file.parent, host)))
            files = simulator.snapshot_request(lock_file.parent, host), simulator.snapshot_file(lock_file.parent, host)
            threading.Thread(target=give_snapshots, args=(chip, *files), daemon=True).start()
            socket.send(protocol.build_msg(protocol.CMD_EXIT))  # the greeting that the driver expects
            request = socket.recv()
            socket_file.unlink()  # it is in /tmp, and a killed run would leave it there
            while True:
                with chip.busy:
                    reply = chip.answer(protocol.parse(request))
                if reply:
                    socket.send(reply)
                request = socket.recv()


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]), int(sys.argv[2]))
    except Exception as error:
        traceback.print_exc()
        # The last line is the reason. Wolfpine's errors go on to advise variables that would only hide them.
        print(f"{type(error).__name__}: {error}".splitlines()[0].partition(" Set TT_SIM_")[0], file=sys.stderr)
        sys.exit(simulator.ILLEGAL_STATUS if isinstance(error, mends.ILLEGAL) else 1)
