import math
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from devrun.probe import compare
from devrun.reference import chunks
from devrun.reference.comparison import count_unequal

NAN, INF = math.nan, math.inf


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def test_an_error_at_the_bound_passes_and_one_past_it_fails():
    assert compare([1.5], [1.0], atol=0.25, rtol=0.25).ok
    assert not compare([np.nextafter(1.5, 2)], [1.0], atol=0.25, rtol=0.25).ok


def test_exact_by_default():
    assert not compare([np.nextafter(1, 2)], [1.0])


def test_rtol_scales_with_the_model_not_with_the_result():
    assert not compare([1e30], [1.0], rtol=1)


def test_errors_are_measured():
    result = compare([1.0, 2.0, 2.5, 4.0], [1.0, 1.75, 3.0, 4.0], atol=0.3)
    assert (result.size, result.wrong, result.max_error, result.mean_error) == (4, 1, 0.5, -0.0625)


@pytest.mark.parametrize("shape", [(3, 1), (1, 3), (), (4,)])
def test_shapes_are_never_broadcast(shape):
    result = compare(np.ones(shape), np.ones(3))
    assert not result.ok
    assert f"the shape is {shape}, expected (3,)" in str(result)


def test_nothing_to_compare_is_not_ok():
    assert not compare(np.ones((0, 3)), np.ones((0, 3))).ok
    assert not compare([NAN, NAN], [NAN, NAN]).ok


@pytest.mark.parametrize(("got", "wanted"), [(NAN, 0), (0, NAN), (INF, -INF), (INF, 1), (1, INF), (NAN, INF)])
@pytest.mark.parametrize("tolerance", [{}, {"rtol": 2}, {"atol": INF}, {"atol": np.array([INF, INF])}])
def test_no_tolerance_excuses_a_non_finite_value(got, wanted, tolerance):
    result = compare([1.0, got], [1.0, wanted], **tolerance)
    assert (result.ok, result.wrong, result.max_error) == (False, 1, INF)
    assert "worst: [1]" in str(result)


def test_non_finite_values_match_by_position():
    assert compare([NAN, INF, -INF, 1], [NAN, INF, -INF, 1.01], rtol=0.1).ok
    assert "worst: [2] is 5" in str(compare([1, NAN, 5.0], [1, NAN, 1], rtol=0.1))


@pytest.mark.parametrize("tolerance", [{"atol": NAN}, {"atol": [0, NAN]}, {"atol": -1}, {"rtol": NAN}, {"rtol": INF}])
def test_a_tolerance_that_would_pass_anything_is_refused(tolerance):
    with pytest.raises(ValueError, match="not a usable tolerance"):
        compare([0.0, 9.0], [0.0, 0.0], **tolerance)


def test_atol_broadcasts_but_does_not_widen():
    per_column = torch.tensor([0.0, 1.0], dtype=torch.bfloat16)
    assert compare([[0, 1], [0, 1]], np.zeros((2, 2)), atol=per_column).ok
    assert compare([[1, 0], [0, 0]], np.zeros((2, 2)), atol=per_column).wrong == 1
    with pytest.raises(ValueError, match="does not broadcast"):
        compare([0, 0], [0, 0], atol=np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("got", "wanted"),
    [
        (np.array([2**62 + 1]), np.array([2**62])),
        (np.array([2**53 + 1]), np.array([2.0**53])),
        (np.array([2**64 - 1], np.uint64), np.array([-1])),
        (np.array([0], np.uint8), np.array([255], np.uint8)),
        (np.array([-128], np.int8), np.array([127], np.int8)),
        (torch.tensor([True]), np.array([False])),
        (torch.tensor([1900.0]).bfloat16(), np.array([1900])),
    ],
)
def test_integers_neither_round_nor_wrap(got, wanted):
    result = compare(got, wanted, atol=0.5, rtol=1e-30)
    assert result.max_error == abs(int(got[0]) - int(wanted[0]))
    assert not result.ok
    assert compare(got, got).ok


def test_torch_tensors_of_any_stride_and_with_gradients():
    values = torch.randn(70, 600, dtype=torch.bfloat16, requires_grad=True)
    for view in (values.T, values[::2, 5:], values[:1].expand(9, 600), values[3, 4]):
        assert compare(view, view.detach().double().numpy().copy()).ok


