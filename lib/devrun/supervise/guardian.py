"""The guardian: a fork of the supervisor that stands between it and a command.

It adopts the command's orphans, so the tree is exactly its descendants, and it exits only when none is left.
It shares the supervisor's locks, so they outlast the tree. If the supervisor dies, it ends the tree itself.
"""

from __future__ import annotations

import codecs
import contextlib
import errno
import gc
import json
import os
import select
import shutil
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from devrun.supervise import linux
from devrun.wire.debugging import let_trace


class Command(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str]
    streams: Mapping[int, int]
    """Descriptors to put in place of stdin, stdout or stderr."""
    grace_s: float
    keep: Sequence[int] = ()
    """Descriptors, such as locks, that must stay open for as long as any of the tree lives."""
    group: int | None = None
    """The process group to join, or None for a new one. 0 is ours, where its leader is outside our PID namespace."""
    if_orphaned: Callable[[], None] | None = None
    """Called in the guardian, once the tree is gone, if the supervisor went first."""


class GuardianNews(NamedTuple):
    """What the guardian has to say. A report carries only its news."""

    pid: int | None = None
    start_error: str | None = None
    returncode: int | None = None
    """As in subprocess: negative for a signal."""
    gone: bool = False


def guard(command: Command, supervisor: socket.socket) -> NoReturn:
    """Call in a new fork."""
    try:
        # The supervisor's objects must not close descriptors here, where the numbers mean something else.
        gc.disable()
        _Guardian(command, supervisor).run()
    finally:
        os._exit(0)


class _Guardian:
    def __init__(self, command: Command, supervisor: socket.socket) -> None:
        self._command = command
        self._supervisor = supervisor
        self._supervisor_pid = os.getppid()
        self._gone = False
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        if command.group != 0:  # that one cannot be joined, only inherited
            os.setpgid(0, 0)
        linux.adopt_orphans()
        self._pid = os.fork()
        if self._pid == 0:
            self._become_command()
        os.setpgid(0, 0)  # out of reach of `kill -9 %1`
        self._report(GuardianNews(pid=self._pid))
        _close_all_but([supervisor.fileno(), *command.keep])
        self._deaths = linux.open_signals([signal.SIGCHLD])

    def run(self) -> None:
        events = select.poll()
        events.register(self._deaths, select.POLLIN)
        events.register(self._supervisor, select.POLLIN)
        while not self._reap():
            if any(descriptor != self._deaths for descriptor, _ in events.poll()) and not self._hear_supervisor():
                self._end_tree_alone()
                return

    def _hear_supervisor(self) -> bool:
        """It only ever names a descriptor to close. Returns whether it is still there."""
        with contextlib.suppress(ConnectionResetError):
            if message := self._supervisor.recv(32):
                os.close(int(message))
                return True
        return False

    def _end_tree_alone(self) -> None:
        from devrun.supervise import tree

        grace_s = self._command.grace_s
        while tree.end(lambda: tree.descendants(os.getpid()), self._gone_within, grace_s):
            self._gone_within(1)
        if self._command.if_orphaned:
            self._command.if_orphaned()

    def _gone_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._reap() and (left := deadline - time.monotonic()) > 0:
            signal.sigtimedwait([signal.SIGCHLD], left)
        return self._gone

    def _reap(self) -> bool:
        linux.read_signals(self._deaths)
        returncode = None
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            self._gone = True
        if returncode is not None or self._gone:
            self._report(GuardianNews(returncode=returncode, gone=self._gone))
        return self._gone

    def _report(self, report: GuardianNews) -> None:
        with contextlib.suppress(OSError):
            self._supervisor.send(json.dumps(report).encode())

    def _become_command(self) -> NoReturn:
        command, status = self._command, 126
        try:
            linux.die_with_parent()
            let_trace(self._supervisor_pid)
            if command.group != 0:
                os.setpgid(0, command.group or 0)
            for stream, descriptor in command.streams.items():
                os.dup2(descriptor, stream)
            for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
                # Python ignores PIPE and XFSZ, and exec would pass that on. An ignored HUP is nohup's, and stays.
                if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN):
                    signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            os.execvpe(command.argv[0], list(command.argv), command.env)
        except (OSError, ValueError) as error:
            status = 127 if getattr(error, "errno", None) == errno.ENOENT else 126
            why = _fault_of_first_line(command, error) or getattr(error, "strerror", None) or str(error)
            self._report(GuardianNews(start_error=why))
        finally:
            os._exit(status)


def _fault_of_first_line(command: Command, error: Exception) -> str | None:
    """Of a script whose interpreter is missing, the kernel says that the script itself is."""
    if getattr(error, "errno", None) not in (errno.ENOENT, errno.ENOEXEC):
        return None
    line = b""
    if script := shutil.which(command.argv[0], path=command.env.get("PATH")):
        with contextlib.suppress(OSError), Path(script).open("rb") as file:
            line = file.readline(256)
    if line.startswith(codecs.BOM_UTF8 + b"#!"):
        return "it begins with a byte-order mark; save it without one"
    if line.startswith(b"#!") and line.endswith(b"\r\n"):
        return "it has Windows line ends; save it with LF"
    return (
        f"the interpreter in its first line cannot be run: {os.fsdecode(line).strip()}" if line[:2] == b"#!" else None
    )


def _close_all_but(keep: Sequence[int]) -> None:
    """stdout and stderr too: whoever reads devrun's output must not be left waiting for a guardian."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nothing, stream)
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        if descriptor > 2 and descriptor not in keep:
            with contextlib.suppress(OSError):
                os.close(descriptor)
