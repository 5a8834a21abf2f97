"""argparse, with errors that name the nearest right option."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn

from devrun.errors import UserError, did_you_mean


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None, usage: str | None = None) -> None:
        # No abbreviations: a script that relied on one would break when an option is added.
        super().__init__(prog=prog, description=description, usage=usage, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        own = words[: words.index("--")] if "--" in words else words
        # First, since argparse would complain of what a mistyped option leaves missing and not of the option.
        for word in own:
            name = word.partition("=")[0]
            if name.startswith("--") and " " not in name and name not in self._option_string_actions:
                self.error(f"unknown option {name}; {did_you_mean(name, self._option_string_actions)}")
        return self.parse_args(words)
