"""Terminal text about the machine: its cards, and what it lacks."""

from __future__ import annotations

from collections.abc import Sequence

from devrun import terminal
from devrun.report.findings import wrap
from devrun.targets.base import Readiness
from devrun.targets.card.status import HostStatus


def render_status(status: HostStatus) -> str:
    lines = []
    for card in status.cards:
        number = "-" if card.record.number is None else card.record.number
        lines.append(f"card {number}  {card.record.address}  {card.record.board or 'unknown board'}  {card.state}")
        details = [("cause", card.cause), ("held by", card.held_by), ("open in", ", ".join(card.open_in))]
        if card.state in ("dirty", "quarantined") and not card.held_by:
            cure = f"{terminal.program()} reset --device {card.record.address}"
            details.append(("next", cure if card.state == "quarantined" else f"the next run recovers it, or {cure}"))
        lines += [wrap(text, terminal.width(), f"  {name:<9}", " " * 11) for name, text in details if text]
    return terminal.plain("\n".join([*lines, *status.notes]))


def render_readiness(checks: Sequence[Readiness], verdict: str) -> str:
    lines = []
    for check in checks:
        lines.append(
            wrap(f"{check.subject}: {check.detail}", terminal.width(), "ok  " if check.ok else "NO  ", " " * 6)
        )
        if check.cure and not check.ok:
            lines.append(wrap(check.cure, terminal.width(), "      fix: ", " " * 11))
    return terminal.plain("\n".join([*lines, wrap(verdict, terminal.width(), rest="")]))
