"""The nights in a log folder: whose they are, finding the last one, and deleting old ones."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from pathlib import Path

from devrun.errors import UserError
from devrun.night import journal
from devrun.night.journal import Journal, Opened
from devrun.night.model import Shard
from devrun.results import accepted
from devrun.results.folder import read_run
from devrun.results.origin import Origin
from devrun.results.record import Verdict


def unique_name(log_dir: Path, suite: Path) -> str:
    """The suite file's name, or with a number if another suite that uses this log folder has it already.

    A link to the file claims the name. If that file has gone, as when a checkout moves, its name is free again.
    """
    folder = (log_dir / "history").resolve()
    names = (suite.stem if number == 1 else f"{suite.stem}.{number}" for number in itertools.count(1))
    with contextlib.suppress(OSError):  # the night says why it cannot be stored
        folder.mkdir(parents=True, exist_ok=True)
        for link in folder.glob("*.suite"):
            if suite.stem in (link.stem, link.stem.rpartition(".")[0]) and link.resolve() == suite.resolve():
                return link.stem
        for name in names:
            link = folder / f"{name}.suite"
            if link.is_symlink() and not link.exists():
                link.unlink(missing_ok=True)
            with contextlib.suppress(FileExistsError):
                link.symlink_to(os.path.relpath(suite.resolve(), folder))
            if link.resolve() == suite.resolve():
                return name
    return suite.stem


def nights(log_dir: Path, name: str, target: str, shard: Shard) -> list[tuple[Path, Opened]]:
    """Newest first. `name` is the suite's unique name."""
    found = []
    for path in (log_dir / "runs").glob(f"[!.]*/{journal.FILE}"):
        opened = journal.read_opening(path.parent)
        if opened and (opened.unique_name or opened.suite, opened.record.target, opened.part) == (name, target, shard):
            found.append((path.parent.absolute(), opened))
    return sorted(found, key=lambda night: Origin.of_run(night[1].record).order, reverse=True)


def prune(log_dir: Path, tonight: Opened, keep: int, history: Path) -> None:
    """Delete all but the newest `keep` nights of this suite, target and shard. No other folder is ever touched.

    Reruns and nights that did not finish are counted apart, so that they push out no real night.
    """
    with contextlib.suppress(UserError, OSError):  # a newer devrun's night, or someone else's
        found = nights(log_dir, tonight.unique_name or tonight.suite, tonight.record.target, tonight.part)
        real = [(folder, opened) for folder, opened in found if not opened.rerun_of and _has_finished(folder)]
        others = [night for night in found if night not in real]
        # A run folder can itself be a baseline, by its place or through a link.
        linked = [entry for entry in history.glob("*") if entry.is_symlink()]
        needed = [path.resolve() for path in (log_dir / "latest", history, *linked)]
        for folder, opened in (*real[keep:], *others[keep:]):
            place = folder.resolve()
            in_use = any(path.is_relative_to(place) for path in needed) or history.resolve() in place.parents[:2]
            if not (in_use or opened.record.id == tonight.record.id or any(folder.rglob(accepted.FILE))):
                _delete_unless_running(folder)


def _has_finished(folder: Path) -> bool:
    with contextlib.suppress(UserError):
        return read_run(folder).verdict in (Verdict.PASS, Verdict.FAIL)
    return False


def _delete_unless_running(folder: Path) -> None:
    with contextlib.closing(Journal(folder)) as its_journal:
        if its_journal.try_lock() and not folder.is_symlink():
            # The bulk first: a deletion that is cut short then leaves a night that the next one still finds.
            shutil.rmtree(folder / "jobs", ignore_errors=True)
            shutil.rmtree(folder, ignore_errors=True)
