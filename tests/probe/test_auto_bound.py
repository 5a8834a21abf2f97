"""`Trial(bound="auto")`, on the emulation."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from devrun.probe import Baseline, Input, Sharded, Trial
from devrun.reference import Answer, Drawn, HostTensor, Sample, judge_values
from devrun.reference.chain import Chain, Link
from devrun.reference.precision import FIDELITIES
from devrun.reference.sampling import run_sample

import ttnn

X = Input((64, 96))


def in_torch(function):
    return lambda *arrays: function(*map(torch.tensor, arrays)).numpy()


def auto(kernel, model, *inputs, **more):
    return Trial(inputs=inputs or [X], kernel=kernel, model=in_torch(model), bound="auto", **more)


def upload(values, like):
    return ttnn.from_torch(values, ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=like.device())


def products(terms, fidelity, fault, **how):
    """A set-up for a matmul with one of the faults."""
    config = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity[fidelity], **how)

    def setup(device, case):
        kept, tile = torch.ones(64, terms), torch.ones(64, 64)
        kept[:, -32:], tile[32:, :32] = 0, -1
        kept, tile = (ttnn.from_torch(each.bfloat16(), layout=ttnn.TILE_LAYOUT, device=device) for each in (kept, tile))

        def kernel(a, b):
            result = ttnn.matmul(a * kept if fault == "dropped" else a, b, compute_kernel_config=config)
            return result * 0.95 if fault == "scaled" else result * tile if fault == "tile" else result

        return auto(kernel, torch.matmul, Input((64, terms)), Input((terms, 64)))

    return setup


@pytest.mark.slow
@pytest.mark.parametrize(
    ("terms", "fidelity", "how"),
    [
        *((terms, fidelity, {}) for terms in (32, 256, 4096) for fidelity in FIDELITIES),
        *((4096, "HiFi4", {"fp32_dest_acc_en": True, "packer_l1_acc": in_l1}) for in_l1 in (False, True)),
    ],
)
def test_a_right_matmul_passes_and_three_wrong_ones_fail(run_probe, terms, fidelity, how):
    right = run_probe(products(terms, fidelity, None, **how), "--small")
    assert (right.status, right.checks["bound"]) == (0, "pass"), right.reasons
    for fault in ("scaled", "dropped", "tile"):
        wrong = run_probe(products(terms, fidelity, fault, **how), "--small")
        assert wrong.checks["bound"] == "fail", fault
        assert "too wide" not in wrong.reasons["bound"]


@pytest.mark.slow
@pytest.mark.parametrize("fidelity", FIDELITIES)
@pytest.mark.parametrize("terms", [32, 256, 4096])
def test_a_right_matmul_passes_on_100_seeds(terms, fidelity):
    """Without the harness's other checks, which would take most of the time."""
    device = ttnn.open_device(device_id=0)
    config = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity[fidelity])
    try:
        for seed in range(100):
            call, (result,) = run_sample(
                *(ttnn, device, "ttnn.matmul", Sample(Drawn((32, terms)), Drawn((terms, 32)))),
                seed=seed,
                compute_kernel_config=config,
            )
            a, b = (each.values for each in call.tensors)
            (error,) = Chain(call.tensors, [Link(call, [result])], [result]).errors([a, b])
            assert judge_values(result.values, HostTensor(a @ b, result.format, error)).answer is Answer.RIGHT, seed
    finally:
        ttnn.close_device(device)


def mlp(x, first, second):
    precise = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4, fp32_dest_acc_en=True)
    how = {"compute_kernel_config": precise}
    return x + ttnn.matmul(ttnn.gelu(ttnn.matmul(ttnn.layer_norm(x, epsilon=1e-5, **how), first, **how)), second, **how)


def mlp_model(x, first, second, activation=F.gelu):
    return x + activation(F.layer_norm(x, x.shape[-1:]) @ first) @ second


def small(rng, shape):
    return rng.normal(0, shape[0] ** -0.5, shape)


MLP = X, Input((96, 128), values=small), Input((128, 96), values=small)


def centred(x):
    return F.layer_norm(x, x.shape[-1:], eps=1e-12)


def attention(q, k, v):
    return ttnn.matmul(ttnn.softmax(ttnn.matmul(q, k, transpose_b=True) * 0.03125, dim=-1), v)


