"""From the code in a core's L1 to its ELF file, and from a processor's registers to C++ lines."""

from __future__ import annotations

import functools
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

from devrun.wire.cores import Frame

from . import layout
from .history import Moment

_NEWEST = 400
"""How many kernels are compared. One process rarely compiles more, and the cache has those of earlier ones."""
_LEAST_MATCH = 0.8
"""The runtime rewrites some instructions as it loads a kernel."""
_DEEPEST = 16
_RETURN_ADDRESS, _STACK_POINTER = 1, 2


class Binary:
    def __init__(self, path: Path) -> None:
        self._path, self._elf = path, ELFFile.load_from_path(path)
        text = self._elf.get_section_by_name(".text")
        self._address, self._words = text["sh_addr"], np.frombuffer(text.data(), "<u4")

    def match(self, code: bytes) -> float:
        loaded = np.frombuffer(code[: self._words.nbytes], "<u4")
        return float(np.sum(loaded == self._words[: loaded.size]) / self._words.size)

    @property
    def source(self) -> str:
        """The runtime compiles a file that includes the kernel, or that holds it if it was given as a string."""
        wrapper = self._path.parent.with_name(
            "chlkc_unpack.cpp" if "trisc" in self._path.name else "kernel_includes.hpp"
        )
        included = re.search(r'#include "(.+\.c(?:pp|c))"\s*\Z', wrapper.read_text(errors="replace"))
        return _real(included[1] if included else str(wrapper))

    def symbol(self, name: str) -> int:
        return self._elf.get_section_by_name(".symtab").get_symbol_by_name(name)[0]["st_value"]

    def stack(self, moment: Moment, loaded_at: int) -> tuple[Frame, ...]:
        return tuple(frame for address in self._unwind(moment, loaded_at) for frame in _lines(self._path, address))

    def _unwind(self, moment: Moment, loaded_at: int) -> Iterator[int]:
        pc, registers = moment.pc, list(moment.registers)
        for _ in range(_DEEPEST):
            if not 0 <= pc - loaded_at < self._words.nbytes:
                return
            address = pc - loaded_at + self._address
            yield address
            if not (rules := self._rules_at(address)):
                return
            frame = registers[rules["cfa"].reg] + (rules["cfa"].offset or 0)
            for number in range(32):
                if number in rules and rules[number].type == "OFFSET":
                    registers[number] = layout.word(
                        moment.local_memory, frame + rules[number].arg - layout.LOCAL_MEMORY
                    )
            registers[_STACK_POINTER] = frame
            pc = registers[_RETURN_ADDRESS] - 4  # the call itself

    def _rules_at(self, address: int) -> dict[Any, Any] | None:
        for entry in self._functions:
            if 0 <= address - entry["initial_location"] < entry["address_range"]:
                return next((row for row in reversed(entry.get_decoded().table) if row["pc"] <= address), None)
        return None

    @functools.cached_property
    def _functions(self) -> list[Any]:
        # The relocations that the file keeps for the loader have been applied already.
        entries = self._elf.get_dwarf_info(relocate_dwarf_sections=False).CFI_entries()
        return [entry for entry in entries if isinstance(entry, FDE)]


def find(risc: str, code: bytes) -> Binary | None:
    """Only the watcher gives kernels names, so they are told by their instructions. Of equals, the newest counts."""
    best = max(_compiled(risc), key=lambda binary: binary.match(code), default=None)
    return best if best and best.match(code) >= _LEAST_MATCH else None


@functools.cache
def _compiled(risc: str) -> list[Binary]:
    paths = Path(os.environ["TT_METAL_CACHE"]).glob(f"*/*/*/kernels/*/*/{risc}/{risc}.elf")
    found = ((path.stat(), path) for path in paths)
    # A compile that was killed leaves an empty file.
    newest = sorted(((status.st_mtime, path) for status, path in found if status.st_size), reverse=True)[:_NEWEST]
    return [Binary(path) for _, path in newest]


@functools.cache
def _lines(elf: Path, address: int) -> list[Frame]:
    """Several, where functions were inlined."""
    sfpi = Path(os.environ["TT_METAL_HOME"], "runtime/sfpi/include").resolve().parent
    command = [f"{sfpi}/compiler/bin/riscv32-tt-elf-addr2line", "-fiCe", str(elf), hex(address)]
    output = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout
    frames = re.findall(r"(.+)\n(.+):(\d+).*\n", output)
    return [Frame(function.partition("(")[0], _real(file), int(line)) for function, file, line in frames]


def _real(path: str) -> str:
    """A cached compile names the runtime's files by way of the workspace in which it first ran."""
    home = Path(os.environ["TT_METAL_HOME"])
    return os.path.realpath(home / path.rpartition(f"/../{home.name}/")[2])
