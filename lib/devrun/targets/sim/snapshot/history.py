"""Which processor has used which buffer and semaphore in the running program. No register remembers that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from framework.network.tt_noc import NUI

from devrun.wire.cores import Need

from . import layout

Core = tuple[int, int]
_Action = NUI.NoCDataRequest.DataRequestAction


class Moment(NamedTuple):
    """Enough of a processor to unwind its stack later."""

    pc: int
    registers: list[int]
    local_memory: bytes


class Worker:
    def __init__(self, tile: Any) -> None:
        self.tile = tile
        self.launched = b""
        """The start of L1 as the host left it. Empty if the core is not in the program."""
        self.supplies: dict[tuple[str, Need, int, Core | None], Moment] = {}
        """By processor, need, buffer or address, and the core that was signalled."""
        self.times: Counter[tuple[str, Need, int, Core | None]] = Counter()
        self.unread: set[int] = set()
        """Signalled addresses from which no processor of this core has loaded since."""
        self._touched: set[tuple[str, int]] = set()
        self._sender = "brisc"
        for risc in layout.RISCS:
            getattr(tile, risc).unread = self.unread
            self._tap(risc, layout.STREAMS, self._note_counter)
        for risc in layout.RISCS[:2]:
            for address in layout.NOC_INTERFACES:
                self._tap(risc, address, self._note_sender)

    def forget(self) -> None:
        self.launched = b""
        for record in (self.supplies, self.times, self.unread, self._touched):
            record.clear()

    def moment(self, risc: str) -> Moment:
        processor = getattr(self.tile, risc)
        registers = [processor.register_file[number].read_uint() for number in range(32)]
        local_memory = getattr(self.tile, f"local_mem_{risc}").memory.tobytes()
        return Moment(processor.pc_register.read_uint(), registers, local_memory)

    def note_signal(self, address: int, core: Core, target: Worker) -> None:
        self._note((self._sender, Need.SEMAPHORE, address, core))
        target.unread.add(address)

    def _tap(self, risc: str, address: int, hear: Callable[[str, int, bool], None]) -> None:
        memory_map = getattr(self.tile, risc).visible_memory.memory_map
        addresses, registers = memory_map.locate(address)
        memory_map[addresses] = _Tap(registers, partial(hear, risc))

    def _note_sender(self, risc: str, _offset: int, _is_write: bool) -> None:
        self._sender = risc

    def _note_counter(self, risc: str, offset: int, is_write: bool) -> None:
        if not (counter := layout.counter_at(offset)):
            return
        (index, register), is_compute = counter, risc.startswith("trisc")
        # A compute kernel only polls the other side's counter; TRISC0's firmware clears them all. A data-movement
        # kernel begins each call with its own counter, and is the only one to write it.
        is_first = (risc, index) not in self._touched
        if (is_first and not is_write) if is_compute else (is_first or is_write):
            self._touched.add((risc, index))
            self._note((risc, Need.TILES if (register == layout.PUSHED) != is_compute else Need.ROOM, index, None))

    def _note(self, key: tuple[str, Need, int, Core | None]) -> None:
        self.times[key] += 1
        if self.times[key] <= 2:  # the first push or pop comes second, after the wait for it
            self.supplies[key] = self.moment(key[0])


class History:
    def __init__(self, tiles: Mapping[Core, Any]) -> None:
        """The tiles are by logical core."""
        self.workers = {core: Worker(tile) for core, tile in tiles.items()}
        self._cores = {id(tile.get_noc_nui(noc)): core for core, tile in tiles.items() for noc in (0, 1)}
        for worker in self.workers.values():
            for interface in map(worker.tile.get_noc_nui, (0, 1)):
                interface.send_to = partial(self._send, worker, interface.send_to)

    def note_launch(self, tile: Any) -> None:
        others = [worker for worker in self.workers.values() if worker.tile is not tile]
        if all(worker.tile.L1_mem.memory[layout.SIGNAL] != layout.GO for worker in others):
            for worker in self.workers.values():
                worker.forget()
        (worker,) = (worker for worker in self.workers.values() if worker.tile is tile)
        worker.launched = tile.L1_mem.memory[: layout.PROGRAM.stop].tobytes()

    def _send(self, sender: Worker, send: Callable[..., None], to: Any, packet: Any, *more: Any, **named: Any) -> None:
        is_signal = packet.action in (_Action.WRITE, _Action.ATOMIC) and packet.data_length_bytes == 4
        if is_signal and (core := self._cores.get(id(to))):
            sender.note_signal(packet.tgt_address, core, self.workers[core])
        send(to, packet, *more, **named)


class _Tap:
    """One processor's way to a block of registers."""

    def __init__(self, registers: Any, hear: Callable[[int, bool], None]) -> None:
        self._registers, self._hear = registers, hear

    def read(self, offset: int, size: int) -> Any:
        self._hear(offset, False)
        return self._registers.read(offset, size)

    def write(self, offset: int, value: bytes, size: int | None = None) -> Any:
        self._hear(offset, True)
        return self._registers.write(offset, value, size)
