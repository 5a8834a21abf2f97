"""What `sim` and `dry` both do to run a real ttnn with no card behind it."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from pathlib import Path

from devrun.targets.base import Site
from devrun.targets.install import Recipe, ensure

# Left in a shell from work on a card, each of these would bring in a card, other sources or another target.
# A target sets those that it needs.
ISOLATION: Mapping[str, str | None] = {
    "TT_VISIBLE_DEVICES": "",  # no card, even for another Python's ttnn
    "PYTHONNOUSERSITE": "1",
    **dict.fromkeys(
        (
            "ARCH_NAME",
            "PYTHONHOME",
            "TT_MESH_GRAPH_DESC_PATH",
            "TT_METAL_EMULE_MODE",
            "TT_METAL_HOME",
            "TT_METAL_JIT_SERVER_ENABLE",
            "TT_METAL_MOCK_CLUSTER_DESC_PATH",
            "TT_METAL_RUNTIME_ROOT",
            "TT_METAL_SIMULATOR",
            "TT_METAL_SLOW_DISPATCH_MODE",
            "TT_METAL_VISIBLE_DEVICES",
        )
    ),
}


def own_python(recipe: Recipe, site: Site) -> str:
    """The target's interpreter, installed if need be."""
    ensure(recipe, site.say)
    if site.python:
        site.say(f"the {recipe.target} target has its own Python and ttnn, so {site.python} is not used")
    return str(recipe.interpreter)


def link(path: Path, to: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(to)


def write_launcher(path: Path, *command: str | Path) -> None:
    """A program that runs `command` with its own arguments added."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