@pytest.mark.parametrize("value", [[1j], ["1"], object()])
def test_what_is_not_real_numbers_is_refused(value):
    with pytest.raises(TypeError, match="only real numbers"):
        compare(value, value)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda x: 1.02 * x, "looks like: scaled by 1.02"),
        (lambda x: -x, "looks like: scaled by -1"),
        (lambda x: x + 0.5, "looks like: offset by 0.5"),
        (lambda x: 2 * x + 5, "scaled by 2 and offset by 5"),
        (lambda x: x * (x > 0), "looks like: zeros"),
        (lambda x: np.full_like(x, 7), "one value, 7"),
        (lambda x: np.where(x > 3, INF, x), "infinite"),
        (lambda x: np.roll(x, 32, axis=1), "moved tiles: (0, 0) holds what belongs in (0, 3)"),
        (lambda x: x[::-1], "unrelated values"),
        (lambda x: x + np.roll(x, 1), "related values (correlation 0.7"),
        (lambda x: x * (1 + 0.02 * np.sin(50 * x)), "near the right values"),
        (lambda x: x + 0.04 * np.sin(3 * x) * (abs(x) < 0.5) * np.sign(np.roll(x, 1)), "near the right values"),
        (lambda x: x - np.abs(np.roll(x, 1)), "always too low"),
        (lambda x: torch.tensor(x).bfloat16(), "lost precision"),
    ],
)
def test_the_text_says_what_the_errors_look_like(spoil, words):
    expected = noise(512, 128)
    assert words in str(compare(spoil(expected), expected, rtol=1e-4))


def test_a_scale_is_found_under_bf16_rounding():
    expected = noise(128, 128)
    assert "scaled by 1.03" in str(compare(torch.tensor(expected * 1.031).bfloat16(), expected, rtol=2**-8))


def test_the_text_says_where_the_errors_lie():
    expected = noise(3, 100, 700)
    actual = expected.copy()
    actual[2, 64:96, 672:] += 1
    actual[2, 70, 699] += 9
    assert str(compare(actual, expected)).splitlines()[:3] == [
        "896 of 210000 elements (0.427%) are wrong",
        f"worst: [2, 70, 699] is {actual[2, 70, 699]:.9g}, expected {expected[2, 70, 699]:.9g}",
        "where: dimension 0 at 2 of 3; rows 64-95 of 100; columns (channels) 672-699 of 700; "
        "1 of 264 tiles: (2, 2, 21)",
    ]


@pytest.mark.parametrize("scale", [1, 2])
def test_no_full_size_temporary(scale):
    expected = noise(4096, 512).T
    actual = torch.tensor(scale * expected).bfloat16()
    tracemalloc.start()
    try:
        assert compare(actual, expected, rtol=2**-7, atol=np.zeros(4096)).ok == (scale == 1)
        assert tracemalloc.get_traced_memory()[1] < expected.size
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@settings(max_examples=150)
@given(st.data(), arrays.array_shapes(min_dims=0, max_dims=3, max_side=40), st.sampled_from([0, 0.25]), st.booleans())
def test_agrees_with_numpy_however_the_chunks_fall(data, shape, rtol, atol_is_array):
    elements = st.sampled_from([0, 1, 1.25, -3, 2.0**100, NAN, INF, -INF])
    actual, expected = (data.draw(arrays.arrays(np.float64, shape, elements=elements)) for _ in range(2))
    atol = data.draw(arrays.arrays(np.float64, shape[-1:] * atol_is_array, elements=st.sampled_from([0, 1])))
    wrong = ~np.isclose(actual, expected, rtol, atol, equal_nan=True)
    whole = compare(actual, expected, rtol=rtol, atol=atol)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "_CHUNK", 101)
        cut = compare(np.array(actual, order="F"), expected, rtol=rtol, atol=atol)
    assert whole.wrong == cut.wrong == wrong.sum()
    assert whole.ok == (not wrong.any() and not np.isnan(expected).all())
    assert whole.text.splitlines()[:3] == cut.text.splitlines()[:3]
    assert count_unequal(actual, expected) == (~np.isclose(actual, expected, 0, 0, equal_nan=True)).sum()


def test_rtol_is_one_number_of_any_type():
    assert compare([2.0], [3.0], rtol=torch.tensor(0.5)).ok
    with pytest.raises(ValueError, match="as atol"):
        compare([1.0, 2.0], [1.0, 3.0], rtol=np.array([0, 0.5]))


def test_8_bit_floats_are_compared():
    assert compare(torch.tensor([1.0, 2.0]).to(torch.float8_e4m3fn), [1, 3]).wrong == 1
