"""Holds each of tonight's numbers against its level."""

from __future__ import annotations

from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace

import numpy as np

from devrun.gate import levels
from devrun.gate.findings import GateFinding, GateKind, NotGated, Series
from devrun.gate.history import History
from devrun.gate.rules import NUMBERS, SPEEDS, Role
from devrun.gate.table import ANOTHER_SEED, SeriesKey, value_of

_ROUNDING = 1e-12


@dataclass
class Comparison:
    changes: list[GateFinding] = field(default_factory=list)
    """For the worse and for the better."""
    series: list[Series] = field(default_factory=list)
    not_gated: list[NotGated] = field(default_factory=list)
    compared: int = 0
    speed_nights: list[float] = field(default_factory=list)
    """For each speed that was compared, the nights that its noise is known from."""


def compare(history: History, failed: Set[int], changed: Set[int]) -> Comparison:
    result = Comparison()
    speeds: list[int] = []
    errors: list[int] = []
    for number in np.flatnonzero(~np.isnan(history.costs[:, -1])).tolist():
        key, role = history.series[number], history.roles[number]
        if key.case in failed:
            continue
        if role not in NUMBERS:
            result.compared += history.has_level[number]
        elif reason := "its parameters changed" if key.case in changed else _why_not_gated(history, number):
            result.series.append(series := _series(history, number, None, None))
            result.not_gated.append(NotGated(series.subject, series.metric, series.value, reason))
        else:
            (speeds if role in SPEEDS else errors).append(number)
    for number, (level, margin, drifted, nights) in _bounds(history, speeds, errors):
        role = history.roles[number]
        low, high = sorted((value_of(level - margin, role), value_of(level + margin, role)))
        result.series.append(series := _series(history, number, value_of(level, role), (low, high)))
        result.compared += 1
        if role in SPEEDS:
            result.speed_nights.append(nights)
        rise, margin = history.costs[number, -1] - level, margin + _ROUNDING * max(1, level)
        if rise > margin or drifted:
            kind = (
                GateKind.LESS_ACCURATE if role not in SPEEDS else GateKind.SLOWER if rise > margin else GateKind.DRIFT
            )
            result.changes.append(_regression(history, number, series, kind, level))
        elif rise < -margin:
            result.changes.append(_change(history, number, series, GateKind.IMPROVED))
    return result


def _why_not_gated(history: History, number: int) -> str | None:
    key = history.series[number]
    setting = history.cases[key.case].setting
    if history.roles[number] in SPEEDS and not setting.keeps_time:
        return f"times from {setting.target} say nothing about a card"
    if history.has_level[number]:
        return None
    if history.has_level[history.table.series.get(SeriesKey(key.case, key.metric, ANOTHER_SEED), 0)]:
        return "no history at this seed"
    return "no history"


def _bounds(
    history: History, speeds: list[int], errors: list[int]
) -> Iterator[tuple[int, tuple[float, float, bool, float]]]:
    rules, past, tonight, since = history.rules, history.costs[:, :-1], history.costs[:, -1], history.since_accepted
    if speeds:
        bounds = levels.speed_bounds(past[speeds], since[speeds], tonight[speeds], rules.threshold / 100)
        yield from zip(speeds, zip(*(array.tolist() for array in bounds), strict=True), strict=True)
    if errors:
        bounds = levels.error_bounds(past[errors], since[errors], rules.error_tolerance / 100)
        yield from zip(errors, zip(*(array.tolist() for array in bounds), strict=True), strict=True)


def _series(history: History, number: int, level: float | None, band: tuple[float, float] | None) -> Series:
    key, values = history.series[number], history.values[number]
    subject, role, accepted = history.cases[key.case], history.roles[number], history.accepted.get(number, ())
    return Series(subject, key.metric, role, key.seed, float(values[-1]), level, band, accepted, history.nights, values)


def _change(history: History, number: int, series: Series, kind: GateKind) -> GateFinding:
    assert series.level is not None and series.band is not None
    message = f"{series.level:.4g} -> {series.value:.4g}"
    if series.level:
        message += f" ({abs(series.value) / series.level - 1:+.1%})"
    limit = series.band[series.role is not Role.RATE]
    if kind is GateKind.DRIFT:
        message += ", and the last nights agree"
    elif kind is not GateKind.IMPROVED:
        message += f", limit {limit:.4g}"
    params = history.params(history.series[number].case)
    return GateFinding(kind, series.subject, series.metric, message, params, series.value, series.level, limit)


def _regression(history: History, number: int, series: Series, kind: GateKind, level: float) -> GateFinding:
    costs = np.append(history.since_accepted[number, 1:], history.costs[number, -1])
    measured = ~np.isnan(costs)
    since, last_good = history.around(
        measured & (np.arange(len(costs)) < levels.first_bad_night(costs, level)), measured
    )
    if last_good is None and series.accepted:
        last_good = replace(series.accepted[-1].after, commit=series.accepted[-1].commit)
    return _change(history, number, series, kind)._replace(since=since, last_good=last_good)
