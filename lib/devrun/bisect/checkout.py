"""Moving the user's own checkout from commit to commit, and back.

It is not a second worktree, because a build folder and an editable install are tied to their path. Nothing here is
forced, stashed or cleaned: git carries uncommitted changes along, or refuses.
"""

from __future__ import annotations

import contextlib
import glob
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from devrun.bisect.git import GitRefused, Repository
from devrun.errors import UserError
from devrun.wire.files import try_lock

_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or am",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_START": "bisect",
}
_MOST_NAMED = 10
_LOCK_PATIENCE_S = 2
"""What a killed bisect had started holds the lock until it has been ended."""
TOP = "."


class SubmoduleMissing(Exception):
    """This commit cannot be had whole. Others may be."""


@dataclass(frozen=True)
class Head:
    commit: str
    branch: str | None


@dataclass(frozen=True)
class Home:
    """The checkout as it was found. Paths count from its top."""

    heads: dict[str, Head] = field(default_factory=dict)
    """Of the top and of each submodule, outer ones first."""
    not_initialised: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.heads[TOP].branch or self.heads[TOP].commit


class Checkout:
    def __init__(self) -> None:
        self._cwd = Path.cwd()
        try:
            top, git_dir = Repository(self._cwd).git("rev-parse", "--show-toplevel", "--absolute-git-dir").split("\n")
        except GitRefused as error:
            raise UserError(f"bisect works in a git checkout, and {error}") from None
        self.top, self.git_dir = Repository(Path(top)), Path(git_dir)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with (self.git_dir / "devrun-bisect.lock").open("a") as file:
            deadline = time.monotonic() + _LOCK_PATIENCE_S
            while not try_lock(file.fileno()):
                if time.monotonic() > deadline:
                    raise UserError(f"another devrun bisect, or a build that it started, is using {self.top.folder}")
                time.sleep(0.02)
            self.top = self.top._replace(locks=[file.fileno()])
            yield

    def survey(self) -> Home:
        for name, verb in _UNDER_WAY.items():
            if (self.git_dir / name).exists():
                raise UserError(f"a git {verb} is under way in {self.top.folder}; finish it or give it up first")
        home = Home()
        for path, repository in self._repositories(TOP):
            if not repository.exists:
                home.not_initialised.append(path)
            elif commit := repository.commit("HEAD"):
                home.heads[path] = Head(commit, repository.branch())
            else:
                raise UserError(f"{repository.folder} is on a branch that has no commit yet")
        return home

    def uncommitted(self) -> set[str]:
        """The tracked files that have changes."""
        listing = ("--name-only", "--no-renames")
        unstaged = self.top.paths("diff", *listing, "--ignore-submodules=all")
        return unstaged | self.top.paths("diff", *listing, "--cached")

    def refuse_work_in_the_way(self, good: str, bad: str) -> None:
        """Now, and not hours from now when git would."""
        top, listing = self.top, ("--name-only", "--no-renames")
        touched = top.paths("log", *listing, "--diff-merges=separate", "--root", "--format=", bad, f"^{good}", "--")
        touched |= top.paths("diff", *listing, "HEAD", bad, "--") | top.paths("diff", *listing, good, bad, "--")
        absent = (top.folder / path for path in touched - top.paths("ls-files"))
        untracked = {str(path.relative_to(top.folder)) for path in absent if path.is_file() or path.is_symlink()}
        if clashes := sorted(untracked | (touched & self.uncommitted())):
            more = f" and {len(clashes) - _MOST_NAMED} more" * (len(clashes) > _MOST_NAMED)
            raise UserError(
                f"commits in this range would overwrite uncommitted work in {', '.join(clashes[:_MOST_NAMED])}{more};"
                " commit it, stash it or move it. Nothing was changed"
            )

    def move_to(self, commit: str, home: Home) -> None:
        self._move(TOP, commit, home)

    def go_back(self, home: Home) -> None:
        """One that is on a branch was never moved, or the user has moved it since."""
        refusals = []
        for path, head in home.heads.items():
            repository = self.top.inner(path)
            try:
                if repository.exists and not repository.branch():
                    branch = head.branch if head.branch and repository.commit(f"refs/heads/{head.branch}") else None
                    self._switch(path, Head(head.commit, branch), home)
            except GitRefused as error:
                refusals.append(str(error))
        if refusals:
            raise GitRefused("; ".join(refusals))

    def _repositories(self, path: str) -> Iterator[tuple[str, Repository]]:
        yield path, (repository := self.top.inner(path))
        for inner in repository.submodules() if repository.exists and repository.commit("HEAD") else ():
            yield from self._repositories(str(Path(path, inner)))

    def _move(self, path: str, commit: str, home: Home) -> None:
        repository = self.top.inner(path)
        if repository.commit("HEAD") != commit:
            if not repository.commit(commit):
                said = repository.download("fetch", "--quiet", "--no-recurse-submodules", "origin", commit)
                if not repository.commit(commit):
                    raise SubmoduleMissing(f"the submodule {path} lacks the commit {commit[:10]}: {said}")
            self._switch(path, Head(commit, None), home)
        for inner, recorded in repository.submodules().items():
            if (whole := str(Path(path, inner))) in home.not_initialised:
                continue
            if not repository.inner(inner).exists:
                said = repository.download("submodule", "--quiet", "update", "--init", "--checkout", "--", inner)
                if not repository.inner(inner).exists:
                    raise SubmoduleMissing(f"the submodule {whole} cannot be had: {said}")
            self._move(whole, recorded, home)

    def _switch(self, path: str, head: Head, home: Home) -> None:
        repository = self.top.inner(path)
        before = repository.commit("HEAD")
        for inner in repository.submodules():
            whole = str(Path(path, inner))
            if whole not in (*home.heads, *home.not_initialised) and repository.inner(inner).exists:
                # Only older commits have it, and we brought it in. git keeps it if it holds anyone's work.
                repository.ask("submodule", "--quiet", "deinit", "--", inner)
        # From the working folder, which git then keeps even where a commit has no file in it.
        starts_here = path == TOP and self._cwd.is_dir()
        where = repository._replace(folder=self._cwd) if starts_here else repository
        target = [head.branch] if head.branch else ["--detach", head.commit]
        where.git("checkout", "--quiet", "--no-overwrite-ignore", *target, "--")
        for changed in repository.paths("diff", "--name-only", "--no-renames", str(before), "HEAD", "--"):
            if changed.endswith(".py"):
                _drop_stale_bytecode(repository.folder / changed)


def _drop_stale_bytecode(source: Path) -> None:
    """Python trusts bytecode whose source has the same size and second, as that of the last commit well may."""
    with contextlib.suppress(OSError):
        second = (int(source.stat().st_mtime) & 0xFFFFFFFF).to_bytes(4, "little")
        for cached in (source.parent / "__pycache__").glob(f"{glob.escape(source.stem)}.*.pyc"):
            if cached.read_bytes()[8:12] == second:
                cached.unlink()
