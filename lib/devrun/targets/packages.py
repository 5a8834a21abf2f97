"""Fetching packages from conda-forge and PyPI. Runs in the builder process that `install` starts."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NoReturn

import rattler
from rattler.package_streaming import download_and_extract

from devrun.targets.install import Recipe

CHANNEL = "conda-forge"


class BuildError(Exception):
    pass


def progress(text: str) -> None:
    print(text, flush=True)


def call(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", close_fds=False)
    if result.returncode:
        raise BuildError("\n".join(result.stderr.strip().splitlines()[-3:]) or f"{command[0]} failed")


def run_at_start(recipe: Recipe, name: str, line: str) -> None:
    """Have the environment's interpreter, and no other program, run a line that begins with `import`."""
    (recipe.site_packages / f"devrun-{name}.pth").write_text(line + "\n")


class Conda:
    def __init__(self, downloads: Path) -> None:
        self.downloads = downloads
        self._client = rattler.Client([rattler.networking.RetryMiddleware()])
        self._gateway = rattler.Gateway(cache_dir=downloads / "index", client=self._client)

    async def create(self, prefix: Path, specs: Sequence[str], what: str) -> None:
        records = await rattler.solve(
            [CHANNEL], specs, gateway=self._gateway, virtual_packages=rattler.VirtualPackage.detect()
        )
        megabytes = sum(record.size or 0 for record in records) // 10**6
        progress(f"{what}: {len(records)} packages, {megabytes} MB, from {CHANNEL}")
        await rattler.install(
            records, prefix, cache_dir=self.downloads / "packages", client=self._client, show_progress=False
        )

    async def unpack(self, spec: str, what: str) -> Path:
        """One package without its dependencies, in a folder that lasts until the install ends."""
        found = await self._gateway.query([CHANNEL], ["linux-64"], [spec], recursive=False)
        record = next((record for records in found for record in records), None)
        if record is None:
            raise BuildError(f"{CHANNEL} has no {spec}")
        progress(f"{what}: {(record.size or 0) // 10**6} MB from {CHANNEL}")
        folder = self.downloads / record.name.normalized
        await download_and_extract(self._client, record.url, folder, record.sha256)
        return folder


async def _build(recipe: Recipe, conda: Conda, finish: Callable[[Conda], Awaitable[None]] | None) -> None:
    await conda.create(recipe.prefix, (f"python {recipe.python}.*", "pip", *recipe.conda), "Python and PyTorch")
    progress(f"ttnn: {len(recipe.wheels)} packages from PyPI")
    # The user's pip settings name the index and the proxy, so they stay; these flags undo those about where to install.
    flags = ["--no-deps", "--only-binary=:all:", "--no-user", "--no-input", "--quiet", f"--prefix={recipe.prefix}"]
    os.environ.update(PIP_REQUIRE_VIRTUALENV="0", PIP_CONSTRAINT=os.devnull, TMPDIR=str(conda.downloads))
    call(recipe.interpreter, "-I", "-m", "pip", "install", "--no-cache-dir", *flags, *recipe.wheels)
    # A tt-metal checkout on PYTHONPATH has a ttnn of its own, which must not replace the one that defines the target.
    run_at_start(recipe, "packages-first", f"import sys; sys.path.insert(0, {str(recipe.site_packages)!r})")
    if finish:
        await finish(conda)
    progress("compiling Python modules")
    call(recipe.interpreter, "-I", "-c", "import pytest, safetensors.torch, torch")


def main(recipe: Recipe, finish: Callable[[Conda], Awaitable[None]] | None = None) -> NoReturn:
    """Build an environment. The one argument is a folder for downloads; stdout is progress, stderr why it failed."""
    # As an exception, TERM also ends the program that `call` is waiting for.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = 1
    try:
        asyncio.run(_build(recipe, Conda(Path(sys.argv[1])), finish))
        status = 0
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr, flush=True)
    except Exception as error:  # rattler's errors share no other base
        print(f"{error}\nThe first use needs {CHANNEL} and PyPI; later ones work offline.", file=sys.stderr, flush=True)
    os._exit(status)  # rattler's threads can crash an interpreter that shuts down around them
