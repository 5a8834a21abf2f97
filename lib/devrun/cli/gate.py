"""Judge results against history. Exits 0 for pass, 1 for regressed, 2 for no_baseline or unreadable input."""

from __future__ import annotations

import argparse
import gc
from pathlib import Path

from devrun import terminal
from devrun.errors import UserError
from devrun.gate.rules import Rules, project_rules

ERROR_STATUS = 2
_STATUS = {"pass": 0, "regressed": 1, "no_baseline": 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="a run folder, a .jsonl, or a JSON list of rows")
    add("--baseline", type=Path, required=True, metavar="PATH", help="one of those, or a folder of them")
    add("--json", action="store_true", help="print the judgement as JSON")
    add("--probe", action="append", metavar="GLOB", help="judge or accept only these probes")
    add("--case", action="append", metavar="GLOB", help="judge or accept only these cases")
    add("--record", action="store_true", help="after judging, add RESULTS to the baseline folder")
    add = parser.add_argument_group("intended changes").add_argument
    add("--accept", action="store_true", help="record RESULTS as the new level, in the baseline folder")
    add("--reason", metavar="TEXT", help="why the change is intended")
    add("--metric", action="append", metavar="GLOB", help="accept only these metrics")
    add = parser.add_argument_group("rules (also keys of [tool.devrun.gate] in pyproject.toml)").add_argument
    add("--threshold", metavar="PERCENT", help="the smallest slowdown that counts (default: 5)")
    add("--error-tolerance", metavar="PERCENT", help="how much an error may grow (default: 10)")
    add("--times", action="append", metavar="GLOB", help="more metrics like ms_*: noisy, better when lower")
    add("--rates", action="append", metavar="GLOB", help="metrics that are noisy and better when higher")
    add("--errors", action="append", metavar="GLOB", help="more metrics like max_err_*: exact, better when lower")
    add("--ignore", action="append", metavar="GLOB", help="keys that are neither metrics nor parameters")


def run(args: argparse.Namespace) -> int:
    _check_usage(args)
    gc.disable()  # History is millions of small objects and no cycles: collecting only costs time.
    try:
        return _gate(args)
    except RecursionError:
        raise UserError(f"{args.results} or {args.baseline}: a row is nested hundreds of levels deep") from None
    finally:
        gc.enable()


def _gate(args: argparse.Namespace) -> int:
    from devrun.gate import selection
    from devrun.gate.accept import acceptances
    from devrun.gate.judge import judge
    from devrun.report import gate as report
    from devrun.results import accepted, history
    from devrun.results.rows import read_rows
    from devrun.wire.rows import dumps

    flags = {name: value for name in Rules._fields if (value := getattr(args, name)) is not None}
    rules = project_rules().changed_by(flags, "the command line")
    tonight = read_rows(args.results)
    only = selection.Selection(args.probe, args.case)
    judgement = judge(tonight, history.load_baseline(args.baseline, tonight), rules, only=only)
    only.check_used()
    if not args.baseline.exists():
        judgement.notes.append(f"the baseline {args.baseline} does not exist")
    if args.accept:
        entries = acceptances(judgement, args.reason, selection.metrics(args.metric, judgement))
        if entries:
            accepted.add_accepted(args.baseline, entries)
        as_json = {"accepted": entries, "damaged": judgement.damaged}
        text = report.render_accepted(entries, args.baseline / accepted.FILE, judgement.damaged)
    else:
        folder = "FOLDER" if args.baseline.is_file() else args.baseline
        options = [
            f"--{name.replace('_', '-')}={value}"
            for name, given in flags.items()
            for value in (given if isinstance(given, list) else [given])
        ]
        as_json = judgement.to_json()
        text = report.render(judgement, args.results, folder, narrowed=bool(args.probe or args.case), options=options)
    if args.record:
        history.record_night(args.baseline, tonight)
    print(dumps(as_json, indent=1) if args.json else terminal.fitted(text))
    return 0 if args.accept else _STATUS[judgement.verdict.value]


def _check_usage(args: argparse.Namespace) -> None:
    if args.accept and args.reason is None:
        raise UserError("--accept needs --reason TEXT: say why the change is intended")
    if not args.accept and (args.reason is not None or args.metric):
        raise UserError("--reason and --metric go with --accept")
    if (args.accept or args.record) and args.baseline.is_file():
        raise UserError(f"{args.baseline} is a file; to accept or record, move it into a folder and name that")
    if args.record and (args.baseline / "run.json").exists():
        raise UserError(f"{args.baseline} is one run's folder; to record, name a folder for the history")
