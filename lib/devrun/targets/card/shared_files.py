"""Files that every user may write, in folders where anyone may have put something else under their name."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path

from devrun.errors import Unavailable


def open_shared(path: Path, flags: int) -> int:
    """Open a plain file without waiting, creating it if need be. Raises Unavailable for anything else."""
    try:
        _refuse_a_strangers_link(path.parent)
        with contextlib.suppress(FileNotFoundError):
            _refuse_unless_plain(path, path.lstat(), flags)
        descriptor = _open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError as error:
        raise Unavailable(f"cannot open {path}: {error.strerror}") from None
    try:
        _refuse_unless_plain(path, os.fstat(descriptor), flags)  # it may have been replaced meanwhile
    except Unavailable:
        os.close(descriptor)
        raise
    return descriptor


def identity(path: Path) -> str:
    """Changes when the file is made anew or touched. Empty unless it is a plain file."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG((found := path.lstat()).st_mode):
            return f"{found.st_ino} {found.st_mtime_ns}"
    return ""


def _open(path: Path, flags: int) -> int:
    # First without O_CREAT, which Linux refuses for another user's file in a folder such as /tmp.
    with contextlib.suppress(FileNotFoundError):
        return os.open(path, flags)
    umask = os.umask(0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return os.open(path, flags)
    finally:
        os.umask(umask)


def _refuse_unless_plain(path: Path, found: os.stat_result, flags: int) -> None:
    if not stat.S_ISREG(found.st_mode):
        raise Unavailable(f"{path} is not a plain file; remove it")
    if found.st_nlink > 1 and flags & os.O_RDWR:
        raise Unavailable(f"{path} is a hard link, and writing it would change another file; remove it")


def _refuse_a_strangers_link(folder: Path) -> None:
    if folder.is_symlink() and folder.lstat().st_uid not in (0, os.getuid()):
        raise Unavailable(f"{folder} is a link that another user has made; remove it, or give --state-dir")
