"""A pass has judged something: a bound must bind, and an honest one does."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from devrun.probe import Input, Trial, negative
from devrun.probe.binding import Binding
from support.planted_faults import op

SQUARE = Input((64, 64))
MASK = torch.ones(64, 64).tril().bool()
FIRST_ROW = np.arange(64)[:, None] == 0


def sparse(x):
    return x * (torch.arange(4096).view(64, 64) % 400 == 0)


def masked(value):
    return lambda x: torch.where(MASK.T, value, x)


LOOSE = {
    "relu": (torch.relu, {"bound": 1e9}),
    "relu, loose on its zeros": (torch.relu, {"bound": lambda x: 1e9 * (x < 0)}),
    "relu, exact on its zeros": (torch.relu, {"bound": lambda x: 1e9 * (x > 0)}),
    "relu by rtol": (torch.relu, {"rtol": 1.0}),
    "sparse by rtol": (sparse, {"rtol": 5.0}),
    "sparse, a few of them free": (sparse, {"bound": lambda x: np.where(np.arange(4096).reshape(64, 64) < 2, 1e4, 0)}),
    "an infinite mask": (masked(-torch.inf), {"bound": 100}),
    "a large mask": (masked(-(2.0**30)), {"bound": 100}),
    "one row infinite": (torch.clone, {"bound": lambda x: np.where(FIRST_ROW, np.inf, 0)}),
    "all but one row wide": (torch.clone, {"bound": lambda x: np.where(FIRST_ROW, 0, 1e3)}),
    "nothing but zeros": (torch.zeros_like, {"bound": 100}),
    "nothing but infinite": (torch.clone, {"bound": np.inf}),
}
HONEST = {
    "relu": (torch.relu, {}),
    "relu with a margin": (torch.relu, {"bound": 1e-2, "rtol": 2**-8}),
    "sparse": (sparse, {"bound": 1e-2}),
    "a mask": (masked(-torch.inf), {"bound": 1e-2}),
    "gelu, whose tail is tiny": (torch.nn.functional.gelu, {"bound": 0.02, "rtol": 2**-8}),
    "softmax": (lambda x: x.softmax(1), {"bound": 1e-5, "rtol": 2**-8}),
    "nothing but zeros, exactly": (torch.zeros_like, {}),
    "nothing but zeros, nearly": (torch.zeros_like, {"bound": 1e-3}),
}


@pytest.mark.parametrize("name", LOOSE)
def test_a_bound_that_does_not_bind_is_no_pass(run_probe, name):
    model, bound = LOOSE[name]
    result = run_probe(op([SQUARE], model, None, **bound), "--no-time")
    assert (result.status, result.checks["bound"]) == (1, "fail")
    assert "too wide to judge" in result.reasons["bound"]


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_bound_passes(run_probe, name):
    model, bound = HONEST[name]
    result = run_probe(op([SQUARE], model, None, **bound), "--no-time")
    assert (result.status, result.checks["bound"]) == (0, "pass")


def test_a_nan_bound_is_refused(run_probe):
    trial = op([SQUARE], torch.clone, None, bound=lambda x: np.where(FIRST_ROW, np.nan, 0))
    assert "not a usable tolerance" in run_probe(trial).row["error"]


def test_each_output_needs_a_bound_that_binds(run_probe):
    copy = op([SQUARE], torch.clone, None).kernel
    trial = Trial([Input((64, 64), values=negative)], lambda x: (copy(x), copy(x)), lambda x: (x, x), lambda x: (0, 99))
    assert run_probe(trial, "--no-time").reasons["bound"].startswith("output 1: the bound is too wide")


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 512), st.booleans())
def test_a_bound_by_the_terms_binds_on_sums_that_cancel(seed, inner, uneven_rows):
    rng = np.random.default_rng(seed)
    a, b = rng.standard_normal((64, inner)), rng.standard_normal((inner, 64))
    a *= 10.0 ** rng.integers(-6, 6, (64, 1)) if uneven_rows else 1
    assert Binding.of(a @ b, 2**-6 * (abs(a) @ abs(b)), 2**-8, [a, b]).why_loose is None
