"""What the built-in simulator's server shares with the processes around it."""

from pathlib import Path

CYCLES_METRIC = "cycles_kernel"
SNAPSHOT_SCHEMA = 1
ILLEGAL_STATUS = 3
"""The server's exit status when a kernel did what a card forbids too. Any other is a limit of the simulator."""


def cycles_file(simulator_folder: Path, pid: int) -> Path:
    """Holds the cycles that this process's programs have taken so far, from when it opens the device."""
    return simulator_folder / f"cycles.{pid}"


def snapshot_request(simulator_folder: Path, pid: int) -> Path:
    """Made by whoever wants `snapshot_file` written, and removed by the server when that is over."""
    return simulator_folder / f"look.{pid}"


def snapshot_file(simulator_folder: Path, pid: int) -> Path:
    """Holds JSON with a list of `CoreState` under `cores`, or the traceback of why not."""
    return simulator_folder / f"cores.{pid}"
