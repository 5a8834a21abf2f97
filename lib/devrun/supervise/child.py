"""A command and all its descendants, as the supervisor sees them.

psutil, and so `tree`, is imported only where it is needed: a command that exits cleanly never pays for it.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from devrun.supervise import guardian, linux
from devrun.supervise.linux import Signal
from devrun.supervise.loop import Interrupted, Loop

if TYPE_CHECKING:
    import psutil


class Child:
    def __init__(self, loop: Loop, command: guardian.Command) -> None:
        self.pid: int | None = None
        self.returncode: int | None = None
        """As in subprocess: negative for a signal."""
        self.start_error: str | None = None
        self.gone = False
        """No process of the tree is left."""
        self.interruption: Interrupted | None = None
        """A request to stop that came while the tree was being ended."""
        self._loop = loop
        self._command = command
        self._guardian_lives = True
        # In case the guardian is killed: the tree then falls to us, beside any children that we had before.
        linux.adopt_orphans()
        self._strangers = _own_children()
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._guardian = os.fork()
            if self._guardian == 0:
                self._socket.close()
                guardian.guard(command, theirs)
        loop.watch(self._socket.fileno(), self._read_report)
        loop.suspenders.append(self._suspended)

    def members(self) -> list[psutil.Process]:
        from devrun.supervise import tree

        if self.gone:
            return []
        if self._guardian_lives:
            return tree.descendants(self._guardian)
        apart = self._strangers | {found.pid for pid in self._strangers for found in tree.descendants(pid)}
        return tree.living(found for found in tree.descendants(os.getpid()) if found.pid not in apart)

    def let_go_of(self, descriptor: int) -> None:
        """Have the guardian close one of those that it keeps."""
        with contextlib.suppress(OSError):
            self._socket.send(str(descriptor).encode())

    def interrupt(self, received: Signal) -> None:
        """Send INT to whom a terminal would have sent it, unless a terminal has."""
        from devrun.supervise import tree

        group = self.pid if self._command.group is None else self._command.group
        targets = [member for member in self.members() if member.pid == self.pid or _group_of(member.pid) == group]
        tree.send(self._not_reached(received, targets), signal.SIGINT, signal.SIGCONT)

    def end(self, *, at_once: bool = False) -> list[str]:
        """End the tree, and name the survivors. Their guardian stays with them, and so do the locks."""
        survivors = []
        if not self.gone:
            from devrun.supervise import tree

            with contextlib.suppress(Interrupted):
                self._loop.wait(lambda: self.pid or self.gone, tree.KILL_WAIT_S)
            left = tree.end(self.members, self._gone_within, 0 if at_once else self._command.grace_s)
            survivors = [tree.describe(process.pid) for process in left]
            # Only the guardian's word counts: /proc may be mounted to hide other users' processes.
            if not survivors and not self._gone_within(tree.KILL_WAIT_S):
                survivors = ["a process that /proc does not show"]
        self._loop.suspenders.remove(self._suspended)
        self._loop.unwatch(self._socket.fileno())
        if self.gone and self._guardian_lives:
            os.waitpid(self._guardian, 0)
        self._socket.close()
        return survivors

    def _gone_within(self, seconds: float) -> bool:
        try:
            return self._loop.wait(lambda: self.gone or not (self._guardian_lives or self.members()), seconds)
        except Interrupted as interruption:
            # Cutting the wait short moves on to KILL.
            self.interruption = interruption
            return False

    def _read_report(self) -> None:
        try:
            message = self._socket.recv(65536)
        except ConnectionResetError:  # the guardian left without reading our last message; its own are still there
            return
        if not message:
            self._loop.unwatch(self._socket.fileno())
            os.waitpid(self._guardian, 0)
            self._guardian_lives = False
            if self.returncode is None:
                self.returncode = -signal.SIGKILL  # the command is set to die with its guardian
            return
        report = guardian.GuardianNews(*json.loads(message))
        self.pid = self.pid or report.pid
        self.start_error = self.start_error or report.start_error
        self.gone = report.gone
        if report.returncode is not None:
            self.returncode = report.returncode

    def _not_reached(self, received: Signal, members: list[psutil.Process]) -> list[psutil.Process]:
        return [member for member in members if not received.from_terminal or _group_of(member.pid) != os.getpgrp()]

    @contextlib.contextmanager
    def _suspended(self, received: Signal) -> Iterator[None]:
        from devrun.supervise import tree

        tree.send(self._not_reached(received, self.members()), signal.SIGSTOP)
        yield
        tree.send(self.members(), signal.SIGCONT)


def _group_of(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except ProcessLookupError:
        return None


def _own_children() -> set[int]:
    """Such as the `tee` of `exec devrun ... > >(tee log)`."""
    try:
        return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))
    except FileNotFoundError:  # a kernel built without that file
        from devrun.supervise import tree

        return {process.pid for process in tree.descendants(os.getpid())}
