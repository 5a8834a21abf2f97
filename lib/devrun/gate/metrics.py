"""Holds each of tonight's numbers against its level."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Set
from dataclasses import dataclass, field, replace

import numpy as np

from devrun.gate import levels, noise
from devrun.gate.findings import GateFinding, GateKind, MetricSeries, NotGated
from devrun.gate.matrix import NightMatrix
from devrun.gate.rules import NUMBERS, SPEEDS, Role
from devrun.gate.table import ANOTHER_SEED, NOWHERE, SeriesKey, value_of
from devrun.wire.simulator import CYCLES_METRIC

MetricName = tuple[str | None, str, str]
"""The probe, the case and the metric."""
_OFTEN_ONCE = "a second night or a second measurement settles it"
_OFTEN_TWICE = f"two slow nights like these can be chance here, so it takes up to {levels.PROOF_NIGHTS} to be sure"


@dataclass
class MetricChanges:
    findings: list[GateFinding] = field(default_factory=list)
    suspects: list[GateFinding] = field(default_factory=list)
    improvements: list[GateFinding] = field(default_factory=list)
    series: list[MetricSeries] = field(default_factory=list)
    not_gated: list[NotGated] = field(default_factory=list)
    compared: int = 0
    speed_nights: list[float] = field(default_factory=list)
    """For each speed that was compared, the nights that its noise is known from."""


def compare(
    matrix: NightMatrix, failed: Set[int], changed: Set[int], confirmed: Collection[MetricName]
) -> MetricChanges:
    result = MetricChanges()
    speeds: list[int] = []
    errors: list[int] = []
    for number in np.flatnonzero(~np.isnan(matrix.costs[:, -1])).tolist():
        key, role = matrix.series[number], matrix.roles[number]
        if key.case in failed:
            continue
        if role not in NUMBERS:
            result.compared += matrix.has_level[number]
        elif reason := "its parameters changed" if key.case in changed else _why_not_gated(matrix, number):
            result.series.append(series := _series(matrix, number, None, None))
            result.not_gated.append(NotGated(series.subject, series.metric, series.value, reason))
        else:
            (speeds if role in SPEEDS else errors).append(number)
    for number, bounds in _bounds(matrix, speeds, errors, set(confirmed)):
        role, level, margin = matrix.roles[number], bounds.level, bounds.margin
        low, high = sorted((value_of(level - margin, role), value_of(level + margin, role)))
        result.series.append(series := _series(matrix, number, value_of(level, role), (low, high)))
        result.compared += 1
        if role in SPEEDS:
            result.speed_nights.append(bounds.nights)
        rise = matrix.costs[number, -1] - level
        if bounds.worse:
            slower = GateKind.SLOWER if rise > margin else GateKind.DRIFT
            kind = slower if role in SPEEDS or series.metric == CYCLES_METRIC else GateKind.LESS_ACCURATE
            result.findings.append(_regression(matrix, number, series, kind, level))
        elif bounds.suspect:
            suspect = _regression(matrix, number, series, GateKind.SLOWER, level)
            doubt = _OFTEN_TWICE if bounds.twice else _OFTEN_ONCE
            result.suspects.append(suspect._replace(message=f"{suspect.message}; {doubt}"))
        elif rise < -margin:
            result.improvements.append(_change(matrix, number, series, GateKind.IMPROVED))
    return result


def _why_not_gated(matrix: NightMatrix, number: int) -> str | None:
    key = matrix.series[number]
    conditions = matrix.cases[key.case].conditions
    if matrix.roles[number] in SPEEDS and not conditions.keeps_time and key.metric != CYCLES_METRIC:
        return f"times from {conditions.target} say nothing about a card"
    if matrix.has_level[number]:
        return None
    if matrix.has_level[matrix.table.series.get(SeriesKey(key.case, key.metric, ANOTHER_SEED), NOWHERE)]:
        return "no history at this seed"
    return "no history"


def _bounds(
    matrix: NightMatrix, speeds: list[int], errors: list[int], confirmed: Set[MetricName]
) -> Iterator[tuple[int, levels.Bounds[float, bool]]]:
    rules, tonight = matrix.rules, matrix.costs[:, -1]
    if speeds:
        again = np.array([_name(matrix, number) in confirmed for number in speeds])
        bounds = levels.speed_bounds(_past(matrix, speeds), tonight[speeds], rules.threshold / 100, again)
        yield from zip(speeds, _each(bounds), strict=True)
    if errors:
        seeded = np.array([matrix.series[number].seed is not None for number in errors])
        signed, correlation = (
            np.array([matrix.roles[n] is role for n in errors]) for role in (Role.BIAS, Role.CORRELATION)
        )
        sizes = noise.last(matrix.costs[[_largest_error(matrix, number) for number in errors]], 2)
        scale, tolerance = np.fmax.reduce(sizes, axis=1), rules.error_tolerance / 100
        bounds = levels.error_bounds(
            _past(matrix, errors),
            tonight[errors],
            tolerance,
            seeded=seeded,
            signed=signed,
            scale=scale,
            correlation=correlation,
        )
        yield from zip(errors, _each(bounds), strict=True)


def _past(matrix: NightMatrix, numbers: list[int]) -> levels.Past:
    return levels.Past(matrix.costs[numbers, :-1], matrix.since_accepted[numbers])


def _each(bounds: levels.Bounds[noise.Floats, noise.Flags]) -> Iterator[levels.Bounds[float, bool]]:
    return map(levels.Bounds, *(array.tolist() for array in vars(bounds).values()))


def _name(matrix: NightMatrix, number: int) -> MetricName:
    key = matrix.series[number]
    return matrix.cases[key.case].probe, matrix.cases[key.case].name, key.metric


def _largest_error(matrix: NightMatrix, number: int) -> int:
    """For a `mean_err_*`, its `max_err_*`. Signs cancel in a mean, so its own size says little about the errors'."""
    if matrix.roles[number] is not Role.BIAS:
        return NOWHERE
    key = matrix.series[number]
    return matrix.table.series.get(key._replace(metric="max" + key.metric[len("mean") :]), NOWHERE)


