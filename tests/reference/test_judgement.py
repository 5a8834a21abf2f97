"""The statistics, on seeded errors whose law is known."""

import math

import numpy as np
import pytest
import torch

from devrun.reference import Answer, Format, HostTensor, Uncertainty, judge_values
from devrun.reference.closeness import closeness


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def judged(actual, exact, allowed):
    return judge_values(actual, HostTensor(exact, Format.BFLOAT16, allowed))


def noisy(share):
    return Uncertainty(noise=torch.tensor(share, dtype=torch.float64))


@pytest.mark.parametrize("shape", [(), (5,), (1, 33), (33, 1), (40, 70), (2, 3, 32, 32)])
def test_errors_of_the_stated_law_never_fail(shape):
    for seed in range(60):
        exact, deviation, limit = 5 + normal(seed, *shape), 0.02 * normal(seed + 100, *shape).exp(), 0.01 * (seed % 3)
        signs = normal(seed + 300, *shape).sign() if seed % 2 else 1
        actual = exact + deviation * normal(seed + 200, *shape) + limit * signs
        found = judged(actual, exact, Uncertainty(noise=deviation) + limit)
        assert found.answer is Answer.RIGHT, (seed, found.text)


@pytest.mark.parametrize(
    ("region", "named"),
    [(np.s_[:, :], "the whole result"), (np.s_[32:64, 64:96], "tile (1, 2)"), (np.s_[77], "row 77")],
)
@pytest.mark.parametrize("fault", ["scale", "noise"])
def test_a_fault_within_the_bound_of_each_element_shows_in_its_group(region, named, fault):
    exact = normal(0, 128, 1024).sign()
    actual = exact + 0.01 * normal(1, 128, 1024).clamp(-3, 3)
    actual[region] += 0.02 * (exact if fault == "scale" else normal(2, 128, 1024).sign())[region]
    assert (actual - exact).abs().max() < 0.07
    found = judged(actual, exact, noisy(0.01))
    assert (found.answer, found.where) == (Answer.WRONG, named)


def test_equal_elements_with_equal_errors_are_one_piece_of_evidence():
    exact = torch.ones(64, 64, dtype=torch.float64)
    assert judged(exact * 1.02, exact, noisy(0.01)).answer is Answer.RIGHT


def test_a_one_sided_error_excuses_nothing_on_the_other_side():
    exact = normal(0, 64, 64)
    allowed = Uncertainty.up_to(0.05 * exact) + noisy(0.02)
    answers = [judged(exact * scale, exact, allowed).answer for scale in (0.97, 1, 1.05, 1.08)]
    assert answers == [Answer.WRONG, Answer.RIGHT, Answer.RIGHT, Answer.WRONG]


def test_chance_that_a_row_shares_averages_out_over_rows_unless_they_are_equal():
    exact = normal(0, 64, 64)

    def answer(exact, factors):
        return judged(exact * (1 + 0.04 * factors), exact, Uncertainty.of_rows(0.05 * exact.abs())).answer

    assert answer(exact, (normal(1, 64, 1) / 7)) is Answer.RIGHT
    assert answer(exact, 1) is Answer.WRONG
    assert answer(exact[:1].expand(64, 64), 1) is Answer.RIGHT


def test_what_is_not_promised_is_neither_right_nor_wrong():
    exact = normal(0, 4, 4)
    assert judged(exact, exact, Uncertainty() + math.inf).answer is Answer.NOT_JUDGED
    assert judged(exact * 1.1, exact, Uncertainty() + 100.0).answer is Answer.NOT_JUDGED


@pytest.mark.parametrize("offset", [0, 1e6])
def test_the_correlation_is_numpys(offset):
    exact = normal(0, 300, 200).numpy() + offset
    actual = exact + normal(1, 300, 200).numpy() / 3
    halves = [(actual[:100], exact[:100], Format.FLOAT32), (actual[100:], exact[100:], Format.FLOAT32)]
    assert closeness(halves).pcc == pytest.approx(np.corrcoef(actual.ravel(), exact.ravel())[0, 1], abs=1e-9)


@pytest.mark.parametrize(
    ("held_as", "actual", "exact", "ulps"),
    [
        (Format.BFLOAT16, [1 + 2**-6, 96.5, math.inf], [1, 96, math.inf], 2),
        (Format.FLOAT32, [1 + 2**-20, 0], [1, 0], 8),
        (Format.BFLOAT8_B, [64, 3], [64, 1], 2),
        (Format.INT32, [1000, 7], [1003, 7], 3),
    ],
)
def test_ulps_go_by_the_format(held_as, actual, exact, ulps):
    assert closeness([(np.array(actual), np.array(exact), held_as)]).max_ulp == ulps


def test_a_constant_has_no_correlation():
    assert math.isnan(closeness([(np.full(9, 0.1), np.arange(9.0), Format.FLOAT32)]).pcc)
