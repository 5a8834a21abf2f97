"""Formats on the host, transfers, and the life of a buffer."""

import pytest
import torch

import ttnn


def allocated(device):
    view = ttnn.get_memory_view(device, ttnn.BufferType.DRAM)
    return view.total_bytes_allocated_per_bank


def test_tiles_pad_the_last_two_dimensions(put, randn, holds):
    values = randn(2, 3, 33, 5)
    tensor = put(values)
    assert tensor.padded_shape == ttnn.Shape([2, 3, 64, 32])
    assert (tensor.dtype, tensor.layout) == (ttnn.bfloat16, ttnn.TILE_LAYOUT)
    assert (tensor.storage_type(), tensor.memory_config()) == (ttnn.StorageType.DEVICE, ttnn.DRAM_MEMORY_CONFIG)
    holds(tensor, values)
    assert tuple(put(randn(5)).padded_shape) == (32, 32)
    assert tuple(put(values, layout=ttnn.ROW_MAJOR_LAYOUT).padded_shape) == (2, 3, 33, 5)


def test_a_shape_is_no_tuple(put, randn):
    shape = put(randn(2, 3)).shape
    assert (len(shape), shape.rank, shape[-1], list(shape)) == (2, 2, 3, [2, 3])
    assert shape == (2, 3)
    with pytest.raises(TypeError):
        shape[:1]


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        (torch.float32, ttnn.float32),
        (torch.bfloat16, ttnn.bfloat16),
        (torch.int32, ttnn.int32),
        (torch.int64, ttnn.uint32),
    ],
)
def test_from_torch_takes_its_dtype_from_the_values(given, dtype):
    tensor = ttnn.from_torch(torch.arange(6).to(given))
    assert (tensor.dtype, tensor.layout, tensor.storage_type()) == (dtype, ttnn.ROW_MAJOR_LAYOUT, ttnn.StorageType.HOST)
    assert ttnn.to_torch(tensor).tolist() == list(range(6))


def test_large_integers_survive_the_device(put, holds):
    values = torch.tensor([[0, 1901, (1 << 24) + 1, (1 << 31) - 1]], dtype=torch.int32)
    holds(put(values, ttnn.uint32), values)
    holds(put(-values, ttnn.int32, ttnn.ROW_MAJOR_LAYOUT), -values)


def test_the_host_rounds_to_bfloat16_with_ties_to_even():
    values = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -1 - 3 * 2**-8])
    assert ttnn.to_torch(ttnn.from_torch(values, ttnn.bfloat16)).tolist() == [1, 1 + 2**-6, 1 + 2**-7, -1 - 2**-6]


def test_sixteen_bfloat8_values_share_an_exponent():
    values = torch.zeros(32, 32)
    values[0, :6] = torch.tensor([100.0, 0.25, 1.75, -2.25, 127.75, 3.5])
    values[0, 16] = values[1, 0] = 0.25
    back = ttnn.to_torch(ttnn.from_torch(values, ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT))
    assert back[0, :6].tolist() == [100, 0, 2, -2, 127, 4]
    assert back[0, 16] == back[1, 0] == 0.25


def test_bfloat8_needs_tiles(randn):
    with pytest.raises(RuntimeError):
        ttnn.from_torch(randn(32, 32), ttnn.bfloat8_b, layout=ttnn.ROW_MAJOR_LAYOUT)


@pytest.mark.needs("values")
def test_a_host_tensor_goes_to_the_device_and_back(device, randn, holds):
    values = randn(40, 8)
    host = ttnn.to_layout(ttnn.from_torch(values), ttnn.TILE_LAYOUT)
    there = ttnn.to_device(host, device, memory_config=ttnn.L1_MEMORY_CONFIG)
    assert there.memory_config().buffer_type == ttnn.BufferType.L1
    assert ttnn.is_tensor_storage_on_device(there)
    back = ttnn.from_device(there)
    assert not ttnn.is_tensor_storage_on_device(back)
    holds(back, values)


def test_full_and_zeros(device, holds):
    holds(ttnn.full([3, 40], 2.5, ttnn.float32, ttnn.TILE_LAYOUT, device), torch.full((3, 40), 2.5))
    holds(ttnn.zeros([3, 40], device=device), torch.zeros(3, 40))


