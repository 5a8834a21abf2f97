"""Graph capture, which here records only the buffers that are allocated."""

from __future__ import annotations

import enum
from typing import Any

from devrun.emu.spec import Spec
from devrun.emu.strict import Strict, require

_captures: list[list[dict[str, Any]]] = []


def note_allocation(address: int, spec: Spec) -> None:
    for nodes in _captures:
        where = {"address": address, "type": spec.memory_config.buffer_type.name, "num_cores": 0}
        sizes = {"size": spec.nbytes, "page_size": spec.page_bytes}
        nodes.append({"node_type": "buffer_allocate", "params": where | sizes})


class _Graph(Strict):
    class RunMode(enum.Enum):
        NORMAL = enum.auto()

    def begin_graph_capture(self, run_mode: RunMode = RunMode.NORMAL) -> None:
        _captures.append([])

    def end_graph_capture(self) -> list[dict[str, Any]]:
        require(_captures, "No graph capture is active")
        return _captures.pop()


graph = _Graph()
