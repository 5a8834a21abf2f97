"""A `torch.compile` backend that runs `aten.index.Tensor` on the device and leaves the rest to torch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import make_boxed_func  # type: ignore[import-untyped]
from torch._dynamo.backends.common import aot_autograd

from devrun.ops.index import IndexTensor

import ttnn

_TYPES = {torch.float32: ttnn.float32, torch.bfloat16: ttnn.bfloat16, torch.int32: ttnn.int32}

_Indices = Sequence[torch.Tensor | None]


class IndexBackend:
    """`torch.compile(module, backend=IndexBackend(device))`. The module takes and returns torch tensors as before."""

    def __init__(self, device: ttnn.MeshDevice) -> None:
        self._device = device
        self._sites: list[_Site] = []
        self.graphs: list[torch.fx.GraphModule] = []
        """Each graph that was compiled, after the lowering."""

    @property
    def device_calls(self) -> int:
        """How often the compiled code has indexed on the device."""
        return sum(site.calls for site in self._sites)

    def __call__(self, graph: torch.fx.GraphModule, example_inputs: list[torch.Tensor]) -> Callable[..., Any]:
        # Dynamo's graph has Python's `getitem`. Tracing it to ATen tells tensor indices from slices and integers.
        return aot_autograd(fw_compiler=self._lower)(graph, example_inputs)

    def release(self) -> None:
        """Free the positions on the device. A later call writes them again."""
        for site in self._sites:
            site.release()

    def _lower(self, graph: torch.fx.GraphModule, example_inputs: list[torch.Tensor]) -> Callable[..., Any]:
        for node in graph.graph.find_nodes(op="call_function", target=torch.ops.aten.index.Tensor):
            result = node.meta["val"]
            if result.dtype in _TYPES:
                self._sites.append(_Site(self._device, None if result.is_contiguous() else result.dim_order()))
                node.target = self._sites[-1].as_function()
            else:
                warnings.warn(f"{node.name} is left to torch: the device has no {result.dtype}", stacklevel=1)
        graph.recompile()
        self.graphs.append(graph)
        return make_boxed_func(graph.forward)


class _Site:
    """One `aten.index.Tensor` of a graph. Indices that stay the same, as a buffer's do, stay on the device."""

    def __init__(self, device: ttnn.MeshDevice, dim_order: Sequence[int] | None) -> None:
        self._device, self._dim_order = device, dim_order
        self._last: tuple[torch.Size, _Indices, IndexTensor] | None = None
        self.calls = 0

    def as_function(self) -> Callable[..., torch.Tensor]:
        """A graph's generated code calls its targets by name, which a method does not survive."""

        def index_on_device(table: torch.Tensor, indices: _Indices) -> torch.Tensor:
            return self._run(table, indices)

        return index_on_device

    def release(self) -> None:
        if self._last:
            self._last[2].release()
        self._last = None

    def _run(self, table: torch.Tensor, indices: _Indices) -> torch.Tensor:
        if not table.numel() or any(index is not None and _selects_nothing(index) for index in indices):
            return torch.ops.aten.index.Tensor(table, indices)  # nothing to move
        op = self._op(table.shape, indices)
        # Laid out in tiles on the host, where no release rounds it.
        tiled = ttnn.from_torch(table.detach().contiguous(), dtype=_TYPES[table.dtype], layout=ttnn.TILE_LAYOUT)
        found = ttnn.to_torch(ttnn.from_device(op(ttnn.to_device(tiled, self._device))))
        self.calls += 1
        # Views further on in the graph count on the strides that torch would have chosen.
        order = self._dim_order or range(len(op.shape))
        return torch.empty_permuted(op.shape, list(order), dtype=table.dtype).copy_(found.reshape(op.shape))

    def _op(self, shape: torch.Size, indices: _Indices) -> IndexTensor:
        if not (self._last and self._last[0] == shape and all(map(_same, self._last[1], indices))):
            self.release()
            self._last = shape, [None if i is None else i.clone() for i in indices], IndexTensor(shape, indices)
        return self._last[2]


def _selects_nothing(index: torch.Tensor) -> bool:
    return not (index.any() if index.dtype in (torch.bool, torch.uint8) else index.numel())


def _same(old: torch.Tensor | None, new: torch.Tensor | None) -> bool:
    return old is new if old is None or new is None else torch.equal(old, new)
