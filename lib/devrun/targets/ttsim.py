"""`sim` on the user's own copy of Tenstorrent's simulator, ttsim: a shared library that runs inside ttnn's process."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from devrun.errors import Unavailable, why_unreadable
from devrun.settings import NO_SFPI, Settings
from devrun.targets import install, sfpi
from devrun.targets.base import Launch, Readiness, Site
from devrun.targets.dry.recipe import RECIPE, sources_folder
from devrun.targets.runtime import fresh_root, isolation, lay_out, link

VARIABLE = "TT_METAL_SIMULATOR"
_ANSWER_S = 60


class SimulatedChip(NamedTuple):
    name: str
    descriptor: str

    @property
    def variant(self) -> str:
        return f"ttsim-{self.name.lower()}"


_CHIPS_BY_PCI_ID = {
    0x401E_1E52: SimulatedChip("Wormhole", "wormhole_b0_80_arch.yaml"),
    0xB140_1E52: SimulatedChip("Blackhole", "blackhole_140_arch.yaml"),
}
_ASK_FOR_PCI_ID = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
library.libttsim_init()
print(library.libttsim_pci_config_rd32(0, 0) & 0xFFFFFFFF)
"""
# Found and not imported, since importing ttnn may reach for a card.
_ASK_FOR_TTNN = """
import importlib.util, sys
del sys.path[0]
print((importlib.util.find_spec("ttnn") or sys.exit("it has no ttnn")).origin)
"""


def is_chosen(settings: Settings, environ: Mapping[str, str]) -> bool:
    return bool(settings.simulator or environ.get(VARIABLE))


def prepare(site: Site) -> Launch:
    if not site.settings.simulator:
        return _as_the_user_set_it_up(site)
    library = site.settings.simulator.absolute()
    chip = chip_of(library)
    _check_the_rest(site.settings)
    if not site.python:
        install.ensure(RECIPE, site.say)
    sources = _sources_of(site.python, site.environ) if site.python else sources_folder()
    compiler = sfpi.at_hand(site.settings.sfpi, sources) or sfpi.download(sources, site.say)
    site.say(f"using your {chip.name} simulator, {library}, and {sfpi.describe(compiler, sources)}")
    root = lay_out(fresh_root(site), sources, compiler.folder)
    # The driver wants this name for the descriptor, and a library that ends in .so beside it.
    link(root / "devrun-simulator/soc_descriptor.yaml", sources / "tt_metal/soc_descriptors" / chip.descriptor)
    link(root / "devrun-simulator/libttsim.so", library)
    required = isolation(site, sources, compiler) | {
        VARIABLE: str(root / "devrun-simulator/libttsim.so"),
        "TT_METAL_RUNTIME_ROOT": str(root),
        "TT_METAL_DISABLE_SFPLOADMACRO": "1",  # an instruction that ttsim does not model
    }
    if site.python:
        del required["PYTHONNOUSERSITE"], required["PYTHONHOME"]  # its ttnn may be found through either
    python = site.python or str(RECIPE.interpreter)
    # With the watcher in the dispatch kernels, closing the device takes 20 s, which a short --stall calls a hang.
    defaults = {"TT_METAL_WATCHER_DISABLE_DISPATCH": "1"}
    return Launch(python, required, defaults, variant=chip.variant, versions={"sfpi": compiler.version})


def readiness(settings: Settings) -> list[Readiness]:
    if not settings.simulator:
        found = Path(os.environ[VARIABLE]).exists()
        return [Readiness("sim", found, f"your simulator, {os.environ[VARIABLE]}", f"correct {VARIABLE}")]
    checks = []
    try:
        chip = chip_of(settings.simulator.absolute())
        checks.append(Readiness("sim", True, f"your {chip.name} simulator, {settings.simulator}"))
        _check_the_rest(settings)
        if not settings.python and not (installed := install.readiness(RECIPE)[0]).ok:
            return [*checks, installed._replace(subject="sim's ttnn")]
        sources = _sources_of(settings.python, os.environ) if settings.python else sources_folder()
        if compiler := sfpi.at_hand(settings.sfpi, sources):
            return [*checks, Readiness("sim's compiler", True, sfpi.describe(compiler, sources))]
        release = sfpi.Release.named_by(sources)
        cure = f"give --sfpi, or let the first run download {release.url}"
        return [*checks, Readiness("sim's compiler", False, f"SFPI {release.version} is not installed", cure)]
    except Unavailable as error:
        return [*checks, Readiness("sim's set-up" if checks else "sim", False, str(error))]


def chip_of(library: Path) -> SimulatedChip:
    """Asks the library, since every build from source has the same name. A process of its own does, as it may die."""
    try:
        library.open("rb").close()
    except OSError as error:
        raise Unavailable(f"the simulator {library}: {why_unreadable(library, error)}") from None
    question = [sys.executable, "-I", "-S", "-c", _ASK_FOR_PCI_ID, str(library)]
    answer = _last_line(question, {}, f"{library} is not a ttsim library that runs on this machine")
    if chip := answer.isdecimal() and _CHIPS_BY_PCI_ID.get(int(answer)):
        return chip
    raise Unavailable(f"{library} simulates neither Wormhole nor Blackhole; set it up yourself, with {VARIABLE}")


def _as_the_user_set_it_up(site: Site) -> Launch:
    theirs = Path(site.environ[VARIABLE])
    if not theirs.exists():
        raise Unavailable(f"{VARIABLE} names {theirs}, which does not exist; correct it or unset it")
    site.say(f"using your simulator, {theirs}, with your own Python and ttnn")
    try:
        variant = chip_of(theirs.absolute()).variant
    except Unavailable:  # the runtime also takes other simulators
        variant = "own"
    return Launch(site.python, variant=variant)


def _check_the_rest(settings: Settings) -> None:
    if settings.sfpi == NO_SFPI:
        raise Unavailable("a simulator needs a real kernel compiler, and sfpi is set to none; give --sfpi DIR")
    if obstacle := install.cache_obstacle():
        raise Unavailable("; ".join(obstacle))


def _sources_of(python: str, environ: Mapping[str, str]) -> Path:
    """Where the kernels' sources are: inside a wheel's package, or at the top of a checkout."""
    package = (
        Path(_last_line([python, "-c", _ASK_FOR_TTNN], environ, f"{python} cannot run the simulator")).resolve().parent
    )
    for sources in (package, package.parent.parent):
        if (sources / sfpi.RELEASE_FILE).is_file():
            return sources
    raise Unavailable(f"the ttnn of {python} has no {sfpi.RELEASE_FILE}, so it is too old; leave out --python")


def _last_line(command: list[str], environ: Mapping[str, str], failure: str) -> str:
    try:
        answer = subprocess.run(
            command,
            env=environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ANSWER_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"{failure}: {getattr(error, 'strerror', 'it does not answer')}") from None
    if answer.returncode:
        said = (answer.stdout + answer.stderr).strip().rpartition("\n")[2]
        raise Unavailable(f"{failure}: {said or f'it ended with status {answer.returncode}'}")
    return answer.stdout.strip().rpartition("\n")[2]
