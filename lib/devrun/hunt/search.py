"""A hunt's policy: what each lane runs next, and all that has been seen. Lanes are threads that share one Search."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, Protocol

from devrun.hunt.space import Point, Space
from devrun.hunt.study import Study, StudyRunner
from devrun.results.signature import Signature
from devrun.wire.rows import Row

_MOST_STUDIES = 3
"""For one signature. Several bugs may share it, each with a rule of its own."""
_MOST_IDLE_DRAWS = 5000
"""So many in a row that are known or not allowed mean that the space is used up."""
_MOST_CASES_A_PROCESS = 1000


class HuntAnswer(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    REFUSED = "refused"
    EXCLUDED = "excluded"
    """By the probe's constraints. It was not run."""


@dataclass(frozen=True)
class CaseAnswer:
    answer: HuntAnswer
    process: int = 0
    signature: Signature | None = None
    row: Row = field(default_factory=dict)


class Stopped(Exception):
    """No further case is to be run."""


class CaseRunner(Protocol):
    def run(self, point: Point) -> CaseAnswer: ...

    def restart(self, *, only_if_old: bool = False) -> None:
        """The next case gets a new process."""


class Budget(NamedTuple):
    cases: int | None = None
    """To draw. Those that shrinking takes are not counted, and it goes on when the time is up."""
    has_time: Callable[[], bool] = lambda: True
    resets: int | None = None


class Search:
    def __init__(self, space: Space, seed: int, budget: Budget, past_finds: Sequence[Sequence[Point]] = ()) -> None:
        self.space = space
        self.known: dict[Point, CaseAnswer] = {}
        """The first failure of each case, or else its first answer."""
        self.last_failure: dict[tuple[Signature, Point], CaseAnswer] = {}
        self.studies: dict[Signature, list[Study]] = {}
        self.counts: Counter[HuntAnswer] = Counter()
        self.resets = 0
        self.why_stopped: str | None = None
        self.listeners: list[Callable[[Point, CaseAnswer], None]] = []
        self._seed, self._budget, self._past_finds = seed, budget, deque(past_finds)
        self._by_process: dict[int, list[Point]] = {}
        self._unstudied: deque[tuple[Signature, Point]] = deque()
        self._numbers, self._drawn = itertools.count(), set[Point]()
        self._lock, self._costly_study = threading.RLock(), threading.Lock()

    @property
    def tried(self) -> int:
        return sum(self.counts[answer] for answer in HuntAnswer if answer is not HuntAnswer.EXCLUDED)

    def note(self, point: Point, result: CaseAnswer) -> None:
        """Also for what an earlier part of the same hunt has seen."""
        with self._lock:
            self.counts[result.answer] += 1
            if point not in self.known or (result.signature and not self.known[point].signature):
                self.known[point] = result
            if result.answer is not HuntAnswer.EXCLUDED:
                self._by_process.setdefault(result.process, []).append(point)
            if signature := result.signature:
                self.last_failure[signature, point] = result
                self.studies.setdefault(signature, [])
                self._unstudied.append((signature, point))
                self.resets += signature.ends_the_run
            for listener in self.listeners:
                listener(point, result)

    def run(self, runner: CaseRunner, point: Point) -> CaseAnswer:
        if self._budget.resets is not None and self.resets >= self._budget.resets:
            self.why_stopped = self.why_stopped or f"it has spent its {self._budget.resets} resets"
        if self.why_stopped:
            raise Stopped
        self.note(point, result := runner.run(point))
        return result

    def work(self, runner: CaseRunner) -> None:
        """One lane's part, until nothing is left to do. Raises Stopped."""
        while True:
            if found := self._next_study():
                self._study(runner, *found)
            elif self._costly_study.locked():
                # Until it has a rule, more draws would only spend resets on the same bug.
                runner.restart()
                with self._costly_study:
                    pass
            elif sequence := self._next_past_find():
                if sequence[1:]:
                    runner.restart()
                for point in sequence:
                    self.run(runner, point)
            elif drawn := self._next_draw():
                answer = self.run(runner, drawn)
                if answer.answer is HuntAnswer.EXCLUDED:
                    self._drawn.discard(drawn)
                # A long past is slow to replay, and a cabled board's reset waits for this card.
                runner.restart(only_if_old=len(self._by_process.get(answer.process, ())) < _MOST_CASES_A_PROCESS)
            else:
                return

    def passing(self) -> list[Point]:
        with self._lock:
            return [point for point, result in self.known.items() if result.answer is HuntAnswer.PASSED]

    def earlier(self, point: Point, process: int) -> list[Point]:
        ran = self._by_process[process]
        return ran[: len(ran) - 1 - ran[::-1].index(point)]

    def _study(self, runner: CaseRunner, signature: Signature, study: Study) -> None:
        is_costly = signature.ends_the_run
        with self._costly_study if is_costly else contextlib.nullcontext():
            StudyRunner(self.space, study, _Bench(self, runner, signature), is_costly=is_costly).finish()

    def _next_study(self) -> tuple[Signature, Study] | None:
        with self._lock:
            for _ in range(len(self._unstudied)):
                signature, point = self._unstudied.popleft()
                studies = self.studies[signature]
                if studies and not studies[-1].is_finished:
                    self._unstudied.append((signature, point))  # the lane that is at it comes back for these
                elif len(studies) < _MOST_STUDIES and not any(_explains(study, point) for study in studies):
                    studies.append(Study(point, {point}))
                    return signature, studies[-1]
        return None

    def _next_past_find(self) -> Sequence[Point] | None:
        with self._lock:
            return self._past_finds.popleft() if self._past_finds else None

    def _next_draw(self) -> Point | None:
        """Never one that a rule says will fail."""
        with self._lock:
            rules = [study.rule for studies in self.studies.values() for study in studies if study.rule]
            for _ in range(_MOST_IDLE_DRAWS):
                if len(self._drawn) == self._budget.cases or not self._budget.has_time():
                    break
                point = self.space.draw(self._seed, next(self._numbers))
                if point in self.known:
                    self._drawn |= {point} if self.known[point].answer is not HuntAnswer.EXCLUDED else set()
                elif point not in self._drawn and not any(rule.covers(point) for rule in rules):
                    self._drawn.add(point)
                    return point
        return None


def _explains(study: Study, point: Point) -> bool:
    """Without a rule there is no telling one bug from another."""
    return study.rule is None or study.rule.covers(point) or point in study.failing


class _Bench:
    def __init__(self, search: Search, runner: CaseRunner, signature: Signature) -> None:
        self._search, self._runner, self._signature = search, runner, signature
        self.passing = search.passing

    def known(self, point: Point) -> bool | None:
        result = self._search.known.get(point)
        return self._answer(result) if result else self.again(point)

    def again(self, point: Point) -> bool | None:
        return self._answer(self._search.run(self._runner, point))

    def alone(self, points: Sequence[Point]) -> bool | None:
        self._runner.restart()
        return [self.again(point) for point in points][-1]

    def earlier(self, point: Point) -> list[Point]:
        return self._search.earlier(point, self._search.known[point].process)

    def _answer(self, result: CaseAnswer) -> bool | None:
        return True if result.signature == self._signature else False if result.answer is HuntAnswer.PASSED else None
