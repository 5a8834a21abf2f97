"""Installs the programs that some tests drive, where they are missing, and prints a folder to add to PATH."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

PREFIX = Path(sys.prefix) / "tools"


async def install_actionlint() -> None:
    records = await rattler.solve(["conda-forge"], ["actionlint"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, PREFIX, show_progress=False)


def install_from_apt(packages: list[str]) -> None:
    apt = ["sudo"] * (os.geteuid() != 0) + ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    for arguments in (["update"], ["install", "--yes", "--no-install-recommends", *packages]):
        subprocess.run([*apt, *arguments], stdout=sys.stderr, check=True)


if not (PREFIX / "bin" / "actionlint").exists():
    asyncio.run(install_actionlint())
if missing := [name for name in ("chromium", "zsh") if not shutil.which(name)]:
    install_from_apt(missing)
print(PREFIX / "bin", flush=True)
