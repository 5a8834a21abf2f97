"""Indexing on the emulation, and its model, against torch."""

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from devrun.ops import IndexTensor, index_tensor

import ttnn

by_torch = torch.ops.aten.index.Tensor
TYPES = [
    (torch.float32, ttnn.float32),
    (torch.bfloat16, ttnn.bfloat16),
    (torch.int32, ttnn.int32),
    (torch.int32, ttnn.uint32),
]


@st.composite
def problems(draw):
    """A table's shape, and indices for it: None, or tensors that broadcast together, with negative values."""
    shape = draw(st.lists(st.integers(1, 4), max_size=3)) + draw(
        st.lists(st.sampled_from([1, 2, 5, 32, 35]), min_size=1, max_size=2)
    )
    common = draw(st.lists(st.sampled_from([1, 2, 3, 33]), max_size=2))
    indexed = draw(st.sets(st.integers(0, len(shape) - 1), min_size=1))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))

    def index(size):
        own = [draw(st.sampled_from([length, 1])) for length in common[draw(st.integers(0, len(common))) :]]
        return torch.tensor(rng.integers(-size, size, own), dtype=draw(st.sampled_from([torch.int64, torch.int32])))

    listed = draw(st.integers(max(indexed) + 1, len(shape)))
    return shape, [index(size) if dim in indexed else None for dim, size in enumerate(shape[:listed])]


def random_bits(shape, dtype=torch.float32):
    """NaN, infinities and subnormal numbers among them."""
    size = int(np.prod(shape)) * dtype.itemsize
    return torch.from_numpy(np.random.default_rng(size).integers(0, 256, size, np.uint8)).view(dtype).view(shape)


def same_bits(one, other):
    return one.shape == other.shape and torch.equal(*(t.contiguous().view(-1).view(torch.uint8) for t in (one, other)))


def tiled(device, table):
    return ttnn.from_torch(table, layout=ttnn.TILE_LAYOUT, device=device)


def on_device(device, table, indices):
    return ttnn.to_torch(IndexTensor(table.shape, indices)(tiled(device, table)))


@settings(max_examples=200)
@given(problems())
def test_the_model_equals_torch(problem):
    shape, indices = problem
    table = random_bits(shape, torch.float64)
    assert same_bits(torch.as_tensor(index_tensor(table.numpy(), indices)), by_torch(table, indices))


@pytest.mark.slow
@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(problems(), st.sampled_from(TYPES), st.sampled_from([ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT]))
def test_any_indices_give_torchs_bits_for_every_type_and_layout(device, problem, types, layout):
    shape, indices = problem
    table = random_bits(shape, types[0])
    result = IndexTensor(shape, indices)(ttnn.from_torch(table, types[1], layout=layout, device=device))
    assert same_bits(ttnn.to_torch(result), by_torch(table, indices))


def test_two_index_tensors_pick_one_row_for_each_pair(device):
    table = torch.arange(60.0).view(3, 4, 5)
    result = on_device(device, table, [[[0, 1, 1]], np.array([[2, 1, 2]])])
    assert torch.equal(result, torch.stack([table[0, 2], table[1, 1], table[1, 2]])[None])


@pytest.mark.parametrize(("before", "dims"), [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (2, 1)])
def test_a_mask_stands_for_as_many_dimensions_as_it_has(device, before, dims):
    table = torch.arange(60.0).view(3, 4, 5)
    indices = [None] * before + [random_bits(table.shape[before : before + dims], torch.uint8) > 90]
    assert torch.equal(on_device(device, table, indices), by_torch(table, indices))


def test_neither_indices_nor_integers_pass_through_bfloat16(device):
    positions = torch.arange(732)
    assert (positions.bfloat16().long() != positions).sum() == 293
    table = (positions.int() + 1900)[:, None].expand(732, 12)
    assert torch.equal(on_device(device, table, [positions]), table)


@pytest.mark.parametrize("dims", [1, 2])
def test_the_device_operations_do_not_grow_with_the_indices(device, monkeypatch, dims):
    names = []
    monkeypatch.setattr(device, "enqueue", lambda name, *_: names.append(name))
    runs = []
    for count in (3, 38809):
        IndexTensor((732, 12), [torch.zeros(count, 2, dtype=torch.int64)] * dims)(tiled(device, torch.zeros(732, 12)))
        runs.append(names.copy())
        names.clear()
    assert runs[0] == runs[1] != []


