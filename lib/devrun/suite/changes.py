"""Tonight's problems beside those of earlier nights: which are new, which last, and which are fixed."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from devrun.results.night import Age, Blame, Problem, Shard
from devrun.suite.ledger import Key
from devrun.suite.logbook import Page

_Identity = tuple[str | None, str | None, str | None, str, Blame]


def dated(problems: Sequence[Problem], pages: Sequence[Page], shard: Shard) -> list[Problem]:
    """A night that did not get to a case says nothing about it, and is passed over."""
    result, undecided = list(problems), set(range(len(problems)))
    for page in pages:
        if not undecided:
            break
        then, passed = {_identity(problem): problem for problem in page.problems}, _passed(page)
        for index in list(undecided):
            now = result[index]
            if now.probe is None and page.shard != shard:
                continue
            if old := then.get(_identity(now)):
                since, last_good = now.since or old.since or page.origin, now.last_good or old.last_good
                result[index] = now._replace(age=Age.LASTING, since=since, last_good=last_good)
            elif (now.probe, now.case) in passed or (now.case is None and page.shard == shard):
                result[index] = now._replace(last_good=now.last_good or page.origin)
            else:
                continue
            undecided.remove(index)
    return result


def fixed(problems: Sequence[Problem], passed: Collection[Key], pages: Sequence[Page]) -> list[Problem]:
    """What was wrong with a case the last time it ran, and is not tonight, when it passed."""
    undecided, found = set(passed), dict[_Identity, Problem]()
    for page in pages:
        if not undecided:
            break
        old = [problem for problem in page.problems if (problem.probe, problem.case) in undecided]
        for problem in old:
            found.setdefault(_identity(problem), _as_fixed(problem, page))
        undecided -= _passed(page) | {(problem.probe, problem.case) for problem in old if problem.blame is Blame.CODE}
    still = set(map(_identity, problems))
    return [problem for identity, problem in found.items() if identity not in still]


def fixed_outside_cases(problems: Sequence[Problem], previous: Page) -> list[Problem]:
    still = set(map(_identity, problems))
    return [_as_fixed(old, previous) for old in previous.problems if old.case is None and _identity(old) not in still]


def _identity(problem: Problem) -> _Identity:
    """A case that failed last night and hangs tonight has one lasting problem."""
    return problem.probe, problem.case, problem.metric, "" if problem.case else problem.kind, problem.blame


def _passed(page: Page) -> set[Key]:
    return {(probe, case) for probe, cases in page.passed.items() for case in cases}


def _as_fixed(problem: Problem, page: Page) -> Problem:
    return problem._replace(age=Age.FIXED, since=problem.since or page.origin, run=None)
