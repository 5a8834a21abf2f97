"""The up-samplers on the emulation."""

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from devrun.ops import FeatureMap, GridUpsample, KronUpsample, UpsampleK, bilinear, close_device, open_device
from support import ROOT

import ttnn

both = pytest.mark.parametrize("kind", [UpsampleK, KronUpsample])
sizes = st.tuples(st.integers(1, 20), st.integers(1, 20))


def images(*shape):
    return torch.from_numpy(np.random.default_rng(shape).standard_normal(shape) * 2).bfloat16().float().numpy()


def upload(device, x, **options):
    options = {"dtype": ttnn.bfloat16, "layout": ttnn.TILE_LAYOUT, "device": device} | options
    return FeatureMap(ttnn.from_torch(torch.from_numpy(x).reshape(1, 1, -1, x.shape[-1]), **options), *x.shape)


def download(y):
    assert (y.tensor.layout, y.tensor.dtype) == (ttnn.TILE_LAYOUT, ttnn.bfloat16)
    return ttnn.to_torch(y.tensor).float().numpy().reshape(y.batch, y.height, y.width, y.channels)


def assert_within_bound(up, x, y):
    assert y.shape == up.exact(x).shape
    assert (np.abs(y - up.exact(x)) <= up.bound(x)).all()


def allocated(device):
    return ttnn.get_memory_view(device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank


@both
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(sizes, sizes, st.integers(1, 3), st.integers(1, 70), st.integers(1, 3), st.none() | st.integers(1, 70))
def test_any_size_is_within_the_bound(device, kind, size_in, size_out, batch, channels, terms, max_cores):
    x = images(batch, *size_in, channels)
    up = kind(size_in, size_out, channels=channels, terms=terms, max_cores=max_cores)
    # Whatever lies in the tile padding must not reach the result.
    assert_within_bound(up, x, download(up(upload(device, x, pad_value=float("nan")))))
    assert_within_bound(up, x, up.reference(x))


@both
def test_the_result_is_rounded_once(device, kind):
    x = images(1, 8, 32, 32)
    up = kind((8, 32), (16, 64), channels=32)
    y, exact = download(up(upload(device, x))), up.exact(x)
    assert np.abs(y - exact).max() <= 0.51 * 2.0 ** (np.floor(np.log2(np.abs(exact).max())) - 7)
    assert (y != up.reference(x)).mean() < 1e-3


def test_the_bound_leaves_no_room_for_a_second_rounding_or_a_lost_term():
    x, up = images(8, 32, 32), UpsampleK((8, 32), (16, 64), channels=32)
    wide, tall = UpsampleK((8, 32), (8, 64), channels=32), UpsampleK((8, 64), (16, 64), channels=32)
    one_term = UpsampleK((8, 32), (16, 64), channels=32, terms=1)
    for worse in (tall.reference(wide.reference(x)), one_term.reference(x)):
        assert (np.abs(worse - up.exact(x)) > up.bound(x)).mean() > 0.1


def test_channels_too_wide_for_one_core_are_shared_out(device):
    x, up = images(1, 4, 4, 8200), UpsampleK((4, 4), (8, 8), channels=8200)
    assert_within_bound(up, x, download(up(upload(device, x))))


@both
def test_a_trace_follows_its_input(device, kind):
    old, new = images(2, 5, 7, 3), -images(2, 5, 7, 3) / 2
    up, x = kind((5, 7), (9, 13), channels=3), upload(device, old)
    up(x)
    trace = ttnn.begin_trace_capture(device, cq_id=0)
    y = up(x)
    ttnn.end_trace_capture(device, trace, cq_id=0)
    ttnn.copy_host_to_device_tensor(upload(None, new).tensor, x.tensor)
    ttnn.execute_trace(device, trace, cq_id=0)
    assert_within_bound(up, new, download(y))


@both
def test_deallocate_and_release_give_all_memory_back(device, kind):
    x = upload(device, images(1, 4, 4, 32))
    before, up = allocated(device), kind((4, 4), (8, 8), channels=32)
    first = up(x)
    values = download(first)
    first.deallocate()
    up.release()
    assert allocated(device) == before
    assert (download(up(x)) == values).all()


def test_one_op_serves_several_batch_sizes_and_a_reopened_device():
    up = UpsampleK((3, 3), (5, 5), channels=2)
    for _ in range(2):
        device = open_device()
        try:
            for x in (images(1, 3, 3, 2), images(4, 3, 3, 2)):
                assert_within_bound(up, x, download(up(upload(device, x))))
        finally:
            close_device(device)


@both
@pytest.mark.parametrize(("max_cores", "cores"), [(1, 1), (6, 6), (11, 10), (100, 64), (None, 64)])
def test_max_cores_limits_the_grid(device, monkeypatch, kind, max_cores, cores):
    grids, matmul = [], ttnn.matmul

    def recording(*operands, program_config, **options):
        grids.append(program_config.compute_with_storage_grid_size)
        return matmul(*operands, program_config=program_config, **options)

    monkeypatch.setattr(ttnn, "matmul", recording)
    kind((8, 8), (32, 32), channels=64, max_cores=max_cores)(upload(device, images(1, 8, 8, 64)))
    assert [grid.x * grid.y for grid in grids] == [cores]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"terms": 0}, "terms must be at least 1"),
        ({"terms": 4}, "terms must be at most 3"),
        ({"max_cores": 0}, "max_cores must be at least 1"),
        ({"channels": 0}, "channels must be at least 1"),
        ({"size_out": (8, 0)}, "the output's width must be at least 1"),
    ],
)
def test_impossible_parameters_are_refused(changes, reason):
    with pytest.raises(ValueError, match=reason):
        UpsampleK(**{"size_in": (4, 4), "size_out": (8, 8), "channels": 32} | changes)


