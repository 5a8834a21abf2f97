"""SFPI, the kernel compiler: which release a ttnn wants, where one is, and fetching it from its makers."""

from __future__ import annotations

import contextlib
import hashlib
import platform
import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from devrun.errors import Unavailable
from devrun.settings import NO_SFPI
from devrun.targets.base import user_cache
from devrun.targets.install import sole_installer
from devrun.targets.runtime import SFPI_IN_ROOT
from devrun.wire.machine import system_path

COMPILER = "compiler/bin/riscv-tt-elf-g++"
RELEASE_FILE = "tt_metal/sfpi-version"
_SYSTEM_FOLDER = "/opt/tenstorrent/sfpi"
_SILENCE_S = 60


class Compiler(NamedTuple):
    folder: Path
    version: str

    def __str__(self) -> str:
        return f"SFPI {self.version} in {self.folder}"


class Release(NamedTuple):
    """What a ttnn says of its compiler."""

    version: str
    url: str
    sha256: str | None
    """None if the makers have no archive for this machine."""

    @classmethod
    def named_by(cls, sources: Path) -> Release:
        file = sources / RELEASE_FILE
        fields = dict(re.findall(r"(?m)^sfpi_(\w+)='(.*)'$", file.read_text(errors="replace")))
        if not (fields.get("version") and fields.get("repo")):
            raise Unavailable(f"{file} does not say which SFPI this ttnn wants; install ttnn again")
        version, system = fields["version"], f"{platform.machine()}_{_distribution()}"
        url = f"{fields['repo']}/releases/download/{version}/sfpi_{version}_{system}.txz"
        return cls(version, url, fields.get(f"{system}_txz_hash") if fields.get("hashtype") == "sha256" else None)

    @property
    def downloaded(self) -> Path:
        return user_cache() / "envs" / f"sfpi-{(self.sha256 or '')[:12]}"


def at_hand(chosen: str | None, sources: Path) -> Compiler | None:
    """The user's choice of any version, or else a copy of the very release that the ttnn in `sources` names."""
    if chosen:
        return None if chosen == NO_SFPI else _examine(Path(chosen))
    release = Release.named_by(sources)
    # A tt-metal checkout fetches a compiler of its own as it is built.
    for folder in (sources / SFPI_IN_ROOT, system_path(_SYSTEM_FOLDER), release.downloaded):
        with contextlib.suppress(Unavailable):
            if (found := _examine(folder)).version == release.version:
                return found
    return None


def download(sources: Path, say: Callable[[str], None]) -> Compiler:
    release = Release.named_by(sources)
    if not release.sha256:
        raise Unavailable(f"ttnn names no archive of SFPI {release.version} for this machine; give --sfpi")
    with sole_installer(release.downloaded, f"SFPI {release.version}", say):
        if found := at_hand(None, sources):
            return found
        say(f"downloading SFPI {release.version}, the kernel compiler, from {release.url}")
        draft = release.downloaded.with_suffix(".downloads")
        for leftover in (draft, release.downloaded):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            _unpack(_fetch(release, draft / "sfpi.txz"), draft)
            version = _examine(draft / "sfpi").version
            (draft / "sfpi").rename(release.downloaded)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return Compiler(release.downloaded, version)


def describe(compiler: Compiler, sources: Path) -> str:
    wanted = Release.named_by(sources).version
    return str(compiler) + ("" if compiler.version == wanted else f" (this ttnn names {wanted})")


def _examine(folder: Path) -> Compiler:
    program = folder / COMPILER
    if not program.is_file():
        raise Unavailable(f"{folder} is not an SFPI folder: it has no {COMPILER}")
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Unavailable(f"{program} cannot be run: {error.strerror}") from None
    if version := re.search(r"sfpi:([^\[\])\s]+)", answer.stdout):
        return Compiler(folder, version[1])
    said = (answer.stderr or answer.stdout).strip().partition("\n")[0]
    raise Unavailable(f"{program} does not give an SFPI version: {said or 'it printed nothing'}")


def _fetch(release: Release, archive: Path) -> Path:
    import http.client
    import urllib.request

    cure = "fetch it yourself, unpack it and give --sfpi"
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(release.url, timeout=_SILENCE_S) as response, archive.open("wb") as file:
            while chunk := response.read(1 << 20):
                digest.update(chunk)
                file.write(chunk)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Unavailable(f"cannot download {release.url}: {error}; {cure}") from None
    if digest.hexdigest() != release.sha256:
        raise Unavailable(
            f"{release.url} has the SHA-256 {digest.hexdigest()}, and ttnn names {release.sha256}, "
            f"so it was not unpacked; try again, or {cure}"
        )
    return archive


def _unpack(archive: Path, folder: Path) -> None:
    import tarfile

    with tarfile.open(archive) as contents:
        # Early releases of Python 3.10 and 3.11 have no filters. The hash makes this as trusted as ttnn itself.
        contents.extraction_filter = getattr(tarfile, "data_filter", None)
        contents.extractall(folder)


def _distribution() -> str:
    """The makers build for two families. Debian's build is the one to try on any other."""
    with contextlib.suppress(OSError):
        system = platform.freedesktop_os_release()
        if "fedora" in (system["ID"], *system.get("ID_LIKE", "").split()):
            return "fedora"
    return "debian"
