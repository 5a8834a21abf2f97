"""Asking git, and telling it."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from devrun.errors import UserError
from devrun.supervise.capture import capture
from devrun.supervise.loop import Interrupted, Loop

_NAME_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# A hook may reset submodules by force, and upkeep would outlive us.
_GIT = ("git", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
_PLAIN = ("-c", "submodule.recurse=false", "-c", "diff.relative=false", "-c", "log.showSignature=false")
_DOWNLOAD_LIMIT_S = 1800
_SUBMODULE_MODE = "160000"


class GitRefused(UserError):
    """With git's own words."""


class Repository(NamedTuple):
    folder: Path
    locks: Sequence[int] = ()
    """Held by git too, which goes on to its end if devrun is killed."""

    def git(self, *arguments: str) -> str:
        # A session of its own and no pipes: neither Ctrl-C nor our death may leave half of a checkout.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as complaints:
            try:
                status = subprocess.call(
                    [*_GIT, *_PLAIN, *arguments],
                    cwd=self.folder,
                    env=_environ(),
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=complaints,
                    start_new_session=True,
                    pass_fds=self.locks,
                )
            except FileNotFoundError as error:
                raise UserError(f"cannot run git: {error.filename} was not found") from None
            said = complaints if status else output
            said.seek(0)
            text = os.fsdecode(said.read())
        if status:
            raise GitRefused(f"git {arguments[0]} failed in {self.folder}: {_in_one_line(text)}")
        return text.removesuffix("\n")

    def ask(self, *arguments: str) -> str | None:
        try:
            return self.git(*arguments)
        except GitRefused:
            return None

    def paths(self, verb: str, *arguments: str) -> set[str]:
        return set(self.git(verb, "-z", *arguments).split("\0")) - {""}

    def download(self, *arguments: str) -> str:
        """For what may wait for a network, and so has to hear Ctrl-C. Returns what git said."""
        argv = [*_GIT, "-C", str(self.folder), *arguments]
        with Loop() as loop:
            said = capture(loop, argv, _DOWNLOAD_LIMIT_S, env=_environ(), keep=self.locks).output
        if loop.stop_request:
            raise Interrupted(loop.stop_request)
        return _in_one_line(said)

    def commit(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def branch(self) -> str | None:
        name = self.ask("symbolic-ref", "--quiet", "HEAD")
        return name and name.removeprefix("refs/heads/")

    def parents(self, good: str, bad: str) -> dict[str, list[str]]:
        lines = self.git("rev-list", "--parents", bad, f"^{good}", "--").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def submodules(self) -> dict[str, str]:
        """By path, the commit that HEAD records for each."""
        entries = (entry.partition("\t") for entry in self.paths("ls-tree", "-r", "-d", "HEAD"))
        return dict(sorted((path, kind.split()[2]) for kind, _, path in entries if kind.startswith(_SUBMODULE_MODE)))

    def inner(self, path: str) -> Repository:
        return self._replace(folder=self.folder / path)

    @property
    def exists(self) -> bool:
        """A submodule that was never initialised is an empty folder, in which git would find the outer repository."""
        return (self.folder / ".git").exists()


def _environ() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _NAME_A_REPOSITORY}
    return inherited | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1"}


def _in_one_line(text: str) -> str:
    return " ".join(text.split())[:1000]
