"""How often the gate errs on seeded synthetic history, beside a fixed 5% threshold and asv's step detection."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np
from benchmarks.measure import Line
from tests.support.timings import (
    Detector,
    Flagged,
    Times,
    by_devrun,
    by_fixed_threshold,
    drift_when_caught,
    first_night_rates,
)


def by_asv(times: Times) -> Flagged:
    from asv.step_detect import detect_regressions, detect_steps

    found = np.array([detect_regressions(detect_steps(series), 0.05)[2] is not None for series in times.tolist()])
    return Flagged(found, found)


def measure() -> Iterator[Line]:
    peers: dict[str, Detector] = {"fixed 5%": by_fixed_threshold, "asv": by_asv}
    rates = first_night_rates(by_devrun, 30, trials=1000)
    met = rates.caught >= 0.95 and rates.alarmed <= 0.01
    yield Line("gate, 30 nights, 1,000 trials", rates, "", "", "95% caught, 1% false nights", met)
    rates = first_night_rates(by_devrun, 30, trials=1000, spikes=0)
    met = rates.found >= 0.95 and rates.alarmed <= 0.01
    yield Line("gate, 30 nights without spikes, 1,000 trials", rates, "", "", "95% red at once, 1% false nights", met)
    for heavy_tails, nights in itertools.product((False, True), (30, 10, 3, 1)):
        ours = first_night_rates(by_devrun, nights, 100, heavy_tails=heavy_tails)
        for name, peer in peers.items():
            theirs = first_night_rates(peer, nights, 100, heavy_tails=heavy_tails)
            work = f"gate, history of {nights}, {'heavy tails' if heavy_tails else 'normal noise'}"
            yield Line(work, ours, name, theirs, "half its errors", ours.errors <= theirs.errors / 2)
    drift = drift_when_caught(by_devrun)
    for name, peer in peers.items():
        ours_shown, theirs_shown = (
            f"median {np.median(d):.1%}, worst {d.max():.1%}" for d in (drift, drift_when_caught(peer))
        )
        yield Line(
            "gate, drift of 0.5% a night, caught at", ours_shown, name, theirs_shown, "under 15%", drift.max() < 0.15
        )
