"""The calls that copy bits, and indexing with them where the emulation cannot vouch for it."""

import random

import pytest
import torch

from devrun.ops import IndexTensor
from devrun.probe import footprint

import ttnn

AWKWARD = torch.tensor([torch.inf, -torch.inf, torch.nan, -0.0, 1e-40, torch.finfo().min, 1 + 2**-23])


def words(*shape):
    return torch.randint(-(2**31), 2**31, shape, generator=torch.Generator().manual_seed(0), dtype=torch.int32)


@pytest.fixture
def positions(put):
    return lambda *values: put(torch.tensor(values, dtype=torch.int32), layout=ttnn.ROW_MAJOR_LAYOUT)


def test_moreh_getitem_takes_rows_columns_or_elements(put, positions, holds):
    values = words(1, 2, 33, 20)
    table, rows, columns = put(values), positions(32, -2, 0), positions(19, 0, -3)
    holds(ttnn.moreh_getitem(table, [rows], [2]), values[:, :, [32, -2, 0]])
    holds(ttnn.moreh_getitem(table, [columns], [3]), values[..., [19, 0, -3]])
    holds(ttnn.moreh_getitem(table, [rows, columns], [2, 3]), values[:, :, None, [32, -2, 0], [19, 0, -3]])


def test_moreh_getitem_refuses_float32(put, positions):
    with pytest.raises(RuntimeError, match="INT32 or BFLOAT16"):
        ttnn.moreh_getitem(put(torch.zeros(1, 1, 2, 2)), [positions(0)], [2])


@pytest.mark.needs("bitcast")
@pytest.mark.not_on("ttsim-wormhole", reason="ttnn's 32-bit kernels stop it")
def test_bitcast_keeps_the_bits(put, holds):
    bits = ttnn.bitcast(put(AWKWARD[None]), ttnn.int32)
    assert bits.dtype == ttnn.int32
    holds(bits, AWKWARD[None].view(torch.int32))


def test_experimental_view_cuts_a_row_at_tile_borders(put, holds):
    values = words(1, 1, 1, 192)
    holds(ttnn.experimental.view(put(values), [1, 3, 1, 64]), values.view(1, 3, 1, 64))


@pytest.mark.needs("values")
def test_indexing_keeps_every_bit_of_awkward_float32(put):
    order = torch.arange(len(AWKWARD)).flip(0)
    result = ttnn.to_torch(IndexTensor(AWKWARD.shape, [order])(put(AWKWARD)))
    assert torch.equal(result.view(torch.int32), AWKWARD[order].view(torch.int32))


def test_indexing_uint32_down_to_a_single_element(put, holds):
    values = words(3, 4).abs()
    result = IndexTensor(values.shape, [torch.tensor(2), torch.tensor(-1)])(put(values, ttnn.uint32))
    assert result.dtype == ttnn.uint32
    holds(result, values[2, -1])


def test_indexing_elements_into_fewer_tiles_than_there_are_cores(put, randn, holds):
    values, rows, columns = randn(3, 4), torch.tensor([[2], [0], [1]]), torch.tensor([3, 1])
    holds(IndexTensor(values.shape, [rows, columns])(put(values)), values[rows, columns])


@pytest.mark.needs("footprint")
@pytest.mark.parametrize("seed", range(40))
def test_random_indexing_is_legal_and_one_device_operation(device, put, seed):
    draw = random.Random(seed)
    shape = [draw.choice([1, 2, 5, 32, 37][: 3 if rank > 2 else 5]) for rank in range(draw.randint(1, 5))][::-1]
    broadcast = [draw.choice([1, 3, 32, 33]) for _ in range(draw.randint(0, 2))]
    indexed = draw.sample(range(len(shape)), draw.randint(1, len(shape)))
    indices = [torch.zeros(broadcast, dtype=torch.int64) if dim in indexed else None for dim in range(len(shape))]
    index, table = IndexTensor(shape, indices), put(torch.zeros(shape))
    assert tuple(index(table).shape) == torch.ops.aten.index.Tensor(torch.zeros(shape), indices).shape
    assert footprint(device, index, table).device_ops == 1
    index.release()
