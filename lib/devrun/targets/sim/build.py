"""Builds the simulator's environment: the packages, then the kernel compiler and two cures for ttnn."""

from __future__ import annotations

import mmap
import struct
from pathlib import Path

from devrun.targets import packages
from devrun.targets.sim.recipe import COMPILER, RECIPE, SFPI_FOLDER, SFPI_PACKAGE

PT_LOAD, PF_W, PF_R = 1, 2, 4


def mend_segments(program: Path) -> None:
    """Cure a program that segfaults at start, as several of SFPI's do.

    Packaging left a read-only segment on the last page of a writable one, and mapping it takes write access from both.
    """
    with program.open("r+b") as file:
        header = file.read(64)
        if not header.startswith(b"\x7fELF\x02"):
            return
        table, entry_size, entries = struct.unpack_from("<Q14xHH", header, 32)
        last_writable_page = None
        for entry in range(table, table + entries * entry_size, entry_size):
            file.seek(entry)
            kind, flags, address, size = struct.unpack("<II8xQ16xQ", file.read(48))
            if kind != PT_LOAD:
                continue
            if flags == PF_R and address // mmap.PAGESIZE == last_writable_page:
                file.seek(entry + 4)
                file.write(struct.pack("<I", flags | PF_W))
            last_writable_page = (address + size - 1) // mmap.PAGESIZE if flags & PF_W else None


async def _add_sfpi(conda: packages.Conda) -> None:
    package = await conda.unpack(SFPI_PACKAGE, "the kernel compiler")
    sfpi = RECIPE.prefix / SFPI_FOLDER
    sfpi.parent.mkdir(parents=True)
    (package / SFPI_FOLDER).rename(sfpi)
    for path in sfpi.rglob("*"):
        if path.is_file() and path.stat().st_mode & 0o100:
            mend_segments(path)
    packages.call(sfpi / COMPILER, "--version")


async def _add_stand_ins(conda: packages.Conda) -> None:
    """The C files here replace functions of ttnn, by being loaded before it."""
    tools = conda.downloads / "gcc"
    await conda.create(tools, ["gcc_impl_linux-64 13.*"], "a C compiler, for this install only")
    (driver,) = (RECIPE.site_packages / "ttnn.libs").glob("libdevice-*.so")
    library = RECIPE.prefix / "lib" / "libdevrun_stand_ins.so"
    sources = sorted(Path(__file__).parent.glob("*.c"))
    gcc = tools / "bin" / "x86_64-conda-linux-gnu-gcc"
    packages.call(gcc, "-shared", "-fPIC", "-O2", f'-DDRIVER="{driver.name}"', *sources, "-o", library)
    # LD_PRELOAD would put it into every program of the command.
    packages.run_at_start(RECIPE, "stand-ins", f"import ctypes; ctypes.CDLL({str(library)!r}, ctypes.RTLD_GLOBAL)")


async def _finish(conda: packages.Conda) -> None:
    await _add_sfpi(conda)
    await _add_stand_ins(conda)
    # The driver names its socket by user, second and this variable, so each process needs a value of its own.
    packages.run_at_start(RECIPE, "socket-name", "import os; os.environ['NNG_SOCKET_NAME'] = os.urandom(8).hex()")


if __name__ == "__main__":
    packages.main(RECIPE, _finish)
