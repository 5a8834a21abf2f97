"""What a search has seen of one signature, in words and as a plot."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from devrun.hunt.search import Search
from devrun.hunt.space import Point, Space
from devrun.hunt.study import Study
from devrun.results.hunt import HuntPlot
from devrun.results.signature import Signature


class FailureAccount(NamedTuple):
    study: Study
    """The one with the smallest case."""
    rule: str
    runs: int
    failing_runs: int
    nearest_pass: Point | None
    plot: HuntPlot


def account(search: Search, signature: Signature) -> FailureAccount:
    space, failing = search.space, {point for each, point in search.last_failure if each == signature}
    studies = _distinct(search.studies[signature]) or [Study(min(failing), failing)]
    first = min(studies, key=lambda study: study.smallest)
    passing = first.trusted if first.rate else set(search.passing()) - failing
    axes = sorted({axis for study in studies if study.rule for axis in study.rule.axes})
    axes = axes or [axis for axis, place in enumerate(first.smallest) if place]

    def distance(point: Point) -> tuple[int, int]:
        steps = [abs(one - other) for one, other in zip(point, first.smallest, strict=True)]
        return sum(map(bool, steps)), sum(steps)

    nearest = first.smallest if first.before else min(sorted(passing), key=distance, default=None)
    words = _in_words(space, studies, first, failing, axes)
    plot = _plot(space, axes, passing, failing, first.smallest)
    return FailureAccount(first, words, len(failing) + len(passing), len(failing), nearest, plot)


def _distinct(studies: Sequence[Study]) -> list[Study]:
    """A later study that covers all of an earlier one has met the same bug, and knows more."""
    return [
        study
        for position, study in enumerate(studies)
        if not any(later.rule and all(map(later.rule.covers, study.failing)) for later in studies[position + 1 :])
    ]


def _in_words(space: Space, studies: Sequence[Study], first: Study, failing: Collection[Point], axes: list[int]) -> str:
    names = [parameter.name for parameter in space.parameters]
    if not first.is_finished:
        return "not known: the hunt ended before it had shrunk this failure"
    if first.before:
        differing = [
            name for axis, name in enumerate(names) if any(p[axis] != first.smallest[axis] for p in first.before)
        ]
        how = f"which differs in {_listed(differing)}" if differing else "which may be the same one"
        return (
            f"fails only after {'an earlier case' if len(first.before) == 1 else 'earlier cases'} in its process, {how}"
        )
    fails = "fails in {} of {} runs".format(*first.rate) if first.rate else "fails"
    rules = [str(study.rule) for study in studies if study.rule]
    if not rules:
        return (
            f"{fails} of its smallest case; no simple rule fits" if first.rate else "no simple rule fits its failures"
        )
    words = f"{fails} when {', or when '.join(rules)}" if all(rules) else f"{fails} in every case that was run"
    if len(rules) < len(studies):
        return f"{words}, and in other cases that no simple rule fits"
    others = [axis for axis in range(len(names)) if axis not in axes and space.sizes[axis] > 1 and all(rules)]
    if free := [names[axis] for axis in others if len({point[axis] for point in failing}) > 1]:
        words += f"; {_listed(free)} {'does' if len(free) == 1 else 'do'} not matter"
    if fixed := [names[axis] for axis in others if names[axis] not in free]:
        words += f"; it has failed with only one value of {_listed(fixed)}"
    return words


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _plot(
    space: Space, axes: list[int], passing: Collection[Point], failing: Collection[Point], smallest: Point
) -> HuntPlot:
    ranked = sorted(range(len(space.sizes)), key=lambda axis: (axis not in axes, -space.sizes[axis]))
    x, y = ranked[0], ranked[min(1, len(ranked) - 1)]

    def mark(point: Point) -> tuple[float, float]:
        across, up = (round((point[axis] + 0.5) / space.sizes[axis], 3) for axis in (x, y))
        return across, up if x != y else 0.5

    def ends(axis: int) -> tuple[str, str]:
        first, last = (json.dumps(space.parameters[axis].values[end]).strip('"') for end in (0, -1))
        return (first, last) if axis == x or x != y else ("", "")

    passes, failures = (sorted(set(map(mark, points)))[:: len(points) // 5000 + 1] for points in (passing, failing))
    names = space.parameters[x].name, space.parameters[y].name * (x != y)
    return HuntPlot(names, (ends(x), ends(y)), passes, failures, mark(smallest))
