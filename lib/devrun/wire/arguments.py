"""What devrun's command line and a probe's have in common."""

from __future__ import annotations

import argparse

from devrun.errors import did_you_mean


class ChoiceParser(argparse.ArgumentParser):
    """Answers a mistyped choice with the nearest one."""

    def _check_value(self, action: argparse.Action, value: object) -> None:
        if action.choices is not None and isinstance(value, str) and value not in action.choices:
            meant = did_you_mean(value, map(str, action.choices))
            raise argparse.ArgumentError(action, f"there is no '{value}'; {meant}")
        super()._check_value(action, value)
