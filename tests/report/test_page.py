"""report.html, as it is written and as a browser shows it."""

import base64
import html
import json
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from devrun.night.model import CaseResult
from devrun.probe.error_map import error_map
from devrun.report.charts import chart
from devrun.report.files import write_own
from devrun.report.item import ChartData
from devrun.results.accepted import Acceptance
from devrun.wire.rows import Status
from support.cards import Host
from support.nights import make_problem

PICTURE = error_map(np.zeros((32, 32)), np.ones((32, 32)), np.zeros(1), 0)
EMBEDDED = base64.b64encode(PICTURE).decode()


def page_of(folder):
    write_own(folder)
    return (folder / "report.html").read_text()


def with_error_map(nights, path):
    case = CaseResult("p", "a", Status.FAIL, row={"artifacts": {"error_map": str(path)}})
    return nights.write(cases=[case], problems=[make_problem("p", "a", None, "fail", "wrong")])


def test_an_error_map_is_embedded_with_a_legend_of_its_own_colours(nights):
    folder = with_error_map(nights, "map.png")
    (folder / "map.png").write_bytes(PICTURE)
    page = page_of(folder)
    assert EMBEDDED in page
    legend = re.findall(r"background:#(\w+)", page)
    palette = PICTURE.partition(b"PLTE")[2][:18].hex(" ", 3).split()
    assert legend == [*palette[1:], palette[0]]


@pytest.mark.parametrize("path", ["../outside.png", "{outside}", "link.png", "text.png", "pipe.png", "absent", "\0"])
def test_only_pictures_inside_the_folder_are_embedded(nights, tmp_path, path):
    outside = tmp_path / "outside.png"
    outside.write_bytes(PICTURE)
    folder = with_error_map(nights, path.format(outside=outside))
    (folder / "link.png").symlink_to(outside)
    (folder / "text.png").write_text("no picture")
    os.mkfifo(folder / "pipe.png")
    assert "base64" not in page_of(folder)


def test_a_chart_puts_each_mark_where_its_value_and_night_are(nights):
    accepted = [Acceptance("a", "why", value=2, after_night="night-2", after_started=nights.origin(2).started)]
    series = nights.series([1, 1, 2, None, 2, 3], level=2, band=(1.5, 2.5), accepted=accepted)
    drawn = chart(ChartData(series, nights.gate(nights=6).nights))
    assert drawn.path == "m0 92 1+0 1-42 2+0 1-42"
    assert (drawn.level, drawn.band, drawn.change) == (50, (29, 71), 50)
    assert [span[:3] for span in drawn.accepted] == [(2, 5, 50)]


@pytest.mark.parametrize("values", [[0], [0, 0], [None], [-1.7e308, 1.7e308], [0, 5e-324], [-2, 1]])
@pytest.mark.parametrize("role", ["error", "bias"])
def test_odd_series_are_drawn_or_left_out(nights, values, role):
    series = [nights.series(values, level=level, band=band, role=role) for level, band in ((0, (0, None)), (None,) * 2)]
    slower = make_problem("p", "a", "ms_kernel", "less_accurate", "worse")
    page = page_of(nights.write(gate=nights.gate(*series, nights=len(values)), problems=[slower]))
    assert page.count("<svg") == (0 if values == [None] else 3)
    assert not re.search(r'd="[^"]*(nan|inf|None)', page)


# The pages run in frames that forbid scripts; only the page around them, which measures, has one.
MEASURE = """
<script>
onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, view = frame.contentWindow;
    const all = query => [...page.querySelectorAll(query)];
    const shown = query => all(query).filter(each => each.checkVisibility());
    const light = colour => colour.match(/\\d+/g).slice(0, 3).reduce((sum, part) => sum + part / 765, 0);
    const fetched = view.performance.getEntriesByType("resource");
    const body = view.getComputedStyle(page.body);
    return {
      first_screen: shown("h1, .caveat, #changes li")
        .filter(each => each.getBoundingClientRect().bottom < view.innerHeight)
        .map(each => each.innerText).join("\\n"),
      too_wide: page.documentElement.scrollWidth > page.documentElement.clientWidth,
      paper: light(body.backgroundColor),
      ink: light(body.color),
      charts: all("svg").length,
      charts_shown: shown("svg").length,
      marks: shown("path").filter(path => path.getBBox().width > 0).map(path => path.getAttribute("class")),
      stuck_cores: shown("td.core.first").map(cell => [cell.cellIndex - 1, cell.parentNode.rowIndex - 1]),
      pictures: shown("img").filter(image => image.naturalWidth > 0).length,
      broken_links: all("a").filter(link => !page.querySelector(link.getAttribute("href"))).length,
      outside: all("script, link, [src]:not([src^='data:'])").length + fetched.length,
    };
  });
  document.body.textContent = JSON.stringify(seen);
};
</script>
"""


@pytest.fixture
def browse(tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")

    def look(*views):
        """Each view is a folder, a width and `light` or `dark`."""
        frames = (
            f'<iframe sandbox="allow-same-origin" style="width:{width}px;height:800px;color-scheme:{scheme}" '
            f'srcdoc="{html.escape((folder / "report.html").read_text())}"></iframe>'
            for folder, width, scheme in views
        )
        around = tmp_path / "around.html"
        around.write_text(f'<!doctype html><meta charset="utf-8">{MEASURE}{"".join(frames)}')
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
        flags += " disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
        argv = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
        dom = subprocess.run([*argv, around.as_uri()], capture_output=True, text=True, check=True).stdout
        return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))

    return look


@pytest.mark.slow
def test_a_green_and_a_red_night_in_chromium(tmp_path, browse):
    run_nights = runpy.run_path(str(Path(__file__).with_name("staged_night.py")))["run_nights"]
    green, red, done = run_nights(Host(tmp_path, cards=2), good_nights=3)
    assert done.returncode == 1, done.stderr
    views = browse((green, 1200, "light"), (red, 1200, "light"), (red, 340, "dark"))
    calm, wide, narrow = views

    assert calm["first_screen"].startswith("Green")
    assert (calm["charts_shown"], calm["stuck_cores"], calm["pictures"]) == (8, [], 0)
    for words in ("Red 3 new failures, 1 fixed", "core (5,2)", "elements (12.5%) are wrong", "3x3_128", "gather"):
        assert words in wide["first_screen"]
    assert "core (5,2)" in narrow["first_screen"]
    for view in (wide, narrow):
        assert view["stuck_cores"] == [[x, y] for y in (2, 3) for x in (5, 6, 7)]
        assert view["pictures"] == 1
        assert set(view["marks"]) == {"band", "level", "accepted", None}
    assert wide["ink"] < 0.2 < 0.9 < wide["paper"]
    assert narrow["paper"] < 0.2 < 0.8 < narrow["ink"]
    assert [(view["too_wide"], view["broken_links"], view["outside"]) for view in views] == [(False, 0, 0)] * 3


@pytest.mark.slow
def test_ten_thousand_series_are_all_there_and_few_are_laid_out(nights, browse):
    values = np.random.default_rng(0).normal(1, 0.01, (10_000, 30)).tolist()
    series = [nights.series(each, f"{'long' * 20}{n}", f"probe{n % 7}") for n, each in enumerate(values)]
    slower = [make_problem(*each.key, "slower", "x" * 200) for each in series[:1000]]
    folder = nights.write(gate=nights.gate(*series, nights=30), problems=slower)
    assert len(page_of(folder)) < 10 << 20
    [view] = browse((folder, 340, "light"))
    assert view["charts"] >= 10_000
    assert view["charts_shown"] <= 400
    assert not view["too_wide"]
