"""The float64 models of the prepared layout and of its number formats, against torch."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from devrun.ops import Convolution
from devrun.ops.conv_layout import WeightLayout
from devrun.ops.conv_rounding import Conversion
from support.emulation import ttnn


@st.composite
def layouts(draw):
    groups, shards = draw(st.sampled_from([1, 1, 2, 5])), draw(st.integers(1, 3))
    inputs, outputs = (groups * draw(st.integers(1, most // groups)) for most in (70, 150))
    kernel, stride, padding, dilation = (
        draw(st.tuples(sizes, sizes))
        for sizes in (st.integers(1, 4), st.integers(1, 2), st.integers(0, 2), st.integers(1, 2))
    )
    conv = Convolution(inputs, outputs, kernel, (7, 8), 2, stride, padding, dilation, groups)
    alignment = draw(st.sampled_from([8, 16, 32]))
    columns = 32 * (-(-outputs // 32) + draw(st.integers(0, 1)))
    return WeightLayout(conv, shards, -(-inputs // (shards * alignment)) * alignment, columns)


def by_torch(layout, weight):
    """Cut, pad and stack, one piece at a time."""
    conv = layout.conv
    dense = torch.zeros(layout.columns, layout.channels, *conv.kernel, dtype=torch.float64)
    for group, filters in enumerate(weight.chunk(conv.groups)):
        count, depth = filters.shape[:2]
        dense[group * count : (group + 1) * count, group * depth : (group + 1) * depth] = filters
    pieces = [
        torch.cat([tap.T for tap in row.unbind(2)])
        for shard in dense.chunk(layout.shards, 1)
        for row in shard.unbind(2)
    ]
    return torch.cat([functional.pad(piece, (0, 0, 0, -len(piece) % 32)) for piece in pieces])[None, None]


@settings(max_examples=60)
@given(layouts(), st.integers(0, 99))
def test_the_layout_is_torchs_construction(layout, seed):
    weight = np.random.default_rng(seed).standard_normal(layout.conv.weight_shape)
    assert np.array_equal(layout.weight(weight), by_torch(layout, torch.from_numpy(weight)).numpy())


def test_weights_larger_than_the_models_pieces():
    layout = WeightLayout(Convolution(333, 301, (3, 3), (7, 7)), 2, 192, 320)
    weight = np.random.default_rng(0).standard_normal(layout.conv.weight_shape)
    assert np.array_equal(layout.weight(weight), by_torch(layout, torch.from_numpy(weight)).numpy())


@pytest.mark.slow
@settings(max_examples=25)
@given(layouts(), st.integers(0, 99))
def test_windows_times_the_matrix_are_the_convolution(layout, seed):
    conv, rng = layout.conv, np.random.default_rng(seed)
    images = rng.standard_normal((conv.batch, *conv.image, conv.in_channels))
    weight, bias = rng.standard_normal(conv.weight_shape), rng.standard_normal(conv.out_channels)
    planes = functional.pad(torch.from_numpy(images), (0, layout.channels - conv.in_channels)).permute(0, 3, 1, 2)
    windows = functional.unfold(planes, conv.kernel, conv.dilation, conv.padding, conv.stride).mT
    windows = windows.reshape(-1, layout.shards, layout.shard_channels, *conv.kernel).permute(0, 1, 3, 4, 2).flatten(3)
    windows = functional.pad(windows, (0, layout.kernel_row - windows.shape[-1])).flatten(1).numpy()
    product = windows @ layout.weight(weight)[0, 0] + layout.bias(bias)[0, 0, 0]
    assert len(product) == conv.batch * conv.output[0] * conv.output[1]
    np.testing.assert_allclose(product[:, : conv.out_channels], conv.exact(images, weight, bias)[0, 0], atol=1e-11)
    assert not product[:, conv.out_channels :].any()


def wide_range(seed):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((32, 64)) * 2.0 ** rng.integers(-12, 4, (32, 64)) * (rng.random((32, 64)) < 0.9)
    return torch.from_numpy(values).float()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("target", [ttnn.bfloat8_b, ttnn.bfloat16, ttnn.float32])
@pytest.mark.parametrize("source", [ttnn.bfloat16, ttnn.float32])
def test_the_device_and_the_host_round_within_the_bound_and_the_gap(source, target, seed):
    values = ttnn.to_torch(ttnn.from_torch(wide_range(seed), dtype=source))
    exact, conversion = values.double().numpy(), Conversion(source, target)
    by_host = ttnn.to_torch(ttnn.from_torch(values, dtype=target, layout=ttnn.TILE_LAYOUT)).double().numpy()
    for rounded in (by_host, conversion.reference(exact)):
        assert (np.abs(rounded - exact) <= conversion.bound(exact)).all()
    assert (np.abs(conversion.reference(exact) - by_host) <= conversion.gap_to_host(exact)).all()
    assert not conversion.bound(exact)[exact == 0].any()


@pytest.mark.parametrize(
    ("source", "target", "values", "bounds"),
    [
        (ttnn.bfloat16, ttnn.bfloat16, [1.5, 2.0**-130], [0, 2.0**-130]),
        (ttnn.float32, ttnn.float32, [1 + 2.0**-10, -1 - 3 * 2.0**-11], [0, 0]),
        (ttnn.float32, ttnn.bfloat16, [1 + 2.0**-7, 1 + 3 * 2.0**-9], [0, 2.0**-9]),
        (ttnn.float32, ttnn.bfloat8_b, [-127.875, 3.25, 0.125], [0.875, 0.5, 0.125]),
    ],
)
def test_a_bound_is_no_wider_than_the_format_needs(source, target, values, bounds):
    block = np.pad(values, (0, 16 - len(values)))
    assert Conversion(source, target).bound(block)[: len(values)].tolist() == bounds


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"in_channels": 0}, "in_channels must be at least 1"),
        ({"groups": 3}, "3 groups do not divide"),
        ({"kernel": 3}, "kernel must be .height, width."),
        ({"padding": (0, -1)}, "padding must be"),
        ({"dilation": (4, 1)}, "does not fit"),
    ],
)
def test_an_impossible_convolution_is_refused(changes, words):
    with pytest.raises(ValueError, match=words):
        Convolution(**{"in_channels": 4, "out_channels": 8, "kernel": (3, 3), "image": (8, 8), **changes})
