"""A kernel's length in cycles, where the simulator counts them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from devrun.wire.rows import Row
from devrun.wire.simulator import CYCLES_METRIC, cycles_file


@contextlib.contextmanager
def counted(metrics: Row) -> Iterator[None]:
    """Record the cycles of the programs that run inside. The first count stands, and so does the probe's own.

    A kernel that only makes a view runs no program and gets no count: the gate takes no time of zero.
    """
    before = _cycles_so_far()
    yield
    if cycles := _cycles_so_far() - before:
        metrics.setdefault(CYCLES_METRIC, cycles)


def _cycles_so_far() -> int:
    simulator = os.environ.get("TT_METAL_SIMULATOR")
    file = simulator and cycles_file(Path(simulator), os.getpid())
    return int(file.read_text()) if file and file.is_file() else 0
