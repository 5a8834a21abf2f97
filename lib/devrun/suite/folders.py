"""The nights in a log folder: finding the last one, and deleting old ones."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from devrun.errors import UserError
from devrun.results import accepted
from devrun.results.night import Shard
from devrun.suite import journal
from devrun.suite.journal import Journal, Opened


def nights(log_dir: Path, suite: str, target: str, shard: Shard) -> Iterator[tuple[Path, Opened]]:
    """Newest first."""
    for path in sorted((log_dir / "runs").glob(f"[!.]*/{journal.FILE}"), reverse=True):
        opened = journal.read_opening(path.parent)
        if opened and (opened.suite, opened.record["target"], Shard(*opened.shard)) == (suite, target, shard):
            yield path.parent.absolute(), opened


def prune(log_dir: Path, tonight: Opened, keep: int, history: Path) -> None:
    """Delete all but the newest `keep` nights of this suite, target and shard. No other folder is ever touched."""
    with contextlib.suppress(UserError, OSError):  # a newer devrun's night, or someone else's
        older = list(nights(log_dir, tonight.suite, tonight.record["target"], Shard(*tonight.shard)))[keep:]
        # A run folder can itself be a baseline, by its place or through a link.
        linked = [entry for entry in history.glob("*") if entry.is_symlink()]
        needed = [path.resolve() for path in (log_dir / "latest", history, *linked)]
        for folder, opened in older:
            place = folder.resolve()
            in_use = any(path.is_relative_to(place) for path in needed) or history.resolve() in place.parents[:2]
            if not (in_use or opened.record["id"] == tonight.record["id"] or any(folder.rglob(accepted.FILE))):
                _delete_unless_running(folder)


def _delete_unless_running(folder: Path) -> None:
    with contextlib.closing(Journal(folder)) as its_journal:
        if its_journal.try_lock() and not folder.is_symlink():
            # The bulk first: a deletion that is cut short then leaves a night that the next one still finds.
            shutil.rmtree(folder / "jobs", ignore_errors=True)
            shutil.rmtree(folder, ignore_errors=True)
