"""`devrun gate` on 90 nights of history, reading included, beside asv's step detection on series already in memory."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import numpy as np
from benchmarks.gate_rates import by_asv
from benchmarks.measure import DEVRUN, Cost, Line, call_cost, command_cost

from devrun.wire.rows import Row

NIGHTS = 90
ASV_SAMPLE = 1000
"""asv takes the series one by one, so its time for more is a multiple of its time for these."""


def one_time_a_row(times: list[float]) -> list[Row]:
    return [
        {"probe": "p", "case": f"c{n}", "target": "card", "status": "pass", "ms_kernel": ms}
        for n, ms in enumerate(times)
    ]


def unnamed_rows(times: list[float]) -> list[Row]:
    """As a hand-written probe prints them: parameters instead of a name, and errors and flags beside two times."""
    shape = {"kind": "upk", "in": [64, 64], "out": [128, 128], "max_cores": None, "terms": 2}
    checks = {"eager_equal": True, "trace_equal": True, "neq_host_model": 12, "max_err_kernel": 0.03125}
    return [
        {**shape, "c": n, **checks, "mean_err_kernel": -1e-5, "ms_kernel": kernel, "ms_grid": grid}
        for n, (kernel, grid) in enumerate(zip(times[::2], times[1::2], strict=True))
    ]


def measure() -> Iterator[Line]:
    shapes: list[tuple[int, str, Callable[[list[float]], list[Row]]]] = [
        (10_000, "a row each", one_time_a_row),
        (10_000, "unnamed rows, plus 25,000 errors and flags", unnamed_rows),
        (100_000, "a row each", one_time_a_row),
    ]
    for count, layout, rows_of in shapes:
        rng = np.random.default_rng(0)
        times = np.exp(rng.uniform(0.003, 0.03, (count, 1)) * rng.standard_normal((count, NIGHTS + 1)))
        times[:10, -1] *= 2
        with tempfile.TemporaryDirectory() as folder:
            for night, column in enumerate(times.T):
                path = Path(folder, f"night{night}.jsonl")
                path.write_bytes(b"\n".join(map(msgspec.json.encode, rows_of(column.tolist()))))
            ours = command_cost([DEVRUN, "gate", path, "--baseline", folder], status=1, repeats=1 + (count == 10_000))
        sample = call_cost(functools.partial(by_asv, times[:ASV_SAMPLE]), repeats=2)
        theirs = Cost(sample.seconds * count / ASV_SAMPLE)
        limit = count / 2000
        yield Line(
            f"gate, {count:,} times by {NIGHTS} nights, {layout}",
            ours,
            f"asv step detection, scaled from {ASV_SAMPLE:,}",
            theirs,
            f"half its time, under {limit:g} s",
            ours.seconds < min(limit, theirs.seconds / 2),
        )
