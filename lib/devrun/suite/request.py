"""What the user asked for: the suite file and the command line, combined."""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from devrun import settings
from devrun.errors import UserError
from devrun.gate.rules import Rules, project_rules
from devrun.night.model import Shard
from devrun.settings import Settings
from devrun.suite.file import Suite, read_suite
from devrun.suite.folders import unique_name
from devrun.suite.plan import digest, parse_shard


class Mode(Enum):
    FRESH = "fresh"
    RESUME = "resume"
    RERUN_FAILED = "rerun-failed"


class Request(NamedTuple):
    suite: Suite
    unique_name: str
    mode: Mode
    settings: Settings
    by_entry: Mapping[str, Settings]
    rules: Rules
    history: Path
    require_baseline: bool
    shard: Shard
    label: str | None

    @property
    def fingerprint(self) -> str:
        """What must stay the same for a night to be resumed. Limits and known failures may change."""
        commands = {
            name: [Path(entry.argv[1]).name, *entry.argv[2:]] if entry.has_cases or entry.hunt_s else entry.argv
            for name, entry in self.suite.entries.items()
        }
        chosen = [str(value) for name in settings.TARGET_OPTIONS if (value := getattr(self.settings, name))]
        return digest([commands, bool(self.settings.watcher), *chosen])


def from_arguments(args: argparse.Namespace) -> Request:
    """A flag or a DEVRUN_ variable wins over the suite file, which wins over pyproject.toml."""
    suite, base = read_suite(args.suite), settings.resolve(args)
    given = {name for name in ("target", "timeout", "stall") if getattr(args, name) or _variable(name)}
    target = base.target if "target" in given else suite.target
    target = "sim" if args.simulator and not args.target else target
    if target is None or target == "auto":
        choice = ", ".join(settings.TARGETS)
        raise UserError(f"{suite.path}: a suite never picks its target itself; set `target` or --target to {choice}")
    settings.refuse_unused_flags(args, target)
    base = base.on(target)._replace(hold=0, timeout_per_case=True)
    by_entry = {
        name: base._replace(**{key: limit for key, limit in entry.limits.items() if key not in given})  # type: ignore[arg-type]
        for name, entry in suite.entries.items()
    }
    name = unique_name(base.log_dir, suite.path)
    history = args.history or suite.history or base.log_dir / "history" / name
    if history.is_file():
        raise UserError(f"{history} is a file; a suite's history is a folder")
    mode = Mode.RESUME if args.resume else Mode.RERUN_FAILED if args.rerun_failed else Mode.FRESH
    required = args.require_baseline if args.require_baseline is not None else suite.require_baseline
    shard = Shard() if args.shard is None else parse_shard(args.shard)
    return Request(suite, name, mode, base, by_entry, project_rules(), history, required, shard, args.night or None)


def _variable(name: str) -> str | None:
    return os.environ.get(f"DEVRUN_{name.upper()}")
