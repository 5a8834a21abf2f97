"""The calls that prepare convolution weights, and bfloat8_b on the device."""

import numpy as np
import pytest
import torch

from devrun.ops import Convolution, ConvWeights, block_sharding, height_sharding
from devrun.ops.conv_rounding import Conversion
from devrun.ops.conv_weights import whole

import ttnn

TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT


def test_tilize_pads_past_the_last_tile_and_a_view_shows_it(put, randn, holds):
    values = randn(1, 2, 5, 20)
    tiled = ttnn.tilize_with_val_padding(put(values, layout=ROWS), ttnn.Shape([1, 2, 32, 64]), 0.0)
    assert (tuple(tiled.shape), tuple(tiled.padded_shape)) == ((1, 2, 5, 20), (1, 2, 32, 64))
    matrix = ttnn.reshape(whole(tiled), ttnn.Shape([1, 1, 10, 20]), ttnn.Shape([1, 1, 64, 64]))
    assert matrix.buffer_address() == tiled.buffer_address()
    holds(whole(matrix), torch.nn.functional.pad(values, (0, 44, 0, 27)).view(1, 1, 64, 64))


def test_cores_are_counted_along_rows():
    cores = ttnn.num_cores_to_corerangeset(11, ttnn.CoreCoord(4, 8), True)
    size = cores.bounding_box().grid_size()
    assert (cores.num_cores(), size.x, size.y) == (11, 4, 3)


@pytest.mark.parametrize("seed", range(24))
def test_the_model_is_what_ttnn_prepares_on_the_host(device, randn, holds, seed):
    rng = np.random.default_rng(seed)
    groups, stride = int(rng.choice([1, 1, 3])), int(rng.choice([1, 2]))
    channels, kernel = (groups * rng.integers(1, 80 // groups, 2)).tolist(), rng.integers(1, 4, 2).tolist()
    conv = Convolution(*channels, kernel, (16, 12), stride=(stride, stride), groups=groups)
    tiled = seed % 8 >= 4
    sharding = (
        block_sharding(device, conv, transposed=seed % 4 == 3)
        if seed % 2
        else height_sharding(device, conv, tiled=tiled)
    )
    prepare = ConvWeights(device, conv, sharding, input_layout=TILE if tiled else ROWS)
    weight, bias = randn(*conv.weight_shape), randn(conv.out_channels)
    prepared = prepare.weight_by_host(ttnn.from_torch(weight))
    assert tuple(prepared.shape) == (1, 1, conv.in_channels * conv.taps, conv.out_channels)
    holds(whole(prepared), torch.from_numpy(prepare.layout.weight(weight.double().numpy())))
    prepared = prepare.bias_by_host(ttnn.from_torch(bias))
    assert tuple(prepared.shape) == (1, 1, 1, conv.out_channels)
    holds(whole(prepared), torch.from_numpy(prepare.layout.bias(bias.double().numpy())))


def test_the_hosts_preparation_refuses_a_tensor_on_the_device(device, put, randn):
    keywords = ConvWeights(device, Convolution(2, 4, (2, 2), (8, 8))).host_keywords()
    weight, bias = put(randn(4, 2, 2, 2), layout=ROWS), put(randn(1, 1, 1, 4), layout=ROWS)
    with pytest.raises(RuntimeError, match="on host"):
        ttnn.prepare_conv_weights(weight_tensor=weight, weights_format="OIHW", has_bias=True, **keywords)
    with pytest.raises(RuntimeError, match="on host"):
        ttnn.prepare_conv_bias(bias_tensor=bias, **keywords)


def test_the_device_reads_and_writes_the_hosts_bfloat8(put, randn, holds):
    """Values that the format holds need no rounding, so ttnn's own packing on the host is the judge."""
    scales = 2.0 ** torch.arange(-32, 32).view(32, 2).repeat_interleave(16, dim=1)
    values = ttnn.to_torch(ttnn.from_torch(randn(32, 32) * scales, dtype=ttnn.bfloat8_b, layout=TILE)).float()
    holds(ttnn.typecast(put(values, ttnn.bfloat8_b), ttnn.bfloat16), values)
    holds(ttnn.typecast(put(values, ttnn.bfloat16), ttnn.bfloat8_b), values)


WORDS = pytest.mark.not_on("ttsim-wormhole", reason="ttnn's 32-bit kernels stop it")


@pytest.mark.parametrize(
    "source", [ttnn.bfloat16, pytest.param(ttnn.float32, marks=WORDS)], ids=["bfloat16", "float32"]
)
def test_typecast_to_bfloat8_differs_from_the_host_only_at_ties(put, randn, holds, source):
    values = randn(32, 32).float() * (1 if source == ttnn.bfloat16 else 1 + 2**-10)
    values[0, :16] = torch.tensor([127.75 if source == ttnn.float32 else 127.5, 2.5, -2.5, 3.5, 0.5, 0.25, *[0] * 10])
    conversion, exact = Conversion(source, ttnn.bfloat8_b), values.double().numpy()
    rounded = conversion.reference(exact * (1 + 2**-40))  # which takes a tie away from zero
    assert rounded[0, :6].tolist() == [127, 3, -3, 4, 1, 0]
    holds(ttnn.typecast(put(values, source), ttnn.bfloat8_b), torch.from_numpy(rounded))
    by_host = ttnn.to_torch(ttnn.from_torch(values, dtype=ttnn.bfloat8_b, layout=TILE)).double().numpy()
    assert by_host[0, :6].tolist() == [127, 2, -2, 4, 0, 0]
    assert np.array_equal(conversion.reference(exact), by_host)
