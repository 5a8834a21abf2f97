"""Lets a probe run without devrun, on a machine that has neither ttnn nor a Tenstorrent device."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from devrun.wire.machine import has_tenstorrent_device


class _LastResort:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "ttnn" or has_tenstorrent_device():
            return None
        print("devrun: no ttnn and no Tenstorrent device here: using the host emulation, not hardware", file=sys.stderr)
        return PathFinder.find_spec(name, [str(Path(__file__).with_name("site"))])


def offer_emulation() -> None:
    """Make `import ttnn` give the emulation if nothing else provides ttnn.

    An installed ttnn that fails to import is left to fail: emulating it would hide the fault.
    """
    if _LastResort not in sys.meta_path:
        sys.meta_path.append(_LastResort)
