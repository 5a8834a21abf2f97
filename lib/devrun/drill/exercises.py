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
    waypoint: str

    @property
    def kernel(self) -> Path:
        return Path(__file__).resolve().parent / "kernels" / f"{self.name}.cpp"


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
    )
}
