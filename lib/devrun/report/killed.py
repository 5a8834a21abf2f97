"""A night that was killed wrote night.json only as it began. Its journal has all that happened since."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from devrun.gate.rules import project_rules
from devrun.results.night import SuiteNight
from devrun.suite import journal, tally, worker
from devrun.suite.file import Entry
from devrun.suite.journal import JobStarted, Planned, Purpose
from devrun.suite.ledger import Ledger


def replayed(night: SuiteNight, folder: Path) -> SuiteNight:
    """As `--resume` would find it, without changing the folder."""
    events = list(journal.read_events(folder))
    plan = next((event for event in events if isinstance(event, Planned)), None)
    if plan is None or not isinstance(events[0], journal.Opened):
        return night
    jobs = [event for event in events if isinstance(event, JobStarted)]
    probes = {job.probe for job in jobs if job.purpose == Purpose.LIST}
    ledger = Ledger({name: Entry(name, (), name in probes, {}) for name in (*plan.cases, *probes)}, project_rules())
    for event in events:
        ledger.hear(event)
    for job in list(ledger.running.values()):
        ledger.hear(worker.harvest(job.started, folder))
    counted = tally.count(ledger, (), {}, "the night ended before it")
    return night._replace(
        origin=replace(night.origin, versions={**night.origin.versions, **ledger.versions}),
        cards=list(ledger.cards.values()),
        duration_s=None,
        cases=counted.cases,
        problems=[*counted.problems, *ledger.troubles],
    )
