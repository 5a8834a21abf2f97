"""The drill's kernels, each with the truth that devrun must find."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Exercise(NamedTuple):
    name: str
    verdict: str
    kind: str
    core: tuple[int, int]
    risc: str
    waypoint: str | None
    """None for a kernel that has returned."""
    replaces: str | None = None
    """The kernel of the pipeline that it stands in for on its core. Without one, it runs alone."""
    tt_triage_sees_it: bool = True

    @property
    def kernel(self) -> Path:
        return kernel_path(self.name)


def kernel_path(name: str) -> Path:
    return Path(__file__).resolve().parent / "kernels" / f"{name}.cpp"


# Spread over cores and processors, so that a report which always named the first of either would fail.
EXERCISES = {
    exercise.name: exercise
    for exercise in (
        Exercise("starved_buffer", "hang", "hang", (1, 0), "brisc", "CWFW"),
        Exercise("overfilled_buffer", "hang", "hang", (0, 1), "ncrisc", "CRBW"),
        Exercise("lost_semaphore", "hang", "hang", (1, 1), "brisc", "NSW"),
        Exercise("endless_loop", "hang", "hang", (0, 0), "ncrisc", "K"),
        Exercise("failed_assert", "fault", "assert", (0, 1), "brisc", "K"),
        Exercise("misaligned_read", "fault", "noc", (1, 0), "ncrisc", "NARW"),
        Exercise("short_reader", "hang", "hang", (1, 0), "ncrisc", None, "reader"),
        Exercise("wrong_buffer", "hang", "hang", (0, 1), "ncrisc", "CRBW", "reader"),
        Exercise("missing_pop", "hang", "hang", (1, 1), "trisc0", None, "compute"),
        Exercise("wrong_core", "hang", "hang", (1, 1), "brisc", None, "writer", tt_triage_sees_it=False),
        Exercise("waiting_cycle", "hang", "hang", (1, 0), "ncrisc", "CWFW", "reader"),
    )
}
