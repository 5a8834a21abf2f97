"""Write junit.xml, summary.md and report.html for a night, its shards or a run, or a bug report for tt-metal.

Exits 0 if the night is green or the bug report was written, 1 if it is red or a shard is missing, and 125 on an error.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from devrun import settings, terminal
from devrun.errors import OWN_ERROR_STATUS, UserError
from devrun.wire.files import replace_text
from devrun.wire.rows import dumps

if TYPE_CHECKING:
    from devrun.report.model import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="*", type=Path, metavar="RUN", help="run folders, or a folder of shards (default: the last run)")
    add("-o", "--out", type=Path, metavar="DIR", help="where to write (default: RUN; for shards, LOG_DIR/reports/ID)")
    add("--json", action="store_true", help="print the report as JSON")
    add("--issue", action="store_true", help="write and print issue.md, a bug report for tt-metal; nothing is sent")
    add("--case", metavar="GLOB", help="with --issue: the failure that it is about (default: the most telling)")
    what = "with --issue: add what may be private: kernels, diff, stacks, output or all, with commas between"
    add("--include", action="append", default=[], metavar="WHAT", help=what)
    settings.add_options(parser, "log_dir")


def run(args: argparse.Namespace) -> int:
    from devrun.night.shards import merge
    from devrun.report import files, model
    from devrun.results.folder import latest_run

    if (args.case or args.include) and not args.issue:
        raise UserError("--case and --include are about the bug report; add --issue")
    log_dir = settings.resolve(args).log_dir
    report = model.build(merge(args.runs or [latest_run(log_dir)]))
    return (_write_issue if args.issue else _write_reports)(
        report, files.output_folder(report, args.out, log_dir), args
    )


def _write_reports(report: Report, folder: Path, args: argparse.Namespace) -> int:
    from devrun.report import files, summary

    written, page = files.write(report, folder), folder / files.PAGE
    if args.json:
        print(dumps(summary.as_json(report, written)))
    else:
        print(terminal.fitted(summary.closing(report, page if page in written else None)))
    return OWN_ERROR_STATUS if len(written) < len(files.WRITERS) else int(not report.is_green)


def _write_issue(report: Report, folder: Path, args: argparse.Namespace) -> int:
    from devrun.report import issue

    composed, path = issue.compose(report, args.case, issue.parse_included(args.include)), folder / issue.FILE
    try:
        replace_text(path, composed.text, private=any(piece.included for piece in composed.pieces))
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; give --out another folder") from None
    print(dumps(issue.as_json(composed, path)) if args.json else composed.text, flush=True)
    for line in issue.advice(composed, path):
        terminal.say(line)
    return 0
