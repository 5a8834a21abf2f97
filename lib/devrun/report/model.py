"""The one model of a night, from which the terminal text, the JSON and every file derive."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from devrun.report.entry import Entry, History, Topic, version_changes, with_evidence
from devrun.report.markup import counted
from devrun.report.sources import Source
from devrun.results.night import Age, Blame, CaseResult, Problem, Weight
from devrun.results.origin import Origin
from devrun.results.record import Verdict
from devrun.targets import NOT_HARDWARE
from devrun.wire.rows import CheckStatus, Status

MOST_WITH_EVIDENCE = 200
_NOT_GATED = "nothing was gated"
_UNFINISHED = {
    Verdict.RUNNING: "it has no verdict: it is still going, or devrun was killed or the host went down",
    Verdict.INTERRUPTED: "it was cut short",
    Verdict.UNAVAILABLE: "nothing could be run",
}


class Report(NamedTuple):
    sources: Sequence[Source]
    is_merged: bool
    topics: Mapping[Topic, Sequence[Entry]]
    """Only those that have entries."""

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
    def open_entries(self) -> list[Entry]:
        return [entry for topic, entries in self.topics.items() if topic is not Topic.FIXED for entry in entries]

    @property
    def cases(self) -> list[CaseResult]:
        return [case for source in self.sources for case in source.night.cases]

    @property
    def is_green(self) -> bool:
        return not any(entry.problem.weight is Weight.RED for entry in self.open_entries)

    @property
    def colour(self) -> str:
        return "green" if self.is_green else "red"

    @property
    def headline(self) -> str:
        nouns = {Topic.FAILED: "failure", Topic.MACHINE: "machine problem"}
        parts = [
            f"{len(entries):,} fixed"
            if topic is Topic.FIXED
            else counted(len(entries), nouns.get(topic, f"{topic.value} failure"))
            for topic, entries in self.topics.items()
        ]
        return ", ".join(parts) or "nothing failed"

    @property
    def statuses(self) -> dict[Status, int]:
        counts = Counter(case.status for case in self.cases)
        return {status: counts[status] for status in Status if counts[status]}

    @property
    def compared(self) -> int:
        return sum(source.night.gate.judgement.get("compared", 0) for source in self.sources if source.night.gate)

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
            if not (source.night.gate and source.night.gate.judgement.get("compared")):
                where = f" in shard {source.night.shard}" if self.compared else ""
                said.append(f"Nothing was gated{where}: {_why_not_gated(source)}.")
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
        found = (finding for gate in gates for finding in gate.judgement.get("improvements", ()))
        return [f"{f['probe']} {f['case']} {f['metric']}: {f['message']}" for f in found]

    @property
    def notes(self) -> list[str]:
        notes: list[str] = []
        not_gated, skipped = Counter[str](), Counter[str]()
        for night in (source.night for source in self.sources):
            judgement = night.gate.judgement if night.gate else {}
            # Where nothing was compared, that note has become a caveat.
            notes += [note for note in night.notes if judgement.get("compared") or not note.startswith(_NOT_GATED)]
            notes += judgement.get("notes", ())
            not_gated.update(metric["reason"] for metric in judgement.get("not_gated", ()))
            skipped.update(check for case in night.cases for check in _skipped_checks(case))
        notes += [f"{counted(count, 'metric')} not gated: {reason}" for reason, count in not_gated.items()]
        if skipped:
            notes.append("checks skipped: " + ", ".join(f"{name} ({count:,})" for name, count in skipped.most_common()))
        return list(dict.fromkeys(notes))

    @property
    def histories(self) -> list[History]:
        return [history for source in self.sources for history in _histories(source)]


def build(sources: Sequence[Source], of_the_merge: Sequence[Problem] = (), *, is_merged: bool = False) -> Report:
    entries = [Entry(problem) for problem in of_the_merge]
    for source in sources:
        cases = {(case.probe, case.case): case for case in source.night.cases}
        cases |= {(case.probe, case.case): case for case in source.night.cases if case.status is not Status.PASS}
        histories: dict[object, History] = {history.series[:3]: history for history in _histories(source)}
        for problem in (*_of_the_verdict(source), *source.night.problems, *source.night.fixed):
            case = cases.get((problem.probe or "", problem.case or ""))
            entries.append(Entry(problem, source, case, history=histories.get(problem[:3])))
    topics: dict[Topic, list[Entry]] = {}
    for index, entry in enumerate(sorted(_folded(entries), key=_importance)):
        topics.setdefault(_topic(entry), []).append(with_evidence(entry) if index < MOST_WITH_EVIDENCE else entry)
    return Report(sources, is_merged, topics)


def _topic(entry: Entry) -> Topic:
    problem = entry.problem
    if problem.age is Age.FIXED:
        return Topic.FIXED
    if problem.weight is Weight.KNOWN:
        return Topic.KNOWN
    if problem.blame is Blame.MACHINE:
        return Topic.MACHINE
    return Topic(problem.age.value) if entry.source and entry.source.is_dated else Topic.FAILED


def _importance(entry: Entry) -> tuple[int, bool, bool]:
    """Within a topic, what is about the whole night comes first, and then what stopped the device."""
    problem = entry.problem
    return list(Topic).index(_topic(entry)), bool(problem.probe), problem.kind not in (Status.HANG, Status.FAULT)


def _folded(entries: Sequence[Entry]) -> list[Entry]:
    """One dead card must not fill the first screen with its thousand cases."""
    groups: dict[object, list[Entry]] = {}
    for index, entry in enumerate(entries):
        problem = entry.problem
        alike = problem.kind == Status.NOT_RUN and problem.case
        groups.setdefault((problem.message, _topic(entry)) if alike else index, []).append(entry)
    return [first._replace(alike=rest) for first, *rest in groups.values()]


def _of_the_verdict(source: Source) -> Iterator[Problem]:
    """So that a night that is not green is never without a red problem."""
    night = source.night
    name = f"shard {night.shard}" if night.shard.of > 1 else "the night" if source.is_suite else "the run"
    has_red = any(problem.weight is Weight.RED for problem in night.problems)
    if night.verdict in _UNFINISHED and (source.is_suite or not has_red):
        reason = "" if night.verdict is Verdict.RUNNING else f": {night.reason}"
        message = _UNFINISHED[night.verdict].replace("it ", f"{name} ", 1) + reason
        yield Problem(None, None, None, "unfinished", message, Blame.MACHINE)
    elif night.verdict is not Verdict.PASS and not has_red:
        yield Problem(None, None, None, night.verdict.value, f"{name} did not pass: {night.reason}")


def _why_not_gated(source: Source) -> str:
    if not source.is_suite:
        return "a plain run is not held against history; devrun gate does that"
    given = (note.partition(": ")[2] for note in source.night.notes if note.startswith(_NOT_GATED))
    return next(given, "no metric could be held against history" if source.night.gate else "the gate was not reached")


def _histories(source: Source) -> list[History]:
    gate = source.night.gate
    return [History(series, gate.nights) for series in gate.series] if gate else []


def _skipped_checks(case: CaseResult) -> list[str]:
    checks = case.row["checks"] if isinstance(case.row.get("checks"), dict) else {}
    return [name for name, c in checks.items() if isinstance(c, dict) and c.get("status") == CheckStatus.SKIPPED]
