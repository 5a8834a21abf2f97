"""For tests that use the emulation in their own process. Import this before devrun.ops, so no real ttnn gets in."""

import sys

import pytest

from devrun.emu import api as ttnn

sys.modules["ttnn"] = ttnn


@pytest.fixture
def device():
    device = ttnn.open_device(device_id=0)
    yield device
    ttnn.close_device(device)
