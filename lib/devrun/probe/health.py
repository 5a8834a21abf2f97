"""The default health check: `python -m devrun.probe.health`.

Every worker core of every visible device adds a tile of its own, and linked chips then send each other a tile. The
exit status is 0 if all is right, 1 if a value is wrong or a device reports an error, and 125 for anything else, which
says nothing about the card.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from devrun.wire import machine
from devrun.wire.machine import CheckState

if TYPE_CHECKING:
    import torch

TILE = 32
MOST_LISTED = 8
EXIT_STATUS = {CheckState.HEALTHY: 0, CheckState.UNHEALTHY: 1, CheckState.BAD_LINKS: 1, CheckState.NOT_JUDGED: 125}


def wrong_cores(device_id: int) -> tuple[list[tuple[int, int]], int]:
    """The logical cores that gave a wrong sum, and how many were asked."""
    import ttnn

    device = ttnn.open_device(device_id=device_id)
    grid = device.compute_with_storage_grid_size()
    count = grid.x * grid.y
    # A sharded operation runs where its shards lie, so tile i is the work of core i, counted along the rows.
    tile_per_core = ttnn.create_sharded_memory_config(
        (count * TILE, TILE), ttnn.CoreGrid(x=grid.x, y=grid.y), ttnn.ShardStrategy.HEIGHT
    )
    terms = _fresh_numbers(2, count * TILE, TILE)
    in_dram = [ttnn.from_torch(term, layout=ttnn.TILE_LAYOUT, device=device) for term in terms]
    on_cores = [ttnn.to_memory_config(term, tile_per_core) for term in in_dram]
    total = ttnn.add(*on_cores, memory_config=tile_per_core)
    answer = ttnn.to_torch(ttnn.to_memory_config(total, ttnn.DRAM_MEMORY_CONFIG))
    ttnn.close_device(device)
    wrong = (answer != terms[0] + terms[1]).reshape(count, -1).any(dim=1)
    return [(index % grid.x, index // grid.x) for index in range(count) if wrong[index]], count


def wrong_receivers() -> tuple[list[int], int]:
    """The chips that got wrong data from their row or column of the mesh, and how many chips are linked."""
    import ttnn

    # Before the fabric is asked for, which boards without cables cannot have.
    rows, columns = ttnn._ttnn.multi_device.SystemMeshDescriptor().local_shape()
    if rows * columns == 1:
        return [], 0
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    on_workers = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
    mesh = ttnn.open_mesh_device(ttnn.MeshShape(rows, columns), dispatch_core_config=on_workers)
    sent = _fresh_numbers(1, 1, rows * TILE, columns * TILE)
    tile_per_chip = ttnn.ShardTensor2dMesh(mesh, mesh_shape=(rows, columns), dims=(2, 3))
    gathered = ttnn.from_torch(sent, layout=ttnn.TILE_LAYOUT, device=mesh, mesh_mapper=tile_per_chip)
    for axis, length in enumerate((rows, columns)):
        if length > 1:
            gathered = ttnn.all_gather(gathered, dim=2 + axis, cluster_axis=axis)
    copies = zip(mesh.get_device_ids(), ttnn.get_device_tensors(gathered), strict=True)
    wrong = sorted(chip for chip, copy in copies if (ttnn.to_torch(copy) != sent).any())
    ttnn.close_mesh_device(mesh)
    ttnn.set_fabric_config(ttnn.FabricConfig.DISABLED)
    return wrong, rows * columns


def _fresh_numbers(*shape: int) -> torch.Tensor:
    import torch

    # Unseeded, or the last check's answer, still in memory, would do. Sums of these are exact in bf16, and never 0.
    fresh = torch.Generator()
    fresh.seed()
    return torch.randint(1, 128, shape, generator=fresh).bfloat16()


def _check_links(cores_passed: str) -> tuple[CheckState, str]:
    _keep(CheckState.ON_LINKS)
    try:
        wrong, linked = wrong_receivers()
    except Exception as error:
        if _is_the_devices(error):
            return CheckState.BAD_LINKS, _message(error)
        # A ttnn without these calls must not keep cards whose cores are all sound out of use for good.
        return CheckState.HEALTHY, f"{cores_passed}; the links were not tested: {_message(error)}"
    if wrong:
        return CheckState.BAD_LINKS, f"wrong data reached {len(wrong)} of {linked} devices: {_listed(wrong)}"
    links = f"right data over the links of {linked}" if linked else "ttnn has no mesh of them, so no link was tested"
    return CheckState.HEALTHY, f"{cores_passed}; {links}"


def _listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:MOST_LISTED])) + ", ..." * (len(items) > MOST_LISTED)


def _message(error: Exception) -> str:
    return " ".join(str(error).partition("backtrace:")[0].split()) or repr(error)


def _is_the_devices(error: Exception) -> bool:
    return bool(re.search(machine.DEVICE_TROUBLE, _message(error)))


def _check_devices() -> tuple[CheckState, str]:
    import ttnn

    if getattr(ttnn, "IS_EMULATION", False):
        return (
            CheckState.NOT_JUDGED,
            f"{sys.executable} has no real ttnn, and the emulation says nothing about a device",
        )
    _keep(CheckState.ON_DEVICE)
    devices = ttnn.GetNumAvailableDevices()
    if not devices:
        return CheckState.NOT_JUDGED, "ttnn sees no device"
    if mistake := _wrong_cards():
        return CheckState.NOT_JUDGED, mistake
    cores = 0
    for device_id in range(devices):
        wrong, count = wrong_cores(device_id)
        if wrong:
            reason = f"device {device_id} gave wrong sums on {len(wrong)} of {count} cores: {_listed(wrong)}"
            return CheckState.UNHEALTHY, reason
        cores += count
    passed = f"right sums on all {cores} worker cores of {devices} device{'s' * (devices > 1)}"
    return _check_links(passed) if devices > 1 else (CheckState.HEALTHY, passed)


def _wrong_cards() -> str | None:
    """ttnn has the cards open once it has counted them. An old one does not open those that it was asked for."""
    meant = set(filter(None, os.environ.get(machine.CARDS_VARIABLE, "").split(",")))
    opened = {
        card for card, number in machine.device_numbers().items() if os.getpid() in machine.pids_with_open(number)
    }
    if meant and opened and opened != meant:
        return f"ttnn opened {', '.join(sorted(opened))} when asked for {', '.join(sorted(meant))}"
    return None


def _keep(state: CheckState) -> None:
    if path := os.environ.get(machine.CHECK_STATE_VARIABLE):
        with contextlib.suppress(OSError):
            Path(path).write_text(state.value)


def check() -> tuple[CheckState, str]:
    try:
        import torch  # noqa: F401

        import ttnn  # noqa: F401
    except (Exception, SystemExit) as error:  # ttnn exits when it misses its compiler
        return CheckState.NOT_JUDGED, f"{sys.executable} cannot import ttnn and torch: {error!r}"
    try:
        return _check_devices()
    except (AttributeError, TypeError, OSError) as error:
        return CheckState.NOT_JUDGED, f"the check cannot run with this ttnn: {error!r}"
    except Exception as error:
        return CheckState.UNHEALTHY if _is_the_devices(error) else CheckState.NOT_JUDGED, _message(error)


def main() -> int:
    state, reason = check()
    _keep(state)
    print(f"{state.value}: {reason}", file=sys.stdout if state is CheckState.HEALTHY else sys.stderr, flush=True)
    return EXIT_STATUS[state]


if __name__ == "__main__":
    sys.exit(main())
