"""argparse, with errors that name the nearest right option."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn

from devrun.errors import UserError, did_you_mean
from devrun.wire.arguments import ChoiceParser


class _Formatter(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Keeps paragraphs apart. One that is indented is a table of two columns."""
        fill = super()._fill_text
        parts = text.split("\n\n")
        return "\n\n".join(_table(part, width) if part[:1] == " " else fill(part, width, indent) for part in parts)


def _table(text: str, width: int) -> str:
    import textwrap

    rows = text.splitlines()
    second_column = len(rows[0]) - len(rows[0].split(maxsplit=1)[-1])
    return "\n".join(textwrap.fill(row, width, subsequent_indent=" " * second_column) for row in rows)


class Parser(ChoiceParser):
    def __init__(self, prog: str, description: str | None) -> None:
        # No abbreviations: a script that relied on one would break when an option is added.
        super().__init__(prog=prog, description=description, allow_abbrev=False)

        self.formatter_class = _Formatter

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        """A parser that has a default for `passed_on` gets there, unparsed, the words after `--`."""
        split = words.index("--") if "--" in words else len(words)
        own = words[:split]
        passes_on = self.get_default("passed_on") is not None
        known = self._option_string_actions
        # First, since argparse would complain of what a mistyped option leaves missing and not of the option.
        for word in own:
            name = word.partition("=")[0]
            # argparse would read -timeout as -t with the value imeout.
            is_long = (name.startswith("--") and " " not in name) or (name.startswith("-") and f"-{name}" in known)
            if is_long and name not in known:
                elsewhere = " (a probe's own options go after --)" if passes_on else ""
                self.error(f"unknown option {name}; {did_you_mean(name, known)}{elsewhere}")
        if not passes_on:
            return self.parse_args(words)
        return self.parse_args(own, argparse.Namespace(passed_on=list(words[split + 1 :])))
