"""Memory beside a case's inputs and outputs, filled with a pattern that a stray write destroys.

A buffer held on either side of a tensor is not enough. One page too far usually lands in a spare page of the tensor's
own last stripe, and an output's address is the kernel's choice. Such memory is filled while it is free, and read once
it is free again: the allocator clears nothing.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from devrun.probe import tensors
from devrun.probe.declaration import Sharded
from devrun.probe.device import Device, Tensors
from devrun.probe.dram import Allocation, Block, Dram

import ttnn

_PATTERN = 0x6B3A6B3A
_HELD_BYTES = 2048
"""In each bank."""
_LARGEST_PAGE = 1 << 16
"""A stripe of larger pages is a large transfer, and is left unwatched."""


class _Guard(NamedTuple):
    """One stripe."""

    block: Block
    where: str
    first_bank: int = 0
    """The banks before it hold the last pages of the tensor."""
    first_page: int | None = None
    """The number that the guard's first page would have in the tensor."""


class Guards:
    """Of one case. Where the target computes no values, this only uploads."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.stray_writes: list[str] = []
        self.why_unguarded = device.runtime.lacks("values", "graph")
        """Why a write past the end of the outputs would not have been seen."""
        self._dram = None if self.why_unguarded else Dram(device.handle)
        self._held: list[tuple[_Guard, Any]] = []
        self._after_inputs: list[_Guard] = []
        self._outputs: list[Allocation | None] = []

    def upload(self, name: str, host: Any, memory_config: Any, *, watch_spare_pages: bool) -> Any:
        if not self._dram or memory_config.buffer_type != ttnn.BufferType.DRAM:
            return self._device.upload(host, memory_config)
        fillers = self._dram.fill_holes()
        self._hold(self._dram, f"just before {name}")
        tensor = self._device.upload(host, memory_config)
        allocation = self._dram.allocation_of(tensor)
        if watch_spare_pages and allocation and allocation.pages % self._dram.banks:
            del tensor
            guards = self._fill(self._dram, _beside(allocation, name, self._dram.banks)[:1])
            tensor = self._device.upload(host, memory_config)
            self._after_inputs += guards if self._dram.allocation_of(tensor) == allocation else []
        self._hold(self._dram, f"just after {name}")
        fillers.clear()
        return tensor

    @contextlib.contextmanager
    def room_for_outputs(self) -> Iterator[None]:
        """In here an output does not fall into a hole, where its neighbours would leave no room for guards."""
        fillers = self._dram.fill_holes() if self._dram else {}
        if self._dram:
            self._hold(self._dram, "just before the first buffer that the kernel allocated")
        yield
        fillers.clear()
        for guard, stripe in self._held:
            self._inspect(guard, stripe)

    def note_outputs(self, outputs: Tensors) -> None:
        if self._dram:
            self._outputs = [self._dram.allocation_of(output) for output in outputs]

    @contextlib.contextmanager
    def around_outputs(self) -> Iterator[None]:
        """For a call whose outputs get the addresses of those last noted. It notes its own, and frees them."""
        dram, expected = self._dram, self._outputs
        if not dram:
            yield
            return
        names = [f"output {position}" if len(expected) > 1 else "the output" for position in range(len(expected))]
        filled = [
            self._fill(dram, _beside(output, name, dram.banks)) if output else []
            for output, name in zip(expected, names, strict=True)
        ]
        with dram.recording() as allocations:
            yield
        if self._outputs != expected:
            self.why_unguarded = "the next call's output did not get the guarded address"
            return
        for output, guards in zip(expected, filled, strict=True):
            # An intermediate tensor may rightly have been there, unless it had the output's own pages.
            others = [each.block for each in allocations if each != output]
            read = self._read(dram, [guard for guard in guards if not any(map(guard.block.overlaps, others))])
            if not output:
                self.why_unguarded = "only an output that is interleaved in DRAM can be guarded"
            elif not any(guard.first_page == output.pages for guard in read):
                self.why_unguarded = "the memory after an output is in use, as by an intermediate tensor"

    def read_spare_pages(self) -> None:
        """Call this once the inputs are freed."""
        if self._dram:
            self._read(self._dram, self._after_inputs)

    def _hold(self, dram: Dram, where: str) -> None:
        stripe = dram.stripe(_HELD_BYTES)
        self._device.overwrite(stripe, tensors.filled_like(stripe, _PATTERN))
        self._held.append((_Guard(Block(stripe.buffer_address(), _HELD_BYTES), where), stripe))

    def _fill(self, dram: Dram, guards: list[_Guard]) -> list[_Guard]:
        """Returns those whose memory was free."""
        filled = []
        for guard, stripe in _stripes(dram, guards):
            words = np.stack(tensors.read_chips(stripe))  # the other banks hold the sentinel of a poisoned output
            words[:, guard.first_bank :] = _PATTERN
            each_chips = tensors.spread(self._device.handle, Sharded(0))
            host = tensors.on_host(np.concatenate(words), stripe.dtype, stripe.layout, **each_chips)
            self._device.overwrite(stripe, host)
            filled.append(guard)
        return filled

    def _read(self, dram: Dram, guards: list[_Guard]) -> list[_Guard]:
        """Returns those whose memory was free."""
        read = []
        for guard, stripe in _stripes(dram, guards):
            self._inspect(guard, stripe)
            read.append(guard)
        return read

    def _inspect(self, guard: _Guard, stripe: Any) -> None:
        for chip, words in zip(self._device.mesh.chips, tensors.read_chips(stripe), strict=True):
            changed = words[guard.first_bank :] != _PATTERN
            if changed.any():
                first = int(np.flatnonzero(changed.any(axis=1))[0])
                page = "" if guard.first_page is None else f"page {guard.first_page + first}, which is in "
                self.stray_writes.append(
                    f"{chip and f'{chip}: '}the kernel wrote {4 * np.count_nonzero(changed)} bytes {guard.where}, "
                    f"starting in {page}DRAM bank {guard.first_bank + first} at {guard.block.address:#x}"
                )


def _stripes(dram: Dram, guards: list[_Guard]) -> Iterator[tuple[_Guard, Any]]:
    for guard in guards:
        if (stripe := dram.stripe_at(guard.block)) is not None:
            yield guard, stripe
            stripe.deallocate(True)


def _beside(tensor: Allocation, name: str, banks: int) -> list[_Guard]:
    """The stripe with the page after the last, the stripe after that, and the one before the first page."""
    block, page = tensor.block, tensor.page_bytes
    after = f"past the end of {name}, whose last page is {tensor.pages - 1}"
    whole, used = divmod(tensor.pages, banks)
    spare = [_Guard(Block(block.address + whole * page, page), after, used, tensor.pages)]
    if page > _LARGEST_PAGE:
        page, spare = _HELD_BYTES, []
    before = _Guard(Block(block.address - page, page), f"just before {name}")
    return [*spare * (used > 0), _Guard(Block(block.end, page), after, 0, (whole + (used > 0)) * banks), before]
