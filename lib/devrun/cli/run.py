"""Run one command under the hang protocol."""

from __future__ import annotations

import argparse

from devrun import __version__, settings
from devrun.cli.main import COMMANDS
from devrun.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "devrun [OPTIONS] -- COMMAND...\n       devrun NAME [--help]"
    parser.epilog = "\n\n".join(
        [
            "Each option is also DEVRUN_<NAME>, and a key of [tool.devrun] in pyproject.toml.",
            "Exit status: the command's own; 124 for a hang or a timeout; 125 if devrun could not start it.",
            "NAME is one of:",
            "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items()),
        ]
    )
    parser.set_defaults(passed_on=[])
    parser.add_argument("--version", action="version", version=f"devrun {__version__}")
    settings.add_options(parser, *settings.RUN_OPTIONS)


def run(args: argparse.Namespace) -> int:
    from devrun.protocol.run import execute_repeatedly
    from devrun.results.folder import in_its_own_run

    if not args.passed_on:
        raise UserError("nothing to run; write devrun [OPTIONS] -- COMMAND..., or see devrun --help")
    command = list(map(in_its_own_run, args.passed_on))
    return execute_repeatedly(command, settings.resolve_for_one_target(args)).exit_code or 0
