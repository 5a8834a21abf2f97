"""What one failure comes to: its smallest case, whether it needs chance or earlier cases, and its rule."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from devrun.hunt.rule import Condition, FailureRule, fit
from devrun.hunt.shrink import ONE_BY_ONE, first_failing, shortest_sequence, shrink
from devrun.hunt.space import TILE, Point, Space, with_place

_REPEATS = 20
_MOST_REPEATS = 60
_MISSED = 0.02
"""The chance that the repeats of one case miss a failure that comes only sometimes."""
_MOST_EXPERIMENTS = 60
_NEAR_MISSES = 12


class Bench(Protocol):
    """Answers are true if a case fails with the signature that is studied, false if it passes, and else None."""

    def known(self, point: Point) -> bool | None:
        """Runs it unless it has been run."""

    def again(self, point: Point) -> bool | None: ...

    def alone(self, points: Sequence[Point]) -> bool | None:
        """In a new process. The answer is for the last."""

    def earlier(self, point: Point) -> list[Point]:
        """What its process had run when it first failed."""

    def passing(self) -> list[Point]: ...


@dataclass
class Study:
    """Filled in as it goes, so that a hunt that is stopped has what is known so far."""

    smallest: Point
    failing: set[Point]
    before: list[Point] = field(default_factory=list)
    """The cases that it needs before it."""
    rate: tuple[int, int] | None = None
    """Failures and runs of the smallest case, if it does not always fail."""
    trusted: set[Point] = field(default_factory=set)
    """With a rate, the passing cases that were repeated often enough."""
    rule: FailureRule | None = None
    is_finished: bool = False


class StudyRunner:
    def __init__(self, space: Space, study: Study, bench: Bench, *, is_costly: bool) -> None:
        self._space, self._study, self._bench, self._is_costly = space, study, bench, is_costly
        self._rng = random.Random(str(study.smallest))
        self._repeats = 1

    def finish(self) -> None:
        """A failure is first taken to be plain, since asking would cost a failing run and most are."""
        study, bench = self._study, self._bench
        shrink(self._space, study.smallest, self._fails)
        answers = [bench.alone([study.smallest])]
        answers += (bench.again(study.smallest) for _ in range(0 if self._is_costly else 3))
        if all(answers):
            # Cases that should have failed and did not may mean that it comes only sometimes.
            answers += [bench.again(study.smallest) for _ in range(min(self._describe(), 3))]
        if not all(answers):
            study.rule = None
            self._look_closer(answers)
        study.is_finished = True

    def _look_closer(self, answers: list[bool | None]) -> None:
        study, bench = self._study, self._bench
        self._repeat(answers, _REPEATS)
        if not answers[0] and len(set(answers[1:])) == 1:
            earlier = bench.earlier(study.smallest)
            if earlier and bench.alone([*earlier, study.smallest]):
                found = shortest_sequence(earlier, study.smallest, lambda points: bool(bench.alone(points)))
                if bench.alone(found):
                    *study.before, study.smallest = found
                    return
            self._repeat(answers, _MOST_REPEATS)
        # The run that found it does not count, unless it is all that there is: it was chosen for failing.
        study.rate = (answers.count(True), len(answers)) if any(answers) else (1, len(answers) + 1)
        if any(answers):
            # As if there had been one failure less, or a lucky count would make for too few repeats.
            least = max(study.rate[0] - 1, 0.5) / study.rate[1]
            self._repeats = min(math.ceil(math.log(_MISSED) / math.log1p(-least)), _MOST_REPEATS)
            if (first := study.smallest) != shrink(self._space, first, self._fails):
                answers = self._repeat([bench.alone([study.smallest])], _REPEATS)
                study.rate = (answers.count(True), len(answers)) if any(answers) else study.rate
            self._describe()

    def _repeat(self, answers: list[bool | None], runs: int) -> list[bool | None]:
        while len(answers) < runs and not (self._is_costly and answers.count(True) >= 5 and not all(answers)):
            answers.append(self._bench.again(self._study.smallest))
        return answers

    def _answer(self, point: Point) -> bool | None:
        study = self._study
        if point in study.failing or point in study.trusted:
            return point in study.failing
        answer = self._bench.known(point)
        for _ in range(self._repeats - 1):
            answer = self._bench.again(point) if answer is False else answer
        if answer:
            study.failing.add(point)
            study.smallest = min(study.smallest, point)
        elif answer is False and study.rate:
            study.trusted.add(point)
        return answer

    def _fails(self, point: Point) -> bool:
        return bool(self._answer(point))

    def _describe(self) -> int:
        """Fit a rule, and run what could refute it. Returns how often a rule was refuted."""
        study, swept, limits = self._study, set[int](), set[int]()
        tested: set[object] = set()
        confirmed, surprises = 0, 0
        for _ in range(_MOST_EXPERIMENTS):
            passing = study.trusted if study.rate else set(self._bench.passing()) - study.failing
            if (rule := fit(self._space, study.failing, passing)) is None:
                break
            raised = [axis for axis, place in enumerate(study.smallest) if place]
            uppers = [each for each in rule.conditions if "<" in each.comparison and len(each.axes) == 1]
            if (axis := next((each for each in (*raised, *rule.axes) if each not in swept), None)) is not None:
                swept.add(axis)
                self._sweep(axis)
            elif upper := next((each for each in uppers if each.axes[0] not in limits), None):
                limits.add(upper.axes[0])
                first_failing(self._from_above(rule, upper), self._fails)
            elif untested := next((each for each in rule.conditions if each[:4] not in tested), None):
                tested.add(untested[:4])
                self._test(rule, untested)
            elif confirmed >= (2 if self._is_costly else 3) or not (point := self._example(rule, confirmed)):
                study.rule = rule
                return surprises
            elif (answer := self._answer(point)) is not None:
                confirmed, surprises = (confirmed + 1) * answer, surprises + (not answer)
        return _MOST_EXPERIMENTS

    def _sweep(self, axis: int) -> None:
        """Up to the next value that fails, which tells a limit from a remainder. Other values are all tried."""
        smallest, count = self._study.smallest, self._space.sizes[axis]
        places = range(smallest[axis] + 1, min(count, smallest[axis] + ONE_BY_ONE))
        candidates = (with_place(smallest, axis, place) for place in places)
        while first_failing(candidates, self._fails) and (axis not in self._space.numbers or count <= 4):
            pass

    def _from_above(self, rule: FailureRule, upper: Condition) -> Iterator[Point]:
        """Down from the first value that is known to pass, to where an upper limit really is."""
        axis = upper.axes[0]
        others = rule._replace(conditions=[each for each in rule.conditions if each is not upper])
        values = self._space.parameters[axis].values
        quantity: Callable[[int], int] = lambda place: values[place] % (upper.modulus or values[-1] + 1)  # noqa: E731
        top = max(self._study.failing, key=lambda point: quantity(point[axis]))
        passed = (point[axis] for point in self._bench.passing() if point[axis] > top[axis] and others.covers(point))
        end = min(passed, default=len(values))
        end = min(end, top[axis] + upper.modulus - quantity(top[axis])) if upper.modulus else end
        places = range(min(end, len(values)) - 1, top[axis], -max(1, (end - top[axis]) // ONE_BY_ONE))
        return filter(others.covers, (with_place(top, axis, place) for place in places))

    def _test(self, rule: FailureRule, condition: Condition) -> None:
        """Cases that fail only this condition cost nothing if it is right."""
        smallest, axis = self._study.smallest, condition.axes[-1]
        others = rule._replace(conditions=[each for each in rule.conditions if each is not condition])
        count = self._space.sizes[axis]
        spread = (with_place(smallest, axis, place) for place in self._rng.sample(range(count), min(count, 200)))
        near_misses = (point for point in spread if others.covers(point) and not rule.covers(point))
        first_failing(itertools.islice(near_misses, _NEAR_MISSES), self._fails)
        if condition.modulus and condition.comparison == "!=" and len(condition.axes) == 1:
            # Whether a half or a quarter of the modulus would do as well.
            parameter, top = self._space.parameters[axis], self._space.parameters[axis].values[smallest[axis]]
            parts = (condition.modulus >> bits for bits in range(1, condition.modulus.bit_length() - 1))
            odd_multiples = (parameter.place_near((top // part + 1 | 1) * part) for part in parts)
            first_failing(
                filter(rule.covers, (with_place(smallest, axis, place) for place in odd_multiples)), self._fails
            )

    def _example(self, rule: FailureRule, number: int) -> Point | None:
        """A new case that the rule covers. The first is in whole tiles, and the second changes only what is free."""
        point, rng = self._study.smallest, self._rng
        free = [axis for axis in self._space.numbers if axis not in rule.axes and self._space.sizes[axis] > 1]
        axes = [axis for axis in range(len(point)) if not (number == 1 and free and axis in rule.axes)]
        for axis in rng.sample(axes, len(axes)):
            parameter, count = self._space.parameters[axis], self._space.sizes[axis]
            places = [rng.randrange(count) for _ in range(200)]
            if parameter.is_number and not number:
                aligned = (-(-parameter.values[place] // (2 * TILE)) * 2 * TILE for place in places[:8])
                places = [*map(parameter.place_near, aligned), *places]
            seen = {each[axis] for each in self._study.failing}
            ordered = itertools.chain((place for place in places if place not in seen), places)
            point = next(filter(rule.covers, (with_place(point, axis, place) for place in ordered)), point)
        return None if point in self._study.failing else point
