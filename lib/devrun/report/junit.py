"""junit.xml: a failure is the code's doing, and an error the machine's."""

from __future__ import annotations

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from devrun.night.model import Blame, ProblemKind, Severity
from devrun.report.item import ReportItem
from devrun.report.markup import clipped, line
from devrun.report.model import Report
from devrun.report.summary import explanation
from devrun.wire.rows import Status

_LONGEST_TEXT = 8000
_NIGHT = "devrun"
"""The suite of what belongs to no probe."""


def render(report: Report) -> str:
    by_case, caseless = _sorted_out(report)
    root = Element("testsuites", name=line(report.title))
    suites: dict[str, Element] = {}

    def add(probe: str, name: str, seconds: float | None, items: Sequence[ReportItem]) -> None:
        if probe not in suites:
            suites[probe] = SubElement(root, "testsuite", name=line(probe))
        case = SubElement(suites[probe], "testcase", classname=line(probe), name=line(name, 1000))
        case.set("time", f"{seconds or 0:.3f}")
        if items:
            _add_outcome(case, items)

    for source in report.sources:
        for result in source.night.cases:
            items = by_case.get((id(source), result.key), [])
            # A plain run may have several rows of one name, and only the bad ones are to blame.
            own = [item for item in items if result.status is not Status.PASS or item.problem.metric]
            add(result.probe, result.case, result.duration_s, own)
            if result.status is Status.SKIPPED and not own:
                SubElement(suites[result.probe][-1], "skipped", message=line(result.reason, 1000))
    for item in caseless:
        add(item.problem.probe or _NIGHT, item.problem.case or _name(item), None, [item])
    if not report.is_green and root.find(".//failure") is None and root.find(".//error") is None:
        # Cases that were not run count as skipped, and to a CI server a night of those is green.
        add(_NIGHT, "every case ran", None, [])
        SubElement(suites[_NIGHT][-1], "error", type=Status.NOT_RUN.value, message=line(report.tally))
    for element in (root, *suites.values()):
        _count(element)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _name(item: ReportItem) -> str:
    """A probe's trouble keeps one name from night to night. The night's may be several of a kind."""
    return item.kind if item.problem.probe else f"{item.kind}: {item.message}"


def _sorted_out(report: Report) -> tuple[dict[object, list[ReportItem]], list[ReportItem]]:
    by_case: dict[object, list[ReportItem]] = {}
    caseless = []
    for folded in report.open_items:
        for item in (folded, *folded.alike):
            if item.problem.weight is Severity.WARNING:
                continue
            if item.case:
                by_case.setdefault((id(item.source), item.problem.case_key), []).append(item)
            else:
                caseless.append(item)
    return by_case, caseless


def _add_outcome(case: Element, items: Sequence[ReportItem]) -> None:
    """One element, since most readers show only the first."""
    red = [item for item in items if item.problem.is_red and item.problem.kind is not ProblemKind.NOT_RUN]
    first = (red or items)[0]
    tag = "skipped" if not red else "error" if first.problem.blame is Blame.MACHINE else "failure"
    message = "; ".join(": ".join(filter(None, (item.problem.metric, item.message))) for item in red or items)
    outcome = SubElement(case, tag, message=line(message if red else f"{first.kind}: {message}", 1000))
    if red:
        outcome.set("type", first.problem.kind.value)
        outcome.text = clipped("\n\n".join(map(explanation, items)), _LONGEST_TEXT)
    if first.details.output:
        SubElement(case, "system-out").text = clipped(first.details.output, _LONGEST_TEXT)


def _count(element: Element) -> None:
    cases = list(element.iter("testcase"))
    element.set("tests", str(len(cases)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(attribute, str(len(list(element.iter(tag)))))
    element.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")
