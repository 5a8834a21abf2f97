"""The ops' own kernel, which is C++ on real ttnn and its Python stand-in on the emulation."""

import numpy as np
import pytest
import torch

from devrun.ops import RowTileMaxPool, Window
from devrun.ops.conv_rounding import Conversion
from devrun.ops.conv_weights import whole
from devrun.ops.gather import NO_GROUP, Gather, Picks

import ttnn

LAYOUTS = pytest.mark.parametrize("layout", [ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT], ids=["tiles", "rows"])


def copy_of(height, width):
    return Gather(Picks((height, width), np.arange(height)[None] * width, np.arange(width)[None]))


def test_generic_op_needs_an_input_and_an_output(put):
    with pytest.raises(RuntimeError, match="at least one input"):
        ttnn.generic_op([put(torch.zeros(1, 1))], ttnn.ProgramDescriptor(kernels=[], semaphores=[], cbs=[]))


@LAYOUTS
@pytest.mark.parametrize(
    ("dtype", "memory"),
    [
        (torch.float32, ttnn.DRAM_MEMORY_CONFIG),
        (torch.bfloat16, ttnn.DRAM_MEMORY_CONFIG),
        (torch.float32, ttnn.L1_MEMORY_CONFIG),
    ],
    ids=["float32", "bfloat16", "l1"],
)
def test_elements_come_from_every_face_page_and_alignment(device, holds, layout, dtype, memory):
    values = torch.randn(2, 35, 131, generator=torch.Generator().manual_seed(0)).to(dtype)
    rows, columns = np.array([69, 0, 17, 35]), np.array([130, 0, 1, 16, 33, 64, 127, 128, 15])
    source = ttnn.from_torch(values, layout=layout, device=device, memory_config=memory)
    result = Gather(Picks((4, 9), rows[None] * 131, columns[None]))(source)
    assert (result.dtype, result.layout, result.memory_config()) == (source.dtype, ttnn.TILE_LAYOUT, memory)
    holds(result, values.view(70, 131)[rows][:, columns])


def test_every_tile_is_written_when_a_processor_has_several(device, put, randn, holds):
    grid = device.compute_with_storage_grid_size()
    values = randn(2 * grid.x * grid.y + 3, 2)
    rows = np.arange(len(values))[None, ::-1] * 2
    holds(Gather(Picks((len(values), 1, 2), rows, np.arange(2)[None]))(put(values)), values.flip(0)[:, None])


def test_padding_and_other_groups_are_zero(put, holds):
    groups = {"row_groups": np.array([0, NO_GROUP, 1]), "column_groups": np.array([1, 0, NO_GROUP])}
    picks = Picks((3, 3), np.array([[0, 0, 2]]), np.array([[0, 1, 0]]), **groups)
    expected = torch.zeros(32, 32)
    expected[0, 1], expected[2, 0] = 2, 3
    holds(whole(Gather(picks)(put(torch.tensor([[1.0, 2], [3, 4]])))), expected)


@pytest.mark.parametrize("target_type", [ttnn.bfloat8_b, ttnn.bfloat16, ttnn.float32], ids=lambda each: each.name)
@pytest.mark.parametrize("source_type", [ttnn.bfloat16, ttnn.float32], ids=lambda each: each.name)
def test_a_format_is_rounded_once_to_nearest_with_ties_to_even(put, holds, source_type, target_type):
    # The first 16 share a bfloat8_b step of 1. The others end in ties of bfloat16, and have a far smaller exponent.
    steps = [64, 0.5, 1.5, 2.5, -2.5, 2.5 + 2**-22, 0.5 + 2**-24, 0.25, -0.25, 126.5, 127.5, -127.9, 2**-40, 0, 3, 0.75]
    small = [(1 + k * 2**-8) * 2.0**-100 for k in (1, 3, -1, 255, 1 + 2**-15)] + [0] * 11
    values = ttnn.to_torch(ttnn.from_torch(torch.tensor([steps + small]), source_type))
    expected = Conversion(source_type, target_type).reference(values.double().numpy())
    result = copy_of(1, 32)(put(values, layout=ttnn.ROW_MAJOR_LAYOUT), target_type)
    assert result.dtype == target_type
    holds(result, torch.from_numpy(expected))


@pytest.mark.needs("values")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_maximum_orders_every_kind_of_float_as_torch_does(put, dtype):
    nan, inf = torch.nan, torch.inf
    line = torch.tensor([[-inf, -inf, -2, -1 - 2**-23, -1, -1e-39, 0, 1e-39, -3, inf, nan, 1, -nan, 2, 1]]).to(dtype)
    result = ttnn.to_torch(RowTileMaxPool(Window((1, 2), 1))(put(line)))
    expected = torch.nn.functional.max_pool2d(line[None], (1, 2), 1)[0]
    torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True)


def test_a_cached_program_follows_new_addresses_and_new_picks(put, randn, holds):
    gather, values = copy_of(2, 3), [randn(2, 3) for _ in range(2)]
    sources = [put(each) for each in values]
    for result, expected in zip([gather(source) for source in sources], values, strict=True):
        holds(result, expected)
    gather.update(Picks((2, 3), np.array([[3, 0]]), np.array([[2, 1, 0]])))
    holds(gather(sources[0]), values[0].flip(0, 1))


@pytest.mark.not_on("emu", reason="it has only the usual tile")
@pytest.mark.parametrize("tile", [([16, 32], False), ([32, 32], True)], ids=["smaller", "transposed"])
def test_other_tiles_are_refused(device, randn, tile):
    source = ttnn.from_torch(randn(32, 32), layout=ttnn.TILE_LAYOUT, tile=ttnn.Tile(*tile), device=device)
    with pytest.raises(ValueError, match="tiles must be 32x32"):
        copy_of(32, 32)(source)
