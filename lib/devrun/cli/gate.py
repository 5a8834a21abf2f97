"""Judge results against history. Exits 0 for pass, 1 for regressed, 2 for no_baseline or bad input, 3 for suspect."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from devrun import terminal
from devrun.errors import UserError
from devrun.gate.rules import Rules

ERROR_STATUS = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="a run folder, a .jsonl, or a JSON list of rows")
    add("--baseline", type=Path, required=True, metavar="PATH", help="one of those, or a folder of them")
    add("--json", action="store_true", help="print the judgement as JSON")
    add("--probe", action="append", metavar="GLOB", help="judge or accept only these probes")
    add("--case", action="append", metavar="GLOB", help="judge or accept only these cases")
    add("--record", action="store_true", help="after judging, add RESULTS to the baseline folder")
    add = parser.add_argument_group("a plain run against a suite's history").add_mutually_exclusive_group().add_argument
    add("--as-probe", metavar="NAME", help="RESULTS is a run of the suite's [[probe]] of this name")
    add("--as-command", metavar="NAME", help="RESULTS is a run of the suite's [[command]] of this name")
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
    if args.accept and args.reason is None:
        raise UserError("--accept needs --reason TEXT: say why the change is intended")
    if not args.accept and (args.reason is not None or args.metric):
        raise UserError("--reason and --metric go with --accept")
    from devrun.gate.request import GateRequest, carry_out
    from devrun.report.gate import render_result
    from devrun.wire.rows import dumps

    request = GateRequest(
        args.results,
        args.baseline,
        rules={name: value for name in Rules._fields if (value := getattr(args, name)) is not None},
        probes=args.probe or (),
        cases=args.case or (),
        record=args.record,
        reason_to_accept=args.reason,
        metrics_to_accept=args.metric or (),
    )
    read = None
    if entry := args.as_probe or args.as_command:
        from devrun.night.gating import as_entry

        read = functools.partial(as_entry, entry=entry, is_probe=bool(args.as_probe))
    result = carry_out(request, read)
    print(dumps(result.to_json(), indent=1) if args.json else terminal.fitted(render_result(request, result)))
    return result.exit_status
