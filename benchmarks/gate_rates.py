"""How often the gate errs on seeded synthetic history, beside a fixed 5% threshold and asv's step detection."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from benchmarks.measure import Line
from numpy.typing import NDArray

from devrun.gate.judge import judge
from devrun.results.history import StoredBaseline
from devrun.results.rows import RowSet

Times = NDArray[np.float64]
"""A series in each row and a night in each column. The last is tonight."""
Detector = Callable[[Times], NDArray[np.bool_]]

SERIES = 200
SLOWED = 10
"""Series that get slower on a bad night. Half of all nights are bad, and the others clean."""
SPIKES = 0.03
"""The share of the history's values that are 10% to 100% too slow."""
DRIFT = 0.005


class Rates(NamedTuple):
    caught: float
    """The share of slowdowns caught on their first night."""
    alarmed: float
    """The share of clean nights with a false alarm."""
    errors: float
    """Missed slowdowns and falsely accused series, per night."""

    def __str__(self) -> str:
        return f"{self.caught:.1%} caught, {self.alarmed:.1%} false nights, {self.errors:.2f} errors a night"


def nights_of(times: Times) -> list[RowSet]:
    return [
        RowSet([{"case": str(case), "ms_kernel": ms} for case, ms in enumerate(night)]) for night in times.T.tolist()
    ]


def by_devrun(times: Times) -> NDArray[np.bool_]:
    *history, tonight = nights_of(times)
    flagged = np.zeros(len(times), bool)
    flagged[[int(finding.case or "") for finding in judge(tonight, StoredBaseline(history)).findings]] = True
    return flagged


def by_fixed_threshold(times: Times) -> NDArray[np.bool_]:
    """Against the median of history, which serves it better than the last night does."""
    return times[:, -1] > 1.05 * np.median(times[:, :-1], axis=1)


def by_asv(times: Times) -> NDArray[np.bool_]:
    from asv.step_detect import detect_regressions, detect_steps

    return np.array([detect_regressions(detect_steps(series), 0.05)[2] is not None for series in times.tolist()])


def steady_times(rng: np.random.Generator, nights: int, *, heavy_tails: bool = False) -> tuple[Times, Times]:
    """`nights` of history with spikes, then a night without, and each series' noise."""
    shape, sigma = (SERIES, nights + 1), rng.uniform(0.003, 0.03, (SERIES, 1))
    # Student's t with 3 degrees of freedom, scaled to the same standard deviation.
    noise = rng.standard_t(3, shape) / np.sqrt(3) if heavy_tails else rng.standard_normal(shape)
    times = 10 ** rng.uniform(-2, 1, (SERIES, 1)) * np.exp(sigma * noise)
    times[:, :-1] *= np.where(rng.random((SERIES, nights)) < SPIKES, rng.uniform(1.1, 2, (SERIES, nights)), 1)
    return times, sigma[:, 0]


def first_night_rates(detect: Detector, nights: int, trials: int, *, heavy_tails: bool = False) -> Rates:
    """Each trial is a clean night and a bad one. A slowdown is the least that must be caught: max(5%, 8 sigma)."""
    rng = np.random.default_rng([nights, heavy_tails])
    missed = alarmed = accused = 0
    for _ in range(trials):
        times, sigma = steady_times(rng, nights, heavy_tails=heavy_tails)
        clean = detect(times)
        times[:SLOWED, -1] *= 1 + np.maximum(0.05, 8 * sigma[:SLOWED])
        bad = detect(times)
        alarmed += bool(clean.any())
        missed += int((~bad[:SLOWED]).sum())
        accused += int(clean.sum() + bad[SLOWED:].sum())
    return Rates(1 - missed / (SLOWED * trials), alarmed / trials, (missed + accused) / (2 * trials))


def drift_when_caught(detect: Detector, steady_nights: int = 30) -> Times:
    """For each series, how far a drift has come when it is caught for good: on three nights in a row, the first."""
    times, _ = steady_times(np.random.default_rng(steady_nights), steady_nights + 45)
    drift = (1 + DRIFT) ** np.clip(np.arange(times.shape[1]) - steady_nights + 1, 0, None)
    flagged = np.array(
        [detect(times[:, : night + 1] * drift[: night + 1]) for night in range(steady_nights, len(drift))]
    )
    held = flagged[:-2] & flagged[1:-1] & flagged[2:]
    return np.where(held.any(axis=0), drift[steady_nights + held.argmax(axis=0)] - 1, np.inf)


def measure() -> Iterator[Line]:
    peers: dict[str, Detector] = {"fixed 5%": by_fixed_threshold, "asv": by_asv}
    rates = first_night_rates(by_devrun, 30, trials=1000)
    met = rates.caught >= 0.95 and rates.alarmed <= 0.01
    yield Line("gate, 30 nights, 1,000 trials", rates, "", "", "95% caught, 1% false nights", met)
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
