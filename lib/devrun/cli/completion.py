"""Print a completion script. For bash, put `eval "$(devrun completion bash)"` in ~/.bashrc."""

import argparse

from devrun.cli.main import COMMANDS, load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))


def run(args: argparse.Namespace) -> int:
    import shtab

    whole = argparse.ArgumentParser(prog="devrun")
    load("run").add_arguments(whole)
    commands = whole.add_subparsers()
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        load(name).add_arguments(command)
        for action in command._actions:
            if not action.option_strings and not action.choices:
                action.complete = shtab.FILE  # type: ignore[attr-defined]
    print(shtab.complete(whole, args.shell))
    return 0
