"""The result of a bisect, as text and as JSON."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from devrun import targets, terminal
from devrun.bisect.git import Repository
from devrun.bisect.graph import CommitGraph
from devrun.bisect.metric import change, level
from devrun.bisect.record import BisectRecord
from devrun.bisect.search import BisectResult, Conclusion, SearchLog
from devrun.bisect.steps import BisectStep, StepOutcome
from devrun.gate.rules import SPEEDS
from devrun.report.markup import counted

SCHEMA = 1
_MOST_LISTED = 20
_WHOLE_CHANGE = 0.75
_STATUS = {BisectResult.FOUND: 0, BisectResult.RANGE: 1, BisectResult.NOT_CONFIRMED: 2, BisectResult.INTERRUPTED: 130}


def progress(log: SearchLog, so_far: Conclusion) -> str:
    last = log.steps[-1]
    said = {StepOutcome.GOOD: "not seen", StepOutcome.BAD: "seen"}.get(last.outcome, "not judged")
    value = "" if last.value is None else f" ({last.value:.4g})"
    commit, chance = so_far.likeliest
    # Near the end many commits share the last percent, and their number says little.
    left = f"{commit[:10]} leads with {chance:.1%}" if chance > 0.5 else f"{len(so_far.candidates):,} commits are left"
    return f"step {len(log.steps)}: {log.sought}: {said}{value} at {last.commit[:10]}; {left}"


class BisectReport(NamedTuple):
    found: Conclusion
    record: BisectRecord
    subjects: dict[str, str]
    """Of the commits that are listed: a date, an author and a subject."""
    parents: list[str]
    """Of the first bad commit."""

    @classmethod
    def of(cls, found: Conclusion, record: BisectRecord, graph: CommitGraph, top: Repository) -> BisectReport:
        listed = (
            found.candidates if len(found.candidates) <= _MOST_LISTED else (found.candidates[0], found.candidates[-1])
        )
        lines = top.git("log", "--no-walk=unsorted", "--format=%H %as %an: %s", *listed, "--") if listed else ""
        subjects = {line.partition(" ")[0]: line.partition(" ")[2] for line in lines.split("\n") if line}
        parents = graph.parents[graph.position[found.first_bad]] if found.first_bad else []
        return cls(found, record, subjects, [graph.commits[parent] for parent in parents])

    @property
    def exit_status(self) -> int:
        return _STATUS[self.found.result]

    def to_json(self) -> dict[str, Any]:
        found, log, request = self.found, self.record.log, self.record.request
        shown, runs = found.shown_in or (0, 0)
        return {
            "schema": SCHEMA,
            "verdict": found.result.value,
            "first_bad": found.first_bad,
            "confidence": found.confidence,
            "candidates": found.candidates,
            "reason": found.reason,
            "good": request.good,
            "bad": request.bad,
            "signature": log.failure and log.failure.signature,
            "case": log.failure.case if log.failure else request.case,
            "rate": shown / runs if log.failure and runs else None,
            "change": log.change,
            "runs": self._runs,
            "builds": self._builds,
            "notes": list(self._notes()),
            "folder": self.record.folder,
            "steps": log.steps,
        }

    def as_text(self) -> str:
        found, log = self.found, self.record.log
        lines = [*self._answer()]
        if log.failure and found.shown_in:
            shown, runs = found.shown_in
            lines.append(f"Failure: {log.failure}, in {shown} of {counted(runs, 'run')} of bad commits")
        if log.change:
            lines.append(f"Change between the ends: {log.change}")
        if skipped := self._skipped():
            lines.append(f"Skipped {counted(len(skipped), 'commit')}:")
            lines += [f"  {step.commit[:10]} {step.reason}" for step in skipped[:_MOST_LISTED]]
        lines += [f"Note: {note}" for note in self._notes()]
        work = counted(self._runs, "run") + f" and {counted(self._builds, 'build')}" * bool(self.record.request.build)
        lines.append(f"{work}, kept in {min(self.record.folder, os.path.relpath(self.record.folder), key=len)}")
        if found.result is BisectResult.INTERRUPTED or found.can_go_on:
            lines.append(f"To go on: {terminal.program()} bisect --resume")
        return terminal.plain("\n".join(lines))

    def _answer(self) -> Iterator[str]:
        found = self.found
        # Rounded down, and never certain.
        sure = f"{min(math.floor(found.confidence * 1000), 999) / 10:g}% sure"
        if found.first_bad:
            yield f"First bad commit: {found.first_bad} ({sure})"
            yield f"  {self.subjects[found.first_bad][:200]}"
            return
        yield f"No commit is blamed: {found.reason}"
        if found.candidates:
            yield f"The first bad commit is one of {len(found.candidates):,} ({sure}), oldest first:"
            listed = [f"  {commit[:10]} {subject[:200]}" for commit, subject in self.subjects.items()]
            yield from listed if len(listed) == len(found.candidates) else (listed[0], "  ...", listed[-1])

    def _notes(self) -> Iterator[str]:
        found, sought = self.found, self.record.log.change
        if found.ends_alike:
            yield (
                "does the command use what is checked out? Compiled code needs --build, and an installed package"
                " does not follow the checkout. The cause may also be outside git, such as firmware"
            )
        if self.record.log.skips_older_branches:
            yield (
                "a branch that starts before the good end is bad from its start, or cannot be judged there,"
                " so only commits that descend from the good end were searched"
            )
        elif len(self.parents) > 1:
            yield "it is a merge, and each side is good alone"
        before, after = (self._values(commits) for commits in (self.parents, [found.first_bad]))
        if sought and before and after:
            start, end = level(before, sought.role), level(after, sought.role)
            is_part = sought.share(start, end) < _WHOLE_CHANGE
            rest = f", which is {sought.share(start, end):.0%} of the change; other commits have the rest" * is_part
            yield f"at this commit {sought.metric} goes {change(start, end)}{rest}"
        if place := targets.NOT_HARDWARE.get(self.record.run_settings.target):
            times = ", and times from there say nothing about a card" * bool(sought and sought.role in SPEEDS)
            yield f"nothing ran on hardware: the target was {place}{times}"

    def _values(self, commits: list[Any]) -> list[float]:
        return [step.value for step in self.record.log.steps if step.commit in commits and step.value is not None]

    def _skipped(self) -> list[BisectStep]:
        steps = self.record.log.steps if self.record.log.sought else []
        judged = {step.commit for step in steps if step.outcome in (StepOutcome.GOOD, StepOutcome.BAD)}
        return list({step.commit: step for step in steps if step.commit not in judged}.values())

    @property
    def _runs(self) -> int:
        return sum(step.run_s is not None for step in self.record.log.steps)

    @property
    def _builds(self) -> int:
        return sum(step.build_s is not None for step in self.record.log.steps) if self.record.request.build else 0
