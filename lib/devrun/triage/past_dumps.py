"""Judge the end of a watcher log after the fact, or dumps pasted into other text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from devrun.results.finding import Finding
from devrun.triage import dumps, suspects
from devrun.triage.dumps import CoreKey, Dump, Record

ANCHORS = (b"rmsg:", b"k_id[", b"detach device")
"""Any part of a watcher log worth reading holds one of these."""

_MAX_RECORDS = 12_000
"""How far back to look: two dumps of the largest system, or over a hundred of one chip."""


class _Section(NamedTuple):
    """The text between two markers."""

    text: str
    time: float | None
    complete: bool
    detached: frozenset[str]
    """The devices that were closed after it."""


class _Pass(NamedTuple):
    records: dict[CoreKey, Record]
    section: _Section


def read(log: str, names: dict[int, str], *, hang_is_proven: bool) -> list[Finding]:
    """The suspects that stood still to the end. Once something else has proven a hang, all those of the last dump."""
    sections = _last_session(log)
    passes = list(_passes_from_the_end(sections))
    if not passes:
        return []
    # An unfinished dump has the last word on the cores that it reached, and the one before it on the rest.
    latest = passes[0].records
    if not passes[0].section.complete and len(passes) > 1:
        before = passes[1].records
        latest = before | {
            key: now for key, now in latest.items() if not (key in before and now.same_state(before[key]))
        }
    recent = "".join(dict.fromkeys(past.section.text for past in reversed(passes[:3])))
    last = Dump(list(latest.values()), {**names, **dumps.read_names(recent + sections[-1].text)})
    running = [key for key in latest if suspects.is_suspect(last, key)]
    streaks = _streaks(last, running, passes)
    still = [key for key in running if len(streaks[key]) > 1]
    if hang_is_proven:
        return suspects.from_dump(last, still or running, "This is from the watcher's last dump.")
    closed = passes[0].section.detached
    if still := [key for key in still if key[0] not in closed and (key[0] or not closed)]:
        return suspects.from_dump(last, still, _how_long(max((streaks[key] for key in still), key=len)))
    new = [key for key in running if not closed and _first_at_work(key, passes)]
    return suspects.from_dump(last, new, "One dump is not proof of a hang: the kernel may just be at work.")


def _first_at_work(key: CoreKey, passes: list[_Pass]) -> bool:
    """Whether the last dump is all there is to go by: any before it show the core idle, and never making progress."""
    newest, *earlier = (past for past in passes if key in past.records)
    states = {past.records[key] for past in earlier}
    return not states or (newest.section.complete and len(states) == 1 and not states.pop().running)


def _last_session(log: str) -> list[_Section]:
    """What follows the last start of the watcher. An appended log holds earlier processes too."""
    pieces: list[tuple[str, float | None, bool]] = []
    closed_at: dict[str, int] = {}
    position, time = 0, None
    for marker in dumps.markers(log):
        pieces.append((log[position : marker.start()], time, bool(marker["completed"])))
        position, time = marker.end(), float(marker["time"]) if marker["number"] else None
        if marker["change"] == "detach":
            closed_at[marker["device"]] = len(pieces)
        elif not marker["number"]:
            pieces, closed_at = [], {}
    pieces.append((log[position:], time, False))
    final = max((index for index, piece in enumerate(pieces) if "rmsg:" in piece[0]), default=0)
    closed = frozenset(device for device, index in closed_at.items() if index > final)
    return [_Section(*piece, closed) for piece in pieces]


def _passes_from_the_end(sections: list[_Section]) -> Iterator[_Pass]:
    count = 0
    for section in reversed(sections):
        records = _with_first_device(dumps.read_records(section.text))
        # An excerpt may have lost its markers, and then a core that comes again shows where a dump ends.
        current: dict[CoreKey, Record] = {}
        for record in reversed(records):
            if record[:4] in current:
                yield _Pass(dict(reversed(current.items())), section)
                current = {}
            current[record[:4]] = record
            count += 1
        if current:
            yield _Pass(dict(reversed(current.items())), section)
        if count > _MAX_RECORDS:
            return


def _with_first_device(records: list[Record]) -> list[Record]:
    """A paste may start within a record. It is of the next one's device, unless that one begins a device."""
    if len(records) > 1 and not records[0].device and (records[1].x, records[1].y) != ("0", "0"):
        return [records[0]._replace(device=records[1].device), *records[1:]]
    return records


def _streaks(last: Dump, keys: list[CoreKey], passes: list[_Pass]) -> dict[CoreKey, list[float | None]]:
    """For each core, the times of the dumps that show it as it is at the end, newest first, back to its last change."""
    streaks: dict[CoreKey, list[float | None]] = {key: [] for key in keys}
    unbroken = set(keys)
    for index, past in enumerate(passes):
        again = dumps.launched_again(past.records, passes[index - 1].records) if index else set()
        for key in unbroken.intersection(past.records):
            if past.records[key].same_state(last.records[key]) and last.records[key].launch_key not in again:
                streaks[key].append(past.section.time)
            else:
                unbroken.remove(key)
    return streaks


def _how_long(times: list[float | None]) -> str:
    newest, oldest = times[0], times[-1]
    span = f", over {newest - oldest:.1f} s" if newest is not None and oldest is not None and newest > oldest else ""
    return f"It is the same in the last {len(times)} dumps{span}. An operation that takes that long looks the same."
