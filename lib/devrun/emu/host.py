"""What tt-metal's conftest.py and its test helpers ask of ttnn, besides operations."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
from collections.abc import Iterator
from typing import Any

from devrun.emu import opening
from devrun.emu.boards import Arch, current_board
from devrun.emu.device import MeshDevice
from devrun.emu.strict import Namespace, Strict


class ClusterType(enum.Enum):
    N150 = enum.auto()
    N300 = enum.auto()
    T3K = enum.auto()
    P150 = enum.auto()
    TG = enum.auto()
    GALAXY = enum.auto()


@dataclasses.dataclass
class _Settings(Strict):
    enable_fast_runtime_mode: bool = True
    enable_logging: bool = False
    report_name: str | None = None


CONFIG = _Settings()
_default_device: MeshDevice | None = None


@contextlib.contextmanager
def manage_config(name: str, value: Any) -> Iterator[None]:
    before = getattr(CONFIG, name)
    setattr(CONFIG, name, value)
    try:
        yield
    finally:
        setattr(CONFIG, name, before)


def _set_default_device(device: MeshDevice | None) -> None:
    global _default_device
    _default_device = device


def _cluster_type() -> ClusterType:
    by_chips = {1: ClusterType.N150, 2: ClusterType.N300, 8: ClusterType.T3K}
    return ClusterType.P150 if current_board().arch is Arch.BLACKHOLE else by_chips[opening.get_num_devices()]


def _pcie_ids() -> list[int]:
    return list(range((opening.get_num_devices() + 1) // 2))


MODULES = {
    "cluster": Namespace("cluster", ClusterType=ClusterType, get_cluster_type=_cluster_type),
    "database": Namespace("database", SQLITE_CONNECTION=None),  # the tests of older releases import it
    "device": Namespace(
        "device",
        Arch=Arch,
        DispatchCoreType=opening.DispatchCoreType,
        is_blackhole=lambda *_: current_board().arch is Arch.BLACKHOLE,
        is_wormhole_b0=lambda *_: current_board().arch is Arch.WORMHOLE_B0,
    ),
    "tracer": Namespace("tracer", disable_tracing=lambda: None),
}
NAMES = MODULES | {
    "CONFIG": CONFIG,
    "CONFIG_OVERRIDES": None,
    "CONFIG_PATH": None,
    "Config": dataclasses.replace,
    "CreateDevice": lambda device_id, **options: opening.open_device(device_id=device_id, **options),
    "GetDefaultDevice": lambda: _default_device,
    "GetNumAvailableDevices": opening.get_num_devices,
    "GetNumPCIeDevices": lambda: len(_pcie_ids()),
    "GetPCIeDeviceID": lambda device_id: device_id % len(_pcie_ids()),
    "SetDefaultDevice": _set_default_device,
    "get_arch_name": lambda: current_board().arch.name.lower(),
    "get_device_ids": lambda: list(range(opening.get_num_devices())),
    "get_pcie_device_ids": _pcie_ids,
    "manage_config": manage_config,
    "using_distributed_env": lambda: False,
}
