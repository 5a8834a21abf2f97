"""Which cases a night runs. Shards never talk to each other, so each must work out the same partition alone."""

from __future__ import annotations

import hashlib
import heapq
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from devrun.errors import UserError
from devrun.night.journal import Opened, Planned
from devrun.night.model import ONE_NIGHT_S, Cases, Night, Shard
from devrun.night.summaries import NightSummary
from devrun.suite.backlog import Durations
from devrun.suite.file import SuiteEntry

_MOST_SHARDS = 1000


class Basis(NamedTuple):
    name: str | None
    durations: Durations


def parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= _MOST_SHARDS:
        raise UserError(
            f"--shard: '{text}' is not I/N, with I from 1 to N and N at most {_MOST_SHARDS}; for example 1/2"
        )
    return Shard(int(match[1]), int(match[2]))


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def find_basis(past: Sequence[NightSummary], label: str | None) -> Basis:
    """The durations of the newest night that all its shards finished.

    Tonight cannot be that night while one of its shards has yet to start, however early the others end. With a
    label, a shard that is run a second time also gets the durations that its first run had.
    """
    unfinished: dict[object, dict[int, NightSummary]] = {}
    whole: dict[str | None, list[NightSummary]] = {None: []}
    for night in sorted(past, key=lambda night: (night.ended, night.origin.name)):
        shards = unfinished.setdefault((night.label, night.basis, night.shard.of), {})
        shards[night.shard.number] = night
        together = [
            shard
            for shard in shards.values()
            if night.label or night.origin.position_s - shard.origin.position_s < ONE_NIGHT_S
        ]
        if len(together) == night.shard.of:
            whole[night.origin.name] = together
            shards.clear()
    name = next((night.basis for night in past if label and night.label == label), list(whole)[-1])
    seconds: dict[str, dict[str, float]] = {}
    for night in whole.get(name, ()):
        for probe, cases in night.seconds.items():
            seconds.setdefault(probe, {}).update(cases)
    return Basis(name, Durations(seconds))


def partition(listed: Cases, shards: int, durations: Durations) -> list[Cases]:
    """The longest case first, each to the shard that has least so far. A shard keeps the order of `listed`."""
    by_length = sorted((-durations.of(probe, [case]), probe, case) for probe in listed for case in listed[probe])
    loads, owner = [(0.0, shard) for shard in range(shards)], {}
    for negated, probe, case in by_length:
        load, owner[probe, case] = loads[0]
        heapq.heapreplace(loads, (load - negated, owner[probe, case]))
    parts: list[Cases] = [{} for _ in range(shards)]
    for probe, cases in listed.items():
        for case in cases:
            parts[owner[probe, case]].setdefault(probe, []).append(case)
    return parts


def shard_plan(opened: Opened, entries: Mapping[str, SuiteEntry], listed: Cases, basis: Basis) -> Planned:
    shard = opened.part
    parts = partition({name: listed[name] for name in entries if name in listed}, shard.of, basis.durations)
    mine = parts[shard.number - 1]
    # The basis too, since it tells tonight from last night where there is no label.
    identity = [opened.suite, opened.label, basis.name, opened.record.target, opened.record.commit]
    in_all = sum(len(cases) for cases in listed.values())
    return Planned(mine, _elsewhere(entries, listed, mine), digest([identity, parts]), in_all, basis.name)


def red_cases(night: Night, entries: Collection[str]) -> dict[str, set[str | None]]:
    """By entry. None among them stands for trouble with the entry as a whole."""
    red: dict[str, set[str | None]] = {}
    for problem in night.problems:
        if problem.is_red and problem.probe and problem.probe in entries:
            red.setdefault(problem.probe, set()).add(problem.case)
    return red


def rerun_plan(entries: Mapping[str, SuiteEntry], listed: Cases, red: Mapping[str, set[str | None]]) -> Planned:
    mine = {
        name: [case for case in listed.get(name, []) if case in red[name] or None in red[name] or not entry.has_cases]
        for name, entry in entries.items()
        if name in red
    }
    mine = {name: cases for name, cases in mine.items() if cases}
    elsewhere = _elsewhere(entries, listed, mine) | {name: None for name in entries if name not in red}
    return Planned(mine, elsewhere, digest(mine), sum(map(len, mine.values())), None)


def _elsewhere(entries: Mapping[str, SuiteEntry], listed: Cases, mine: Cases) -> dict[str, list[str] | None]:
    others: dict[str, list[str] | None] = {}
    for name, entry in entries.items():
        if name not in listed or (name not in mine and not entry.has_cases):
            others[name] = None
        elif rest := sorted(set(listed[name]) - set(mine.get(name, ()))):
            others[name] = rest
    return others
