"""Write junit.xml, summary.md and report.html for a night, its shards or a run, or a bug report for tt-metal.

Exits 0 if the night is green or the bug report was written, 1 if it is red or a shard is missing, and 125 on an error.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from devrun import settings
from devrun.errors import OWN_ERROR_STATUS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="*", type=Path, metavar="RUN", help="run folders, or a folder of shards (default: the last run)")
    add("-o", "--out", type=Path, metavar="DIR", help="where to write (default: RUN; for shards, LOG_DIR/reports/ID)")
    add("--json", action="store_true", help="print the report as JSON")
    settings.add_options(parser, "log_dir")


def run(args: argparse.Namespace) -> int:
    from devrun.report import night, words
    from devrun.results.folder import latest_run
    from devrun.wire.rows import dumps

    log_dir = settings.resolve(args).log_dir
    report = night.read_report(args.runs or [latest_run(log_dir)])
    folder = night.output_folder(report, args.out, log_dir)
    written = night.write(report, folder)
    page = folder / night.PAGE
    print(
        dumps(words.as_json(report, written)) if args.json else words.closing(report, page if page in written else None)
    )
    return OWN_ERROR_STATUS if len(written) < len(night.WRITERS) else int(not report.is_green)
