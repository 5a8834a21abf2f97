"""On a mesh every check holds on every chip, and a failure names the chip."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from devrun.emu.tensor import launch_across_chips
from devrun.probe import Baseline, Check, Input, Sharded, Trial, compare, read, read_chips
from devrun.probe.mesh import Mesh, join, split
from support.planted_faults import write_tile

import ttnn

CUT = Sharded(-1)
CHIP = "chip 5 at (0, 5)"


@pytest.fixture
def on_t3k(run_probe, monkeypatch):
    monkeypatch.setenv("DEVRUN_CARD_TYPE", "t3k")
    return lambda trial, *flags, mesh=True: run_probe(trial, "--no-time", *flags, mesh=mesh)


def doubling(on_chip_5=None, shard=CUT, **more):
    """`on_chip_5(out, x, run)` takes the place of the op there. `run` counts executions, replays included."""
    runs = itertools.count(1)

    def compute(outputs, inputs):
        run = next(runs)
        for chip, (out, x) in enumerate(zip(outputs, inputs, strict=True)):
            on_chip_5(out, x, run) if on_chip_5 and chip == 5 else out.copy_(2 * x)

    def kernel(x):
        return launch_across_chips("planted", [x], x.spec, compute)

    return Trial([Input((64, 512), shard=shard)], kernel, lambda x: 2 * x, output_shard=shard, **more)


@pytest.mark.parametrize(
    "shard", [None, Sharded(0), CUT, Sharded(axis0=0), Sharded(axis1=-1), Sharded(axis0=1, axis1=0)]
)
@pytest.mark.parametrize("shape", [(1, 8), (2, 4)])
def test_a_right_kernel_passes_however_its_tensors_are_placed(on_t3k, shard, shape):
    result = on_t3k(doubling(shard=shard, bound=lambda x: abs(x[:1]) / 1000), mesh=shape)
    assert set(result.checks.values()) == {"pass"}
    assert [result.row[key] for key in ("mesh", "board", "n", "neq_host_model")] == [list(shape), "t3k", 64 * 512, 0]


def spoiled_in_run(number):
    return lambda out, x, run: out.copy_(2 * x + (run == number))


ON_ONE_CHIP = {
    "bound": lambda out, x, run: out.copy_(x),
    "all_written": lambda out, x, run: out[:32].copy_(2 * x[:32]),
    "inputs_unchanged": lambda out, x, run: (out.copy_(2 * x), x.zero_()),
    "eager_equal": spoiled_in_run(2),
    "second_input": spoiled_in_run(3),
    "trace_equal": spoiled_in_run(4),
}


@pytest.mark.parametrize("check", ON_ONE_CHIP)
def test_a_fault_on_one_chip_fails_its_check_and_names_that_chip(on_t3k, check):
    result = on_t3k(doubling(ON_ONE_CHIP[check]))
    assert next(name for name, status in result.checks.items() if status == "fail") == check
    assert f"{CHIP}, which holds [:, 320:384]: " in result.reasons[check]


def test_a_stray_write_on_one_chip_names_it(on_t3k):
    trial = doubling()
    result = on_t3k(replace(trial, kernel=lambda x: (out := trial.kernel(x), write_tile(out, 4, chip=5))[0]))
    assert result.reasons["no_stray_write"].startswith(f"{CHIP}: the kernel wrote 2048 bytes past the end")


def test_every_wrong_chip_is_listed(on_t3k):
    result = on_t3k(replace(doubling(), model=lambda x: 2 * x + (np.arange(512) >= 384)))
    assert result.reasons["bound"].startswith("chip 6 at (0, 6), which holds [:, 384:448]: ")
    assert "also wrong: chip 7 at (0, 7)" in result.reasons["bound"].splitlines()


@pytest.mark.parametrize(("shard", "peer"), [(None, "chip 0 at (0, 0)"), (Sharded(axis0=0), "chip 4 at (1, 0)")])
def test_replicas_must_agree_even_within_the_bound(on_t3k, shard, peer):
    trial = doubling(lambda out, x, run: out.copy_(2.01 * x.float()), shard, rtol=2**-5)
    result = on_t3k(trial, "--mesh", "2x4")
    assert (result.status, result.checks["bound"], result.row["replicas_equal"]) == (1, "pass", False)
    assert result.reasons["replicas_equal"].startswith("chip 5 at (1, 1)")
    assert f"differs from {peer}" in result.reasons["replicas_equal"]


def test_without_replicas_their_check_is_not_claimed(on_t3k):
    assert "replicas_equal" not in on_t3k(doubling()).checks


def test_an_output_that_is_put_together_wrongly_fails_by_shape(on_t3k):
    reason = on_t3k(replace(doubling(), output_shard=None)).reasons["shape"]
    assert "the model (64, 512); each of the 8 chips holds (64, 64)" in reason


def test_an_output_on_one_chip_alone_is_no_pass(on_t3k):
    trial = doubling(shard=None)
    result = on_t3k(replace(trial, kernel=lambda x: ttnn.get_device_tensors(trial.kernel(x))[0]))
    assert result.reasons["shape"] == "an output is on only 1 of the 8 chips"


def test_each_output_has_its_own_placement_and_baselines_and_own_checks_see_every_chip(on_t3k):
    trial = doubling()

    def both(x):
        return trial.kernel(x), ttnn.all_gather(x, 1)

    def on_host(x):
        whole = torch.cat([ttnn.to_torch(part) for part in ttnn.get_device_tensors(x)], 1)
        return ttnn.from_torch(2 * whole), ttnn.from_torch(whole)

    own = Check(lambda outcome: compare(np.hstack(read_chips(outcome.outputs[0])), 2 * outcome.values[0]))
    baselines = {"same": Baseline(both, must_equal=True), "host": Baseline(on_host, host=True, must_equal=True)}
    two = replace(trial, kernel=both, model=lambda x: (2 * x, x), output_shard=(CUT, None))
    result = on_t3k(replace(two, baselines=baselines, checks={"own": own}))
    assert result.status == 0
    assert result.row["same_equal"] is result.row["host_equal"] is result.row["replicas_equal"] is True
    wrong = on_t3k(replace(two, model=lambda x: (2 * x, -x)))
    assert wrong.reasons["bound"].startswith("output 1, chip 0 at (0, 0): ")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"inputs": [Input((64, 60), shard=CUT)]}, "equal parts for 8 chips"),
        ({"inputs": [Input((64, 64), shard=Sharded(2))]}, "dimensions of the shape (64, 64)"),
        ({"output_shard": [CUT, CUT]}, "output_shard has 2 entries"),
        ({"checks": {"own": Check(lambda outcome: read(outcome.outputs[0]))}}, "read_chips"),
    ],
)
def test_a_mistake_in_a_placement_is_named(on_t3k, changes, words):
    assert words in on_t3k(replace(doubling(), **changes)).row["error"]


@pytest.mark.parametrize("declare", [Sharded, lambda: Sharded(0, axis1=1), lambda: Input((2, 2), shard=1)])
def test_a_shard_says_one_thing(declare):
    with pytest.raises(TypeError, match="Sharded"):
        declare()


def test_a_mesh_that_is_not_there_runs_nothing_and_says_why(on_t3k):
    result = on_t3k(doubling(), "--mesh", "4x8")
    assert (result.status, result.row["status"]) == (1, "not_run")
    assert "a mesh of 4x8 needs 32 chips, and ttnn has 8" in result.err
    assert "Traceback" not in result.err
    assert "as in 2x4" in on_t3k(doubling(), "--mesh", "0x8").err


def test_a_sharded_probe_also_runs_on_one_chip(run_probe):
    assert set(run_probe(doubling(), "--no-time", mesh=True).checks.values()) == {"pass"}


@given(st.integers(1, 3), st.integers(1, 4), st.permutations([0, 1, 2, None]), st.booleans())
def test_the_parts_of_a_tensor_make_up_the_whole(rows, columns, dims, over_all):
    mesh, whole = Mesh((rows, columns), range(rows * columns)), np.arange((rows * columns) ** 3)
    whole = whole.reshape([rows * columns] * 3)
    shard = Sharded(dims[0] or -1) if over_all else Sharded(axis0=dims[0], axis1=dims[1])
    parts = mesh.parts([whole.shape], [shard])
    pieces = split([whole], parts)
    assert np.array_equal(join(pieces, parts, whole.shape), whole)
    assert mesh.whole_shape(pieces[-1].shape, shard) == whole.shape
    assert mesh.has_replicas(shard) == (sum(piece.size for piece in pieces) > whole.size)
