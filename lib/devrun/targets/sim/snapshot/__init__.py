"""Looks at the cores of a program that has hung. Runs on the simulator's own Python, as a top-level package."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import TYPE_CHECKING

from devrun.wire.cores import Buffer, CoreState, Need, ProcessorState, Semaphore, Supply, Wait

from . import layout
from .history import Core, History, Worker
from .polling import Loop

if TYPE_CHECKING:
    from .binaries import Binary

_MOST_TILES = 1 << 14
_INTERFACE_BYTES, _OWN_COUNT = 32, {Need.TILES: 24, Need.ROOM: 26}
"""In a compute processor's `cb_interface`: how many tiles it has popped, and pushed."""


def take(history: History) -> list[CoreState]:
    """It leaves the processors changed, so call it in a copy of the simulator."""
    return [_core(history, core) for core, worker in history.workers.items() if worker.launched]


def _core(history: History, core: Core) -> CoreState:
    worker = history.workers[core]
    launch = layout.read_launch(worker.launched)
    buffers = {index: _buffer(worker, index, pages) for index, pages in launch.pages.items()}
    processors = tuple(_processor(history, worker, risc, start, buffers) for risc, start in launch.code.items())
    polled = {each.wait.index for each in processors if each.wait and each.wait.need is Need.SEMAPHORE}
    ids = {launch.semaphores + layout.SEMAPHORE_BYTES * number: number for number in range(layout.MOST_SEMAPHORES)}
    semaphores = tuple(
        Semaphore(address, layout.word(worker.tile.L1_mem.memory[address : address + 4].tobytes()), ids.get(address))
        for address in sorted(filter(None, polled))
    )
    return CoreState(0, *core, processors, tuple(buffers.values()), semaphores)


def _buffer(worker: Worker, index: int, pages: int) -> Buffer:
    stream = (layout.FIRST_STREAM + index) * layout.STREAM_BYTES
    counters = (worker.tile.noc_overlay.read(stream + register, 4) for register in (layout.PUSHED, layout.POPPED))
    return Buffer(index, pages, *(layout.word(counter) % (1 << 16) for counter in counters))


def _processor(history: History, worker: Worker, risc: str, start: int, buffers: dict[int, Buffer]) -> ProcessorState:
    from .binaries import find

    binary = find(risc, worker.launched[start:])
    start = layout.NCRISC_CODE if risc == "ncrisc" else start
    supplies = [
        Supply(
            need,
            index,
            binary.stack(moment, start) if binary else (),
            worker.times[user, need, index, to],
            to,
            unread=to is not None and index in history.workers[to].unread,
        )
        for (user, need, index, to), moment in worker.supplies.items()
        if user == risc
    ]
    kernel, now = binary.source if binary else None, worker.moment(risc)
    if risc == "brisc":
        finished = now.pc < layout.PROGRAM.start
    else:
        finished = worker.tile.L1_mem.memory[layout.RUN_STATES + layout.RISCS.index(risc) - 1] != layout.GO
    if finished or worker.tile.L1_mem.memory[layout.SIGNAL] != layout.GO:
        return ProcessorState(risc, kernel, finished=True, supplies=tuple(supplies))
    wait = _wait(Loop(getattr(worker.tile, risc)), buffers)
    if wait and binary and risc.startswith("trisc") and _is_ahead(wait, buffers, binary, now.local_memory):
        wait = None
    return ProcessorState(risc, kernel, False, binary.stack(now, start) if binary else (), wait, tuple(supplies))


def _wait(loop: Loop, buffers: dict[int, Buffer]) -> Wait | None:
    if loop.polled is None:
        return None
    if loop.polled < layout.LOCAL_MEMORY:
        value = next(_ending_values(loop), None)
        return Wait(Need.SEMAPHORE, loop.polled, value, value is not None and loop.ends_at((value + 1) % (1 << 32)))
    if not (counter := layout.counter_at(loop.polled - layout.STREAMS)):
        return None
    index, register = counter
    need = Need.TILES if register == layout.PUSHED else Need.ROOM
    if not (buffer := buffers.get(index)):
        return Wait(need, index)
    count = buffer.pushed if need is Need.TILES else buffer.popped
    lacking = bisect_left(range(_MOST_TILES), True, key=lambda more: loop.ends_at((count + more) % (1 << 16)))
    return Wait(need, index, buffer.has(need) + lacking if lacking < _MOST_TILES else None)


def _ending_values(loop: Loop) -> Iterator[int]:
    """What a loop compares with is in one of its registers, give or take one."""
    nearby = {(value + step) % (1 << 32) for value in loop.held_values() for step in (-1, 0, 1)}
    return filter(loop.ends_at, sorted(nearby))


def _is_ahead(wait: Wait, buffers: dict[int, Buffer], binary: Binary, local_memory: bytes) -> bool:
    """A compute processor only queues its pushes and pops. While one is queued, it is the queue that is stuck."""
    if wait.need is Need.SEMAPHORE or wait.index is None or not (buffer := buffers.get(wait.index)):
        return False
    interface = binary.symbol("cb_interface") - layout.LOCAL_MEMORY + _INTERFACE_BYTES * wait.index
    own_count = layout.word(local_memory, interface + _OWN_COUNT[wait.need]) % (1 << 16)
    return own_count != (buffer.popped if wait.need is Need.TILES else buffer.pushed)
