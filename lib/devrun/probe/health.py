"""The default health check: `python -m devrun.probe.health`.

Every worker core of every visible device adds a tile of its own. The exit status is 0 if all the sums are right,
1 if a sum is wrong or a device reports an error, and 125 for anything else, which says nothing about the card.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
from pathlib import Path

from devrun.wire import machine
from devrun.wire.machine import CheckState

TILE = 32
CORES_LISTED = 8
EXIT_STATUS = {CheckState.HEALTHY: 0, CheckState.UNHEALTHY: 1, CheckState.NOT_JUDGED: 125}


def wrong_cores(device_id: int) -> tuple[list[tuple[int, int]], int]:
    """The logical cores that gave a wrong sum, and how many were asked."""
    import torch

    import ttnn

    device = ttnn.open_device(device_id=device_id)
    grid = device.compute_with_storage_grid_size()
    count = grid.x * grid.y
    # A sharded operation runs where its shards lie, so tile i is the work of core i, counted along the rows.
    tile_per_core = ttnn.create_sharded_memory_config(
        (count * TILE, TILE), ttnn.CoreGrid(x=grid.x, y=grid.y), ttnn.ShardStrategy.HEIGHT
    )
    # Unseeded, or the last check's answer, still in memory, would do. Sums of these are exact in bf16, and never 0.
    fresh = torch.Generator()
    fresh.seed()
    terms = torch.randint(1, 128, (2, count * TILE, TILE), generator=fresh).bfloat16()
    in_dram = [ttnn.from_torch(term, layout=ttnn.TILE_LAYOUT, device=device) for term in terms]
    on_cores = [ttnn.to_memory_config(term, tile_per_core) for term in in_dram]
    total = ttnn.add(*on_cores, memory_config=tile_per_core)
    answer = ttnn.to_torch(ttnn.to_memory_config(total, ttnn.DRAM_MEMORY_CONFIG))
    ttnn.close_device(device)
    wrong = (answer != terms[0] + terms[1]).reshape(count, -1).any(dim=1)
    return [(index % grid.x, index // grid.x) for index in range(count) if wrong[index]], count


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
            listed = ", ".join(map(str, wrong[:CORES_LISTED])) + ", ..." * (len(wrong) > CORES_LISTED)
            return (
                CheckState.UNHEALTHY,
                f"device {device_id} gave wrong sums on {len(wrong)} of {count} cores: {listed}",
            )
        cores += count
    return CheckState.HEALTHY, f"right sums on all {cores} worker cores of {devices} device{'s' * (devices > 1)}"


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
        message = str(error).partition("backtrace:")[0]
        state = CheckState.UNHEALTHY if re.search(machine.DEVICE_TROUBLE, message) else CheckState.NOT_JUDGED
        return state, " ".join(message.split()) or repr(error)


def main() -> int:
    state, reason = check()
    _keep(state)
    print(f"{state.value}: {reason}", file=sys.stdout if state is CheckState.HEALTHY else sys.stderr, flush=True)
    return EXIT_STATUS[state]


if __name__ == "__main__":
    sys.exit(main())