@pytest.mark.parametrize(
    ("shape", "options", "reason"),
    [
        ((1, 2, 8, 32), {}, "takes 4x4 with 32 channels, not 2x8 with 32"),
        ((1, 4, 4, 32), {"layout": ttnn.ROW_MAJOR_LAYOUT}, "tile layout"),
        ((1, 4, 4, 32), {"dtype": ttnn.float32}, "takes bfloat16"),
    ],
)
def test_another_input_is_refused(device, shape, options, reason):
    with pytest.raises(ValueError, match=reason):
        UpsampleK((4, 4), (8, 8), channels=32)(upload(device, images(*shape), **options))


def test_a_host_tensor_and_a_wrong_description_are_refused():
    x, up = upload(None, images(1, 4, 4, 32)), UpsampleK((4, 4), (8, 8), channels=32)
    with pytest.raises(ValueError, match="on the device"):
        up(x)
    with pytest.raises(ValueError, match=r"shape \[1, 1, 32, 32\], not \[1, 1, 16, 32\]"):
        FeatureMap(x.tensor, 2, 4, 4, 32)
    with pytest.raises(ValueError, match=r"end in \(4, 4, 32\)"):
        up.exact(images(16, 32))


@pytest.mark.parametrize(
    ("size_in", "size_out", "reason"), [((64, 64), (128, 128), "too many for L1"), ((32, 32), (400, 400), "would be")]
)
def test_a_kronecker_matrix_that_is_too_large_is_refused(device, size_in, size_out, reason):
    with pytest.raises(ValueError, match=f"{reason}.*use UpsampleK"):
        KronUpsample(size_in, size_out, channels=1)(upload(device, images(1, *size_in, 1)))


def test_the_grid_baseline_is_the_same_resize(device):
    x = images(2, 5, 7, 32)
    error = np.abs(download(GridUpsample((11, 13))(upload(device, x))) - bilinear(x, (11, 13)))
    assert (error <= 2**-6 * bilinear(np.abs(x), (11, 13)) + 1e-5).all()


def test_the_example_in_the_manual_runs():
    example = (ROOT / "docs/ops.md").read_text().split("```python\n")[1].split("```")[0]
    names = {}
    exec(example, names)
    assert names["result"].shape == (2, 27, 30, 40)
