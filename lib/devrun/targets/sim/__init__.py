"""Real ttnn, compiler, kernels and watcher on Wolfpine, an instruction-level simulator of a Wormhole chip."""

from __future__ import annotations

import os
from pathlib import Path

from devrun.settings import Settings
from devrun.targets import install, ttsim
from devrun.targets.base import Launch, Readiness, Site
from devrun.targets.runtime import fresh_root, isolation, link, own_python, write_launcher
from devrun.targets.sim.recipe import COMPILER, RECIPE, SFPI_FOLDER

HERE = Path(__file__).parent
# The runtime reads its grid from this file whenever it talks to a simulator.
GRID_FILE = "core_descriptors/wormhole_b0_versim_1x1_arch.yaml"


def prepare(site: Site) -> Launch:
    if ttsim.is_chosen(site.settings, site.environ):
        return ttsim.prepare(site)
    python = own_python(RECIPE, site)
    home = _metal_home(fresh_root(site))
    return Launch(
        python,
        required={
            **isolation(site),
            "ARCH_NAME": "wormhole_b0",
            "TT_METAL_HOME": str(home),
            "TT_METAL_SIMULATOR": str(_simulator_folder(home / "simulator")),
            "TT_METAL_SLOW_DISPATCH_MODE": "1",
        },
        defaults={"USER": "devrun"},  # the runtime crashes without one
        own_processes=(str(HERE / "run.sh"), str(HERE / "server.py")),
    )


def readiness(settings: Settings) -> list[Readiness]:
    return ttsim.readiness(settings) if ttsim.is_chosen(settings, os.environ) else install.readiness(RECIPE)


def _metal_home(home: Path) -> Path:
    """The folder of sources and tools that the runtime expects. Its watcher writes there too, so no runs share one."""
    package = RECIPE.site_packages / "ttnn"
    link(home / "ttnn", package)
    link(home / "runtime" / "hw", package / "runtime" / "hw")
    link(home / "runtime" / "sfpi" / "include", RECIPE.prefix / SFPI_FOLDER / "include")
    write_launcher(home / "runtime" / "sfpi" / COMPILER, *_cached_compiler(home.parent))
    for entry in (package / "tt_metal").iterdir():
        if entry.name != Path(GRID_FILE).parts[0]:
            link(home / "tt_metal" / entry.name, entry)
    link(home / "tt_metal" / GRID_FILE, HERE / "grid.yaml")
    return home


def _cached_compiler(workspace: Path) -> list[str | Path]:
    """This release compiles its firmware and every kernel anew in each process, so ccache remembers the results."""
    settings = {
        "cache_dir": RECIPE.prefix.with_suffix(".ccache"),
        "max_size": "1G",
        "base_dir": workspace,  # with hash_dir, lets all workspaces share results
        "hash_dir": "false",
        "depend_mode": "true",
    }
    options = [f"{name}={value}" for name, value in settings.items()]
    ccache = RECIPE.prefix / "bin" / "ccache"
    return ["/bin/sh", HERE / "compiler.sh", ccache, *options, RECIPE.prefix / SFPI_FOLDER / COMPILER]


def _simulator_folder(folder: Path) -> Path:
    link(
        folder / "soc_descriptor.yaml", RECIPE.site_packages / "ttnn/tt_metal/soc_descriptors/wormhole_b0_80_arch.yaml"
    )
    server = (RECIPE.interpreter, "-I", HERE / "server.py", folder / "lock")
    write_launcher(folder / "run.sh", "/bin/sh", HERE / "run.sh", *server)
    return folder
