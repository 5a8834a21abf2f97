"""Filling tiles with elements from anywhere in a tensor, by our own kernel.

ttnn's own routes are not exact on every chip. `embedding` takes only bfloat16 tables, `moreh_getitem` takes no float32,
and docs/targets.md lists the faults of the others. This kernel runs on the two data-movement processors and leaves the
compute unit out, so 32-bit values keep every bit. It aligns every read to 64 bytes, as Blackhole needs.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from devrun.ops.formats import TILE, Array, tiles

import ttnn

KERNEL = Path(__file__).with_name("kernels") / "gather.cpp"
NO_GROUP = -1
"""The group of a row or column of zeros."""

_FACE = 16
_FORMATS = {ttnn.float32: 0, ttnn.int32: 0, ttnn.uint32: 0, ttnn.bfloat16: 1, ttnn.bfloat8_b: 2}
"""`Format` in the kernel."""
_TILE_BLOCK_BYTES, _ROW_BLOCK_BYTES = 64, 256
"""How much one read fetches. In a tile, a row goes on for only 16 elements."""
_SCRATCH_BYTES = 9 << 10
"""On each processor, besides a block for each column of a tile."""


@dataclass(frozen=True)
class Picks:
    """Row r, column c of the result is the largest, over the taps t, of element `rows[t, r] + columns[lists[t, r], c]`.

    Positions count the source's elements in torch's order. Adding the two must carry in no dimension, since each is
    turned into an address by itself. Where a row's group is not the column's, the result is zero.
    """

    shape: tuple[int, ...]
    """The result's. Its rows are counted through all its matrices."""
    rows: Array
    columns: Array
    lists: Array | int = 0
    row_groups: Array | int = 0
    column_groups: Array | int = 0


class Gather:
    """One device operation from an interleaved tensor in either layout to tiles, whose padding is zero."""

    def __init__(self, picks: Picks) -> None:
        self._picks = picks
        self._tables: dict[tuple[int, _Pages], list[ttnn.Tensor]] = {}

    def __call__(
        self, source: ttnn.Tensor, dtype: ttnn.DataType | None = None, memory_config: ttnn.MemoryConfig | None = None
    ) -> ttnn.Tensor:
        """Another `dtype` is rounded to nearest, ties to even. The first call for a layout writes to the device."""
        device, pages = source.device(), _Pages.of(source)
        if (key := (device.id(), pages)) not in self._tables:
            self._tables[key] = _tables(self._picks, pages, device)
        shape = [1, *as_stack(self._picks.shape)]
        result = ttnn.empty(
            shape, dtype or source.dtype, ttnn.TILE_LAYOUT, device, memory_config or source.memory_config()
        )
        tensors = [source, *self._tables[key], result]
        ttnn.generic_op(tensors, _program(tensors, pages, taps=len(self._picks.rows)))
        return ttnn.reshape(result, list(self._picks.shape))

    def update(self, picks: Picks) -> None:
        """Other picks with arrays of the same shapes, written in place so that a captured trace follows them."""
        self._picks = picks
        for (_, pages), held in self._tables.items():
            for new, table in zip(_tables(picks, pages, None), held, strict=True):
                ttnn.copy_host_to_device_tensor(new, table)

    def release(self) -> None:
        while self._tables:
            for table in self._tables.popitem()[1]:
                ttnn.deallocate(table)


def as_stack(shape: Iterable[int]) -> tuple[int, int, int]:
    """As tile layout sees a shape: how many matrices, and their height and width."""
    *batch, height, width = (1, 1, *shape)
    return math.prod(batch), height, width


