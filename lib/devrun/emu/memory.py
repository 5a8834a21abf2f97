"""Device memory: a first-fit allocator over bytes that are never cleared."""

from __future__ import annotations

import weakref
from dataclasses import dataclass

import torch

from devrun.emu.spec import Spec, round_up

_NEVER_WRITTEN = 0x7F  # reads as 3.4e38 in bf16 and float32, which no check can mistake for a result


@dataclass(frozen=True)
class MemoryView:
    num_banks: int
    total_bytes_per_bank: int
    total_bytes_allocated_per_bank: int
    total_bytes_free_per_bank: int
    largest_contiguous_bytes_free_per_bank: int
    block_table: list[dict[str, str]]


class Memory:
    """As on a card, a buffer has one address and takes the same room in every bank of every chip, even if sharded."""

    def __init__(self, name: str, banks: int, bank_bytes: int, chips: int = 1, alignment: int = 32) -> None:
        self._name, self._banks, self._bank_bytes, self._alignment = name, banks, bank_bytes, alignment
        self._taken: dict[int, int] = {}
        self._bytes = [torch.empty(0, dtype=torch.uint8) for _ in range(chips)]

    def _gaps(self) -> list[tuple[int, int]]:
        """(address, size) of each free stretch, lowest first. Address 0 is never given out."""
        gaps, start = [], self._alignment
        for address, size in [*sorted(self._taken.copy().items()), (self._alignment + self._bank_bytes, 0)]:
            gaps.append((start, address - start))
            start = address + size
        return gaps

    def allocate(self, spec: Spec) -> int:
        pages = spec.nbytes // max(spec.page_bytes, 1)
        size = max(-(-pages // self._banks) * round_up(spec.page_bytes, self._alignment), self._alignment)
        if shard := spec.memory_config.shard_spec:
            size = max(size, round_up(spec.dtype.bytes_for(shard.shape[0] * shard.shape[1]), self._alignment))
        for address, room in self._gaps():
            if room >= size:
                self._grow((address + size) * self._banks)
                self._taken[address] = size
                return address
        raise RuntimeError(
            f"Out of Memory: Not enough space to allocate {spec.nbytes} B {self._name} buffer across "
            f"{self._banks} banks, where each bank needs to store {size} B"
        )

    def free(self, address: int) -> None:
        del self._taken[address]

    def _grow(self, nbytes: int) -> None:
        size = self._bytes[0].numel()
        if nbytes > size:
            more = round_up(max(nbytes - size, size // 2), self._alignment)
            self._bytes = [torch.nn.functional.pad(each, (0, more), value=_NEVER_WRITTEN) for each in self._bytes]

    def raw(self, address: int, nbytes: int) -> list[torch.Tensor]:
        """Each chip's bytes at an address, whoever owns them now. The views hold until the next allocation."""
        start = address * self._banks
        return [each[start : start + nbytes] for each in self._bytes]

    def view(self) -> MemoryView:
        allocated = sum(self._taken.copy().values())
        largest = max(room for _, room in self._gaps())
        blocks = [(*gap, "no") for gap in self._gaps()] + [(*block, "yes") for block in self._taken.copy().items()]
        table = [
            {"address": str(address - self._alignment), "size": str(size), "allocated": taken}
            for address, size, taken in sorted(blocks)
            if size
        ]
        return MemoryView(self._banks, self._bank_bytes, allocated, self._bank_bytes - allocated, largest, table)


class Buffer:
    """An allocation, freed on request or when the last tensor on it is dropped."""

    def __init__(self, memory: Memory, spec: Spec) -> None:
        self.memory = memory
        self.address = memory.allocate(spec)
        self.free = weakref.finalize(self, memory.free, self.address)
        self.holders: weakref.WeakSet[object] = weakref.WeakSet()

    @property
    def allocated(self) -> bool:
        return self.free.alive
