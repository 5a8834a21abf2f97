"""report.html: one file, with no script and nothing to fetch."""

from __future__ import annotations

import base64
import contextlib
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import jinja2
from markupsafe import Markup

from devrun import __version__
from devrun.report import charts, findings, hunt, markup, ops, summary
from devrun.report.item import ChartData, Topic, night_name
from devrun.report.model import MOST_WITH_DETAILS, Report

_MOST_CHARTS = 20_000
_GROUP = 200
_MOST_NAMED_GROUPS = 40
_PICTURE_BYTES = 1 << 20
_MOST_PICTURES = 20

_Item = TypeVar("_Item")


def render(report: Report) -> str:
    histories = sorted(report.histories, key=lambda history: (history.series.probe, history.series.case))
    cases = sorted(report.cases, key=lambda case: case.probe)
    detailed = [item for item in report.open_items[:MOST_WITH_DETAILS] if item.problem.probe]
    maps = [item.details.error_map for item in detailed if item.details.error_map]
    page = _template().render(
        report=report,
        version=__version__,
        anchors={id(item): f"p{number}" for number, item in enumerate(detailed, 1)},
        detailed=detailed,
        identity=id,
        pictures={path: _embedded(path) for path in maps[:_MOST_PICTURES]},
        flagged={item.problem.metric_key for item in report.open_items},
        history_groups=_groups(histories[:_MOST_CHARTS], [history.series.probe for history in histories]),
        history_count=len(histories),
        not_drawn=len(histories[_MOST_CHARTS:]),
        case_groups=_groups(cases, [case.probe for case in cases]),
    )
    return markup.clean(page)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("devrun.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        line=markup.line, clipped=markup.clipped, counted=markup.counted, night=night_name, figure=_figure, took=_took
    )
    environment.filters.update(by_case=_by_case)
    environment.globals.update(
        about_the_call=findings.about_the_call, sentences=findings.sentences, height=ops.height, hunt=hunt
    )
    environment.globals.update(
        summary=summary, chart=charts.chart, core_grids=findings.core_grids, location=findings.location, Topic=Topic
    )
    return environment.get_template("report.html.j2")


def _groups(items: Sequence[_Item], probes: Sequence[str]) -> list[tuple[str, list[_Item]]]:
    """Named groups of bounded size. A browser lays out only those that are open, which keeps a huge page quick."""
    pairs = list(zip(probes, items, strict=False))
    by_probe = [list(run) for _, run in itertools.groupby(pairs, key=lambda pair: pair[0])]
    groups = []
    for run in by_probe if len(by_probe) <= _MOST_NAMED_GROUPS else [pairs]:
        for start in range(0, len(run), _GROUP):
            part = run[start : start + _GROUP]
            name = " to ".join(dict.fromkeys((part[0][0], part[-1][0])))
            numbered = f"{name}, part {start // _GROUP + 1}" if len(run) > _GROUP else name
            groups.append((numbered, [item for _, item in part]))
    return groups


def _by_case(histories: Sequence[ChartData]) -> list[list[ChartData]]:
    return [
        list(case)
        for _, case in itertools.groupby(histories, key=lambda history: (history.series.probe, history.series.case))
    ]


def _embedded(path: Path) -> Markup | None:
    with contextlib.suppress(OSError), path.open("rb") as file:
        data = file.read(_PICTURE_BYTES + 1)
        if data.startswith(b"\x89PNG\r\n\x1a\n") and len(data) <= _PICTURE_BYTES:
            return Markup(f"data:image/png;base64,{base64.b64encode(data).decode()}")
    return None


def _figure(value: Any) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def _took(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
