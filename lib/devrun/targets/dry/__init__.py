"""The newest real ttnn on a mock chip: calls are checked, laid out and allocated, and nothing is computed."""

from __future__ import annotations

from pathlib import Path

from devrun.targets import install
from devrun.targets.base import Launch, Readiness, Site
from devrun.targets.dry.placeholder import placeholder_kernel
from devrun.targets.dry.recipe import RECIPE
from devrun.targets.runtime import fresh_root, isolation, link, own_python, write_launcher

HERE = Path(__file__).parent


def prepare(site: Site) -> Launch:
    python = own_python(RECIPE, site)
    return Launch(
        python,
        required={
            **isolation(site),
            "TT_METAL_MOCK_CLUSTER_DESC_PATH": str(HERE / "n150.yaml"),
            "TT_METAL_RUNTIME_ROOT": str(_runtime_root(fresh_root(site))),
        },
    )


def readiness() -> list[Readiness]:
    return install.readiness(RECIPE)


def _runtime_root(root: Path) -> Path:
    """The folder of sources and tools that the runtime expects, with a stand-in for the compiler."""
    package = RECIPE.site_packages / "ttnn"
    for name in ("tt_metal", "ttnn", "runtime/hw"):
        link(root / name, package / name)
    kernel = root / "placeholder.elf"
    kernel.write_bytes(placeholder_kernel())
    write_launcher(root / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++", "/bin/sh", HERE / "compiler.sh", kernel)
    return root
