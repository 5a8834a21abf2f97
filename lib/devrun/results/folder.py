"""The run folder: `<log-dir>/runs/<id>/`, with `<log-dir>/latest` pointing to the newest."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from devrun.errors import UserError, why_unreadable
from devrun.results import schema
from devrun.results.ops import OpRecord
from devrun.results.permissions import shared_mode
from devrun.results.record import SCHEMA, Run
from devrun.results.secrets import Secrets
from devrun.wire import rows
from devrun.wire.files import replace_text

RECORD = "run.json"
OUTPUT = "output.log"
ROWS = "results.jsonl"
OPS = "ops.jsonl"
NIGHT = "night.json"
EVIDENCE = "evidence"
REPRO_NAMES = ("repro", "repro2")
"""Of the scripts that repeat one op's call, and of their inputs."""
_VERDICT_BYTES = 64 << 10
# Runs hold output and uncommitted source. History and baselines are left for the user to commit.
_NOT_FOR_GIT = "/.gitignore\n/drills/\n/latest\n/reports/\n/runs/\n"
RUNTIME_WATCHER_LOG = "generated/watcher/watcher.log"
"""Where the runtime writes it, under TT_METAL_LOGS_PATH."""


class RunFolder:
    """Writes one run's files. A full disk or a missing permission is reported once, and never raised."""

    def __init__(self, path: Path, say: Callable[[str], None], secrets: Secrets | None = None) -> None:
        self.path, self.secrets = path.absolute(), secrets or Secrets({})
        self.whole = True
        """False once anything could not be written."""
        self._say = say
        with self.writing():
            self.path.mkdir(parents=True, exist_ok=True)
            (self.path / ROWS).touch()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self.whole:
                self._say(f"warning: cannot write the run folder {self.path}: {error.strerror}; the run goes on")
            self.whole = False

    def has_room(self, size: int) -> bool:
        with contextlib.suppress(OSError):
            disk = os.statvfs(self.path)
            return self.whole and disk.f_bavail * disk.f_frsize >= size
        return False

    @contextlib.contextmanager
    def room_kept(self) -> Iterator[None]:
        """Holds some of the disk in a nameless file, so that the verdict can be saved after output has filled it."""
        with contextlib.ExitStack() as kept:
            with contextlib.suppress(OSError):
                descriptor = os.open(self.path, os.O_TMPFILE | os.O_WRONLY, 0o600)
                kept.callback(os.close, descriptor)
                os.write(descriptor, bytes(_VERDICT_BYTES))
            yield

    def save(self, run: Run) -> None:
        with self.writing():
            write_run(self.path, run)

    def add_rows(self, new: list[rows.Row]) -> None:
        with self.writing(), (self.path / ROWS).open("a", encoding="utf-8") as file:
            file.writelines(rows.dumps(row) + "\n" for row in new)

    def replace_rows(self, new: list[rows.Row]) -> None:
        with self.writing():
            replace_text(self.path / ROWS, "".join(rows.dumps(row) + "\n" for row in new))

    def add_op(self, record: OpRecord) -> None:
        with self.writing(), (self.path / OPS).open("a", encoding="utf-8") as file:
            file.write(rows.dumps(record) + "\n")

    def add_evidence(self, name: str, content: str | bytes, sources: Sequence[Path] = ()) -> None:
        """Text is stored without secrets. A copy of `sources` is readable by nobody who could not read those."""
        data = self.secrets.hide(content).encode(errors="backslashreplace") if isinstance(content, str) else content
        with self.writing():
            path = self.path / EVIDENCE / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            mode = shared_mode(sources, path.parent)
            with open(path, "xb", opener=lambda file, flags: os.open(file, flags, mode)) as file:
                file.write(self.secrets.hide_values(data))

    def make_latest(self) -> None:
        log_dir = self.path.parent.parent
        if not (log_dir / "latest").is_symlink():
            with contextlib.suppress(OSError), (log_dir / ".gitignore").open("x") as file:
                file.write(_NOT_FOR_GIT)
        draft = log_dir / f".latest.{self.path.name}"
        try:
            draft.symlink_to(self.path.relative_to(log_dir))
            draft.replace(log_dir / "latest")
        except OSError as error:
            with contextlib.suppress(OSError):
                draft.unlink()
            if self.whole:
                self._say(f"warning: {log_dir / 'latest'} cannot be pointed to this run: {error.strerror}")


def new_run_path(log_dir: Path) -> Path:
    """A path that no other run has. Names sort by starting time, in UTC."""
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
    # The milliseconds stand apart, or an order that reads numbers as numbers would join them to the random digits.
    return run_path(log_dir, f"{stamp}-{int(now % 1 * 1000):03d}-{os.urandom(3).hex()}")


def run_path(log_dir: Path, run_id: str) -> Path:
    return log_dir / "runs" / run_id


def latest_run(log_dir: Path) -> Path:
    link = log_dir / "latest"
    if not link.is_dir():
        raise UserError(f"{link}: no run has been recorded there; name a run folder, or give --log-dir")
    return link.resolve()


def in_its_own_run(word: str) -> str:
    """`latest` moves as a run starts, so a script of the last run must be named by its real folder before that."""
    path = Path(word)
    if path.stem in REPRO_NAMES and path.parent.name == "latest" and path.parent.is_symlink():
        return str(path.parent.parent / path.parent.readlink() / path.name)
    return word


def is_run(path: Path) -> bool:
    return (path / RECORD).exists()


def holds_rows(path: Path) -> bool:
    return is_run(path) or (path / ROWS).exists()


def locate(path: Path) -> Path:
    """People also name a run by one of its files. Any other path is returned as it is."""
    return path.parent if path.name in (RECORD, ROWS, NIGHT) and is_run(path.parent) else path


def read_run(folder: Path) -> Run:
    try:
        data = (folder / RECORD).read_bytes()
    except OSError as error:
        why = why_unreadable(folder / RECORD, error)
        raise UserError(f"{folder} is not a run folder: cannot read {RECORD}: {why}") from None
    run = schema.salvage(Run, schema.parse(data, SCHEMA, folder / RECORD))
    run.id = run.id or folder.resolve().name
    return run


def write_run(folder: Path, run: Run, *, durable: bool = False) -> None:
    replace_text(folder / RECORD, rows.dumps(run.to_json(), indent=1) + "\n", durable=durable)