@pytest.mark.parametrize(
    ("indices", "reason"),
    [
        ([[0, 3]], "index 3 is out of bounds for axis 0 with size 3"),
        ([None, [-5]], "index -5 is out of bounds for axis 1 with size 4"),
        ([[0], None, [5]], "index 5 is out of bounds for axis 2 with size 5"),
        ([[2**32]], "out of bounds"),
        ([[0, 1], [0, 1, 2]], "could not be broadcast"),
        ([[0]] * 4, "4 dimensions are indexed"),
        ([[True, False]], "boolean index did not match"),
        ([torch.ones(2).bfloat16()], "not torch.bfloat16"),
        ([None], "at least one index"),
    ],
)
def test_bad_indices_are_an_error_before_the_device_is_touched(indices, reason):
    with pytest.raises(IndexError, match=reason):
        IndexTensor((3, 4, 5), indices)


def test_indices_may_be_ttnn_tensors_of_integers(device):
    table, index = torch.arange(6.0).view(3, 2), torch.tensor([2, -1, 0], dtype=torch.int32)
    assert torch.equal(on_device(device, table, [ttnn.from_torch(index, device=device)]), table[index])
    with pytest.raises(IndexError, match="index 4294967295 is out of bounds"):
        IndexTensor(table.shape, [ttnn.from_torch(index, ttnn.uint32, device=device)])
    with pytest.raises(IndexError, match="not bfloat16"):
        IndexTensor(table.shape, [ttnn.from_torch(index, ttnn.bfloat16, device=device)])


@pytest.mark.parametrize(
    ("shape", "options", "reason"),
    [
        ((3, 5), {"layout": ttnn.TILE_LAYOUT}, r"for a table of shape \[3, 4\], not \[3, 5\]"),
        ((3, 4), {"layout": ttnn.TILE_LAYOUT, "dtype": ttnn.bfloat8_b}, "not bfloat8_b"),
        ((3, 4), {"layout": ttnn.TILE_LAYOUT, "device": None}, "on the device"),
    ],
)
def test_a_table_that_cannot_be_indexed_exactly_is_refused(device, shape, options, reason):
    with pytest.raises(ValueError, match=reason):
        IndexTensor((3, 4), [[0]])(ttnn.from_torch(torch.zeros(shape), **{"device": device} | options))


@pytest.mark.parametrize(
    ("shape", "indices"),
    [
        ((3, 4), [torch.zeros(0, dtype=torch.int64)]),
        ((1 << 20, 1 << 20), [[0]]),
        ((3, 4), [np.zeros((1 << 20, 1), np.int64), np.zeros(1 << 20, np.int64)]),
    ],
)
def test_what_is_empty_or_too_large_is_refused_at_once(shape, indices):
    with pytest.raises(ValueError, match=r"is empty, or takes 4 GiB|select 1099511627776 rows"):
        IndexTensor(shape, indices)


def test_one_op_takes_both_layouts_and_an_update_reaches_both(device):
    table = torch.arange(15.0).view(3, 5)
    index, held = IndexTensor(table.shape, [[2, 0]]), [tiled(device, table), ttnn.from_torch(table, device=device)]
    assert all(torch.equal(ttnn.to_torch(index(each)), table[[2, 0]]) for each in held)
    index.update([[1, 2]])
    assert all(torch.equal(ttnn.to_torch(index(each)), table[[1, 2]]) for each in held)


def test_a_table_with_more_padding_than_it_needs_is_read_rightly(device):
    table = torch.arange(2 * 3 * 5.0).view(2, 3, 5)
    padded = ttnn.tilize_with_val_padding(ttnn.from_torch(table, device=device), [2, 64, 96], -1.0)
    assert torch.equal(ttnn.to_torch(IndexTensor(table.shape, [[1, 0], [2, 1]])(padded)), table[[1, 0], [2, 1]])


def test_a_trace_follows_updated_indices_and_keeps_the_old_ones_if_the_new_are_bad(device):
    table = torch.arange(60.0).view(3, 4, 5)
    index, held = IndexTensor(table.shape, [[0, 1]]), tiled(device, table)
    index(held)
    trace = ttnn.begin_trace_capture(device)
    result = index(held)
    ttnn.end_trace_capture(device, trace)
    index.update([[-1, 0]])
    with pytest.raises(IndexError):
        index.update([[0, 3]])
    with pytest.raises(ValueError, match=r"give the shape \[2, 4, 5\]"):
        index.update([[0, 1, 2]])
    ttnn.execute_trace(device, trace)
    assert torch.equal(ttnn.to_torch(result), table[[-1, 0]])


def test_release_frees_the_positions(device):
    index = IndexTensor((3, 4), [[0], [1]])
    index(tiled(device, torch.zeros(3, 4)))
    assert ttnn.get_memory_view(device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank > 0
    index.release()
    assert ttnn.get_memory_view(device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank == 0
