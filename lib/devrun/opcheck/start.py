"""Starts the check of every op in a process that has just imported ttnn."""

import contextlib
import ctypes

from devrun.opcheck.checker import checking
from devrun.wire.debugging import allow_inspection

_for_good = contextlib.ExitStack()
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def start() -> None:
    allow_inspection()
    keep_freed_memory()
    _for_good.enter_context(checking())


def keep_freed_memory() -> None:
    """Judging makes many short-lived tensors. Getting their pages from the kernel each time was a third of its cost."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 128 << 20)
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)