RIGHT = {
    "gelu": auto(ttnn.gelu, F.gelu),
    "softmax": auto(lambda x: ttnn.softmax(x, dim=-1), lambda x: x.softmax(-1)),
    "layer norm": auto(ttnn.layer_norm, centred),
    "in place": auto(lambda x: ttnn.add_(ttnn.exp(x), x), lambda x: x.exp() + x),
    "views": auto(
        lambda x: ttnn.exp(ttnn.reshape(ttnn.silu(x), (2, 32, 96))), lambda x: F.silu(x).exp().view(2, 32, 96)
    ),
    "narrow format": auto(lambda x: ttnn.typecast(x, ttnn.bfloat8_b), lambda x: x),
    "mlp": auto(mlp, mlp_model, *MLP),
    "attention": auto(attention, lambda q, k, v: (q @ k.T / 32).softmax(-1) @ v, X, X, X),
}
WRONG = {
    "silu for gelu": auto(ttnn.silu, F.gelu),
    "uncentred layer norm": auto(ttnn.rms_norm, centred),
    "softmax along the columns": auto(lambda x: ttnn.softmax(x, dim=-2), lambda x: x.softmax(-1)),
    "silu for gelu in a block": auto(mlp, lambda *values: mlp_model(*values, F.silu), *MLP),
    "rounding where values are only moved": auto(ttnn.clone, lambda x: x * (1 + 2**-9)),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(run_probe, name):
    ran = run_probe(RIGHT[name], "--small")
    assert ran.status == 0, (ran.reasons, ran.row.get("error"))
    assert "pass" in (ran.checks["bound"], ran.checks["second_input"])


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_kernel_fails(run_probe, name):
    ran = run_probe(WRONG[name], "--small")
    assert ran.checks["bound"] == "fail"
    assert "too wide" not in ran.reasons["bound"]


def test_each_output_has_its_own_bound(run_probe):
    def trial(factor):
        return Trial(
            [X],
            lambda x: (ttnn.typecast(x, ttnn.bfloat8_b), ttnn.neg(ttnn.clone(x, dtype=ttnn.float32))),
            lambda x: (x, -x * factor),
            bound="auto",
        )

    assert run_probe(trial(1), "--small").status == 0
    assert "output 1" in run_probe(trial(1.001), "--small").reasons["bound"]


def test_a_bound_that_rounding_has_swamped_is_no_pass(run_probe):
    ran = run_probe(auto(lambda x: (x + 4096.0) - 4096.0, lambda x: x), "--small")
    assert ran.checks["bound"] == "fail"
    assert "too wide" in ran.reasons["bound"]


def test_a_constant_at_the_address_of_a_freed_result_does_not_inherit_its_error(run_probe):
    def kernel(x):
        ttnn.deallocate(ttnn.exp(x))
        return ttnn.maximum(x, upload(torch.zeros(64, 96), x))

    assert run_probe(auto(kernel, torch.relu), "--small").checks["bound"] == "pass"
    assert run_probe(auto(kernel, lambda x: x.relu() * 1.02), "--small").checks["bound"] == "fail"


def without_entry(function):
    """Stands for a kernel in C++."""
    from devrun.opcheck.hook import OwnOperation

    return OwnOperation(function)


@pytest.mark.parametrize(
    ("kernel", "named"),
    [
        (without_entry(lambda x: ttnn.gelu(x)), "which has no entry"),
        (lambda x: upload(F.gelu(ttnn.to_torch(x)), x), "ttnn.to_torch takes to the host"),
    ],
)
def test_what_cannot_be_followed_is_an_error_that_says_what_to_do(run_probe, kernel, named):
    ran = run_probe(auto(kernel, F.gelu), "--small")
    assert (ran.status, ran.row["status"]) == (1, "error")
    assert named in ran.row["error"]
    assert "as_accurate_as" in ran.row["error"]
    assert "Traceback" not in ran.err


@pytest.mark.parametrize(
    ("function", "status"),
    [
        (lambda x: ttnn.gelu(x), "pass"),
        (lambda x: ttnn.silu(x), "fail"),
        (lambda x: ttnn.typecast(ttnn.gelu(x * 8.0) * 0.125, ttnn.bfloat8_b), "fail"),
    ],
)
def test_a_kernel_without_an_entry_is_held_to_a_stock_function(run_probe, function, status):
    ran = run_probe(auto(without_entry(function), F.gelu, as_accurate_as=ttnn.gelu), "--small")
    assert ran.checks["bound"] == status


def test_a_stock_function_of_another_shape_is_refused(run_probe):
    ran = run_probe(auto(ttnn.gelu, F.gelu, as_accurate_as=lambda x: ttnn.sum(x, -1, True)), "--small")
    assert "in as_accurate_as: its outputs have the shapes [(64, 1)]" in ran.row["error"]


def test_each_chip_of_a_mesh_gets_the_bound_of_its_part(run_probe, monkeypatch):
    monkeypatch.setenv("DEVRUN_CARD_TYPE", "n300")
    for kernel, status in ((ttnn.gelu, "pass"), (ttnn.silu, "fail")):
        trial = auto(kernel, F.gelu, Input((64, 64), shard=Sharded(0)), output_shard=Sharded(0))
        assert run_probe(trial, "--small", mesh=(1, 2)).checks["bound"] == status


@pytest.mark.parametrize("options", [{"bound": "tight"}, {"as_accurate_as": ttnn.gelu}])
def test_a_misspelled_declaration_is_refused(options):
    with pytest.raises((TypeError, ValueError), match='"auto"'):
        Trial([X], ttnn.gelu, np.tanh, **options)


def test_a_row_has_the_error_in_ulps_and_the_correlation(run_probe):
    row = run_probe(auto(ttnn.exp, torch.exp, baselines={"other": Baseline(ttnn.neg)}), "--small").row
    assert math.isclose(row["max_ulp_kernel"], 0.5, abs_tol=0.01)
    assert 0.9999 < row["pcc_kernel"] < 1
    assert row["pcc_other"] < 0 < 100 < row["max_ulp_other"]
