"""Findings as terminal text, and the layout of the core grid that every report draws."""

from __future__ import annotations

import contextlib
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.report.ops import op_lines
from devrun.results.finding import Finding, Kind
from devrun.results.record import Run, Verdict
from devrun.terminal import plain, program
from devrun.triage.ranking import reset_advised

_MAX_SIDE = 32
_MAX_GRIDS = 4
_LONGEST_CODE = 160
_INDENT = "   "
_REPORTABLE = (Verdict.FAIL, Verdict.CRASH, Verdict.FAULT, Verdict.HANG, Verdict.TIMEOUT)


class CoreMap(NamedTuple):
    """The worker cores of one or more devices that look alike."""

    devices: tuple[int | None, ...]
    cells: tuple[tuple[int | None, ...], ...]
    """`cells[y][x]` is the index of the first finding that names the core, or None."""


def core_grids(findings: Sequence[Finding]) -> list[CoreMap]:
    """A grid for each distinct picture, that of the first finding first. One core of unknown surroundings is none."""
    marks: dict[int | None, dict[tuple[int, int], int]] = {}
    for index, finding in enumerate(findings):
        for device, x, y in finding.cores if finding.core_type == "worker" else ():
            marks.setdefault(device, {}).setdefault((x, y), index)
    sizes = {place.device: finding.grid for finding in findings if finding.grid for place in finding.cores}
    alike: dict[tuple[tuple[int | None, ...], ...], list[int | None]] = {}
    for device, marked in marks.items():
        corners = [(x + 1, y + 1) for x, y in marked] + ([sizes[device]] if device in sizes else [])
        columns, rows = max(x for x, _ in corners), max(y for _, y in corners)
        if len(corners) > 1 and max(columns, rows) <= _MAX_SIDE:
            cells = tuple(tuple(marked.get((x, y)) for x in range(columns)) for y in range(rows))
            alike.setdefault(cells, []).append(device)
    return [CoreMap(tuple(devices), cells) for cells, devices in alike.items()]


def location(finding: Finding) -> str:
    """Such as `device 0, core (1,0) and 7 more, NCRISC at CRBW`; empty if nothing is known."""
    parts = [] if finding.device is None else [f"device {finding.device}"]
    if finding.core:
        kind = "" if finding.core_type in ("worker", None) else f"{finding.core_type} "
        more = f" and {len(finding.cores) - 1} more" if len(finding.cores) > 1 else ""
        devices = len({place.device for place in finding.cores})
        spread = f" on {devices} devices" if devices > 1 else ""
        parts.append(f"{kind}core ({finding.core[0]},{finding.core[1]}){more}{spread}")
    if finding.risc:
        parts.append(finding.risc.upper() + (f" at {finding.waypoint}" if finding.waypoint else ""))
    return ", ".join([*parts, *filter(None, [finding.op])])


def about_the_call(finding: Finding) -> list[str]:
    """Of a finding that names an op."""
    alone = "" if finding.kind is Kind.WRONG_OP else "; all earlier work on the device had finished"
    lines = {
        "Call": finding.op and f"{finding.op}({finding.arguments or ''}){alone}",
        "At": ", called from ".join(filter(None, [finding.python_line, *finding.callers])),
        "Case": finding.case,
        "Alone": finding.repro and f"{finding.repro} in the run folder makes this one call, on the same inputs",
    }
    return [f"{name}: {text}" for name, text in lines.items() if text]


def source_lines(finding: Finding, folder: Path | None) -> list[str]:
    """From the copies in a run folder, which are the kernels as they ran. The folder may come from anywhere."""
    if folder is None:
        return []
    shown = {}
    for line in finding.lines:
        with contextlib.suppress(OSError, ValueError, IndexError):
            kept = (folder / (line.kept or "")).resolve()
            if kept.is_relative_to(folder.resolve()) and kept.is_file():
                code = kept.read_text("utf-8-sig", "replace").split("\n")[line.number - 1]
                shown[_one_line(f"{line.file.rpartition('/')[2]}:{line.number}")] = _one_line(code)[:_LONGEST_CODE]
    return [f"  {place:<{max(map(len, shown))}}  {code}" for place, code in shown.items()]


def sentences(finding: Finding) -> list[str]:
    """A chain of waits has a line for each kernel."""
    return finding.explanation.split("\n") if finding.explains else [finding.explanation]


def brief(finding: Finding, folder: Path | None = None) -> str:
    """A few lines: where, what, and what next."""
    where = ", ".join(filter(None, [location(finding), finding.kernel and f"in {finding.kernel}"]))
    said = sentences(finding)
    said[-1] += f" Log: {finding.evidence}" if finding.evidence else ""
    first, *more = [where, *said] if where else said
    rest = [*about_the_call(finding), *([f"Next: {finding.next_step}"] if finding.next_step else [])]
    lines = map(_one_line, [f"{finding.kind.value}: {first}", *more])
    return "\n".join([*lines, *source_lines(finding, folder), *map(_one_line, rest)])


