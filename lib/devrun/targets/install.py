"""The Python environments that `sim` and `dry` keep in the user's cache.

An environment counts as installed only while it matches its manifest, which is written last. So an interrupted
install and a damaged one look alike, and get the same cure: delete and install again.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from devrun.errors import Unavailable
from devrun.targets.base import Readiness, user_cache
from devrun.wire.files import try_lock

GLIBC_NEEDED = (2, 34)  # by the ttnn wheels
GIGABYTES_NEEDED = 4  # at the peak, with the downloads unpacked beside the environment
MANIFEST = "devrun-manifest.json"

FOR_TESTS = ("pytest-timeout==2.4.0", "dill==0.4.1", "multiprocess==0.70.19", "psutil==7.2.2")
"""tt-metal's conftest.py imports the last two."""


class Recipe(NamedTuple):
    target: str
    python: str
    conda: tuple[str, ...]
    """Packages from conda-forge."""
    wheels: tuple[str, ...]
    """Packages from PyPI, installed without their dependencies."""
    builder: str
    """The module that makes the environment. It runs as a program; see `packages.main`."""
    revision: int
    """Raise it when the builder makes something different from the same packages."""

    @property
    def prefix(self) -> Path:
        digest = hashlib.sha256(repr(tuple(self)).encode()).hexdigest()[:8]
        return user_cache() / "envs" / f"{self.target}-{digest}"

    @property
    def interpreter(self) -> Path:
        return self.prefix / "bin" / "python"

    @property
    def site_packages(self) -> Path:
        return self.prefix / "lib" / f"python{self.python}" / "site-packages"


def ensure(recipe: Recipe, say: Callable[[str], None]) -> None:
    """Install the environment, unless it is there and whole."""
    if obstacle := _obstacle():
        raise Unavailable(f"the {recipe.target} target cannot run here: {'; '.join(obstacle)}")
    if _flaw(recipe.prefix) is None:
        return
    with sole_installer(recipe.prefix, f"the {recipe.target} target", say) as lock:
        if flaw := _flaw(recipe.prefix):
            say(f"the {recipe.target} target is {flaw}; installing it into {recipe.prefix}")
            _install(recipe, lock, say)


@contextlib.contextmanager
def sole_installer(prefix: Path, what: str, say: Callable[[str], None]) -> Iterator[IO[str]]:
    """Holds the lock on a folder of the cache. Whoever had it before may have done the work."""
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            if not try_lock(lock.fileno()):
                say(f"waiting for another run to finish installing {what}")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock
    except OSError as error:
        raise Unavailable(
            f"cannot install {what}: {error}; set XDG_CACHE_HOME to a folder that you can write"
        ) from error


def readiness(recipe: Recipe) -> list[Readiness]:
    if obstacle := _obstacle():
        return [Readiness(recipe.target, False, *obstacle)]
    if flaw := _flaw(recipe.prefix):
        cure = f"devrun --target {recipe.target} -- true (needs conda-forge, PyPI and {GIGABYTES_NEEDED} GB of disk)"
        return [Readiness(recipe.target, False, flaw, cure)]
    return [Readiness(recipe.target, True, f"{recipe.wheels[0].replace('==', ' ')} in {recipe.prefix}")]


def _obstacle() -> tuple[str, str] | None:
    """What no install could overcome, and its cure."""
    elsewhere = "use another machine, or --target emu"
    if platform.machine() != "x86_64":
        return f"ttnn is built for x86-64, and this machine is {platform.machine()}", elsewhere
    library, version = platform.libc_ver()
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < GLIBC_NEEDED:
        found = f"{library} {version}" if library else "another C library"
        return f"ttnn needs glibc {'.'.join(map(str, GLIBC_NEEDED))} or newer, and this machine has {found}", elsewhere
    return cache_obstacle()


def cache_obstacle() -> tuple[str, str] | None:
    """Why ttnn could not compile in the user's cache, and the cure."""
    try:
        cache = str(user_cache())
    except RuntimeError:
        return "this user has no home folder", "set XDG_CACHE_HOME"
    # The runtime pastes paths into shell lines and linker options without quoting them.
    if odd := re.search(r"[^\w/.+@-]", cache):
        return f"ttnn cannot compile under {cache}, which has {odd[0]!r} in it", "set XDG_CACHE_HOME to a plainer path"
    return None


def _flaw(prefix: Path) -> str | None:
    """Why the environment cannot be used, or None if it can."""
    try:
        manifest = json.loads((prefix / MANIFEST).read_bytes())
        home, sizes = manifest["prefix"], dict(manifest["sizes"])
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return "not installed"
    except (OSError, ValueError, KeyError, TypeError):
        return f"damaged ({MANIFEST} cannot be read)"
    if not os.path.exists(home) or not prefix.samefile(home):  # noqa: PTH110
        return f"damaged (it was installed in {home}, and cannot be moved)"
    for name, size in sizes.items():
        try:
            if os.lstat(f"{home}/{name}").st_size != size:
                return f"damaged ({name} has changed)"
        except OSError:
            return f"damaged ({name} is missing)"
    return None


def _write_manifest(prefix: Path) -> None:
    # Python rewrites its byte code at will, and nothing reads the many host headers.
    files = (
        path
        for path in prefix.rglob("*")
        if not path.is_dir() and path.suffix != ".pyc" and not path.is_relative_to(prefix / "include")
    )
    sizes = {str(path.relative_to(prefix)): path.lstat().st_size for path in files}
    draft = prefix / f"{MANIFEST}.draft"
    draft.write_text(json.dumps({"prefix": str(prefix), "sizes": sizes}))
    draft.replace(prefix / MANIFEST)


def _install(recipe: Recipe, lock: IO[str], say: Callable[[str], None]) -> None:
    prefix, downloads = recipe.prefix, recipe.prefix.with_suffix(".downloads")
    (prefix / MANIFEST).unlink(missing_ok=True)
    for leftover in (prefix, downloads):
        if leftover.exists():
            shutil.rmtree(leftover)
    free = shutil.disk_usage(prefix.parent).free / 1e9
    if free < GIGABYTES_NEEDED:
        raise Unavailable(
            f"installing the {recipe.target} target needs {GIGABYTES_NEEDED} GB, and {prefix.parent} has "
            f"{free:.1f} GB free; make room, or set XDG_CACHE_HOME to a folder on a larger disk"
        )
    downloads.mkdir()
    try:
        _run_builder(recipe, downloads, lock, say)
        _write_manifest(prefix)
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    say(f"installed the {recipe.target} target")


def _run_builder(recipe: Recipe, downloads: Path, lock: IO[str], say: Callable[[str], None]) -> None:
    """The builder is a process of its own, because rattler leaves threads behind, which a supervisor must not have."""
    errors = downloads / "errors.txt"
    with (
        errors.open("wb") as stderr,
        subprocess.Popen(
            [sys.executable, "-m", recipe.builder, str(downloads)],
            cwd=downloads,
            env={**os.environ, "XDG_CACHE_HOME": str(user_cache().parent), "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            # If devrun is killed, the lock lasts for as long as the builder can still write.
            pass_fds=[lock.fileno()],
            text=True,
        ) as builder,
    ):
        try:
            for line in builder.stdout or ():
                say(f"  {line.rstrip()}")
            builder.wait()
        finally:
            builder.terminate()
    if builder.returncode:
        cause = errors.read_text(errors="replace").strip() or f"the installer ended with status {builder.returncode}"
        raise Unavailable(f"cannot install the {recipe.target} target: {cause}")
