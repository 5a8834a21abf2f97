"""Living with debuggers: the supervisor's, which reads stacks after a hang, and the user's, which is no hang."""

from __future__ import annotations

import ctypes
import os
import sys

from devrun.wire import events

SUPERVISOR_VARIABLE = "DEVRUN_SUPERVISOR"
_PR_SET_PTRACER = 0x59616D61


def let_trace(pid: int) -> None:
    """Yama, on by default in Ubuntu, lets only ancestors trace a process unless it names another family."""
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(pid), 0, 0, 0)


def allow_inspection() -> None:
    """Call once, at the start of a process that announces device waits."""
    supervisor = os.environ.get(SUPERVISOR_VARIABLE, "")
    if supervisor.isdecimal():
        let_trace(int(supervisor))
        sys.addaudithook(_end_wait_at_breakpoint)


def _end_wait_at_breakpoint(name: str, _arguments: tuple[object, ...]) -> None:
    if name in ("builtins.breakpoint", "pdb.Pdb"):
        events.send(events.WaitEnded())
