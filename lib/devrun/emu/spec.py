"""What describes a tensor: shape, number format, layout and the kind of memory."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from devrun.emu.strict import NotModelledError, require

TILE_SIZE = 32
BLOCK = 16
"""How many consecutive bfloat8_b values share an exponent."""


class DataType(enum.Enum):
    BFLOAT16 = enum.auto()
    FLOAT32 = enum.auto()
    BFLOAT8_B = enum.auto()
    UINT32 = enum.auto()
    INT32 = enum.auto()

    @property
    def held_as(self) -> torch.dtype:
        """The torch type in which kernels see these values."""
        if self is DataType.BFLOAT16:
            return torch.bfloat16
        return torch.int32 if self in (DataType.UINT32, DataType.INT32) else torch.float32

    def bytes_for(self, count: int) -> int:
        return count + count // BLOCK if self is DataType.BFLOAT8_B else count * self.held_as.itemsize


class Layout(enum.Enum):
    ROW_MAJOR = enum.auto()
    TILE = enum.auto()


class BufferType(enum.Enum):
    DRAM = enum.auto()
    L1 = enum.auto()
    L1_SMALL = enum.auto()


class TensorMemoryLayout(enum.Enum):
    INTERLEAVED = enum.auto()
    HEIGHT_SHARDED = enum.auto()
    WIDTH_SHARDED = enum.auto()
    BLOCK_SHARDED = enum.auto()


class StorageType(enum.Enum):
    HOST = enum.auto()
    DEVICE = enum.auto()


@dataclass(frozen=True)
class MemoryConfig:
    memory_layout: TensorMemoryLayout = TensorMemoryLayout.INTERLEAVED
    buffer_type: BufferType = BufferType.DRAM
    shard_spec: Any = None

    def is_sharded(self) -> bool:
        return self.memory_layout is not TensorMemoryLayout.INTERLEAVED


DRAM_MEMORY_CONFIG = MemoryConfig()
L1_MEMORY_CONFIG = MemoryConfig(buffer_type=BufferType.L1)


@dataclass(frozen=True)
class Tile:
    tile_shape: Sequence[int] = (TILE_SIZE, TILE_SIZE)
    transpose_of_faces = False

    def __post_init__(self) -> None:
        if tuple(self.tile_shape) != (TILE_SIZE, TILE_SIZE):
            raise NotModelledError(f"a tile of {list(self.tile_shape)}")


class Shape(tuple[int, ...]):
    def __new__(cls, sizes: Iterable[int]) -> Shape:
        return super().__new__(cls, (int(size) for size in sizes))

    @property
    def rank(self) -> int:
        return len(self)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise TypeError("a ttnn.Shape cannot be sliced: take tuple(shape) first")
        return super().__getitem__(index)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | list) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return super().__hash__()

    def __repr__(self) -> str:
        return f"Shape({list(self)})"


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@dataclass(frozen=True)
class Spec:
    shape: tuple[int, ...]
    dtype: DataType
    layout: Layout
    memory_config: MemoryConfig = DRAM_MEMORY_CONFIG
    stored: tuple[int, ...] | None = None
    """The padded shape, if it has more tiles than the values need."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        if not isinstance(self.dtype, DataType) or not isinstance(self.layout, Layout):
            raise TypeError(f"expected a ttnn dtype and a ttnn layout, not {self.dtype!r} and {self.layout!r}")
        require(self.tiled or self.dtype is not DataType.BFLOAT8_B, "Layout must be Layout::TILE for bfloat8_b")
        if self.memory_config.is_sharded():
            self._check_shards()

    def _check_shards(self) -> None:
        config = self.memory_config
        if config.shard_spec is None or config.buffer_type is not BufferType.L1:
            raise NotModelledError("sharded memory without a shard spec, or outside L1")
        (height, width), grid = config.shard_spec.shape, config.shard_spec.grid
        whole_tiles = height % TILE_SIZE == width % TILE_SIZE == 0
        require(whole_tiles or not self.tiled, f"Physical shard shape ({height}, {width}) must be tile sized!")
        rows, columns = math.prod(self.padded[:-1]), self.padded[-1]
        if config.memory_layout is TensorMemoryLayout.HEIGHT_SHARDED:
            require(width == columns, f"Shard width {width} must match physical width {columns} for height sharded")
        elif config.memory_layout is TensorMemoryLayout.WIDTH_SHARDED:
            require(height == rows, f"Shard height {height} must match physical height {rows} for width sharded")
        down, across = -(-rows // height), -(-columns // width)
        require(down * across <= grid.num_cores(), f"Number of shards {down * across} must not exceed number of cores")
        if config.memory_layout is TensorMemoryLayout.BLOCK_SHARDED:
            size = grid.bounding_box().grid_size()
            x, y = (across, down) if config.shard_spec.orientation.name == "ROW_MAJOR" else (down, across)
            require(x <= size.x and y <= size.y, f"Number of shards {x}x{y} must not exceed the grid")

    @property
    def tiled(self) -> bool:
        return self.layout is Layout.TILE

    @property
    def padded(self) -> tuple[int, ...]:
        if not self.tiled:
            return self.shape
        if self.stored:
            return self.stored
        *batch, height, width = (1,) * (2 - len(self.shape)) + self.shape
        return (*batch, round_up(height, TILE_SIZE), round_up(width, TILE_SIZE))

    @property
    def nbytes(self) -> int:
        return self.dtype.bytes_for(math.prod(self.padded))

    @property
    def page_bytes(self) -> int:
        """Memory is dealt out to the banks in pages: one tile, or one row."""
        return self.dtype.bytes_for(TILE_SIZE * TILE_SIZE if self.tiled else math.prod(self.shape[-1:]))

    def but(self, **changes: Any) -> Spec:
        """This spec with changes. As in ttnn's optional arguments, None changes nothing."""
        given = {name: value for name, value in changes.items() if value is not None}
        reshapes = (
            tuple(given.get("shape", self.shape)) != self.shape or given.get("layout", self.layout) != self.layout
        )
        if reshapes and self.memory_config.is_sharded() and "memory_config" not in given:
            raise NotModelledError("giving a sharded tensor another shape or layout")
        return replace(self, stored=None, **given)

    def padded_to(self, padded: Iterable[int]) -> Spec:
        """This spec in these whole tiles."""
        least, wanted = self.but(), tuple(padded)
        if wanted == least.padded:
            return least
        more = [size - needed for size, needed in zip(wanted, least.padded, strict=False)]
        whole_tiles = self.tiled and not any(more[:-2]) and all(each >= 0 and each % TILE_SIZE == 0 for each in more)
        if len(wanted) != len(least.padded) or not whole_tiles:
            raise NotModelledError(f"the padded shape {list(wanted)} for the shape {list(self.shape)}")
        return replace(self, stored=wanted)

    def crop(self, padded: torch.Tensor) -> torch.Tensor:
        """A view of the values without their tile padding."""
        added: tuple[int | slice, ...] = (0,) * (padded.dim() - len(self.shape))
        return padded[added + tuple(slice(size) for size in self.shape)]
