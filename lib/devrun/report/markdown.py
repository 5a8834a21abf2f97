"""summary.md. Every list and every piece of text is bounded, so that the whole fits GitHub's 1 MiB job summary."""

from __future__ import annotations

from collections.abc import Sequence

from devrun.report import summary
from devrun.report.item import Group, ReportItem, Topic
from devrun.report.markup import code, fenced, prose
from devrun.report.model import Report

_MOST_LISTED = 25
_MOST_CASES = 10
_MOST_EXPLAINED = 10
_LONGEST_EXPLANATION = 4000


def render(report: Report) -> str:
    mark = "\N{LARGE GREEN CIRCLE}" if report.is_green else "\N{LARGE RED CIRCLE}"
    blocks = [f"## {mark} {prose(report.title)} is {report.colour}: {report.headline}", report.tally + "."]
    blocks += [f"> **Note:** {prose(caveat)}" for caveat in report.caveats[:_MOST_LISTED]]
    for topic, groups in report.groups.items():
        blocks += [f"### {topic.heading}", _listed([_group(group) for group in groups[:_MOST_LISTED]], len(groups))]
    blocks += [f"**{name}:** {prose(value, 1000)}" for name, value in summary.context(report)]
    for label, items in (("Improved", report.improvements), ("Note", report.notes)):
        blocks.append(_listed([f"**{label}:** {prose(item)}" for item in items[:_MOST_LISTED]], len(items)))
    explained = [item for topic in (Topic.NEW, Topic.FAILED, Topic.LASTING) for item in report.topics.get(topic, ())]
    if explained:
        blocks.append("<details><summary>Details</summary>")
        for item in explained[:_MOST_EXPLAINED]:
            blocks += [_name(item), fenced(summary.explanation(item), _LONGEST_EXPLANATION)]
        blocks.append("</details>")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _name(item: ReportItem) -> str:
    return f"**{prose(item.kind, 30)}** {item.subject if item.alike else code(item.subject, 200)}".rstrip()


def _group(group: Group) -> str:
    first, cases = group.first, summary.case_lines(group) if group.items[1:] else []
    head = f"**{prose(group.kind, 30)}** {prose(group.headline, 200)}; {prose(first.dates, 120)}".removesuffix("; ")
    inner = [code(text, 200) for text in cases[:_MOST_CASES]] + [f"and {len(cases) - _MOST_CASES:,} more"] * (
        len(cases) > _MOST_CASES
    )
    if commits := summary.commit_lines(group):
        inner.append(f"{prose(commits[0])} {', '.join(code(text, 60) for text in commits[1:])}")
    return "\n  - ".join([head if cases else _item(first), *inner])


def _item(item: ReportItem) -> str:
    said = (prose(item.message), prose(item.place, 200), prose(item.dates, 120))
    return f"{_name(item)}: {'; '.join(filter(None, said))}"


def _listed(items: Sequence[str], total: int) -> str:
    rest = [f"and {total - len(items):,} more, in report.html"] if total > len(items) else []
    return "\n".join(f"- {item}" for item in (*items, *rest))
