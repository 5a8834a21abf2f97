"""`device`, `mesh_device` and `check`, for a project that has none of its own."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from devrun.wire.rows import Row, failed_checks

if TYPE_CHECKING:
    from devrun.probe.declaration import Trial
    from devrun.probe.device import WantedMesh

FOLLOWER = "devrun-follower"


@pytest.fixture
def device_params(request: pytest.FixtureRequest) -> Mapping[str, Any]:
    """Options for opening the device. Give them with `parametrize("device_params", [...], indirect=True)`."""
    return getattr(request, "param", {})


@pytest.fixture
def device(device_params: Mapping[str, Any]) -> Iterator[Any]:
    """One chip, opened for this test."""
    with _opened(device_params, False) as handle:
        yield handle


@pytest.fixture
def mesh_device(request: pytest.FixtureRequest, device_params: Mapping[str, Any]) -> Iterator[Any]:
    """All chips in one row. As an indirect parameter, it is a number of chips or (rows, columns)."""
    import ttnn

    wanted = getattr(request, "param", None) or ttnn.get_num_devices()
    rows, columns = (1, wanted) if isinstance(wanted, int) else wanted
    if math.prod((rows, columns)) > ttnn.get_num_devices():
        pytest.skip(f"a mesh of {rows}x{columns} needs more chips than the {ttnn.get_num_devices()} here")
    with _opened({"fabric_config": None, **device_params}, (rows, columns)) as handle:
        yield handle
    if device_params.get("fabric_config"):
        ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)


@pytest.fixture
def check(request: pytest.FixtureRequest) -> Callable[..., Row]:
    """`check(trial, seed=0, loop=1)` makes all the checks that a probe's case gets, and fails the test if one fails."""
    from devrun.probe import TrialOptions, run_trial
    from devrun.probe.runtime import Runtime

    import ttnn

    handle = request.getfixturevalue("mesh_device" if "mesh_device" in request.fixturenames else "device")
    accuracy = request.config.pluginmanager.get_plugin(FOLLOWER).accuracy  # type: ignore[union-attr]

    def check(trial: Trial, *, seed: int = 0, loop: int = 1) -> Row:
        __tracebackhide__ = True
        ttnn.synchronize_device(handle)  # the harness's waits allow only for the operations that it has counted
        row = run_trial(handle, trial, accuracy.next_trial, TrialOptions(seed, loop))
        accuracy.add_trial(row, is_blind=bool(Runtime.current().lacks("values")))
        if failed := failed_checks(row):
            raise AssertionError("\n".join(f"{name}: {reason}" for name, reason in failed.items()))
        return row

    return check


def missing_from(plugins: Iterable[object]) -> ModuleType:
    """A plugin with those of the fixtures that none of these has."""
    taken = {name for plugin in plugins if isinstance(plugin, ModuleType) for name in vars(plugin)}
    offered = {"device_params": device_params, "device": device, "mesh_device": mesh_device, "check": check}
    plugin = ModuleType(__name__)
    vars(plugin).update({name: fixture for name, fixture in offered.items() if name not in taken})
    return plugin


@contextlib.contextmanager
def _opened(parameters: Mapping[str, Any], mesh: WantedMesh) -> Iterator[Any]:
    """Takes tt-metal's parameters for the dispatch cores too."""
    from devrun.probe.device import Device
    from devrun.probe.runtime import Runtime

    import ttnn

    options = dict(parameters)
    dispatch = {
        key: options.pop(f"dispatch_core_{key}") for key in ("type", "axis") if f"dispatch_core_{key}" in options
    }
    if dispatch:
        options["dispatch_core_config"] = ttnn.DispatchCoreConfig(**dispatch)
    if not mesh:
        options.pop("fabric_config", None)
    with Device.opened(Runtime.current(), options, mesh) as opened:
        yield opened.handle
