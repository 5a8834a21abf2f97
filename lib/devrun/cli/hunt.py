"""Search a probe's space for cases that fail, and shrink each failure to its smallest case.

Exit status: 0 for no failure, 1 for any, 2 if no case could be judged.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from devrun import settings, terminal
from devrun.wire import rows

ERROR_STATUS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.usage = "devrun hunt [OPTIONS] PROBE [-- ARGUMENTS FOR THE PROBE]"
    parser.set_defaults(passed_on=[])
    add("probe", type=Path, metavar="PROBE", help="a probe that declares a space, or a repro.py of --check-ops")
    add("--for", dest="seconds", type=_time, metavar="TIME", help="draw cases for so long (default: 10m)")
    add("--cases", type=_count, metavar="N", help="draw so many cases; shrinking runs more")
    add("--seed", type=int, default=0, help="of the draws (default: 0)")
    add("--max-resets", type=_count, metavar="N", help="stop after so many hangs, faults and crashes (default: 60)")
    add("--resume", action="store_true", help="go on with this probe's last hunt")
    add("--json", action="store_true", help="print the result as JSON")
    per_run = ("target", "timeout", "stall", "grace", "watcher", "python")
    settings.add_options(parser, *per_run, *settings.TARGET_OPTIONS, *settings.CARD_OPTIONS, "log_dir")


def run(args: argparse.Namespace) -> int:
    from devrun.hunt.run import DEFAULT_RESETS, HuntRequest, hunt
    from devrun.report import files
    from devrun.report.hunt import render
    from devrun.results.folder import in_its_own_run

    probe, resets = Path(in_its_own_run(str(args.probe))), args.max_resets or DEFAULT_RESETS
    request = HuntRequest(probe, args.passed_on, args.seconds, args.cases, args.seed, resets, args.resume)
    record, result, folder = hunt(request, settings.resolve_for_one_target(args))
    files.write_own(folder)
    if args.json:
        failures = [{key: value for key, value in vars(each).items() if key != "plot"} for each in result.failures]
        print(rows.dumps(vars(result) | {"failures": failures, "reason": record.reason, "run": str(folder)}))
    else:
        print(terminal.fitted(render(record, result, Path(os.path.relpath(folder / files.PAGE)))))
    return record.exit_code or 0


def _time(text: str) -> float:
    try:
        seconds = settings.duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not seconds:
        raise argparse.ArgumentTypeError("it must be more than no time")
    return seconds


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 up")
    return int(text)
