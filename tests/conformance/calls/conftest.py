"""Fixtures for the checks. The outer test run also loads this file, and has no ttnn, so imports wait until needed."""

import os

import pytest


@pytest.fixture(scope="session")
def target():
    from devrun.probe.runtime import Runtime

    return Runtime.current()


def _rules_out(mark):
    if mark.name not in ("needs", "not_on"):
        return False
    from devrun.probe.runtime import Runtime

    if mark.name == "needs":
        return Runtime.current().lacks(*mark.args)
    variant = os.environ.get("DEVRUN_VARIANT", "")
    return (variant if variant.startswith("ttsim") else Runtime.current().value) in mark.args


def pytest_collection_modifyitems(config, items):
    left_out = {item for item in items if any(_rules_out(mark) for mark in item.iter_markers())}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session")
def device():
    from devrun.ops import close_device, open_device

    device = open_device(l1_small_size=32768, trace_region_size=1 << 20)
    yield device
    close_device(device)


@pytest.fixture
def randn():
    """`randn(*shape)`: seeded values that bf16 holds exactly."""
    import torch

    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator).bfloat16()


@pytest.fixture
def put(device):
    """`put(values, dtype=None, layout=TILE_LAYOUT)`: a tensor on the device."""
    import ttnn

    return lambda values, dtype=None, layout=ttnn.TILE_LAYOUT: ttnn.from_torch(
        values, dtype=dtype, layout=layout, device=device
    )


@pytest.fixture
def holds(target):
    """`holds(tensor, expected, atol=0)`: asserts the shape and, where the target computes them, the values."""
    from devrun.probe import compare

    import ttnn

    def check(tensor, expected, atol=0):
        assert tuple(tensor.shape) == tuple(expected.shape)
        if not target.lacks("values"):
            comparison = compare(ttnn.to_torch(tensor).double(), expected.double(), atol=atol)
            assert comparison.ok, str(comparison)

    return check
