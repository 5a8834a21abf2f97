"""Who may read a copy of someone's files."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

OWNER_ONLY = 0o600


def shared_mode(sources: Iterable[Path], folder: Path) -> int:
    """The mode for a new file in `folder`, before the umask, that shows nobody more than `sources` did."""
    place = folder.resolve()
    found = place.stat()
    group = found.st_gid if found.st_mode & stat.S_ISGID else os.getegid()
    needs: dict[Path, int] = {}
    for source in map(Path.resolve, sources):
        # The folders that lie above the copy as well guard it as they guard the source.
        needs |= {source: stat.S_IROTH} | {up: stat.S_IXOTH for up in source.parents if not place.is_relative_to(up)}
    mode = 0o666
    for path, right in needs.items():
        with contextlib.suppress(FileNotFoundError):  # a file that the diff deletes
            found = path.stat()
            if not found.st_mode & right:
                mode &= 0o660 if found.st_gid == group and found.st_mode & right << 3 else OWNER_ONLY
    return mode