def _series(matrix: NightMatrix, number: int, level: float | None, band: tuple[float, float] | None) -> MetricSeries:
    key, values = matrix.series[number], matrix.values[number]
    subject, role, accepted = matrix.cases[key.case], matrix.roles[number], matrix.accepted.get(number, ())
    return MetricSeries(
        subject, key.metric, role, key.seed, float(values[-1]), level, band, accepted, matrix.nights, values
    )


def _change(matrix: NightMatrix, number: int, series: MetricSeries, kind: GateKind) -> GateFinding:
    assert series.level is not None and series.band is not None
    digits = ".6g" if series.role is Role.CORRELATION else ".4g"
    message = f"{series.level:{digits}} -> {series.value:{digits}}"
    if series.level and series.role is not Role.CORRELATION:
        message += f" ({abs(series.value) / series.level - 1:+.1%})"
    limit = series.band[series.role not in (Role.RATE, Role.CORRELATION)]
    if kind is GateKind.DRIFT:
        message += ", and the last nights agree"
    elif kind is not GateKind.IMPROVED:
        message += f", limit {limit:{digits}}"
    params = matrix.params(matrix.series[number].case)
    return GateFinding(kind, series.subject, series.metric, message, params, series.value, series.level, limit)


def _regression(matrix: NightMatrix, number: int, series: MetricSeries, kind: GateKind, level: float) -> GateFinding:
    costs = np.append(matrix.since_accepted[number, 1:], matrix.costs[number, -1])
    measured = ~np.isnan(costs)
    since, last_good = matrix.around(
        measured & (np.arange(len(costs)) < levels.first_bad_night(costs, level)), measured
    )
    if last_good is None and series.accepted:
        last_good = replace(series.accepted[-1].after, commit=series.accepted[-1].commit)
    return _change(matrix, number, series, kind)._replace(since=since, last_good=last_good)