class _Pages(NamedTuple):
    """Where a tensor's elements lie. An address is a page's number and, in its low `bits`, a place in that page."""

    height: int
    width: int
    padded_height: int
    padded_width: int
    tiled: bool

    @classmethod
    def of(cls, tensor: ttnn.Tensor) -> _Pages:
        (_, height, width), (stack, rows, columns) = as_stack(tensor.shape), as_stack(tensor.padded_shape)
        pages = cls(height, width, rows, columns, tensor.layout == ttnn.TILE_LAYOUT)
        if pages.tiled and (list(tensor.tile.tile_shape) != [TILE, TILE] or tensor.tile.transpose_of_faces):
            raise ValueError(f"tiles must be {TILE}x{TILE} and not transposed")
        if stack * rows * columns // pages.elements << pages.bits >= 1 << 32:
            raise ValueError(f"a tensor of shape {list(tensor.shape)} is too large for 32-bit addresses in this layout")
        return pages

    @property
    def elements(self) -> int:
        return TILE * TILE if self.tiled else self.padded_width

    @property
    def bits(self) -> int:
        """Enough for a block too, so that none lies in two pages."""
        return (max(self.elements, _ROW_BLOCK_BYTES // 2) - 1).bit_length()

    def addresses(self, positions: Array) -> Array:
        row, column = np.divmod(positions, self.width)
        row = row // self.height * self.padded_height + row % self.height
        if not self.tiled:
            return (row << self.bits) + column
        tile = row // TILE * (self.padded_width // TILE) + column // TILE
        face = row % TILE // _FACE * 2 + column % TILE // _FACE
        return (tile << self.bits) + (face * _FACE + row % _FACE) * _FACE + column % _FACE


def _tables(picks: Picks, pages: _Pages, device: ttnn.MeshDevice | None) -> list[ttnn.Tensor]:
    """The kernel's `Row`s, a page for each band of tiles and tap, and its `Column`s, a page for each list and tile."""
    (stack, height, width), taps = as_stack(picks.shape), len(picks.rows)
    rows = np.full((taps, stack, tiles(height) * TILE, 3), (0, NO_GROUP, 0), np.int32)
    for field, values in enumerate((pages.addresses(picks.rows), picks.row_groups, picks.lists)):
        rows[:, :, :height, field] = np.broadcast_to(values, picks.rows.shape).reshape(taps, stack, height)
    columns = np.full((len(picks.columns), tiles(width) * TILE, 2), (0, NO_GROUP), np.int32)
    columns[:, :width, 0], columns[:, :width, 1] = pages.addresses(picks.columns), picks.column_groups
    paged = rows.reshape(taps, -1, TILE * 3).swapaxes(0, 1).reshape(-1, TILE * 3), columns.reshape(-1, TILE * 2)
    return [ttnn.from_torch(torch.from_numpy(table), ttnn.int32, device=device) for table in paged]


def _program(tensors: list[ttnn.Tensor], pages: _Pages, taps: int) -> ttnn.ProgramDescriptor:
    source, *_, result = tensors
    stack, height, width = as_stack(result.shape)
    bands, across = stack * tiles(height), tiles(width)
    grid = source.device().compute_with_storage_grid_size()
    count = min(bands * across, grid.x * grid.y)
    cores = ttnn.num_cores_to_corerangeset(count, grid, row_wise=True)
    block_bytes = _TILE_BLOCK_BYTES if pages.tiled else _ROW_BLOCK_BYTES
    scratch_bytes = _SCRATCH_BYTES + TILE * block_bytes
    fixed = [
        *(_FORMATS[tensor.dtype] for tensor in (source, result)),
        *(int(tensor.memory_config().buffer_type == ttnn.BufferType.DRAM) for tensor in (source, result)),
        block_bytes,
        scratch_bytes,
    ]
    page_bytes = pages.elements * (2 if source.dtype == ttnn.bfloat16 else 4)
    share = -(-bands * across // (2 * count))
    arguments = [tensor.buffer_address() for tensor in tensors]
    arguments += [page_bytes, pages.bits, taps, bands, width, share, count, grid.x]
    kernels, buffers = [], []
    for processor, config in enumerate((ttnn.ReaderConfigDescriptor(), ttnn.WriterConfigDescriptor())):
        kernels.append(
            ttnn.KernelDescriptor(
                kernel_source=str(KERNEL),
                core_ranges=cores,
                compile_time_args=[processor, *fixed],
                runtime_args=[],
                common_runtime_args=arguments,
                config=config,
            )
        )
        page = ttnn.CBFormatDescriptor(buffer_index=processor, data_format=ttnn.uint32, page_size=scratch_bytes)
        buffers.append(ttnn.CBDescriptor(total_size=scratch_bytes, core_ranges=cores, format_descriptors=[page]))
    return ttnn.ProgramDescriptor(kernels=kernels, semaphores=[], cbs=buffers)
