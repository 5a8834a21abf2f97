"""Run one command under the hang protocol."""

from __future__ import annotations

import argparse

from devrun import __version__, settings
from devrun.cli.main import COMMANDS
from devrun.cli.parser import Parser


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "devrun [OPTIONS] -- COMMAND...\n       devrun NAME [--help]"
    parser.epilog = "Each option is also DEVRUN_<NAME>, and a key of [tool.devrun] in pyproject.toml."
    parser.add_argument("--version", action="version", version=f"devrun {__version__}")
    settings.add_options(parser, *settings.RUN_OPTIONS)


def parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    split = words.index("--") if "--" in words else len(words)
    own, command = words[:split], words[split + 1 :]
    # Listed here for --help alone: main picks these commands before this parser is reached.
    names = parser.add_argument_group("commands")
    for name, summary in COMMANDS.items():
        names.add_argument(name, nargs="?", help=summary)
    args = parser.parse(own)
    if not command:
        parser.error("nothing to run; write devrun [OPTIONS] -- COMMAND...")
    args.command = command
    return args


def run(args: argparse.Namespace) -> int:
    from devrun.protocol.run import execute_repeatedly

    return execute_repeatedly(args.command, settings.resolve(args))["exit_code"] or 0
