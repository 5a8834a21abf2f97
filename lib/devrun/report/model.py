"""The one model of a night, from which the terminal text, the JSON and every file derive."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from devrun.night.causes import common_cause
from devrun.night.load import StoredNight
from devrun.night.model import Age, Blame, CaseResult, ProblemKind, Severity
from devrun.night.shards import WholeNight
from devrun.report.details import CheckedRun, checked_runs, hunts
from devrun.report.item import ChartData, Group, ReportItem, Topic, version_changes, with_details
from devrun.report.markup import counted
from devrun.report.ops import ops_caveats
from devrun.results.hunt import HuntResult
from devrun.results.origin import Origin
from devrun.targets import NOT_HARDWARE
from devrun.wire.rows import CheckStatus, Status, checks_with

MOST_WITH_DETAILS = 200


class Report(NamedTuple):
    night: WholeNight
    topics: Mapping[Topic, Sequence[ReportItem]]
    """Only those that have items."""
    checked_runs: Sequence[CheckedRun] = ()
    hunts: Sequence[HuntResult] = ()

    @property
    def sources(self) -> Sequence[StoredNight]:
        return self.night.shards

    @property
    def is_merged(self) -> bool:
        return self.night.is_merged

    @property
    def groups(self) -> dict[Topic, list[Group]]:
        return {topic: _grouped(items) for topic, items in self.topics.items()}

    @property
    def title(self) -> str:
        first = self.sources[0].night
        if first.shard.of > 1:
            part = f"{len(self.sources)} of {first.shard.of} shards" if self.is_merged else f"shard {first.shard}"
            return f"{first.suite}, {part}"
        return first.suite if len(self.sources) == 1 else counted(len(self.sources), "run")

    @property
    def origin(self) -> Origin:
        return min((source.night.origin for source in self.sources), key=lambda origin: origin.order)

    @property
    def open_items(self) -> list[ReportItem]:
        return [item for topic, items in self.topics.items() if topic is not Topic.FIXED for item in items]

    @property
    def cases(self) -> list[CaseResult]:
        return [case for source in self.sources for case in source.night.cases]

    @property
    def is_green(self) -> bool:
        return self.night.is_green

    @property
    def colour(self) -> str:
        return "green" if self.is_green else "red"

    @property
    def headline(self) -> str:
        nouns = {Topic.FAILED: "failure", Topic.MACHINE: "machine problem", Topic.SUSPECT: "suspect"}
        parts = [
            f"{len(items):,} fixed"
            if topic is Topic.FIXED
            else counted(len(items), nouns.get(topic, f"{topic.value} failure"))
            for topic, items in self.groups.items()
        ]
        return ", ".join(parts) or "nothing failed"

    @property
    def statuses(self) -> dict[Status, int]:
        counts = Counter(case.status for case in self.cases)
        return {status: counts[status] for status in Status if counts[status]}

    @property
    def compared(self) -> int:
        return sum(source.night.compared for source in self.sources)

    @property
    def tally(self) -> str:
        statuses = ", ".join(f"{count:,} {status.value.replace('_', ' ')}" for status, count in self.statuses.items())
        gated = f"; {counted(self.compared, 'metric')} held against history" if self.compared else ""
        return f"{counted(len(self.cases), 'case')}{': ' * bool(statuses)}{statuses}{gated}"

    @property
    def caveats(self) -> list[str]:
        """What the colour does not stand for. Every output puts these beside it."""
        nights = [source.night for source in self.sources]
        said = list(self._without_hardware())
        for source in self.sources:
            if not source.night.compared:
                where = f" in shard {source.night.shard}" if self.compared else ""
                said.append(f"Nothing was gated{where}: {_why_not_gated(source)}.")
        said += ops_caveats([(each.name, each.record.ops) for each in self.checked_runs if each.record.ops])
        said += [f"Only the red cases of {night.rerun_of} were run." for night in nights if night.rerun_of]
        if nights[0].shard.of > 1 and not self.is_merged:
            said.append(f"This is one of {nights[0].shard.of} shards; devrun report merges them.")
        return list(dict.fromkeys(said))

    def _without_hardware(self) -> Iterator[str]:
        """A probe that was given the emulation on a host with cards says so only in its rows."""
        targets: Counter[str] = Counter()
        for night in (source.night for source in self.sources):
            told = (case.row.get("target") if night.origin.target == "card" else None for case in night.cases)
            targets.update([str(target or night.origin.target) for target in told] or [str(night.origin.target)])
        for target, what in NOT_HARDWARE.items():
            if targets.keys() == {target}:
                yield f"Nothing ran on hardware: the target was {what}."
            elif target in targets:
                yield f"Not everything ran on hardware: {counted(targets[target], 'case')} ran on {what}."

    @property
    def last_green(self) -> Origin | None:
        """The oldest over the shards, and none unless each has one."""
        greens = [source.night.last_green for source in self.sources]
        return min(filter(None, greens), key=lambda origin: origin.order) if all(greens) else None

    @property
    def version_changes(self) -> list[str]:
        """Since the night before."""
        nights = (source.night for source in self.sources)
        return list(
            dict.fromkeys(change for night in nights for change in version_changes(night.previous, night.origin))
        )

    @property
    def improvements(self) -> list[str]:
        gates = (source.night.gate for source in self.sources if source.night.gate)
        found = (finding for gate in gates for finding in gate.judgement.improvements)
        return [f"{each.probe} {each.case} {each.metric}: {each.message}" for each in found]

    @property
    def notes(self) -> list[str]:
        notes: list[str] = []
        not_gated, skipped = Counter[str](), Counter[str]()
        for night in (source.night for source in self.sources):
            notes += night.notes
            if night.gate:
                notes += night.gate.judgement.notes
                not_gated.update(metric.reason for metric in night.gate.judgement.not_gated)
            skipped.update(check for case in night.cases for check in checks_with(CheckStatus.SKIPPED, case.row))
        notes += [f"{counted(count, 'metric')} not gated: {reason}" for reason, count in not_gated.items()]
        if skipped:
            notes.append("checks skipped: " + ", ".join(f"{name} ({count:,})" for name, count in skipped.most_common()))
        return list(dict.fromkeys(notes))

    @property
    def histories(self) -> list[ChartData]:
        return [history for source in self.sources for history in _histories(source)]


def build(night: WholeNight) -> Report:
    items = [ReportItem(problem) for problem in night.problems]
    for source in night.shards:
        cases = {case.key: case for case in source.night.cases}
        cases |= {case.key: case for case in source.night.cases if case.status.is_failure}
        histories: dict[object, ChartData] = {history.series.key: history for history in _histories(source)}
        for problem in (*source.night.problems, *source.night.suspects, *source.night.fixed):
            case = cases.get((problem.probe or "", problem.case or ""))
            items.append(ReportItem(problem, source, case, history=histories.get(problem.metric_key)))
    topics: dict[Topic, list[ReportItem]] = {}
    for index, item in enumerate(sorted(_folded(items), key=_importance)):
        topics.setdefault(_topic(item), []).append(with_details(item) if index < MOST_WITH_DETAILS else item)
    checked = [run for source in night.shards for run in checked_runs(source)]
    return Report(night, topics, checked, [result for source in night.shards for result in hunts(source)])


def _topic(item: ReportItem) -> Topic:
    problem = item.problem
    if problem.age is Age.FIXED:
        return Topic.FIXED
    if problem.weight is Severity.KNOWN:
        return Topic.KNOWN
    if problem.kind.is_from_gate and not problem.is_red:
        return Topic.SUSPECT
    if problem.blame is Blame.MACHINE:
        return Topic.MACHINE
    return Topic(problem.age.value) if item.source and item.source.is_dated else Topic.FAILED


def _importance(item: ReportItem) -> tuple[int, bool, bool]:
    """Within a topic, what is about the whole night comes first, and then what stopped the device."""
    problem = item.problem
    return (
        list(Topic).index(_topic(item)),
        bool(problem.probe),
        problem.kind not in (ProblemKind.HANG, ProblemKind.FAULT),
    )


def _folded(items: Sequence[ReportItem]) -> list[ReportItem]:
    """One dead card must not fill the first screen with its thousand cases."""
    groups: dict[object, list[ReportItem]] = {}
    for index, item in enumerate(items):
        problem = item.problem
        alike = problem.kind is ProblemKind.NOT_RUN and problem.case
        groups.setdefault((problem.message, _topic(item)) if alike else index, []).append(item)
    return [first._replace(alike=rest) for first, *rest in groups.values()]


def _grouped(items: Sequence[ReportItem]) -> list[Group]:
    groups: dict[object, list[ReportItem]] = {}
    for index, item in enumerate(items):
        groups.setdefault(common_cause(item.problem) or index, []).append(item)
    return list(map(Group, groups.values()))


def _why_not_gated(source: StoredNight) -> str:
    night = source.night
    return night.why_not_gated or (
        "no metric could be held against history" if night.gate else "the gate was not reached"
    )


def _histories(source: StoredNight) -> list[ChartData]:
    gate = source.night.gate
    return [ChartData(series, gate.nights) for series in gate.series] if gate else []
