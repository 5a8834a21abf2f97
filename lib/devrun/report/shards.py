"""Which of the given folders make up one night, and what is wrong with the set."""

from __future__ import annotations

from collections.abc import Sequence

from devrun.report.sources import Source
from devrun.results.night import Blame, Problem, Shard
from devrun.suite.plan import ONE_NIGHT_S


def gather(sources: Sequence[Source], unreadable: Sequence[str]) -> tuple[list[Source], list[Problem]]:
    """The night's shards in order, and a red problem for each that is missing, duplicate, foreign or unreadable."""
    problems = [_problem("unreadable", reason) for reason in unreadable]
    suites = sorted((source for source in sources if source.is_suite), key=_started, reverse=True)
    if not suites:
        return list(sources), problems
    # The newest decides which night is meant: stale folders may well outnumber it.
    model = next((source for source in suites if source.night.plan), suites[0])
    shards: dict[int, Source] = {}
    for source in (*suites, *(source for source in sources if not source.is_suite)):
        shard = source.night.shard
        if why := _why_foreign(source, model):
            problems.append(_problem("foreign_shard", f"{source.folder} is left out: {why}"))
        elif kept := shards.get(shard.number):
            message = f"shard {shard} was given twice: {kept.folder} is used, and {source.folder} is left out"
            problems.append(_problem("duplicate_shard", message))
        else:
            shards[shard.number] = source
    count = model.night.shard.of
    problems[:0] = [
        _problem("missing_shard", f"shard {Shard(number, count)} is missing, so its cases were not judged")
        for number in range(1, count + 1)
        if number not in shards
    ]
    return [shards[number] for number in sorted(shards)], problems


def _why_foreign(source: Source, newest: Source) -> str | None:
    night, model = source.night, newest.night
    if not source.is_suite:
        return "it is a plain run, and no shard of a suite"
    for what, its, expected in (
        ("suite", night.suite, model.suite),
        ("number of shards", night.shard.of, model.shard.of),
        ("target", night.origin.target, model.origin.target),
        ("commit", night.origin.commit, model.origin.commit),
        ("--night", source.label, newest.label),
    ):
        if its != expected:
            return f"its {what} is {its}, where that of {model.origin.name} is {expected}"
    # A shard that was killed before it had a plan is red for that, and may still be tonight's.
    if night.plan and night.plan != model.plan:
        return f"it divided the cases otherwise than {model.origin.name}; do the shards share one history folder?"
    if not newest.label and _started(newest) - _started(source) > ONE_NIGHT_S:
        return f"it started at {night.origin.started}, so it is of another night than {model.origin.name}"
    return None


def _started(source: Source) -> float:
    return source.night.origin.order[0]


def _problem(kind: str, message: str) -> Problem:
    return Problem(None, None, None, kind, message, Blame.MACHINE)
