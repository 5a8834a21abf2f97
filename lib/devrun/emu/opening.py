"""Opening and closing one chip or a mesh, and the fabric between the chips."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass

from devrun.emu.boards import current_board
from devrun.emu.device import CoreCoord, MeshDevice, MeshShape
from devrun.emu.strict import NotModelledError, Options, modelled, require


class FabricConfig(enum.Enum):
    DISABLED = enum.auto()
    FABRIC_1D = enum.auto()


class DispatchCoreType(enum.Enum):
    WORKER = enum.auto()


@dataclass(frozen=True)
class DispatchCoreConfig(Options):
    type: DispatchCoreType | None = None
    axis: None = None
    fabric_tensix_config: None = None


_open: MeshDevice | None = None
_fabric = FabricConfig.DISABLED


@modelled
def get_num_devices() -> int:
    return math.prod(current_board().mesh)


@modelled
def set_fabric_config(config: FabricConfig) -> None:
    """It takes effect when a mesh is opened, and lasts until that is closed."""
    global _fabric
    if _open and config is not _fabric:
        raise NotModelledError("a change of the fabric while a device is open")
    _fabric = config


@modelled
def open_mesh_device(
    mesh_shape: MeshShape | None = None,
    *,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    dispatch_core_config: DispatchCoreConfig | None = None,
) -> MeshDevice:
    global _open
    board = current_board()
    shape, chips = mesh_shape or MeshShape(*board.mesh), math.prod(board.mesh)
    require(
        shape.mesh_size() <= chips,
        f"Requested mesh shape {shape} requires {shape.mesh_size()} devices, but only {chips} devices are available",
    )
    if tuple(shape) not in ((1, 1), (1, chips), board.mesh):
        raise NotModelledError(f"{shape}, only one chip, all chips in one row, and {MeshShape(*board.mesh)}")
    if _open and _open.shape != shape:
        raise NotModelledError("two open meshes")
    across, down = board.grid
    if dispatch_core_config and dispatch_core_config.type is DispatchCoreType.WORKER:
        down -= board.rows_for_dispatch
    _open = _open or MeshDevice(
        board,
        shape,
        CoreCoord(across, down),
        has_fabric=_fabric is not FabricConfig.DISABLED,
        l1_small_size=l1_small_size,
        trace_region_size=trace_region_size,
    )
    return _open


@modelled
def open_device(
    *,
    device_id: int,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    dispatch_core_config: DispatchCoreConfig | None = None,
) -> MeshDevice:
    if device_id != 0:
        raise NotModelledError(f"a second device (device_id={device_id}) outside a mesh")
    sizes = {"l1_small_size": l1_small_size, "trace_region_size": trace_region_size}
    return open_mesh_device(MeshShape(1, 1), dispatch_core_config=dispatch_core_config, **sizes)


@modelled
def close_mesh_device(mesh_device: MeshDevice) -> None:
    global _open, _fabric
    if _open is mesh_device:
        _open, _fabric = None, FabricConfig.DISABLED
        mesh_device.close()


@modelled
def close_device(device: MeshDevice) -> None:
    close_mesh_device(device)
