"""Sharing the controlling terminal with a command."""

from __future__ import annotations

import contextlib
import os
import termios
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def shared_terminal(ended_badly: Callable[[], bool]) -> Iterator[int | None]:
    """The process group that the command should join, and afterwards a terminal as the command found it.

    At a terminal that is our own group, so that `breakpoint()`, Ctrl-C and Ctrl-Z work as they do without devrun.
    Elsewhere it is a new one (None), so that a script's `kill 0` reaches neither devrun nor its caller.
    """
    try:
        terminal = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY)
    except OSError:
        terminal = None
    if terminal is None:
        yield None
        return
    ours, modes = os.getpgrp(), None
    with contextlib.suppress(OSError, termios.error):
        if os.tcgetpgrp(terminal) == ours:
            modes = termios.tcgetattr(terminal)
    try:
        yield ours
    finally:
        with contextlib.suppress(OSError, termios.error):
            if modes and _is_empty(os.tcgetpgrp(terminal)):
                os.tcsetpgrp(terminal, ours)
            if modes and ended_badly() and os.tcgetpgrp(terminal) == ours:
                termios.tcsetattr(terminal, termios.TCSANOW, modes)
        os.close(terminal)


def in_foreground() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _is_empty(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    return False
