"""What a bisect keeps in the git folder, where no checkout or clean reaches it, to go on or to get back."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devrun.bisect.checkout import Home
from devrun.bisect.search import SearchLog
from devrun.results import schema
from devrun.settings import Settings
from devrun.wire.files import replace_text
from devrun.wire.rows import dumps

SCHEMA = 1
NAME = "devrun-bisect.json"


@dataclass(frozen=True)
class BisectRequest:
    good: str
    bad: str
    command: list[str]
    build: str | None = None
    case: str | None = None
    metric: str | None = None


@dataclass
class BisectRecord:
    request: BisectRequest
    """With its ends as full hashes."""
    cwd: str
    folder: str
    """For the run folders and the builds' output."""
    settings: dict[str, Any]
    variables: dict[str, str]
    """The runtime's, which a new shell would lack."""
    home: Home | None = None
    """Set for as long as the checkout may be anywhere else."""
    log: SearchLog = field(default_factory=SearchLog)

    def save(self, git_dir: Path) -> None:
        # Private, since the command may hold a secret. Durable, since a hung card can take the host down.
        replace_text(git_dir / NAME, dumps({"schema": SCHEMA, **vars(self)}), durable=True, private=True)

    @property
    def run_settings(self) -> Settings:
        known = {name: value for name, value in self.settings.items() if name in Settings._fields}
        return Settings(**{name: Path(v["path"]) if isinstance(v, dict) else v for name, v in known.items()})  # type: ignore[arg-type]


def stored_settings(settings: Settings) -> dict[str, Any]:
    return {
        name: {"path": str(value.absolute())} if isinstance(value, Path) else value
        for name, value in settings._asdict().items()
    }


def read_record(git_dir: Path) -> BisectRecord | None:
    path = git_dir / NAME
    return schema.build(BisectRecord, schema.load(path, SCHEMA), path) if path.exists() else None
