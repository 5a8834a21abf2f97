"""Which of the given folders make up one night, and what is wrong with the set."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.night.load import StoredNight, load_all
from devrun.night.model import ONE_NIGHT_S, Blame, Problem, ProblemKind, Shard
from devrun.results.record import Verdict


class WholeNight(NamedTuple):
    shards: Sequence[StoredNight]
    """In order. Or any number of plain runs."""
    problems: Sequence[Problem] = ()
    """One for each shard that is missing, duplicate, foreign or unreadable."""

    @property
    def is_green(self) -> bool:
        return not self.problems and all(shard.night.verdict is Verdict.PASS for shard in self.shards)

    @property
    def is_merged(self) -> bool:
        return bool(self.problems) or len(self.shards) > 1


def merge(paths: Sequence[Path]) -> WholeNight:
    """A shard that is given alone lacks the others."""
    sources, unreadable = load_all(paths)
    problems = [_problem(ProblemKind.UNREADABLE, reason) for reason in unreadable]
    suites = sorted(
        (source for source in sources if source.is_suite),
        key=lambda source: source.night.origin.position_s,
        reverse=True,
    )
    if not suites:
        return WholeNight(sources, problems)
    # The newest decides which night is meant: stale folders may well outnumber it.
    model = next((source for source in suites if source.night.plan), suites[0])
    shards: dict[int, StoredNight] = {}
    for source in (*suites, *(source for source in sources if not source.is_suite)):
        shard = source.night.shard
        if why := _why_foreign(source, model):
            problems.append(_problem(ProblemKind.FOREIGN_SHARD, f"{source.folder} is left out: {why}"))
        elif kept := shards.get(shard.number):
            message = f"shard {shard} was given twice: {kept.folder} is used, and {source.folder} is left out"
            problems.append(_problem(ProblemKind.DUPLICATE_SHARD, message))
        else:
            shards[shard.number] = source
    count = model.night.shard.of
    problems[:0] = [
        _problem(ProblemKind.MISSING_SHARD, f"shard {Shard(number, count)} is missing, so its cases were not judged")
        for number in range(1, count + 1)
        if number not in shards
    ]
    return WholeNight([shards[number] for number in sorted(shards)], problems)


def _why_foreign(source: StoredNight, newest: StoredNight) -> str | None:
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
    if not newest.label and abs(model.origin.start_s - night.origin.start_s) > ONE_NIGHT_S:
        return f"it started at {night.origin.started}, so it is of another night than {model.origin.name}"
    return None


def _problem(kind: ProblemKind, message: str) -> Problem:
    return Problem(kind, message, blame=Blame.MACHINE)
