"""Reset cards and check their health, which also ends a quarantine. Exits 0 only if every one ends healthy."""

import argparse

from devrun import settings
from devrun.wire.rows import dumps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    settings.add_options(parser, *settings.CARD_OPTIONS, "python")


def run(args: argparse.Namespace) -> int:
    from devrun.protocol.reset import reset_cards

    result = reset_cards(settings.resolve(args))
    states = "\n".join(f"{card.address} is {card.state.value}" for card in result.cards)
    print(dumps(result._asdict()) if args.json else states)
    return 0 if result.healthy else 1
