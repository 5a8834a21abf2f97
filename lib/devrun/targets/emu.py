"""The `emu` target: `import ttnn` gives devrun's host implementation."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path

from devrun.settings import Settings
from devrun.targets.base import Launch, Readiness, Site


def prepare(site: Site) -> Launch:
    python = (
        site.python
        or _active_python(site.environ, ["torch", "numpy", *["pytest"] * site.runs_pytest])
        or sys.executable
    )
    return Launch(python, import_path=(Path(__file__).parent.parent / "emu" / "site",), board=site.settings.board)


def readiness(_: Settings) -> list[Readiness]:
    missing = [name for name in ("torch", "numpy") if importlib.util.find_spec(name) is None]
    if missing:
        return [Readiness("emu", False, f"{' and '.join(missing)} cannot be imported", "install devrun again")]
    return [Readiness("emu", True, "ready")]


def _active_python(environ: Mapping[str, str], needs: list[str]) -> str | None:
    """An activated environment has the probe's own imports, so it is preferred if the command can run in it."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := environ.get(variable):
            has_needs = all(any(Path(prefix).glob(f"lib/python3.1?/site-packages/{name}")) for name in needs)
            return str(Path(prefix, "bin", "python")) if has_needs else None
    return None
