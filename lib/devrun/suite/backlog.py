"""The cases that wait for a lane, and how many of them one job takes."""

from __future__ import annotations

import heapq
import itertools
import statistics
from collections.abc import Iterable, Mapping, Sequence

from devrun.night.model import Cases

_LEAST_S = 0.01


class Durations:
    """How long each case is expected to take. One that has no record is taken to be typical."""

    def __init__(self, seconds: Mapping[str, Mapping[str, float]]) -> None:
        self._seconds = seconds
        self._typical = statistics.median([value for cases in seconds.values() for value in cases.values()] or [1])

    def of(self, probe: str, cases: Iterable[str]) -> float:
        known = self._seconds.get(probe, {})
        return sum(max(known.get(case, self._typical), _LEAST_S) for case in cases)


class Backlog:
    """Starting a probe costs seconds, so a job takes as many of its cases as it can without holding up the night."""

    def __init__(self, cases: Cases, durations: Durations, *, longest_first: bool) -> None:
        self._durations, self._longest_first = durations, longest_first
        self._waiting: list[tuple[float, int, str, Sequence[str]]] = []
        self._seconds = 0.0
        self._arrivals = itertools.count()
        self._places = {probe: place for place, probe in enumerate(cases)}
        for probe, names in cases.items():
            self.put(probe, names)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    @property
    def next_case(self) -> tuple[str, str]:
        _, _, probe, cases = self._waiting[0]
        return probe, cases[0]

    def put(self, probe: str, cases: Sequence[str]) -> None:
        if cases:
            seconds = self._durations.of(probe, cases)
            self._seconds += seconds
            rank = -seconds if self._longest_first else self._places[probe]
            heapq.heappush(self._waiting, (rank, next(self._arrivals), probe, cases))

    def take(self, lanes: int, under_way_s: float, most: int) -> tuple[str, list[str]]:
        """Cases of one probe, up to an even share of all the work that is left."""
        _, _, probe, cases = heapq.heappop(self._waiting)
        share = (self._seconds + under_way_s) / lanes * 1.001
        totals = itertools.accumulate(self._durations.of(probe, [case]) for case in cases[:most])
        count = max(1, sum(total <= share for total in totals))
        self._seconds -= self._durations.of(probe, cases)
        self.put(probe, cases[count:])
        return probe, list(cases[:count])
