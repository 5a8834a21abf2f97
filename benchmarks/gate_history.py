"""How often the gate errs by the second night on history without labels, beside its peers.

GATE_HISTORIES names CSV files of real times, separated as in PATH. Each has a header, a run in each line, oldest first,
the run's name in the first column and a series in each of the others. A synthetic history is always scored.
"""

from __future__ import annotations

import csv
import functools
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from benchmarks.gate_rates import by_asv
from benchmarks.measure import Line
from tests.support.timings import Detector, Times, by_devrun, by_fixed_threshold, restless_times, second_night_rates


def read_times(path: Path) -> Times:
    with path.open(newline="") as file:
        _, *runs = csv.reader(file)
    return np.array([[float(cell or "nan") for cell in run[1:]] for run in runs]).T


def measure() -> Iterator[Line]:
    paths = [Path(path) for path in os.environ.get("GATE_HISTORIES", "").split(os.pathsep) if path]
    histories = {"synthetic": restless_times(np.random.default_rng(0))} | {
        path.stem: read_times(path) for path in paths
    }
    peers: dict[str, Detector] = {"5% on both nights": functools.partial(by_fixed_threshold, nights=2), "asv": by_asv}
    for name, times in histories.items():
        ours = second_night_rates(by_devrun, times)
        work = f"gate, second night, {name}, {ours.trials} trials"
        if not ours.trials:
            yield Line(work, "not judged: fewer than 10 series are ever steady", "", "", "", None)
            continue
        met = ours.alarmed <= 0.1 and ours.found >= 0.85
        for peer, detect in peers.items():
            yield Line(work, ours, peer, second_night_rates(detect, times), "10% false alarms, 85% caught", met)
        yield Line(f"{work}, one series slowed", second_night_rates(by_devrun, times, share=0), "", "", "", None)
