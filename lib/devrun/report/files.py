"""Writing a night's reports: junit.xml, summary.md and report.html."""

from __future__ import annotations

import contextlib
from pathlib import Path
from urllib.parse import quote

from devrun import terminal
from devrun.errors import UserError
from devrun.night.load import is_loadable, load
from devrun.night.shards import WholeNight
from devrun.report import junit, markdown, model, page, summary
from devrun.report.model import Report
from devrun.wire.files import replace_text

PAGE = "report.html"
WRITERS = {"junit.xml": junit.render, "summary.md": markdown.render, PAGE: page.render}


def write_own(folder: Path) -> str:
    """A night's or a shard's own reports, into its folder. Returns the text for the terminal."""
    report = model.build(WholeNight([load(folder)]))
    return summary.closing(report, folder / PAGE if folder / PAGE in write(report, folder) else None)


def output_folder(report: Report, chosen: Path | None, log_dir: Path) -> Path:
    """Created if need be. A run folder gets no report but its own."""
    own = None if report.is_merged else report.sources[0].folder
    folder = chosen or own or log_dir / "reports" / quote(report.origin.name, safe="", errors="replace").lstrip(".")
    if is_loadable(folder) and not (own and folder.samefile(own)):
        raise UserError(f"{folder} is a run folder, whose own reports would be lost; give --out another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make the folder {folder}: {error.strerror}; give --out another") from None
    return folder


def write(report: Report, folder: Path) -> list[Path]:
    """Returns the files that were written, and says why any other was not."""
    written = []
    for name, render in WRITERS.items():
        path = folder / name
        try:
            replace_text(path, render(report))
            written.append(path)
        except Exception as error:  # even a bug in one writer must not cost the others, or the night's verdict
            with contextlib.suppress(OSError):
                terminal.say(f"error: cannot write {path}: {getattr(error, 'strerror', None) or repr(error)}")
            # An earlier report under that name would pass for this one.
            with contextlib.suppress(OSError):
                path.unlink()
    return written
