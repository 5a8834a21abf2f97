"""ConvWeights on the emulation."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from devrun.ops import Convolution, ConvWeights, block_sharding, height_sharding
from devrun.ops.conv_rounding import Conversion
from devrun.ops.conv_weights import whole
from support.emulation import ttnn

SHARDINGS = [height_sharding, block_sharding, partial(block_sharding, transposed=True)]
CONV = Convolution(6, 10, (3, 3), (8, 8), groups=2)


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def held(tensor):
    return ttnn.to_torch(whole(tensor)).double().numpy()


def sharded(scheme, cores, width):
    grid = ttnn.CoreRangeSet({ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(cores - 1, 0))})
    spec = ttnn.ShardSpec(grid, [64, width], ttnn.ShardOrientation.ROW_MAJOR)
    return ttnn.MemoryConfig(ttnn.TensorMemoryLayout[scheme], ttnn.BufferType.L1, spec)


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    groups=st.sampled_from([1, 1, 2, 7]),
    channels=st.tuples(st.integers(1, 100), st.integers(1, 330)),
    kernel=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    stride=st.integers(1, 2),
    sharding=st.sampled_from(SHARDINGS),
    source=st.sampled_from([ttnn.bfloat16, ttnn.float32]),
    dtype=st.sampled_from([ttnn.bfloat8_b, ttnn.bfloat16, ttnn.float32]),
)
def test_any_convolution_gives_the_rounded_model_in_ttnns_shapes(
    device, groups, channels, kernel, stride, sharding, source, dtype
):
    inputs, outputs = (-(-count // groups) * groups for count in channels)
    conv = Convolution(inputs, outputs, kernel, (12, 9), stride=(stride, stride), groups=groups)
    prepare = ConvWeights(device, conv, sharding(device, conv), dtype=dtype)
    for name, shape in [("weight", conv.weight_shape), ("bias", [outputs])]:
        given = ttnn.from_torch(randn(*shape), dtype=source)
        result, theirs = getattr(prepare, name)(given), getattr(prepare, f"{name}_by_host")(given)
        assert result.spec == theirs.spec
        exact = getattr(prepare.layout, name)(ttnn.to_torch(given).double().numpy())
        assert np.array_equal(held(result), Conversion(source, dtype).reference(exact))


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("layout", [ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT])
@pytest.mark.parametrize("memory", [None, ttnn.DRAM_MEMORY_CONFIG, ttnn.L1_MEMORY_CONFIG], ids=["host", "dram", "l1"])
def test_a_tensor_is_taken_from_anywhere_and_left_as_it_was(device, memory, layout, flat):
    prepare, weight, bias = ConvWeights(device, CONV), randn(10, 3, 3, 3).bfloat16(), randn(10).bfloat16()
    for name, values in [("weight", weight.flatten(1) if flat else weight), ("bias", bias.view(1, 1, 1, -1))]:
        given = ttnn.from_torch(values, layout=layout, device=memory and device, memory_config=memory)
        result = getattr(prepare, name)(given)
        assert result.memory_config() == ttnn.DRAM_MEMORY_CONFIG
        assert np.array_equal(held(result), getattr(prepare.layout, name)(values.double().numpy()))
        ttnn.deallocate(result)
        assert torch.equal(ttnn.to_torch(given), values)


def test_host_and_device_tensors_run_the_same_programs(device):
    prepare, weight = ConvWeights(device, CONV), ttnn.from_torch(randn(10, 27))
    prepare.weight(ttnn.to_device(weight, device))
    programs = device.num_program_cache_entries()
    device.clear_program_cache()
    prepare.weight(weight)
    assert device.num_program_cache_entries() == programs > 0
    device.set_program_cache_misses_allowed(False)
    prepare.weight(ttnn.to_device(weight, device))


def test_a_trace_prepares_new_weights(device):
    prepare, new = ConvWeights(device, CONV, dtype=ttnn.float32), randn(10, 3, 3, 3)
    weight = ttnn.from_torch(torch.zeros_like(new), device=device)
    prepare.weight(weight)
    trace = ttnn.begin_trace_capture(device)
    result = prepare.weight(weight)
    ttnn.end_trace_capture(device, trace)
    ttnn.copy_host_to_device_tensor(ttnn.from_torch(new), weight)
    ttnn.execute_trace(device, trace)
    assert np.array_equal(held(result), prepare.layout.weight(new.double().numpy()))


def test_release_frees_the_positions(device):
    def allocated():
        return ttnn.get_memory_view(device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank

    prepare = ConvWeights(device, CONV)
    prepare.weight(ttnn.from_torch(randn(10, 27))), prepare.bias(ttnn.from_torch(randn(10)))
    assert allocated() > 0
    prepare.release()
    assert allocated() == 0


@pytest.mark.parametrize(("width", "rows"), [(8, 96), (16, 192), (32, 288)])
def test_three_channels_are_padded_as_the_inputs_shards_are(device, width, rows):
    prepare = ConvWeights(device, Convolution(3, 8, (3, 3), (8, 8)), sharded("HEIGHT_SHARDED", 1, width))
    weight = ttnn.from_torch(randn(8, 3, 3, 3).bfloat16())
    assert prepare.layout.rows == rows
    assert np.array_equal(held(prepare.weight(weight)), held(prepare.weight_by_host(weight)))


@pytest.mark.parametrize(
    ("conv", "options", "words"),
    [
        (CONV, {"dtype": ttnn.int32}, "bfloat8_b, bfloat16 or float32"),
        (CONV, {"sharding": ttnn.DRAM_MEMORY_CONFIG}, "height- or block-sharded"),
        (CONV, {"sharding": sharded("WIDTH_SHARDED", 1, 32)}, "height- or block-sharded"),
        (CONV, {"sharding": sharded("HEIGHT_SHARDED", 1, 64)}, "need shards 32 wide, not 64"),
        (CONV, {"sharding": sharded("HEIGHT_SHARDED", 1, 6)}, "need shards 8 wide, not 6"),
        (CONV, {"sharding": sharded("HEIGHT_SHARDED", 1, 8), "input_layout": ttnn.TILE_LAYOUT}, "32 wide, not 8"),
        (CONV, {"sharding": sharded("BLOCK_SHARDED", 2, 16)}, "need shards 32 wide, not 16"),
        (Convolution(8, 8, (1, 3), (1, 64), groups=8), {}, "1D depthwise"),
        (Convolution(8, 8, (3, 1), (64, 1), groups=8), {}, "1D depthwise"),
    ],
)
def test_a_layout_that_it_cannot_make_is_refused_with_the_reason(device, conv, options, words):
    with pytest.raises(ValueError, match=words):
        ConvWeights(device, conv, **options)


def test_a_wrong_tensor_is_refused_with_the_reason(device):
    prepare = ConvWeights(device, CONV)
    with pytest.raises(ValueError, match=r"\[10, 3, 3, 3\] or \[10, 27\], not \[3, 10, 3, 3\]"):
        prepare.weight(ttnn.from_torch(randn(3, 10, 3, 3)))
    with pytest.raises(ValueError, match="must be bfloat16 or float32"):
        prepare.weight(ttnn.from_torch(randn(10, 27), dtype=ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT))
    with pytest.raises(TypeError, match=r"ttnn\.from_torch"):
        prepare.bias(randn(10))
    freed = ttnn.from_torch(randn(10), device=device)
    ttnn.deallocate(freed)
    with pytest.raises(ValueError, match="freed"):
        prepare.bias(freed)
