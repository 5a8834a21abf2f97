"""Take a probe up the ladder, and stop at the first bad step.

On a card: small with the watcher, full size, timing, gate. Without one: emu, dry, sim, gate.
With --simulator, sim runs on that, and comes before the card too.
"""

import argparse
import contextlib
import json
from pathlib import Path

from devrun import settings, terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("probe", type=Path, metavar="PROBE", help="the probe's file")
    parser.usage = "devrun bringup [OPTIONS] PROBE [-- ARGUMENTS FOR THE PROBE]"
    parser.set_defaults(passed_on=[])
    add("--baseline", type=Path, metavar="PATH", help="gate against this (default: the probe's earlier good climbs)")
    add("--json", action="store_true", help="print the steps as JSON; the probe's output goes to stderr")
    settings.add_options(parser, *settings.RUN_OPTIONS)


def run(args: argparse.Namespace) -> int:
    from devrun.bringup.ladder import climb
    from devrun.bringup.show import render
    from devrun.supervise.relay import stdout_on_stderr

    chosen = settings.resolve(args)
    settings.refuse_unused_flags(args, chosen.target)
    with stdout_on_stderr() if args.json else contextlib.nullcontext():
        result = climb(args.probe, args.passed_on, chosen, args.baseline)
    print(json.dumps(result.to_json()) if args.json else terminal.fitted(render(result)))
    return result.exit_code
