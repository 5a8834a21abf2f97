"""Which ttnn computes the results. Its approximations have become finer over time."""

from __future__ import annotations

import functools
import importlib.metadata
import re
import sys

Release = tuple[int, int]
NEWEST: Release = (0, 81)
"""The newest that the entries were held to. All before it get the wider bounds that were measured on 0.60."""


@functools.cache
def running_release() -> Release:
    """The emulation, and a build that does not say, count as the newest."""
    if getattr(sys.modules.get("ttnn"), "IS_EMULATION", False):
        return NEWEST
    try:
        found = re.match(r"0\.([1-9]\d+)", importlib.metadata.version("ttnn"))
    except importlib.metadata.PackageNotFoundError:
        return NEWEST
    return (0, int(found[1])) if found else NEWEST