def render(findings: Sequence[Finding], folder: Path | None = None, *, width: int = 100, colour: bool = False) -> str:
    """Numbered findings, then the grids that show which core belongs to which number."""
    blocks = [_block(index, finding, folder, width, colour) for index, finding in enumerate(findings)]
    grids = core_grids(findings)
    blocks += [_draw(grid, width, colour) for grid in grids[:_MAX_GRIDS]]
    if hidden := sum(len(grid.devices) for grid in grids[_MAX_GRIDS:]):
        blocks.append(wrap(f"Devices not drawn: {hidden}. --json lists every core.", width))
    return "\n\n".join(blocks)


def render_triage(findings: Sequence[Finding], runs: Sequence[tuple[Path, Run]], *, width: int, colour: bool) -> str:
    """All that `devrun triage` prints: the runs that it read, the findings, and what to run next."""
    blocks = [_run(path, record, width) for path, record in runs]
    # Of several runs, it is not known whose copy of a kernel a finding means.
    found = render(findings, runs[0][0] if len(runs) == 1 else None, width=width, colour=colour)
    blocks.append(found or "No finding: nothing here shows a known failure.")
    if reset_advised(findings) and not runs:  # after a run, the card's state is in the run's own lines
        blocks.append(wrap(f"Reset the card before its next use, unless that has been done: {program()} reset", width))
    blocks += [
        f"For a bug report: {program()} report {plain(shlex.quote(str(path)))} --issue"
        for path, record in runs
        if record.verdict in _REPORTABLE
    ]
    return "\n\n".join(blocks)


def _run(path: Path, run: Run, width: int) -> str:
    details = [
        ("run", path),
        ("verdict", ": ".join(filter(None, (run.verdict.value, run.reason)))),
        ("target", run.target),
        ("case", run.case),
        ("step", run.step if run.case or run.verdict is not Verdict.FAIL else None),
        ("python", run.python_line),
        *(("ops", text) for text in op_lines(run)),
        *(("note", note) for note in run.notes),
        *(("recovery", action) for action in run.recovery),
        *(("card", f"{card.address} was left {card.state.value}") for card in run.cards),
        *(("survivor", process) for process in run.survivors),
    ]
    lines = [wrap(str(value), width, f"{name:<11}", " " * 11) for name, value in details if value]
    if run.reproduce and run.verdict is not Verdict.PASS:
        lines.append(f"reproduce  {plain(run.reproduce)}")  # not wrapped, so that it can be pasted
    return "\n".join(lines)


def wrap(text: str, width: int, first: str = "", rest: str = _INDENT) -> str:
    """Foreign text as a paragraph. Paths are never broken, so that they can be copied."""
    return textwrap.fill(
        _one_line(text),
        max(width, 20),
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _one_line(text: str) -> str:
    return " ".join(plain(text).split())


def _paint(text: str, index: int, colour: bool) -> str:
    return f"\x1b[1;{33 if index else 31}m{text}\x1b[0m" if colour else text


def _block(index: int, finding: Finding, folder: Path | None, width: int, colour: bool) -> str:
    title = ": ".join(filter(None, [f"{index + 1}. {finding.kind.value}", location(finding)]))
    before = [finding.kernel and f"Kernel: {finding.kernel}", *sentences(finding)]
    after = [
        *about_the_call(finding),
        finding.evidence and f"Log: {finding.evidence}",
        finding.next_step and f"Next: {finding.next_step}",
    ]
    head, tail = ([wrap(paragraph, width, _INDENT) for paragraph in part if paragraph] for part in (before, after))
    code = [_INDENT + line for line in source_lines(finding, folder)]
    return "\n".join([_paint(wrap(title, width), index, colour), *head, *code, *tail])


def _draw(grid: CoreMap, width: int, colour: bool) -> str:
    numbers = ", ".join(str(device) for device in grid.devices if device is not None)
    whose = f" of device{'s' if len(grid.devices) > 1 else ''} {numbers}" if numbers else ""
    lines = [wrap(f"Worker cores{whose}, by the number of their finding:", width)]
    lines.append("  y\\x" + "".join(f"{x:3}" for x in range(len(grid.cells[0]))))
    for y, row in enumerate(grid.cells):
        cells = ("  ." if index is None else _paint(f"{index + 1:3}", index, colour) for index in row)
        lines.append(f"{y:3}  {''.join(cells)}")
    return "\n".join(lines)
