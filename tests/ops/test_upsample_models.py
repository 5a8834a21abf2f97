"""The host side of the up-samplers, against torch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from devrun.ops import bilinear, formats, interp_matrix, resize_grid
from devrun.ops.upsample_plan import GROUP, UpsamplePlan

sizes = st.tuples(st.integers(1, 24), st.integers(1, 24))


def images(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def interpolate(x, size, align_corners=True):
    first = torch.from_numpy(x).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(first, size, mode="bilinear", align_corners=align_corners)
    return resized.permute(0, 2, 3, 1).numpy()


@given(sizes, sizes, st.integers(1, 3), st.integers(1, 5))
def test_the_float64_model_is_torchs_interpolation(size_in, size_out, batch, channels):
    x = images(batch, *size_in, channels)
    np.testing.assert_allclose(bilinear(x, size_out), interpolate(x, size_out), rtol=0, atol=1e-13, strict=True)


@given(sizes, sizes, st.booleans())
def test_interp_matrix_resizes_one_axis(size_in, size_out, align_corners):
    x = images(1, *size_in, 1)
    down, across = (interp_matrix(*pair, align_corners=align_corners) for pair in zip(size_in, size_out, strict=True))
    expected = interpolate(x, size_out, align_corners)[0, ..., 0]
    np.testing.assert_allclose(down @ x[0, ..., 0] @ across.T, expected, rtol=0, atol=1e-13)


@given(sizes, sizes, st.booleans())
def test_resize_grid_makes_grid_sample_a_resize(size_in, size_out, align_corners):
    x, grid = images(1, *size_in, 2), resize_grid(size_in, size_out, align_corners=align_corners)
    assert (grid.shape, grid.dtype) == ((1, *size_out, 2), np.float32)
    first, points = torch.from_numpy(x).permute(0, 3, 1, 2), torch.from_numpy(grid).double()
    sampled = torch.nn.functional.grid_sample(first, points, align_corners=align_corners).permute(0, 2, 3, 1)
    np.testing.assert_allclose(sampled, interpolate(x, size_out, align_corners), rtol=0, atol=1e-4)


def test_interp_matrix_refuses_other_modes_and_empty_axes():
    with pytest.raises(ValueError, match="not 'cubic'"):
        interp_matrix(4, 8, mode="cubic")
    with pytest.raises(ValueError, match="at least 1"):
        interp_matrix(0, 8)


@given(st.floats(1e-9, 1), st.integers(1, 3))
def test_each_bfloat16_term_adds_eight_bits(value, terms):
    parts = formats.split_into_bfloat16(np.array([value]), terms)
    assert (torch.from_numpy(parts).bfloat16().double().numpy() == parts).all()
    assert abs(parts.sum() - value) <= value * formats.BFLOAT16_ROUNDING**terms


def test_rounding_moves_a_tie_away_from_zero_by_half_a_step():
    ties = np.array([1 + 2**-8, -1 - 2**-8, 6 + 2**-6])
    assert formats.round_to_bfloat16(ties).tolist() == [1 + 2**-7, -1 - 2**-7, 6 + 2**-5]
    assert formats.half_bfloat16_step(ties).tolist() == [2**-8, 2**-8, 2**-6]


@given(sizes, sizes, st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_no_two_products_of_an_output_share_a_group(size_in, size_out, batch, terms, one_block):
    block_tiles = formats.tiles(batch * size_out[0] * size_out[1]) if one_block else 1
    weights = UpsamplePlan(size_in, size_out, batch, terms, block_tiles).weights()
    assert np.count_nonzero(weights.reshape(-1, GROUP), axis=1).max() == 1


def test_the_work_for_each_output_does_not_grow_with_the_image():
    assert [UpsamplePlan((n, n), (2 * n, 2 * n), 1, 2, 1).inner_tiles for n in (64, 128, 256)] == [4, 4, 4]
