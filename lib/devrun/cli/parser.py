"""argparse, with errors that name the nearest right option."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn

from devrun.errors import UserError, did_you_mean


class _Formatter(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Keeps paragraphs apart, and leaves one that is indented, such as a table, as it is."""
        fill = super()._fill_text
        return "\n\n".join(part if part[:1] == " " else fill(part, width, indent) for part in text.split("\n\n"))


class Parser(argparse.ArgumentParser):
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
        # First, since argparse would complain of what a mistyped option leaves missing and not of the option.
        for word in own:
            name = word.partition("=")[0]
            if name.startswith("--") and " " not in name and name not in self._option_string_actions:
                self.error(f"unknown option {name}; {did_you_mean(name, self._option_string_actions)}")
        if self.get_default("passed_on") is None:
            return self.parse_args(words)
        return self.parse_args(own, argparse.Namespace(passed_on=list(words[split + 1 :])))
