"""What is kept of a run that went wrong. A piece that cannot be had is no reason to miss the next."""

from __future__ import annotations

import contextlib
import os
import resource
import shlex
import shutil
import signal
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import psutil

from devrun.protocol import provenance, stacks
from devrun.results.folder import RunFolder
from devrun.results.secrets import Secrets
from devrun.supervise import tree
from devrun.supervise.capture import capture
from devrun.supervise.loop import Loop

_WATCHER_TAIL_BYTES = 16 << 20
_DIFF_LIMIT_S = 15


class Evidence:
    def __init__(self, loop: Loop, folder: RunFolder, environ: Mapping[str, str], cwd: Path) -> None:
        self.python_line: str | None = None
        self._loop = loop
        self._folder = folder
        self._environ = environ
        self._cwd = cwd
        self._stacks = ""
        self._unread: list[psutil.Process] = []
        roots = (environ.get(name) for name in ("TT_METAL_KERNEL_PATH", "TT_METAL_RUNTIME_ROOT", "TT_METAL_HOME"))
        self.source_roots = [cwd, *(Path(root) for root in roots if root)]

    def keep_processes(self, members: Sequence[psutil.Process], own: Sequence[str], suspect: int | None) -> None:
        """The tree and its stacks. `own` tells the target's processes, whose stacks are of no interest."""
        self._folder.add_evidence(
            "processes.txt", "".join(_process_line(member, self._folder.secrets) for member in members)
        )
        self.source_roots += [*working_folders(members), *_ttnn_folders(members)]
        users = [member for member in members if not is_targets_own(member, own)]
        pythons = stacks.pythons(users, suspect)
        for process in pythons:
            dump = stacks.python_stack(self._loop, process)
            self._add_stack(dump)
            line = stacks.line_in_dump(dump)
            if process is pythons[0]:
                self.python_line, self._unread = line, [] if line else [process]
        if not pythons and shutil.which("gdb"):
            for process in [member for member in users if _ttnn_folders([member])][:1]:
                self._add_stack(stacks.native_stack(self._loop, process))

    def abort_for_a_stack(self) -> None:
        """Where ptrace is forbidden, faulthandler still prints the stack on ABRT. Only for a process beyond saving."""
        for process in self._unread:
            with contextlib.suppress(psutil.Error):
                process.rlimit(resource.RLIMIT_CORE, (0, 0))
                process.send_signal(signal.SIGABRT)
        self._loop.wait(lambda: not tree.living(self._unread), 2, tick_s=0.02)

    def keep_dying_words(self, stderr: bytes, *, aborted: bool) -> None:
        """If the watcher has `aborted` a process, its last words say more than the stacks of those that lived on."""
        text = stderr.decode(errors="replace")
        if words := stacks.dying_words(text):
            self._add_stack(words)
            self.python_line = None if aborted else self.python_line
        self.python_line = self.python_line or stacks.line_in_stderr(text)

    def keep_watcher_logs(self, paths: Sequence[Path]) -> None:
        for number, path in enumerate(paths):
            for name in (path.name, "kernel_names.txt", "kernel_elf_paths.txt"):
                kept_as = "watcher.log" if name == path.name else name
                with contextlib.suppress(OSError), path.with_name(name).open("rb") as file:
                    file.seek(max(0, os.fstat(file.fileno()).st_size - _WATCHER_TAIL_BYTES))
                    self._folder.add_evidence(
                        f"{number + 1}.{kept_as}" if number else kept_as, file.read(), [path.with_name(name)]
                    )

    def keep_diff(self) -> None:
        if not provenance.in_git_checkout(self._cwd):
            return
        git_diff = ["git", "--no-optional-locks", "diff", "--no-color", "--no-ext-diff", "--no-relative", "HEAD"]
        returncode, diff = capture(self._loop, git_diff, _DIFF_LIMIT_S)
        if returncode == 0 and diff:
            top = next(folder for folder in (self._cwd, *self._cwd.parents) if os.access(folder / ".git", os.F_OK))
            names = capture(self._loop, [*git_diff, "--name-only", "-z"], _DIFF_LIMIT_S).output.split("\0")
            # What the diff deletes comes from .git.
            sources = [top / ".git", *(top / name for name in names if name)]
            self._folder.add_evidence("uncommitted.diff", self._folder.secrets.hide_in_source(diff).encode(), sources)

    def _add_stack(self, text: str) -> None:
        self._stacks += text + "\n"
        self._folder.add_evidence("stacks.txt", self._stacks)


def is_targets_own(process: psutil.Process, fragments: Sequence[str]) -> bool:
    return any(fragment in word for word in tree.command_line(process) for fragment in fragments)


def working_folders(members: Iterable[psutil.Process]) -> list[Path]:
    folders = []
    for member in members:
        with contextlib.suppress(psutil.Error):
            folders.append(Path(member.cwd()))
    return list(dict.fromkeys(folders))


def _ttnn_folders(members: Iterable[psutil.Process]) -> list[Path]:
    """Where the loaded runtime lies: its own kernels are named from there."""
    folders = []
    for member in members:
        with contextlib.suppress(psutil.Error):
            libraries = [Path(found.path) for found in member.memory_maps() if "libtt_metal" in found.path]
            folders += [parent for library in libraries for parent in list(library.parents)[:3]]
    return folders


def _process_line(process: psutil.Process, secrets: Secrets) -> str:
    try:
        state = f"{process.pid} parent {process.ppid()} {process.status()}, {sum(process.cpu_times()[:2]):.1f} s of CPU"
    except psutil.Error:
        state = f"{process.pid} gone"
    return f"{state}: {shlex.join(secrets.hide_command(tree.command_line(process)))}\n"
