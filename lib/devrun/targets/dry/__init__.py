"""The newest real ttnn on a mock chip: calls are checked, laid out and allocated, and nothing is computed."""

from __future__ import annotations

from pathlib import Path

from devrun.errors import Unavailable
from devrun.settings import Settings
from devrun.targets import install, sfpi
from devrun.targets.base import Launch, Readiness, Site
from devrun.targets.dry.placeholder import placeholder_kernel
from devrun.targets.dry.recipe import RECIPE, sources_folder
from devrun.targets.runtime import SFPI_IN_ROOT, fresh_root, isolation, lay_out, own_python, write_launcher

HERE = Path(__file__).parent


def prepare(site: Site) -> Launch:
    python, sources = own_python(RECIPE, site), sources_folder()
    compiler = sfpi.at_hand(site.settings.sfpi, sources)
    root = lay_out(fresh_root(site), sources, compiler.folder if compiler else None)
    mock = {
        "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(HERE / "boards" / f"{site.settings.board or 'n150'}.yaml"),
        "TT_METAL_RUNTIME_ROOT": str(root),
    }
    launch = Launch(python, isolation(site) | mock, board=site.settings.board)
    if not compiler:
        _add_stand_in_compiler(root)
        return launch
    site.say(f"compiling kernels with {sfpi.describe(compiler, sources)}")
    required = isolation(site, sources, compiler) | mock
    return launch._replace(required=required, variant="compiled", versions={"sfpi": compiler.version})


def readiness(settings: Settings) -> list[Readiness]:
    (installed,) = install.readiness(RECIPE)
    if not installed.ok:
        return [installed]
    try:
        compiler = sfpi.at_hand(settings.sfpi, sources_folder())
    except Unavailable as error:
        return [installed._replace(ok=False, detail=str(error), cure="correct --sfpi")]
    kernels = f"compiled by {sfpi.describe(compiler, sources_folder())}" if compiler else "not compiled"
    return [installed._replace(detail=f"{installed.detail}; kernels are {kernels}")]


def _add_stand_in_compiler(root: Path) -> None:
    kernel = root / "placeholder.elf"
    kernel.write_bytes(placeholder_kernel())
    write_launcher(root / SFPI_IN_ROOT / sfpi.COMPILER, "/bin/sh", HERE / "compiler.sh", kernel)
