"""`max_pool2d`, and the pools built on real ttnn where the emulation cannot vouch for them."""

import random

import pytest
import torch

from devrun.ops import FeatureMap, RowTileMaxPool, SplitMaxPool, Window
from devrun.probe import footprint

import ttnn

ROWS = ttnn.ROW_MAJOR_LAYOUT


def pooled(images, *window, **options):
    """torch's result for [batch, height, width, channels], with a row for each pixel."""
    result = torch.nn.functional.max_pool2d(images.permute(0, 3, 1, 2).float(), *window, **options)
    return result.permute(0, 2, 3, 1).reshape(1, 1, -1, images.shape[-1])


def test_max_pool2d_does_not_pad_with_zero(put, randn, holds):
    images = -1 - randn(2, 3, 4, 16).abs()
    result = ttnn.max_pool2d(
        *(put(images.view(1, 1, -1, 16), layout=ROWS), 2, 3, 4, 16, [3, 2], [1, 2], [1, 1], [1, 1]),
        memory_config=ttnn.DRAM_MEMORY_CONFIG,
        applied_shard_scheme=ttnn.TensorMemoryLayout.HEIGHT_SHARDED,
    )
    assert (result.layout, result.dtype, result.is_sharded()) == (ROWS, ttnn.bfloat16, False)
    holds(result, pooled(images, (3, 2), (1, 2), 1))


def test_a_window_that_holds_no_pixel_gives_minus_infinity(put, randn, holds):
    images = randn(1, 2, 3, 16)
    expected = pooled(images, 2, 1, (1, 0), (3, 1))
    assert expected.isinf().all()
    pool = SplitMaxPool(Window(2, 1, (1, 0), (3, 1)))
    holds(pool(FeatureMap(put(images.view(1, 1, -1, 16)), *images.shape)).tensor, expected)


def random_window(draw):
    kernel = [draw.randint(1, 7), draw.randint(1, 7)]
    stride, dilation = ([draw.choice(values) for _ in kernel] for values in ([1, 2, 2, 3], [1, 1, 1, 2]))
    return Window(kernel, stride, [draw.randint(0, size // 2) for size in kernel], dilation, draw.random() < 0.3)


@pytest.mark.needs("footprint")
@pytest.mark.parametrize("seed", range(25))
def test_random_splits_are_legal_and_keep_to_their_l1_budget(device, seed):
    draw = random.Random(seed)
    batch, height, width = draw.randint(1, 4), draw.randint(13, 150), draw.randint(13, 150)
    channels, budget = draw.choice([3, 16, 40, 64, 96, 288]), draw.randint(150, 700) << 10
    pool = SplitMaxPool(random_window(draw), l1_budget=budget)
    tensor = ttnn.empty([1, 1, batch * height * width, channels], ttnn.bfloat16, ROWS, device)
    x = FeatureMap(tensor, batch, height, width, channels)
    device.clear_program_cache()
    result = pool(x)
    assert (result.height, result.width) == pool.exact(torch.zeros(height, width, 1).numpy()).shape[:2]
    assert 0 < footprint(device, pool, x).peak_l1 <= budget
    pool.release()


@pytest.mark.needs("footprint")
@pytest.mark.parametrize("seed", range(8))
def test_random_row_tiles_are_legal_and_never_change_layout(device, put, seed):
    draw = random.Random(seed)
    planes = torch.zeros(*[2] * draw.randint(0, 3), draw.randint(13, 150), draw.randint(13, 150))
    pool, x = RowTileMaxPool(random_window(draw), tile_rows=draw.choice([32, 64])), put(planes)
    ttnn.graph.begin_graph_capture(ttnn.graph.RunMode.NORMAL)
    result = pool(x)
    graph = ttnn.graph.end_graph_capture()
    called = " ".join(node["params"]["name"] for node in graph if node["node_type"] == "function_start").lower()
    assert tuple(result.shape) == pool.exact(planes.numpy()).shape
    assert "device" in called
    assert "tilize" not in called
    pool.release()