def test_a_host_tensor_overwrites_a_buffer_in_place(put, randn, holds):
    tensor, values = put(randn(40, 40)), randn(40, 40)
    address = tensor.buffer_address()
    ttnn.copy_host_to_device_tensor(ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT), tensor)
    assert tensor.buffer_address() == address
    holds(tensor, values)
    with pytest.raises(RuntimeError, match="different shape"):
        ttnn.copy_host_to_device_tensor(ttnn.from_torch(randn(40, 80), layout=ttnn.TILE_LAYOUT), tensor)


def test_a_freed_address_is_reused_and_not_cleared(device, put, randn, holds):
    values = randn(64, 64)
    first = put(values)
    address = first.buffer_address()
    ttnn.deallocate(first)
    second = ttnn.empty([64, 64], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)
    assert second.buffer_address() == address
    holds(second, values)


@pytest.mark.parametrize(
    ("shape", "dtype", "layout", "page_bytes", "pages"),
    [
        ((33, 32 * 13), ttnn.bfloat16, ttnn.TILE_LAYOUT, 2048, 26),
        ((32, 32), ttnn.float32, ttnn.TILE_LAYOUT, 4096, 1),
        ((32, 32), ttnn.bfloat8_b, ttnn.TILE_LAYOUT, 1088, 1),
        ((25, 17), ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, 64, 25),
    ],
)
def test_memory_is_counted_in_pages_per_bank(device, put, randn, shape, dtype, layout, page_bytes, pages):
    banks, before = ttnn.get_memory_view(device, ttnn.BufferType.DRAM).num_banks, allocated(device)
    tensor = put(randn(*shape), dtype, layout)
    assert allocated(device) - before == -(-pages // banks) * page_bytes
    del tensor
    assert allocated(device) == before


def test_more_than_the_memory_holds_is_refused(device):
    with pytest.raises(RuntimeError, match="Out of Memory"):
        ttnn.empty([1 << 17, 1 << 17], ttnn.bfloat16, ttnn.TILE_LAYOUT, device)


def test_a_deallocated_tensor_is_refused(put, randn):
    tensor = put(randn(32, 32))
    ttnn.deallocate(tensor)
    assert not tensor.is_allocated()
    ttnn.deallocate(tensor)
    # Some other calls, such as to_torch, crash the newest ttnn instead.
    with pytest.raises(RuntimeError):
        tensor.buffer_address()


@pytest.mark.parametrize("freed", ["original", "view"])
def test_deallocate_frees_a_shared_buffer(device, put, randn, freed):
    before, tensor = allocated(device), put(randn(64, 32))
    both = {"original": tensor, "view": ttnn.reshape(tensor, (2, 32, 32))}
    ttnn.deallocate(both[freed])
    assert allocated(device) == before


def test_without_force_a_shared_buffer_stays(device, put, randn, holds):
    values, before = randn(64, 32), allocated(device)
    tensor = put(values)
    view = ttnn.reshape(tensor, (2, 32, 32))
    ttnn.deallocate(tensor, False)
    holds(view, values.view(2, 32, 32))
    del tensor
    ttnn.deallocate(view, False)
    assert allocated(device) == before


def test_a_tensor_can_be_put_at_a_free_address_and_finds_what_was_left_there(device, put, randn, holds):
    from devrun.probe.dram import Dram

    dram = Dram(device)
    values = randn(32, 32 * (dram.banks + 1))
    with dram.recording() as recorded:
        tensor = put(values)
    allocation = dram.allocation_of(tensor)
    assert (allocation.pages, allocation.page_bytes, allocation.block.size) == (dram.banks + 1, 2048, 4096)
    assert allocation in recorded
    assert list(tensor.tile.tile_shape) == list(ttnn.Tile((32, 32)).tile_shape)
    assert dram.stripe_at(allocation.block) is None
    ttnn.deallocate(tensor)
    stripe = dram.stripe_at(allocation.block)
    ttnn.copy_host_to_device_tensor(ttnn.from_torch(torch.full((dram.banks, 1024), 7).int(), ttnn.int32), stripe)
    ttnn.deallocate(stripe)
    holds(dram.stripe_at(allocation.block), torch.full((dram.banks, 1024), 7))
