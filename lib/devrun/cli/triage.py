"""Say what went wrong in a run or a log, and what to do next. Exits 0 whenever it could read its input."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from devrun import settings, terminal
from devrun.wire.rows import dumps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        type=Path,
        metavar="RUN|LOG",
        help="run folders, watcher logs, console output or tt-triage reports; - is stdin (default: the last run)",
    )
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    settings.add_options(parser, "log_dir")


def run(args: argparse.Namespace) -> int:
    from devrun.night.triage import triage
    from devrun.results.folder import latest_run
    from devrun.triage.ranking import reset_advised

    for path in args.sources:
        if path.is_file() and not path.stat().st_size:
            terminal.say(f"warning: {path} is empty")
    findings, runs = triage(args.sources or [latest_run(settings.resolve(args).log_dir)])
    if args.json:
        print(dumps({"findings": findings, "reset_advised": reset_advised(findings)}))
    else:
        from devrun.report.findings import render_triage

        print(render_triage(findings, runs, width=terminal.width(), colour=terminal.wants_colour(sys.stdout)))
    return 0
