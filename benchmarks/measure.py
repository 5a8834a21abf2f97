"""What the benchmarks share. Each module here has `measure() -> Iterator[Line]`; `benchmarks/run.py` runs them."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
DEVRUN = str(ROOT / "bin" / "devrun")

# A child's high-water mark of memory starts at its parent's, so the parent is a process with next to nothing in it.
_STOPWATCH = """
import os, sys, time
from _signal import SIGPIPE
drop_output = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
started = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=drop_output, setsigdef=[SIGPIPE])
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_STOPWATCH_MB = 11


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
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _STOPWATCH, *command],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if done.returncode != status:
            raise RuntimeError(f"{command} exited {done.returncode}: {done.stderr[-2000:]!r}")
        seconds, peak_mb = map(float, done.stdout.split())
        costs.append(Cost(seconds, peak_mb if peak_mb > _STOPWATCH_MB else None))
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
