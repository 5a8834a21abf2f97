"""From excerpts of a log to its findings: which rule knows each message, and whether the message counts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from devrun.results.finding import FAULTS, Finding, Kind
from devrun.triage import catalogue, runners, text, unknown, values
from devrun.triage.entries import read_entries
from devrun.triage.excerpts import Excerpt
from devrun.triage.ranking import rank
from devrun.triage.rules import Message, Rule, Weight
from devrun.triage.wrappers import Entry, Level

MAX_FINDINGS_PER_RULE = 8
_NEAR = 40
"""How many messages may lie between a complaint and the failure or the end that makes it count."""
_LINES_BEFORE = 12
_MAX_LONG_READS = 16
"""In one excerpt, for a rule that reads far ahead."""
_CAUSES = (Weight.CAUSE, Weight.SURVIVABLE)
_ENDINGS = (Weight.DEATH, Weight.LAST_RESORT)


class _Reading(NamedTuple):
    finding: Finding
    weight: Weight
    entry: Entry
    rule: Rule | None


def read_excerpts(excerpts: Iterable[Excerpt], *, stands_alone: bool) -> list[Finding]:
    found: list[tuple[_Reading, list[Entry], bool]] = []
    for data, ends_the_log in excerpts:
        entries = read_entries(text.plain(data))
        found += [(each, entries[index + 1 : index + 1 + _NEAR], ends_the_log) for index, each in _readings(entries)]
    hazards = [each.finding for each, _, _ in found if each.weight is Weight.HAZARD]
    tracebacks = [each.entry.text for each, _, _ in found if each.entry.is_from_pytest]
    told = " ".join(tracebacks) if all(tracebacks) else ""  # one that has lost its words may be any of them
    readings = [each for each, following, is_end in found if _counts(each, following, is_end, told)]
    readings = list(map(_with_caller, readings)) if stands_alone else readings
    causes = [each for each in readings if each.weight in _CAUSES]
    causes = _limited(causes, 4 * MAX_FINDINGS_PER_RULE)
    entries, known = [each.entry for each in causes], [each.entry for each in causes if _is_explained(each)]
    chosen = [each for each in causes if not unknown.is_repeat(each.entry, entries, known)]
    if stands_alone:
        before = takewhile(lambda each: each.weight not in _CAUSES, readings)
        deaths = [each for each in before if each.weight is Weight.DEATH]
        symptoms = [each for each in readings if each.weight in (Weight.HAZARD, Weight.SYMPTOM)]
        rest = [each for each in readings if each.weight is Weight.LAST_RESORT]
        if chosen and all(unknown.is_relayed(each.entry) for each in chosen):
            chosen = [each for each in symptoms if each.weight is Weight.SYMPTOM] or chosen
        # The first account of a death has its stack, and the shell's only repeats it.
        chosen = [*deaths[:1], *chosen] if chosen else [*symptoms, *deaths[:1]] or rest
    return rank(_beside(each.finding, hazards) for each in _limited(chosen, MAX_FINDINGS_PER_RULE))


def _readings(entries: list[Entry]) -> Iterator[tuple[int, _Reading]]:
    texts = [entry.text for entry in entries]
    reads: Counter[Rule] = Counter()
    for index, entry in enumerate(entries):
        words = f"{entry.exception}: {entry.text}" if entry.exception else entry.text
        for rule in catalogue.rules_for(words.encode(errors="replace")):
            if reads[rule] < _MAX_LONG_READS and (match := rule.match(words)):
                reads[rule] += rule.lines_after >= _NEAR
                before, after = (
                    texts[max(index - _LINES_BEFORE, 0) : index],
                    texts[index + 1 : index + 1 + rule.lines_after],
                )
                if finding := rule.read(Message(match, entry, before, after)):
                    yield index, _Reading(_in_test(finding, entry), rule.weight, entry, rule)
                    break
        else:
            if weight := unknown.weight(entry):
                finding = values.read(entry) or unknown.finding(entry)
                yield index, _Reading(_in_test(finding, entry), weight, entry, None)


def _is_explained(reading: _Reading) -> bool:
    """A runner says only that a check failed or time ran out, and an error beside that says why."""
    return bool(reading.rule) and reading.rule not in runners.RULES


def _in_test(finding: Finding, entry: Entry) -> Finding:
    return replace(finding, case=finding.case or entry.test or None)


def _with_caller(reading: _Reading) -> _Reading:
    """In a run, the supervisor knows the line better. An unknown error has it in its evidence."""
    finding, caller = reading.finding, reading.entry.caller
    is_new = caller and caller not in (finding.evidence or "")
    return reading._replace(finding=replace(finding, python_line=caller)) if is_new else reading


def _counts(reading: _Reading, following: list[Entry], ends_the_log: bool, tracebacks: str) -> bool:
    """Healthy programs log warnings, and errors that they expect and catch."""
    entry = reading.entry
    if reading.finding.kind in FAULTS or (reading.rule and (reading.rule.sign or reading.weight in _ENDINGS)):
        return True
    if entry.level is not Level.RAISED and (reading.weight is not Weight.CAUSE or entry.level is Level.WARNING):
        is_unknown_error = entry.level is Level.ERROR and not reading.rule
        for later in following:
            if later.level is Level.RAISED or runners.is_bad_end(later.text):
                return True
            # The devices are closed after a failure too, so that says little after an error that nobody knows.
            if re.search(runners.WENT_ON, later.text) or ("Closing user mode" in later.text and not is_unknown_error):
                return False
        return ends_the_log and len(following) < _NEAR
    if entry.is_from_pytest or reading.finding.reset:
        return True
    # The runtime logs each error as it throws it. It was caught if its test passed, or, where the log does not name
    # the test, if pytest's tracebacks lack it.
    if entry.test:
        return not any(later.test == entry.test and re.search(runners.TEST_PASSED, later.text) for later in following)
    return not (entry.macro and entry.level is Level.ERROR and tracebacks and entry.text[:60] not in tracebacks)


def _limited(readings: list[_Reading], limit: int) -> list[_Reading]:
    """For each rule the first few that differ, and the last, which is often what ended the program."""
    groups: dict[Rule | None, dict[Finding, int]] = {}
    for index, reading in enumerate(readings):
        groups.setdefault(reading.rule, {}).setdefault(reading.finding, index)
    indexes = [list(group.values()) for group in groups.values()]
    return [
        readings[index] for index in sorted({index for each in indexes for index in (*each[: limit - 1], each[-1])})
    ]


def _beside(finding: Finding, hazards: list[Finding]) -> Finding:
    if not (hazards and finding.kind is Kind.OTHER and finding.explanation.startswith(values.MISMATCH)):
        return finding
    return replace(finding, next_step=f"{finding.next_step} The log also has a warning. {hazards[0].explanation}")
