"""The table at the end of a climb."""

from __future__ import annotations

import textwrap

from devrun import terminal
from devrun.bringup.ladder import NOT_EXERCISED, NOT_GATED, Climb


def render(climb: Climb) -> str:
    lines = []
    for step in climb.steps:
        lines.append(f"{step.verdict.replace('_', ' '):<14}{step.target:<5}{step.name}")
        if step.detail:
            lines.append(textwrap.indent(step.detail, "    "))
    bad = next((step for step in climb.steps if step.exit_code), None)
    if bad is None:
        ungated = any(step.verdict == NOT_GATED for step in climb.steps)
        closing = "Every run passed, and not all could be gated." if ungated else "Every step passed."
        if any(step.verdict == NOT_EXERCISED for step in climb.steps):
            closing = "The runs on real ttnn passed. Values were not checked at full size, which needs a card."
    else:
        closing = f"Stopped at: {bad.name}, on {bad.target}."
        if bad.name != "gate":
            lines.append(f"What went wrong: {terminal.program()} triage {bad.folder}")
    return terminal.plain("\n".join([*lines, closing if climb.on_hardware else f"{closing} Nothing ran on hardware."]))
