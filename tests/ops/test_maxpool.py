"""The max-pools on the emulation, and their model, against torch."""

import itertools
from dataclasses import astuple

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from devrun.ops import FeatureMap, RowTileMaxPool, SplitMaxPool, Window, max_pool
from devrun.ops.maxpool_plan import MAX_PIECES, PoolPlan, Split

import ttnn

RESNET = Window(3, 2, 1)
sharing_the_device = settings(max_examples=50, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def device():
    device = ttnn.open_device(device_id=0, l1_small_size=32768)
    yield device
    ttnn.close_device(device)


@st.composite
def problems(draw, largest=14):
    """A window, and a height and width that it fits."""

    def pair(low, high):
        return draw(st.integers(low, high)), draw(st.integers(low, high))

    kernel, stride, dilation = pair(1, 5), pair(1, 4), draw(st.sampled_from([(1, 1), pair(1, 3)]))
    padding = [draw(st.integers(0, size // 2)) for size in kernel]
    least = [max((k - 1) * d + 1 - 2 * p, 1) for k, d, p in zip(kernel, dilation, padding, strict=True)]
    return Window(kernel, stride, padding, dilation, draw(st.booleans())), *(
        draw(st.integers(n, largest)) for n in least
    )


def negative(*shape, dtype=torch.bfloat16):
    return torch.from_numpy(-0.1 - np.random.default_rng(shape).random(shape) * 8).to(dtype)


def by_torch(images, window):
    return torch.nn.functional.max_pool2d(images.permute(0, 3, 1, 2), *astuple(window)).permute(0, 2, 3, 1)


def feature_map(device, images, **options):
    return FeatureMap(ttnn.from_torch(images.view(1, 1, -1, images.shape[3]), device=device, **options), *images.shape)


def values(y):
    return ttnn.to_torch(y.tensor).view(y.batch, y.height, y.width, y.channels)


def tiled(device, planes):
    return ttnn.from_torch(planes, layout=ttnn.TILE_LAYOUT, device=device)


def allocated(device):
    return ttnn.get_memory_view(device, ttnn.BufferType.DRAM).total_bytes_allocated_per_bank


@settings(max_examples=120)
@given(problems(), st.integers(1, 3), st.integers(1, 4))
def test_the_model_equals_torch(problem, batch, channels):
    window, height, width = problem
    images = negative(batch, height, width, channels, dtype=torch.float64)
    assert np.array_equal(max_pool(images.numpy(), window), by_torch(images, window))


@pytest.mark.parametrize("shape", [(2, 45, 10, 6), (50, 9, 9, 1)])
def test_the_model_equals_torch_with_nan_and_infinities(shape):
    images = negative(*shape, dtype=torch.float64)
    images.view(-1)[::97], images.view(-1)[::101], images.view(-1)[::103] = torch.nan, torch.inf, -torch.inf
    assert np.array_equal(max_pool(images.numpy(), RESNET), by_torch(images, RESNET), equal_nan=True)


def test_the_output_size_is_torchs_and_so_are_the_refusals():
    for size, kernel, stride, padding, dilation, ceil_mode in itertools.product(
        range(1, 7), range(1, 5), range(1, 5), range(3), range(1, 4), (False, True)
    ):
        arguments = kernel, stride, padding, dilation, ceil_mode
        try:
            expected = torch.nn.functional.max_pool2d(torch.zeros(1, size, size), *arguments).shape[1]
        except RuntimeError:
            with pytest.raises(ValueError, match=r"padding must be|does not fit"):
                Window(*arguments).axes(size, size)
        else:
            assert Window(*arguments).axes(size, size)[0].outputs == expected, (size, arguments)


@settings(sharing_the_device, max_examples=100)
@given(problems(), st.integers(1, 3), st.sampled_from([3, 16, 32, 40]), st.data())
def test_any_window_batch_and_split_equals_torch_on_negative_input(device, problem, batch, channels, data):
    window, height, width = problem
    images = negative(batch, height, width, channels)
    expected = by_torch(images, window)
    split = [data.draw(st.integers(1, min(size, 3))) for size in expected.shape[:3]]
    layout = data.draw(st.sampled_from([ttnn.ROW_MAJOR_LAYOUT, ttnn.TILE_LAYOUT]))
    assert torch.equal(values(SplitMaxPool(window, split=split)(feature_map(device, images, layout=layout))), expected)


def test_a_window_that_steps_over_the_image_is_minus_infinity_as_in_torch(device):
    window, images = Window(2, 1, 1, 3), negative(2, 2, 4, 5)
    assert by_torch(images, window).isinf().all()
    assert torch.equal(
        values(SplitMaxPool(window, split=(1, 2))(feature_map(device, images))), by_torch(images, window)
    )
    with pytest.raises(ValueError, match="holds none of the 2x4 pixels"):
        RowTileMaxPool(window)(tiled(device, torch.zeros(2, 4)))


def test_bfloat8_is_pooled_as_the_device_holds_it(device):
    x = feature_map(device, negative(1, 8, 8, 32), dtype=ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT)
    assert torch.equal(values(SplitMaxPool(RESNET, split=(2, 2))(x)).float(), by_torch(values(x), RESNET))


@pytest.mark.parametrize(
    ("shape", "budget", "expected"),
    [
        ((1, 640, 480, 64), 2 << 20, []),
        ((1, 640, 480, 64), 1 << 20, ["rows"]),
        ((8, 320, 480, 64), 1 << 20, ["images"]),
        ((1, 4, 20000, 64), 1 << 20, ["columns"]),
    ],
)
def test_a_budget_parts_images_before_rows_and_rows_before_columns(device, shape, budget, expected):
    split = SplitMaxPool(RESNET, l1_budget=budget).split_for(device, shape)
    assert [axis for axis, parts in split._asdict().items() if parts > 1] == expected


@pytest.mark.parametrize("budget", range(28_000, 60_000, 4_000))
def test_the_split_has_the_fewest_pieces_that_fit_unless_it_saves_a_join(budget):
    plan = PoolPlan(1, *RESNET.axes(30, 24), channels=64, cores=4)
    chosen = plan.split_within(budget)
    splits = [Split(1, rows, columns) for rows in range(1, 16) for columns in range(1, 13)]
    fitting = [split for split in splits if plan.l1_bytes(split) <= budget]
    fewest = min(split.pieces for split in fitting)
    assert chosen in fitting
    assert chosen.pieces == fewest or (chosen.columns == 1 and chosen.pieces < 2 * fewest)


def test_one_piece_that_ttnn_can_pool_as_it_is_is_not_copied(device):
    SplitMaxPool(RESNET)(feature_map(device, negative(1, 8, 8, 32)))
    assert device.num_program_cache_entries() == 1


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Window(0), "kernel must be"),
        (lambda: Window(3, (1, 2, 3)), "stride must be"),
        (lambda: Window(3, padding=2), "at most half of the kernel"),
        (lambda: SplitMaxPool(Window(91)), "spans 91x91 does not fit 80x80"),
        (lambda: SplitMaxPool(RESNET, l1_budget=1, split=(2, 2)), "either l1_budget or split"),
        (lambda: SplitMaxPool(RESNET, split=(2,)), r"split is \(rows, columns\)"),
        (lambda: SplitMaxPool(RESNET, split=(41, 1)), "1x41x1 parts does not go into an output of 1x40x40"),
        (lambda: SplitMaxPool(RESNET, split=(0, 1)), "does not go into"),
        (lambda: SplitMaxPool(RESNET, split=(40, 40)), f"at most {MAX_PIECES} pieces"),
        (lambda: SplitMaxPool(RESNET, l1_budget=1000), "budget of 1000 bytes; a single window takes"),
        (lambda: RowTileMaxPool(RESNET, tile_rows=100), "multiple of 32"),
    ],
)
def test_what_cannot_be_pooled_is_refused_with_the_reason(device, make, reason):
    with pytest.raises(ValueError, match=reason):
        make()(feature_map(device, negative(1, 80, 80, 16)))


def test_tensors_that_would_be_rounded_or_are_on_the_host_are_refused(device):
    images = negative(1, 4, 4, 32, dtype=torch.float32)
    with pytest.raises(ValueError, match="RowTileMaxPool is exact in float32"):
        SplitMaxPool(RESNET)(feature_map(device, images))
    with pytest.raises(ValueError, match="float32, bfloat16, not int32"):
        RowTileMaxPool(RESNET)(ttnn.from_torch(images.int(), device=device))
    with pytest.raises(ValueError, match="on the device"):
        SplitMaxPool(RESNET)(feature_map(None, images.bfloat16()))


@sharing_the_device
@given(problems(largest=100), st.sampled_from([(), (2,), (2, 3)]), st.sampled_from([torch.float32, torch.bfloat16]))
def test_row_tiles_equal_torch_on_negative_input(device, problem, batch, dtype):
    window, height, width = problem
    planes = negative(*batch, height, width, dtype=dtype)
    expected = by_torch(planes.view(-1, height, width, 1), window)
    assume(expected.isfinite().all())
    result = ttnn.to_torch(RowTileMaxPool(window, tile_rows=32)(tiled(device, planes)))
    assert torch.equal(result, expected.view(*batch, *expected.shape[1:3]))


@pytest.mark.parametrize("tile_rows", [32, 128, 512])
def test_row_tiles_keep_every_bit_of_float32_with_a_ragged_last_tile(device, tile_rows):
    image = negative(448, 448, dtype=torch.float32)
    result = ttnn.to_torch(RowTileMaxPool(Window(3, 1), tile_rows=tile_rows)(tiled(device, image)))
    assert torch.equal(result, torch.nn.functional.max_pool2d(image[None], 3, 1)[0])


def test_one_pool_takes_either_layout_and_any_number_of_planes(device):
    pool = RowTileMaxPool(RESNET)
    for count, layout in itertools.product([1, 3], [ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT]):
        planes = negative(count, 9, 7, dtype=torch.float32)
        result = ttnn.to_torch(pool(ttnn.from_torch(planes, layout=layout, device=device)))
        assert torch.equal(result, torch.nn.functional.max_pool2d(planes, 3, 2, 1))


def test_release_frees_all_that_the_pools_put_on_the_device(device):
    split, rows = SplitMaxPool(RESNET, split=(2, 2)), RowTileMaxPool(RESNET)
    x = feature_map(device, negative(1, 8, 8, 32))
    before = allocated(device)
    for _ in range(2):
        split(x), rows(x.tensor)
        assert allocated(device) > before
        split.release(), rows.release()
        assert allocated(device) == before
