"""From excerpts of a log to its findings: which rule knows each message, and whether the message counts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from devrun.results.finding import FAULTS, Finding, Kind
from devrun.triage import catalogue, crashes, runners, text, unknown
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
_TEST_PASSED = r"^(?:PASSED|XFAIL)\b(?! \S{1,300}::)|^\[ {7}OK \]"
_WENT_ON = (
    r"devices in cluster completed|AI CLK for device|Watcher (?:log file|attached)|Fabric [Ii]nitiali"
    rf"|\b\d{{1,6}} passed\b|\[  PASSED  \]|Successfully |{_TEST_PASSED}"
)


class _Reading(NamedTuple):
    finding: Finding
    weight: Weight
    entry: Entry
    rule: Rule | None


def read_excerpts(excerpts: Iterable[Excerpt], *, stands_alone: bool) -> list[Finding]:
    readings: list[_Reading] = []
    hazards: list[Finding] = []
    for data, ends_the_log in excerpts:
        entries = read_entries(text.plain(data))
        for index, reading in _readings(entries):
            hazards += [reading.finding] * (reading.weight is Weight.HAZARD)
            if _counts(reading, entries[index + 1 : index + 1 + _NEAR], ends_the_log):
                readings.append(reading)
        is_unexplained = stands_alone and all(each.weight is Weight.LAST_RESORT for each in readings)
        if is_unexplained and (stack := crashes.stack_alone(entries)):
            reading = _Reading(stack[1], Weight.LAST_RESORT, entries[stack[0]], None)
            readings += [reading] * _counts(reading, entries[stack[0] + 1 :][:_NEAR], ends_the_log)
    readings = _without_caught(readings)
    causes = [each for each in readings if each.weight in _CAUSES]
    causes = _limited(causes, 4 * MAX_FINDINGS_PER_RULE)
    entries, known = [each.entry for each in causes], [each.entry for each in causes if each.rule]
    chosen = [each for each in causes if not unknown.is_repeat(each.entry, entries, known)]
    if stands_alone:
        before = takewhile(lambda each: each.weight not in _CAUSES, readings)
        deaths = [each for each in before if each.weight is Weight.DEATH]
        symptoms = [each for each in readings if each.weight in (Weight.HAZARD, Weight.SYMPTOM)]
        rest = [each for each in readings if each.weight is Weight.LAST_RESORT]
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
                yield index, _Reading(_in_test(unknown.finding(entry), entry), weight, entry, None)


def _in_test(finding: Finding, entry: Entry) -> Finding:
    return replace(finding, case=finding.case or entry.test or None)


def _counts(reading: _Reading, following: list[Entry], ends_the_log: bool) -> bool:
    """Healthy programs log warnings, and errors that they expect and catch."""
    entry, is_last = reading.entry, ends_the_log and len(following) < _NEAR
    if reading.finding.kind in FAULTS or (reading.rule and (reading.rule.sign or reading.weight in _ENDINGS)):
        return True
    if not reading.rule and unknown.is_grumble(entry):
        return runners.is_bad_end(following[0].text) if following else is_last
    if entry.level is not Level.RAISED and (reading.weight is not Weight.CAUSE or entry.level is Level.WARNING):
        is_unknown_error = entry.level is Level.ERROR and not reading.rule
        for later in following:
            if later.level is Level.RAISED or runners.is_bad_end(later.text):
                return True
            # The devices are closed after a failure too, so that says little after an error that nobody knows.
            if re.search(_WENT_ON, later.text) or ("Closing user mode" in later.text and not is_unknown_error):
                return False
        return is_last
    if entry.is_from_pytest or reading.finding.reset or not entry.test:
        return True
    return not any(later.test == entry.test and re.search(_TEST_PASSED, later.text) for later in following)


def _without_caught(readings: list[_Reading]) -> list[_Reading]:
    """The runtime logs each error as it throws it. One that pytest's tracebacks lack was caught, as by `raises`."""
    texts = [each.entry.text for each in readings if each.entry.is_from_pytest]
    told = " ".join(texts) if all(texts) else ""  # one that has lost its words may be any of them

    def was_caught(finding: Finding, entry: Entry) -> bool:
        is_only_logged = entry.macro and entry.level is Level.ERROR and not (entry.test or entry.is_from_pytest)
        is_harmless = not (finding.reset or finding.kind in FAULTS)
        return bool(told and is_only_logged and is_harmless and entry.text[:60] not in told)

    return [each for each in readings if not was_caught(each.finding, each.entry)]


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
    if not (hazards and finding.kind is Kind.OTHER and finding.explanation.startswith(runners.MISMATCH)):
        return finding
    return replace(finding, next_step=f"{finding.next_step} The log also has a warning. {hazards[0].explanation}")
