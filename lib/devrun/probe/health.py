"""The default health check: `python -m devrun.probe.health`.

Every worker core of every visible device adds a tile of its own. The exit status is 0 if all the sums are right,
1 if a device is unhealthy, and 125 if nothing could be judged, so that a broken Python never condemns a good card.
"""

from __future__ import annotations

import enum
import re
import sys

TILE = 32
CORES_LISTED = 8

# The runtime raises RuntimeError for everything. These are the ones that lie with the host, and that no reset cures.
HOST_TROUBLE = re.compile(
    r"build failed|(compile|link) failure|failed to generate binaries|sfpi|huge ?page|root directory is not set"
    r"|TT_METAL_HOME|no space left|permission denied",
    re.IGNORECASE,
)


class Health(enum.IntEnum):
    HEALTHY = 0
    UNHEALTHY = 1
    NOT_JUDGED = 125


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


def _check_devices() -> tuple[Health, str]:
    import ttnn

    if getattr(ttnn, "IS_EMULATION", False):
        return Health.NOT_JUDGED, f"{sys.executable} has no real ttnn, and the emulation says nothing about a device"
    devices = ttnn.GetNumAvailableDevices()
    if not devices:
        return Health.UNHEALTHY, "ttnn sees no device"
    cores = 0
    for device_id in range(devices):
        wrong, count = wrong_cores(device_id)
        if wrong:
            listed = ", ".join(map(str, wrong[:CORES_LISTED])) + ", ..." * (len(wrong) > CORES_LISTED)
            return Health.UNHEALTHY, f"device {device_id} gave wrong sums on {len(wrong)} of {count} cores: {listed}"
        cores += count
    return Health.HEALTHY, f"right sums on all {cores} worker cores of {devices} device{'s' * (devices > 1)}"


def check() -> tuple[Health, str]:
    try:
        import torch  # noqa: F401

        import ttnn  # noqa: F401
    except (Exception, SystemExit) as error:  # ttnn exits when it misses its compiler
        return Health.NOT_JUDGED, f"{sys.executable} cannot import ttnn and torch: {error!r}"
    try:
        return _check_devices()
    except (AttributeError, TypeError, OSError) as error:
        return Health.NOT_JUDGED, f"the check cannot run with this ttnn: {error!r}"
    except Exception as error:
        message = str(error).partition("backtrace:")[0]
        health = Health.NOT_JUDGED if HOST_TROUBLE.search(message) else Health.UNHEALTHY
        return health, " ".join(message.split()) or repr(error)


def main() -> int:
    health, reason = check()
    print(f"{health.name.lower().replace('_', ' ')}: {reason}", file=sys.stderr if health else sys.stdout, flush=True)
    return health.value


if __name__ == "__main__":
    sys.exit(main())
