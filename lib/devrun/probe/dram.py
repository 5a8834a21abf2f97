"""Where buffers lie in DRAM, and how to get a tensor at a chosen address, which ttnn has no call for.

An interleaved buffer has one address, and the same room in every bank. Its pages are dealt out to the banks in turn,
so it is made of stripes of one page in each bank. The last stripe usually has pages to spare.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from devrun.probe import tensors

import ttnn

_WORD = 4
_MOST_TO_FILL = 1 / 8
"""Of the free memory. To take more than that away could make a healthy op run out."""


class Block(NamedTuple):
    address: int
    size: int
    """In each bank."""

    @property
    def end(self) -> int:
        return self.address + self.size

    def overlaps(self, other: Block) -> bool:
        return self.address < other.end and other.address < self.end


class Allocation(NamedTuple):
    block: Block
    pages: int
    page_bytes: int
    """With the padding that aligns the next page."""


class Dram:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.banks: int = self._view().num_banks
        # The allocator's table counts from the end of a reserved region, and rounds sizes up to its alignment.
        before = self._blocks("yes")
        word = self.stripe(_WORD)
        (block,) = set(self._blocks("yes")) - set(before)
        self._offset, self._alignment = word.buffer_address() - block.address, block.size

    def stripe(self, page_bytes: int) -> Any:
        """A tensor with one row in each bank, which holds whatever that memory held."""
        shape = [self.banks, page_bytes // _WORD]
        return ttnn.empty(shape, ttnn.int32, ttnn.ROW_MAJOR_LAYOUT, self._handle, ttnn.DRAM_MEMORY_CONFIG)

    def stripe_at(self, wanted: Block) -> Any | None:
        """None if that memory is taken."""
        free = next((b for b in self._free() if b.address <= wanted.address and wanted.end <= b.end), None)
        if free is None:
            return None
        fillers = self.fill_holes()
        fillers.pop(free.address, None)
        if wanted.address > free.address:
            fillers[free.address] = self.stripe(wanted.address - free.address)
        stripe = self.stripe(wanted.size)
        return stripe if stripe.buffer_address() == wanted.address else None

    def fill_holes(self) -> dict[int, Any]:
        """While these tensors live, new buffers lie one after another. They are keyed by address."""
        *holes, largest = sorted(self._free(), key=lambda block: block.size)
        if sum(hole.size for hole in holes) > _MOST_TO_FILL * largest.size:
            return {}
        return {filler.buffer_address(): filler for filler in (self.stripe(hole.size) for hole in sorted(holes))}

    def allocation_of(self, tensor: Any) -> Allocation | None:
        """None unless the tensor is interleaved in DRAM."""
        if tensor.is_sharded() or tensor.memory_config().buffer_type != ttnn.BufferType.DRAM:
            return None
        padded = tuple(tensor.padded_shape)
        if not math.prod(padded):
            return None
        pages = math.prod(padded) // math.prod(tensors.tile_shape(tensor) or padded[-1:])
        sizes = {self._offset + block.address: block.size for block in self._blocks("yes")}
        size = sizes.get(tensor.buffer_address(), 0)
        page_bytes, rest = divmod(size, math.ceil(pages / self.banks))
        if not page_bytes or rest or page_bytes % self._alignment:  # a view of a buffer with other pages
            return None
        return Allocation(Block(tensor.buffer_address(), size), pages, page_bytes)

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Allocation]]:
        """Afterwards the list has every buffer that was allocated meanwhile, also within ttnn's operations."""
        graph = getattr(ttnn, "_ttnn", ttnn).graph  # the public wrapper logs a warning each time
        allocations: list[Allocation] = []
        graph.begin_graph_capture(graph.RunMode.NORMAL)
        try:
            yield allocations
        finally:
            nodes = graph.end_graph_capture()
        buffers = [node["params"] for node in nodes if node["node_type"] == "buffer_allocate"]
        allocations += [self._allocation(each) for each in buffers if each["type"] == "DRAM" and int(each["size"])]

    def _allocation(self, buffer: dict[str, Any]) -> Allocation:
        pages = math.ceil(int(buffer["size"]) / int(buffer["page_size"]))
        page_bytes = math.ceil(int(buffer["page_size"]) / self._alignment) * self._alignment
        size = (
            buffer.get("max_size_per_bank") or math.ceil(pages / (int(buffer["num_cores"]) or self.banks)) * page_bytes
        )
        return Allocation(Block(int(buffer["address"]), int(size)), pages, page_bytes)

    def _free(self) -> list[Block]:
        return [Block(self._offset + block.address, block.size) for block in self._blocks("no")]

    def _blocks(self, allocated: str) -> list[Block]:
        table = self._view().block_table
        return [Block(int(row["address"]), int(row["size"])) for row in table if row["allocated"] == allocated]

    def _view(self) -> Any:
        return ttnn.get_memory_view(self._handle, ttnn.BufferType.DRAM)
