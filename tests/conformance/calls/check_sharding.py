"""Tensors that are sharded over cores."""

import pytest

import ttnn


def config(shape, strategy, x=2, y=1, **options):
    return ttnn.create_sharded_memory_config(shape, ttnn.CoreGrid(x=x, y=y), ttnn.ShardStrategy[strategy], **options)


@pytest.mark.parametrize(("strategy", "shard"), [("HEIGHT", [32, 128]), ("WIDTH", [128, 32]), ("BLOCK", [64, 64])])
def test_a_shape_is_divided_among_the_cores(device, randn, holds, strategy, shard):
    values, sharded = randn(2, 64, 128), config((2, 64, 128), strategy, y=2)
    assert list(sharded.shard_spec.shape) == shard
    tensor = ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT, device=device, memory_config=sharded)
    assert tensor.is_sharded()
    assert tensor.memory_config().shard_spec == sharded.shard_spec
    holds(tensor, values)


def test_a_shard_takes_its_room_in_every_bank(device, randn):
    def taken():
        return ttnn.get_memory_view(device, ttnn.BufferType.L1).total_bytes_allocated_per_bank

    before, sharded = taken(), config((128, 64), "HEIGHT")
    tensor = ttnn.from_torch(randn(128, 64), layout=ttnn.TILE_LAYOUT, device=device, memory_config=sharded)
    assert taken() - before == 64 * 64 * 2
    ttnn.deallocate(tensor)


@pytest.mark.parametrize(
    ("shard", "strategy"), [((48, 64), "HEIGHT"), ((32, 64), "HEIGHT"), ((64, 32), "HEIGHT"), ((64, 32), "WIDTH")]
)
def test_shards_that_do_not_fit_the_tensor_are_refused(device, randn, shard, strategy):
    sharded = config(shard, strategy, use_height_and_width_as_shard_shape=True)
    with pytest.raises(RuntimeError):
        ttnn.from_torch(randn(96, 64), layout=ttnn.TILE_LAYOUT, device=device, memory_config=sharded)


def test_an_element_wise_result_keeps_the_shards(device, randn, holds):
    values, sharded = randn(64, 64), config((64, 64), "HEIGHT")
    result = ttnn.relu(ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT, device=device, memory_config=sharded))
    assert result.memory_config().shard_spec == sharded.shard_spec
    holds(result, values.relu())


def test_a_compute_configuration_can_be_made_for_the_chip(device):
    made = ttnn.init_device_compute_kernel_config(device.arch(), math_fidelity=ttnn.MathFidelity.HiFi3)
    assert (made.math_fidelity, made.fp32_dest_acc_en) == (ttnn.MathFidelity.HiFi3, False)
