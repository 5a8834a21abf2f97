"""What the built-in simulator's server shares with the processes around it."""

from pathlib import Path

CYCLES_METRIC = "cycles_kernel"
ILLEGAL_STATUS = 3
"""The server's exit status when a kernel did what a card forbids too. Any other is a limit of the simulator."""


def cycles_file(simulator_folder: Path, pid: int) -> Path:
    """Holds the cycles that this process's programs have taken so far, from when it opens the device."""
    return simulator_folder / f"cycles.{pid}"
