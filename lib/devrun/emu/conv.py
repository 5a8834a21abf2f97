"""conv2d, and the preparation of its weights on the host, for a sharded input, as the newest release lays them out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import pad

from devrun.emu.computed import entry_of, working
from devrun.emu.device import MeshDevice
from devrun.emu.movement import reshape
from devrun.emu.sharding import ShardOrientation
from devrun.emu.spec import TILE_SIZE, DataType, Layout, MemoryConfig, Spec, TensorMemoryLayout, round_up
from devrun.emu.storage import pack
from devrun.emu.strict import NotModelledError, Options, modelled, require
from devrun.emu.tensor import Tensor, launch
from devrun.emu.transfer import from_values, to_device, values_of


@dataclass(kw_only=True)
class Conv2dConfig(Options):
    weights_dtype: DataType | None = None
    shard_layout: TensorMemoryLayout | None = None
    transpose_shards: bool = False
    enable_kernel_stride_folding: bool | None = None


@dataclass(kw_only=True)
class _Call(Options):
    """The keywords that both calls take."""

    input_memory_config: MemoryConfig
    input_layout: Layout
    input_dtype: DataType
    in_channels: int
    out_channels: int
    batch_size: int
    input_height: int
    input_width: int
    kernel_size: Sequence[int]
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    device: MeshDevice
    conv_config: Conv2dConfig

    def __post_init__(self) -> None:
        scheme = self.input_memory_config.memory_layout
        if scheme not in (TensorMemoryLayout.HEIGHT_SHARDED, TensorMemoryLayout.BLOCK_SHARDED):
            raise NotModelledError("preparing convolution weights for an input that is not height- or block-sharded")
        if self.conv_config.enable_kernel_stride_folding is not False:
            raise NotModelledError("kernel stride folding (set enable_kernel_stride_folding=False)")
        if self.kernel_size[0] == self.input_height == 1 < self.groups == self.in_channels == self.out_channels:
            raise NotModelledError("the weights of a 1D depthwise convolution")
        self.block = scheme is TensorMemoryLayout.BLOCK_SHARDED
        self.is_matmul = {*self.kernel_size, *self.stride, *self.dilation} == {1} and not any(self.padding)

    @property
    def shards(self) -> int:
        spec = self.input_memory_config.shard_spec
        grid = spec.grid.bounding_box().grid_size()
        return (grid.y if spec.orientation is ShardOrientation.COL_MAJOR else grid.x) if self.block else 1

    @property
    def channels(self) -> int:
        common = math.gcd(self.input_memory_config.shard_spec.shape[1], TILE_SIZE)
        shallow = self.input_layout is Layout.ROW_MAJOR and not self.is_matmul and common >= 8
        return round_up(self.in_channels, self.shards * (common if shallow else TILE_SIZE))

    @property
    def columns(self) -> int:
        tiles = math.ceil(self.out_channels / TILE_SIZE)
        grid = self.device.compute_with_storage_grid_size()
        most = grid.y if self.input_memory_config.shard_spec.orientation is ShardOrientation.COL_MAJOR else grid.x
        cores = math.ceil(tiles / math.ceil(tiles / most)) if self.block and not self.is_matmul else self.shards
        return round_up(tiles, cores) * TILE_SIZE

    def upload(self, matrix: torch.Tensor, rows: int, like: Tensor) -> Tensor:
        shape = (1, 1, len(matrix), self.columns)
        spec = Spec(shape, self.conv_config.weights_dtype or like.dtype, Layout.TILE)
        tensor = from_values(pad(matrix, (0, self.columns - self.out_channels)), spec, self.device)
        return reshape(tensor, (1, 1, rows, self.out_channels), spec.padded)


def _host_values(tensor: Tensor, name: str) -> torch.Tensor:
    require(tensor.device() is None, f"Host conv {name} should be placed on host")
    require(not tensor.spec.tiled, f"Host conv {name} layout should be in row_major layout")
    require(tensor.shape.rank == 4, f"Host conv {name} should be 4D tensor")
    return values_of(tensor)


def prepare_conv_weights(*, weight_tensor: Tensor, weights_format: str, has_bias: bool, **keywords: Any) -> Tensor:
    call, weight = _Call(**keywords), _host_values(weight_tensor, "weights")
    height, width = weight.shape[2:]
    dense = torch.block_diag(*weight.flatten(1).chunk(call.groups)).view(call.out_channels, -1, height * width)
    shards = pad(dense, (0, 0, 0, call.channels - call.in_channels)).unflatten(1, (call.shards, -1))
    kernel_rows = shards.permute(1, 3, 2, 0).reshape(call.shards * height, -1, call.out_channels)
    matrix = pad(kernel_rows, (0, 0, 0, -kernel_rows.shape[1] % TILE_SIZE)).flatten(0, 1)
    return call.upload(matrix, call.in_channels * height * width, weight_tensor)


@modelled
def conv2d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: MeshDevice,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    groups: int = 1,
    bias_tensor: Tensor | None = None,
    dtype: DataType | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: object = None,
    memory_config: MemoryConfig | None = None,
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
) -> Any:
    """The weights that it returns are on the device but keep their shape, and the result is interleaved."""
    given, entry = locals(), entry_of("conv2d")
    shape = {name: given[name] for name in list(entry.signature.parameters)[2:-2]}
    require(device.l1_small_size, "Out of Memory: a convolution needs l1_small_size")
    if weight_tensor.shape != (out_channels, in_channels // groups, *kernel_size):
        raise NotModelledError("ttnn.conv2d with weights that are prepared")
    if input_tensor.logical_volume() != batch_size * input_height * input_width * in_channels:
        raise NotModelledError("ttnn.conv2d of an input with padding among its values")
    operands = [to_device(each, device) for each in (input_tensor, weight_tensor, bias_tensor) if each]
    added = [2 * each for each in padding] if len(padding) == 2 else [sum(padding[:2]), sum(padding[2:])]
    windows = zip((input_height, input_width), added, kernel_size, stride, dilation, strict=True)
    height, width = ((size + more - d * (k - 1) - 1) // s + 1 for size, more, k, s, d in windows)

    def kernel(out: torch.Tensor, *values: torch.Tensor) -> None:
        named = zip(("input_tensor", "weight_tensor", "bias_tensor"), map(working, values), strict=False)
        pack(out, entry.exact(**dict(named), **shape))

    rows = batch_size * height * width
    spec = Spec((1, 1, rows, out_channels), dtype or input_tensor.dtype, Layout.TILE, memory_config or MemoryConfig())
    result = launch("Conv2d", operands, spec, kernel, attributes=repr(shape), takes_shards=True)
    kept = operands[1], operands[2] if bias_tensor else None
    more = [(height, width)] * return_output_dim + [kept] * return_weights_and_bias
    return (result, *more) if more else result


def prepare_conv_bias(*, bias_tensor: Tensor, **keywords: Any) -> Tensor:
    return _Call(**keywords).upload(_host_values(bias_tensor, "bias").reshape(1, -1), 1, bias_tensor)
