"""The up-samplers at sizes that their probe leaves out: ragged tiles, batches, and both program configs."""

import pytest
import torch

from devrun.ops import FeatureMap, KronUpsample, UpsampleK

import ttnn

large = pytest.mark.not_on("sim", reason="too large to simulate")


@pytest.mark.parametrize(
    ("kind", "shape", "size", "options"),
    [
        (UpsampleK, (3, 5, 7, 3), (7, 9), {"terms": 3, "max_cores": 3}),
        (KronUpsample, (2, 3, 5, 40), (5, 9), {"terms": 1}),
        pytest.param(UpsampleK, (1, 1, 1, 1), (2, 2), {}),
        pytest.param(UpsampleK, (1, 4, 4, 8200), (8, 8), {}, marks=large),
        pytest.param(UpsampleK, (2, 45, 80, 19), (90, 161), {"max_cores": 7}, marks=large),
        pytest.param(KronUpsample, (1, 44, 44, 96), (50, 50), {"max_cores": 1}, marks=large),
    ],
)
def test_the_result_is_within_its_bound(put, randn, holds, kind, shape, size, options):
    images = randn(*shape)
    up = kind(shape[1:3], size, channels=shape[3], **options)
    result = up(FeatureMap(put(images.view(1, 1, -1, shape[3])), *shape))
    assert result.tensor.layout == ttnn.TILE_LAYOUT

    def flat(model):
        return torch.from_numpy(model(images.double().numpy())).view(1, 1, -1, shape[3])

    holds(result.tensor, flat(up.exact), atol=flat(up.bound))
    up.release()
