"""Tonight's problems beside those of earlier nights: which are new, which last, and which are fixed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from devrun.night.model import Age, Blame, CaseKey, Problem, Shard
from devrun.night.summaries import NightSummary
from devrun.results.accepted import Acceptance


def dated(problems: Sequence[Problem], past: Sequence[NightSummary], shard: Shard) -> list[Problem]:
    """A night that did not get to a case says nothing about it, and is passed over."""
    result, undecided = list(problems), set(range(len(problems)))
    for night in past:
        if not undecided:
            break
        then, passed = {_identity(problem): problem for problem in night.problems}, _passed(night)
        for index in list(undecided):
            now = result[index]
            if now.probe is None and night.shard != shard:
                continue
            if old := then.get(_identity(now)):
                since, last_good = now.since or old.since or night.origin, now.last_good or old.last_good
                result[index] = replace(now, age=Age.LASTING, since=since, last_good=last_good)
            elif now.case_key in passed or (now.case is None and night.shard == shard):
                result[index] = replace(now, last_good=now.last_good or night.origin)
            else:
                continue
            undecided.remove(index)
    return result


def fixed(problems: Sequence[Problem], passed: Collection[CaseKey], past: Sequence[NightSummary]) -> list[Problem]:
    """What was wrong with a case the last time it ran, and is not tonight, when it passed."""
    undecided, found = set(passed), dict[object, Problem]()
    for night in past:
        if not undecided:
            break
        old = [problem for problem in night.problems if problem.case_key in undecided]
        for problem in old:
            found.setdefault(_identity(problem), _as_fixed(problem, night))
        undecided -= _passed(night) | {problem.case_key for problem in old if problem.blame is Blame.CODE}
    still = set(map(_identity, problems))
    return [problem for identity, problem in found.items() if identity not in still]


def fixed_outside_cases(problems: Sequence[Problem], previous: NightSummary) -> list[Problem]:
    still = set(map(_identity, problems))
    return [_as_fixed(old, previous) for old in previous.problems if old.case is None and _identity(old) not in still]


def without_accepted(problems: Sequence[Problem], accepted: Sequence[Acceptance]) -> list[Problem]:
    """A finding that went away because someone accepted it was not fixed."""
    newest = {(entry.probe, entry.case, entry.metric): entry.after.order for entry in accepted}

    def is_accepted(problem: Problem) -> bool:
        keys = newest.keys() & {problem.metric_key, (*problem.case_key, None)} if problem.kind.is_acceptable else ()
        return any(problem.last_good is None or newest[key] >= problem.last_good.order for key in keys)

    return [problem for problem in problems if not is_accepted(problem)]


def _identity(problem: Problem) -> tuple[object, ...]:
    """A case that failed last night and hangs tonight has one lasting problem."""
    return problem.metric_key, problem.card, None if problem.case else problem.kind, problem.blame


def _passed(night: NightSummary) -> set[CaseKey]:
    return {(probe, case) for probe, cases in night.passed.items() for case in cases}


def _as_fixed(problem: Problem, night: NightSummary) -> Problem:
    return replace(problem, age=Age.FIXED, since=problem.since or night.origin, run=None)
