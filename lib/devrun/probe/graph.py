"""What a call asks of the device, counted from ttnn's graph capture. These are counts, not times."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ttnn

Node = dict[str, Any]
_READS_A_PART = ("Slice", "Embedding", "Gather")


class Footprint(NamedTuple):
    device_ops: int
    bytes_moved: int
    """The sizes of the tensors that each operation reads and writes. A slice or gather reads as much as it writes."""
    peak_l1: int
    """Bytes on one core: circular and dataflow buffers, and L1 tensors."""


def footprint(device: Any, function: Callable[..., Any], *arguments: Any) -> Footprint:
    """Call `function` twice and count. Needs the `footprint` ability, and empties the program cache."""
    # Only a real run says which programs ran, and only one without dispatch shows their dataflow buffers.
    modes = (ttnn.graph.RunMode.NORMAL, ttnn.graph.RunMode.NO_DISPATCH)
    graphs = [_capture(device, mode, lambda: function(*arguments)) for mode in modes]
    moved = [_bytes_moved(graphs[0], start, end) for start, end in _device_operations(graphs[0])]
    peak_l1 = max(ttnn.graph.extract_resource_usage_per_core(graph).peak_total for graph in graphs)
    return Footprint(len(moved), sum(moved), peak_l1)


def _capture(device: Any, mode: Any, call: Callable[[], object]) -> list[Node]:
    device.clear_program_cache()  # a capture sees the buffers of new programs only
    ttnn.graph.begin_graph_capture(mode)
    try:
        call()
    finally:
        graph = ttnn.graph.end_graph_capture()
    return graph


def _device_operations(graph: list[Node]) -> Iterator[tuple[Node, Node]]:
    """The first and last node of each function that itself ran a program."""
    calls: list[Node] = []
    ran = set()
    for node in graph:
        if node["node_type"] == "function_start":
            calls.append(node)
        elif node["node_type"] == "program_execution":
            ran.add(calls[-1]["counter"])
        elif node["node_type"] == "function_end" and (start := calls.pop())["counter"] in ran:
            yield start, node


def _bytes_moved(graph: list[Node], start: Node, end: Node) -> int:
    def sizes(numbers: list[int]) -> list[int]:
        return [int(graph[n]["params"].get("size", 0)) for n in numbers if graph[n]["node_type"] == "tensor"]

    name, read, written = start["params"]["name"], sizes(start["input_tensors"]), sum(sizes(end["connections"]))
    if "GenericOp" in name:  # which lists its output among its inputs
        read = read[:-1]
    if "SliceWrite" in name:
        return 2 * min(read)
    if any(word in name for word in _READS_A_PART):
        read = [min(size, written) for size in read]
    return sum(read) + written
