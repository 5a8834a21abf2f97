"""The Linux calls that the standard library lacks."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
from collections.abc import Iterable
from typing import NamedTuple

_libc = ctypes.CDLL(None, use_errno=True)
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80
_SIGINFO = struct.Struct("Iii116x")


class Signal(NamedTuple):
    number: int
    from_terminal: bool = False
    """The terminal sends to its whole foreground process group, so others in ours have the signal already."""


def adopt_orphans() -> None:
    """Make this process, and not init, the new parent of any descendant whose parent dies."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent(of: signal.Signals = signal.SIGKILL) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, int(of), 0, 0, 0)


def proc_is_ours() -> bool:
    """False in a PID namespace without a /proc of its own, where every id read there would mean another process."""
    with contextlib.suppress(OSError):
        return os.readlink("/proc/self") == str(os.getpid())  # noqa: PTH115
    return False


def open_signals(numbers: Iterable[int]) -> int:
    """A descriptor that yields these signals, which must be blocked. Unlike a handler, it tells who sent one."""
    mask = ctypes.create_string_buffer(128)
    for number in numbers:
        _libc.sigaddset(mask, int(number))
    descriptor = _libc.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def read_signals(descriptor: int) -> list[Signal]:
    try:
        data = os.read(descriptor, 64 * _SIGINFO.size)
    except BlockingIOError:
        return []
    return [Signal(number, code == _SI_KERNEL) for number, _, code in _SIGINFO.iter_unpack(data)]


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
