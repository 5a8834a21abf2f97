"""Show who holds which card, and its state."""

import argparse
import json

from devrun import settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    settings.add_options(parser, "device", "monitors", "state_dir")


def run(args: argparse.Namespace) -> int:
    from devrun.report.machine import render_status
    from devrun.targets.card.status import survey

    status = survey(settings.resolve(args))
    as_json = {"cards": [card.to_json() for card in status.cards], "notes": status.notes}
    print(json.dumps(as_json) if args.json else render_status(status))
    return 0
