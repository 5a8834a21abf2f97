"""Shrinking made-up bugs, beside Hypothesis. What counts is failing runs, since each may cost a reset."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import hypothesis
from benchmarks.measure import Line
from hypothesis import strategies as st
from tests.support import made_up_bugs as bugs

SEEDS, CASES = range(100, 110), 500


class Try(NamedTuple):
    failures: list[dict[str, Any]]
    passes: int
    smallest: dict[str, Any] | None


def ours(rule: str, seed: int) -> Try:
    search = bugs.hunt(bugs.planted(rule), seed, CASES)
    search.work(search.runner)
    least = min((study.smallest for study in search.studies.get(bugs.HANG, ())), default=None)
    return Try(search.runner.failures, search.tried - len(search.runner.failures), least and search.space.case(least))


def theirs(rule: str, seed: int) -> Try:
    fails, ran = bugs.predicate(rule), []
    values: dict[str, st.SearchStrategy[Any]] = {
        name: st.integers(each[0], each[-1]) if isinstance(each, range) else st.sampled_from(each)
        for name, each in bugs.SPACE.items()
    }

    @hypothesis.seed(seed)
    @hypothesis.settings(database=None, max_examples=CASES, phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink])
    @hypothesis.given(st.tuples(*values.values()))
    def test(case: tuple[Any, ...]) -> None:
        ran.append(dict(zip(values, case, strict=True)))
        assert not fails(*case)

    with contextlib.suppress(AssertionError):
        test()
    failures = [case for case in ran if fails(**case)]
    return Try(failures, len(ran) - len(failures), failures[-1] if failures else None)


def measure() -> Iterator[Line]:
    wanted = [(rule, bugs.truly_smallest(rule)) for rule in bugs.RULES]
    sides = [[(side(rule, seed), least) for rule, least in wanted for seed in SEEDS] for side in (ours, theirs)]
    found = [[each for each, _ in tries if each.smallest] for tries in sides]
    right = [sum(each.smallest == least for each, least in tries) / len(tries) for tries in sides]
    until = [statistics.mean(each.failures.index(each.smallest or {}) + 1 for each in tries) for tries in found]
    in_all = [statistics.mean(len(each.failures) for each in tries) for tries in found]
    passes = [statistics.mean(each.passes for each in tries) for tries in found]
    work = f"{len(wanted)} rules, {len(SEEDS)} seeds"
    yield Line(f"bugs found, {work}", len(found[0]), "Hypothesis", len(found[1]), "", None)
    yield Line("smallest case reached", f"{right[0]:.0%}", "Hypothesis", f"{right[1]:.0%}", "95%", right[0] >= 0.95)
    yield Line(
        "failing runs up to it", f"{until[0]:.1f}", "Hypothesis", f"{until[1]:.1f}", "half", until[0] <= until[1] / 2
    )
    yield Line(
        "failing runs in all; ours also test the rule", f"{in_all[0]:.1f}", "Hypothesis", f"{in_all[1]:.1f}", "", None
    )
    yield Line("passing runs; ours go on to 500 draws", f"{passes[0]:.0f}", "Hypothesis", f"{passes[1]:.0f}", "", None)
