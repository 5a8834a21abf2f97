"""summary.md. Every list and every piece of text is bounded, so that the whole fits GitHub's 1 MiB job summary."""

from __future__ import annotations

from collections.abc import Sequence

from devrun.report import words
from devrun.report.entry import Entry, Topic
from devrun.report.markup import code, fenced, prose
from devrun.report.model import Report

_MOST_LISTED = 25
_MOST_EXPLAINED = 10
_LONGEST_EXPLANATION = 4000


def render(report: Report) -> str:
    mark = "\N{LARGE GREEN CIRCLE}" if report.is_green else "\N{LARGE RED CIRCLE}"
    blocks = [f"## {mark} {prose(report.title)} is {report.colour}: {report.headline}", report.tally + "."]
    blocks += [f"> **Note:** {prose(caveat)}" for caveat in report.caveats[:_MOST_LISTED]]
    for topic, entries in report.topics.items():
        blocks += [f"### {topic.heading}", _listed([_item(entry) for entry in entries[:_MOST_LISTED]], len(entries))]
    blocks += [f"**{name}:** {prose(value, 1000)}" for name, value in words.context(report)]
    for label, items in (("Improved", report.improvements), ("Note", report.notes)):
        blocks.append(_listed([f"**{label}:** {prose(item)}" for item in items[:_MOST_LISTED]], len(items)))
    explained = [entry for topic in (Topic.NEW, Topic.FAILED, Topic.LASTING) for entry in report.topics.get(topic, ())]
    if explained:
        blocks.append("<details><summary>Details</summary>")
        for entry in explained[:_MOST_EXPLAINED]:
            blocks += [_name(entry), fenced(words.explanation(entry), _LONGEST_EXPLANATION)]
        blocks.append("</details>")
    return "\n\n".join(filter(None, blocks)) + "\n"


def _name(entry: Entry) -> str:
    return f"**{prose(entry.kind, 30)}** {entry.subject if entry.alike else code(entry.subject, 200)}".rstrip()


def _item(entry: Entry) -> str:
    said = (prose(entry.message), prose(entry.place, 200), prose(entry.dates, 120))
    return f"{_name(entry)}: {'; '.join(filter(None, said))}"


def _listed(items: Sequence[str], total: int) -> str:
    rest = [f"and {total - len(items):,} more, in report.html"] if total > len(items) else []
    return "\n".join(f"- {item}" for item in (*items, *rest))
