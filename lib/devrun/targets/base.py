"""What a target module provides."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from devrun.settings import Settings


class Site(NamedTuple):
    """What a run offers its target."""

    workspace: Path
    """Held by this run alone, and handed on to later runs of the target: the place for caches."""
    scratch: Path
    """Empty, with a path short enough for sockets, and removed after the run."""
    environ: Mapping[str, str]
    python: str | None
    """The interpreter that the user chose with --python."""
    say: Callable[[str], None]
    settings: Settings = Settings()
    runs_pytest: bool = False


class Launch(NamedTuple):
    """How to start a command on a target."""

    python: str | None
    """What `python` means inside the command. None leaves it to PATH."""
    required: Mapping[str, str | None] = {}
    """Variables without which this would not be the target that was asked for. None unsets one."""
    defaults: Mapping[str, str] = {}
    """Variables that give way to the user's own."""
    import_path: tuple[Path, ...] = ()
    own_processes: tuple[str, ...] = ()
    """Command-line fragments of processes that the target leaves running by design. They are ended in silence."""
    board: str | None = None
    """The board that stands in for a card, if the user chose one."""
    variant: str | None = None
    """Set if this is not the target as devrun installs it. Results of different variants are never compared."""
    versions: Mapping[str, str] = {}


class Readiness(NamedTuple):
    subject: str
    ok: bool
    detail: str
    cure: str = ""


class Target(Protocol):
    def prepare(self, site: Site) -> Launch:
        """Set the target up for one run, or raise Unavailable."""

    def readiness(self, settings: Settings) -> list[Readiness]:
        """For `devrun doctor`. Installs and changes nothing."""


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "devrun"
