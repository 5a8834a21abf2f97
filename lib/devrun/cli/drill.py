"""Hang kernels on purpose and show that the protocol works on this machine; without a card, on sim.

Exits 0 for pass, 1 for fail, 2 if a kernel could not be exercised.
"""

from __future__ import annotations

import argparse

from devrun import settings, terminal
from devrun.drill.exercises import EXERCISES

_STATUS = {"pass": 0, "fail": 1, "not_exercised": 2}
_HANDED_ON = ("python", "simulator", "sfpi", "timeout", "grace", *settings.CARD_OPTIONS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help=f"{', '.join(EXERCISES)} (default: all)")
    parser.add_argument("--yes", action="store_true", help="agree that a card is hung and reset, without being asked")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--stall", metavar="TIME", help="how long a stuck kernel is left (default: 5)")
    settings.add_options(parser, "target", "log_dir", *_HANDED_ON)


def run(args: argparse.Namespace) -> int:
    from devrun.drill import course, show
    from devrun.wire.rows import dumps

    options = [f"{settings.flag(name)}={value}" for name in _HANDED_ON if (value := getattr(args, name)) is not None]
    drill = course.run_drill(
        course.choose(args.kernels), settings.resolve_for_one_target(args), options, agreed=args.yes
    )
    print(dumps(show.as_json(drill), indent=1) if args.json else terminal.fitted(show.as_text(drill)))
    return _STATUS[drill.result.value]
