"""Starts the check of every op in a process that has just imported ttnn."""

import contextlib

from devrun.opcheck.checker import checking
from devrun.wire.debugging import allow_inspection

_for_good = contextlib.ExitStack()


def start() -> None:
    allow_inspection()
    _for_good.enter_context(checking())
