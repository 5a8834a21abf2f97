"""What the benchmarks share. Each module here has `measure() -> Iterator[Line]`; `benchmarks/run.py` runs them."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
DEVRUN = str(ROOT / "bin" / "devrun")


class Cost(NamedTuple):
    seconds: float
    peak_mb: float | None = None

    def __str__(self) -> str:
        shown = f"{self.seconds * 1000:.3g} ms" if self.seconds < 0.9995 else f"{self.seconds:.3g} s"
        return shown if self.peak_mb is None else f"{shown}, {self.peak_mb:.0f} MB"


class Line(NamedTuple):
    """One row of the printed table. `ours` and `theirs` are a Cost, or anything else that prints well."""

    work: str
    ours: object
    peer: str
    theirs: object
    goal: str
    met: bool | None
    """None for a line that only informs."""


def command_cost(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    repeats: int = 3,
    status: int = 0,
) -> Cost:
    """The best wall time of a command, and the peak memory of its largest process. Its output is dropped."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )
            _, waited, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            process.returncode = os.waitstatus_to_exitcode(waited)
            if process.returncode != status:
                errors.seek(0)
                raise RuntimeError(f"{command} exited {process.returncode}: {errors.read()[-2000:]!r}")
        # A child's high-water mark starts at ours, so one that is no higher says nothing about the child.
        peak_mb = usage.ru_maxrss / 1024
        costs.append(Cost(seconds, peak_mb if peak_mb > _high_water_mb() else None))
    return min(costs, key=lambda cost: cost.seconds)


def call_cost(call: Callable[[], object], *, repeats: int = 5) -> Cost:
    """The best wall time of a call, and the most memory that one call added to the process."""
    times, peaks = [], []
    for _ in range(repeats):
        Path("/proc/self/clear_refs").write_text("5")  # starts the kernel's high-water mark again
        before = _high_water_mb()
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
        peaks.append(_high_water_mb() - before)
    return Cost(min(times), max(peaks))


def _high_water_mb() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
