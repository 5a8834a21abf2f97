"""junit.xml: a failure is the code's doing, and an error the machine's."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from devrun.report.entry import Entry
from devrun.report.markup import clipped, line
from devrun.report.model import Report
from devrun.report.words import explanation
from devrun.results.night import Blame, Weight
from devrun.wire.rows import Status

_LONGEST_TEXT = 8000
_NIGHT = "devrun"
"""The suite of what belongs to no probe."""


def render(report: Report) -> str:
    by_case, caseless = _sorted_out(report)
    root = Element("testsuites", name=line(report.title))
    suites: dict[str, Element] = {}

    def add(probe: str, name: str, seconds: float | None, entries: Sequence[Entry]) -> None:
        if probe not in suites:
            suites[probe] = SubElement(root, "testsuite", name=line(probe))
        case = SubElement(suites[probe], "testcase", classname=line(probe), name=line(name, 1000))
        case.set("time", f"{seconds or 0:.3f}")
        if entries:
            _add_outcome(case, entries)

    for source in report.sources:
        for result in source.night.cases:
            entries = by_case.get((id(source), result.probe, result.case), [])
            # A plain run may have several rows of one name, and only the bad ones are to blame.
            own = [entry for entry in entries if result.status is not Status.PASS or entry.problem.metric]
            add(result.probe, result.case, result.duration_s, own)
    for entry in caseless:
        add(entry.problem.probe or _NIGHT, entry.problem.case or _name(entry), None, [entry])
    if not report.is_green and root.find(".//failure") is None and root.find(".//error") is None:
        # Cases that were not run count as skipped, and to a CI server a night of those is green.
        add(_NIGHT, "every case ran", None, [])
        SubElement(suites[_NIGHT][-1], "error", type=Status.NOT_RUN.value, message=line(report.tally))
    for element in (root, *suites.values()):
        _count(element)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _name(entry: Entry) -> str:
    """A probe's trouble keeps one name from night to night. The night's may be several of a kind."""
    return entry.kind if entry.problem.probe else f"{entry.kind}: {entry.message}"


def _sorted_out(report: Report) -> tuple[dict[object, list[Entry]], list[Entry]]:
    by_case: dict[object, list[Entry]] = {}
    caseless = []
    for folded in report.open_entries:
        for entry in (folded, *folded.alike):
            if entry.case:
                by_case.setdefault((id(entry.source), *entry.problem[:2]), []).append(entry)
            elif entry.problem.weight is not Weight.WARNING:
                caseless.append(entry)
    return by_case, caseless


def _add_outcome(case: Element, entries: Sequence[Entry]) -> None:
    """One element, since most readers show only the first."""
    red = [entry for entry in entries if entry.problem.weight is Weight.RED and entry.problem.kind != Status.NOT_RUN]
    first = (red or entries)[0]
    tag = "skipped" if not red else "error" if first.problem.blame is Blame.MACHINE else "failure"
    message = "; ".join(": ".join(filter(None, (entry.problem.metric, entry.message))) for entry in red or entries)
    outcome = SubElement(case, tag, message=line(message if red else f"{first.kind}: {message}", 1000))
    if red:
        outcome.set("type", line(first.problem.kind))
        outcome.text = clipped("\n\n".join(map(explanation, entries)), _LONGEST_TEXT)
    if first.evidence.output:
        SubElement(case, "system-out").text = clipped(first.evidence.output, _LONGEST_TEXT)


def _count(element: Element) -> None:
    cases = list(element.iter("testcase"))
    element.set("tests", str(len(cases)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(attribute, str(len(list(element.iter(tag)))))
    element.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")
