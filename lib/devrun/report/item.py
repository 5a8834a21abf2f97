"""One problem as the reports tell it."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

from devrun.night.load import StoredNight
from devrun.night.model import Age, CaseResult, CommitRange, MetricHistory, Problem, ProblemKind, Severity
from devrun.report import details
from devrun.report.details import Details
from devrun.report.findings import location
from devrun.report.markup import counted
from devrun.results.origin import Origin


class Topic(str, Enum):
    """In the order of the report."""

    NEW = "new"
    FAILED = "failed"
    """In a plain run or a killed night, where nothing tells new from lasting."""
    MACHINE = "machine"
    LASTING = "lasting"
    SUSPECT = "suspect"
    KNOWN = "known"
    FIXED = "fixed"

    @property
    def heading(self) -> str:
        special = {"failed": "Failures", "machine": "Trouble with the machine", "fixed": "Fixed"}
        special["suspect"] = "Suspects, which another night or measurement will settle"
        return special.get(self.value, f"{self.value.capitalize()} failures")


class ChartData(NamedTuple):
    series: MetricHistory
    nights: Sequence[Origin]


class ReportItem(NamedTuple):
    """A problem, and all that is known about it."""

    problem: Problem
    source: StoredNight | None = None
    case: CaseResult | None = None
    alike: Sequence[Any] = ()
    """One for each further case that was not run for the same reason."""
    history: ChartData | None = None
    details: Details = Details()

    @property
    def subject(self) -> str:
        return counted(1 + len(self.alike), "case") if self.alike else self.names[0]

    @property
    def names(self) -> list[str]:
        return [item.problem.subject for item in (self, *self.alike)]

    @property
    def kind(self) -> str:
        return "fixed" if self.problem.age is Age.FIXED else self.problem.kind.value.replace("_", " ")

    @property
    def ended_its_run(self) -> bool:
        """Whether the run's last case, step and Python line are about this problem."""
        return (
            self.problem.kind in (ProblemKind.PROBE, self.details.record.verdict)
            and self.problem.kind is not ProblemKind.FAIL
        )

    @property
    def place(self) -> str:
        """The core and kernel of its first finding."""
        places = ((location(finding), finding.kernel and f"in {finding.kernel}") for finding in self.details.findings)
        return ", ".join(filter(None, next(places, ())))

    @property
    def message(self) -> str:
        problem, known = self.problem, self.case and self.case.known
        if problem.age is Age.FIXED:
            return f"was: {problem.message}"
        if known and problem.weight is Severity.KNOWN:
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

    @property
    def commits(self) -> CommitRange | None:
        """What came in between its last good night and its first bad one."""
        night = self.source.night if self.source and self.problem.age is not Age.FIXED else None
        around = night and night.commits_around(self.problem)
        return next((found for found in night.commits if (found.good, found.bad) == around), None) if night else None


class Group(NamedTuple):
    """Problems that are told as one event, because they have a common cause. Most stand alone."""

    items: Sequence[ReportItem]

    @property
    def first(self) -> ReportItem:
        return self.items[0]

    @property
    def by_case(self) -> dict[str, list[ReportItem]]:
        cases: dict[str, list[ReportItem]] = {}
        for item in self.items:
            cases.setdefault(" ".join(dict.fromkeys(filter(None, item.problem.case_key))), []).append(item)
        return cases

    @property
    def kind(self) -> str:
        return self.first.kind if len({item.kind for item in self.items}) == 1 else "worse"

    @property
    def bisect(self) -> str | None:
        return next(filter(None, (item.details.bisect for item in self.items)), None)

    @property
    def headline(self) -> str:
        if signature := self.first.problem.signature:
            return f"{counted(len(self.items), 'case')} with the same failure: {signature}"
        noun = "metric" if all(item.problem.metric for item in self.items) else "finding"
        cases = self.by_case
        where = next(iter(cases)) if len(cases) == 1 else counted(len(cases), "case")
        return f"{counted(len(self.items), noun)} of {where}" + (", which began together" if self.first.dates else "")


def with_details(item: ReportItem) -> ReportItem:
    if item.source is None or item.alike or item.problem.age is Age.FIXED:
        return item
    return item._replace(details=details.gather(item.source, item.problem, item.case))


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
