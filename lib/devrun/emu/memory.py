"""Device memory: a first-fit allocator over bytes that are never cleared."""

from __future__ import annotations

import weakref
from dataclasses import dataclass

import torch

from devrun.emu.spec import Spec, round_up

_ALIGNMENT = 32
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
    """Interleaved banks. As on a card, a buffer has one address and takes the same room in every bank."""

    def __init__(self, name: str, banks: int, bank_bytes: int) -> None:
        self._name, self._banks, self._bank_bytes = name, banks, bank_bytes
        self._taken: dict[int, int] = {}
        self._bytes = torch.empty(0, dtype=torch.uint8)

    def _gaps(self) -> list[tuple[int, int]]:
        """(address, size) of each free stretch, lowest first. Address 0 is never given out."""
        gaps, start = [], _ALIGNMENT
        for address, size in [*sorted(self._taken.copy().items()), (_ALIGNMENT + self._bank_bytes, 0)]:
            gaps.append((start, address - start))
            start = address + size
        return gaps

    def allocate(self, spec: Spec) -> int:
        pages = spec.nbytes // max(spec.page_bytes, 1)
        size = max(-(-pages // self._banks) * round_up(spec.page_bytes, _ALIGNMENT), _ALIGNMENT)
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
        missing = nbytes - self._bytes.numel()
        if missing > 0:
            more = round_up(max(missing, self._bytes.numel() // 2), _ALIGNMENT)
            self._bytes = torch.nn.functional.pad(self._bytes, (0, more), value=_NEVER_WRITTEN)

    def raw(self, address: int, nbytes: int) -> torch.Tensor:
        """The bytes at an address, whoever owns them now. The view holds until the next allocation."""
        start = address * self._banks
        return self._bytes[start : start + nbytes]

    def view(self) -> MemoryView:
        allocated = sum(self._taken.copy().values())
        largest = max(room for _, room in self._gaps())
        blocks = [(*gap, "no") for gap in self._gaps()] + [(*block, "yes") for block in self._taken.copy().items()]
        table = [
            {"address": str(address - _ALIGNMENT), "size": str(size), "allocated": taken}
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
