"""One problem as the reports tell it."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

from devrun.report import evidence
from devrun.report.evidence import Evidence
from devrun.report.findings import location
from devrun.report.markup import counted
from devrun.report.sources import Source
from devrun.results.night import Age, CaseResult, Problem, Series, Weight
from devrun.results.origin import Origin
from devrun.wire.rows import Status


class Topic(str, Enum):
    """In the order of the report."""

    NEW = "new"
    FAILED = "failed"
    """In a plain run or a killed night, where nothing tells new from lasting."""
    MACHINE = "machine"
    LASTING = "lasting"
    KNOWN = "known"
    FIXED = "fixed"

    @property
    def heading(self) -> str:
        special = {"failed": "Failures", "machine": "Trouble with the machine", "fixed": "Fixed"}
        return special.get(self.value, f"{self.value.capitalize()} failures")


class History(NamedTuple):
    series: Series
    nights: Sequence[Origin]


class Entry(NamedTuple):
    """A problem, and all that is known about it."""

    problem: Problem
    source: Source | None = None
    case: CaseResult | None = None
    alike: Sequence[Any] = ()
    """An Entry for each further case that was not run for the same reason."""
    history: History | None = None
    evidence: Evidence = Evidence()

    @property
    def subject(self) -> str:
        return counted(1 + len(self.alike), "case") if self.alike else self.names[0]

    @property
    def names(self) -> list[str]:
        keys = (entry.problem[:3] for entry in (self, *self.alike))
        return [
            " ".join(filter(None, (probe, None if case == probe else case, metric))) for probe, case, metric in keys
        ]

    @property
    def kind(self) -> str:
        return "fixed" if self.problem.age is Age.FIXED else self.problem.kind.replace("_", " ")

    @property
    def ended_its_run(self) -> bool:
        """Whether the run's last case, step and Python line are about this problem."""
        return self.problem.kind in ("probe", self.evidence.record.get("verdict")) and self.problem.kind != Status.FAIL

    @property
    def place(self) -> str:
        """The core and kernel of its first finding."""
        places = ((location(finding), finding.kernel and f"in {finding.kernel}") for finding in self.evidence.findings)
        return ", ".join(filter(None, next(places, ())))

    @property
    def message(self) -> str:
        problem, known = self.problem, self.case and self.case.known
        if problem.age is Age.FIXED:
            return f"was: {problem.message}"
        if known and problem.weight is Weight.KNOWN:
            return f"{problem.message}; known until {known.expires}: {known.reason}"
        return problem.message

    @property
    def dates(self) -> str:
        since, good = self.problem.since, self.problem.last_good
        if self.problem.age is Age.FIXED:
            return f"bad since {night_name(since)}" if since else ""
        return "; ".join(
            f"{word} {night_name(night)}" for word, night in (("since", since), ("last good", good)) if night
        )

    @property
    def version_changes(self) -> list[str]:
        """Since it was last good."""
        return version_changes(self.problem.last_good, self.source.night.origin) if self.source else []


def with_evidence(entry: Entry) -> Entry:
    if entry.source is None or entry.alike or entry.problem.age is Age.FIXED:
        return entry
    return entry._replace(evidence=evidence.gather(entry.source.folder, entry.problem, entry.case))


def night_name(origin: Origin) -> str:
    when = origin.started[:16].replace("T", " ") if origin.started else origin.name
    return when + (f" (commit {origin.commit[:10]})" if origin.commit else "")


def version_changes(then: Origin | None, now: Origin) -> list[str]:
    """A version that only one of the two reported is no change: a night that hung early never learns ttnn's."""
    if then is None:
        return []
    before, after = ({**origin.versions, "board": origin.board} for origin in (then, now))
    return [
        f"{name} {old} -> {after[name]}" for name, old in before.items() if old and after.get(name) not in (None, old)
    ]
