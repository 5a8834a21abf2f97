"""What `sim` and `dry` both do to run a real ttnn with no card behind it."""

from __future__ import annotations

import hashlib
import shlex
import shutil
from pathlib import Path

from devrun.targets.base import Site
from devrun.targets.install import Recipe, ensure

SFPI_IN_ROOT = "runtime/sfpi"
# Left in a shell from work on a card, each of these would bring in a card, other sources or another target.
_FOREIGN_VARIABLES = (
    "ARCH_NAME",
    "PYTHONHOME",
    "TT_MESH_GRAPH_DESC_PATH",
    "TT_METAL_CCACHE_KERNEL_SUPPORT",
    "TT_METAL_EMULE_MODE",
    "TT_METAL_JIT_SERVER_ENABLE",
    "TT_METAL_MOCK_CLUSTER_DESC_PATH",
    "TT_METAL_RUNTIME_ROOT",
    "TT_METAL_SIMULATOR",
    "TT_METAL_VISIBLE_DEVICES",
)


def own_python(recipe: Recipe, site: Site) -> str:
    """The target's interpreter, installed if need be."""
    ensure(recipe, site.say)
    if site.python:
        site.say(f"the {recipe.target} target has its own Python and ttnn, so {site.python} is not used")
    return str(recipe.interpreter)


def isolation(site: Site, *built_by: object) -> dict[str, str | None]:
    """Variables that keep a run apart from any card, and from the user's own tt-metal.

    Kernels are cached apart for each `built_by`. The runtime cannot tell dry's stand-in from the real compiler.
    """
    apart = f"-{hashlib.sha256(repr(built_by).encode()).hexdigest()[:8]}" if built_by else ""
    return {
        **dict.fromkeys(_FOREIGN_VARIABLES),
        "TT_VISIBLE_DEVICES": "",  # no card, even for another Python's ttnn
        # Never the user's cache: a card would later run the kernels that were left in it, dry's placeholders too.
        "TT_METAL_CACHE": str(site.workspace / f"kernels{apart}"),
        "PYTHONNOUSERSITE": "1",
        # ttnn starts Open MPI, which would leave a file in /dev/shm after each run.
        "OMPI_MCA_btl_sm_backing_directory": str(site.scratch),
    }


def fresh_root(site: Site) -> Path:
    """Where to lay out the sources and tools that the runtime expects. The last run's are gone."""
    root = site.workspace / "metal"
    shutil.rmtree(root, ignore_errors=True)
    return root


def lay_out(root: Path, sources: Path, sfpi: Path | None) -> Path:
    """A current ttnn's sources with another compiler, which the runtime looks for only among them and in /opt."""
    for entry in (*sources.iterdir(), *sources.glob("runtime/*")):
        if entry not in (sources / "runtime", sources / SFPI_IN_ROOT):
            link(root / entry.relative_to(sources), entry)
    if sfpi:
        link(root / SFPI_IN_ROOT, sfpi)
    return root


def link(path: Path, to: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(to)


def write_launcher(path: Path, *command: str | Path) -> None:
    """A program that runs `command` with its own arguments added."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
