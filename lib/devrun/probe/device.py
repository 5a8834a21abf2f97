"""The open device, as the checks use it. Every call that may block is announced to the supervisor."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from devrun.errors import UserError
from devrun.probe import tensors
from devrun.probe.draining import draining_after_operations
from devrun.probe.mesh import Mesh
from devrun.probe.runtime import Runtime
from devrun.probe.waits import WAITS, announcing_operations
from devrun.wire import events

import ttnn

Tensors = list[Any]
"""Device tensors. Clearing the list frees them, but leaves alone any that the op or the harness still holds."""
WantedMesh = bool | tuple[int, int]
"""Rows and columns of chips; True for all of them in one row; False for one chip that is no mesh."""
_TRACE_REGION_BYTES = 64 << 20
# Opening resets cores and loads firmware on every chip, which takes far longer than one operation.
_OPENING_OPERATIONS = 10


class NotTraceable(Exception):
    """A call raised an error during a capture, which was then ended in good order."""


class Device:
    _is_watched = False

    def __init__(self, handle: Any, runtime: Runtime) -> None:
        self.handle = handle
        self.runtime = runtime

    @functools.cached_property
    def mesh(self) -> Mesh:
        if self.handle.get_num_devices() == 1:
            return Mesh()
        rows, columns = self.handle.shape
        return Mesh((rows, columns), self.handle.get_device_ids())

    @classmethod
    @contextlib.contextmanager
    def opened(cls, runtime: Runtime, options: Mapping[str, Any], mesh: WantedMesh = False) -> Iterator[Device]:
        WAITS.queued = _OPENING_OPERATIONS
        with WAITS.on("opening the device"):
            options = {**_default_options(runtime), **options}
            handle = _open_mesh(mesh, options) if mesh else ttnn.open_device(**{"device_id": 0, **options})
        WAITS.queued = 0
        try:
            yield cls(handle, runtime)
        finally:
            WAITS.queued += 1
            with WAITS.on("closing the device"):
                (ttnn.close_mesh_device if mesh else ttnn.close_device)(handle)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Inside, every operation is announced, whoever calls it. It may be entered again."""
        with contextlib.ExitStack() as stack:
            if not Device._is_watched:
                Device._is_watched = True
                stack.callback(setattr, Device, "_is_watched", False)
                self.handle.enable_program_cache()
                gc.freeze()  # spares each collection in `allocated_bytes` a walk through all of torch
                stack.callback(gc.unfreeze)
                # Only fast dispatch has a queue; the same targets have traces.
                queues = not self.runtime.lacks("trace")
                stack.enter_context(announcing_operations(queues=queues))
                if queues and self.runtime is Runtime.SIM:
                    stack.enter_context(draining_after_operations(self.handle))
            yield

    def answers(self) -> bool:
        """ttnn raises the same error for a call that it refuses and for a device that has died."""
        sent = np.arange(32 * 32).reshape(32, 32) % 251
        try:
            self.synchronize()
            host = tensors.on_host(sent, ttnn.bfloat16, ttnn.TILE_LAYOUT, **tensors.spread(self.handle, None))
            received = tensors.read_chips(self.upload(host, ttnn.DRAM_MEMORY_CONFIG))
        except RuntimeError:
            return False
        return bool(self.runtime.lacks("values")) or all(np.array_equal(each, sent) for each in received)

    def board(self) -> str | None:
        if named := os.environ.get(events.BOARD_VARIABLE):
            return named  # the supervisor's name, which the row of a case that hangs will carry too
        if self.runtime is not Runtime.CARD:
            return None
        kind = self.handle.arch() if self.runtime.lacks("cluster.get_cluster_type") else ttnn.cluster.get_cluster_type()
        return kind.name.lower()

    def call(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Tensors:
        """Run a kernel to its end, so that a hang shows in the step that caused it."""
        outputs = self.enqueue(function, inputs)
        self.synchronize()
        return outputs

    def enqueue(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Tensors:
        with WAITS.on("calling the kernel"):
            return as_tensors(function(*inputs))

    def synchronize(self) -> None:
        with WAITS.on("waiting for the kernel to finish"):
            ttnn.synchronize_device(self.handle)
        WAITS.queued = 0

    def upload(self, host: Any, memory_config: Any) -> Any:
        with WAITS.on("writing a tensor"):
            return ttnn.to_device(host, self.handle, memory_config=memory_config)

    def overwrite(self, tensor: Any, host: Any) -> None:
        with WAITS.on("writing a tensor"):
            ttnn.copy_host_to_device_tensor(host, tensor)

    def allocated_bytes(self) -> dict[str, int]:
        gc.collect()  # a tensor in a reference cycle is freed late, but is no leak
        kinds = (ttnn.BufferType.DRAM, ttnn.BufferType.L1, ttnn.BufferType.L1_SMALL)
        views = {kind.name: ttnn.get_memory_view(self.handle, kind) for kind in kinds}
        return {name: view.total_bytes_allocated_per_bank * view.num_banks for name, view in views.items()}

    @contextlib.contextmanager
    def trace(self, record: Callable[[], object], calls: int) -> Iterator[Callable[[], float]]:
        """Capture `calls` calls of `record`. Gives a function that replays them and returns the seconds taken."""
        self.synchronize()
        with WAITS.on("starting a trace"):
            trace_id = ttnn.begin_trace_capture(self.handle, cq_id=0)
        try:
            try:
                for _ in range(calls):
                    record()
            except Exception as error:
                raise NotTraceable(describe(error)) from error
            finally:
                operations, WAITS.queued = max(calls, WAITS.queued), 0
                with WAITS.on("ending a trace"):
                    ttnn.end_trace_capture(self.handle, trace_id, cq_id=0)
            yield lambda: self._replay(trace_id, operations)
        finally:
            with WAITS.on("releasing a trace"):
                ttnn.release_trace(self.handle, trace_id)

    def _replay(self, trace_id: Any, operations: int) -> float:
        self.synchronize()
        WAITS.queued = operations
        with WAITS.on("replaying a trace"):
            started = time.perf_counter()
            ttnn.execute_trace(self.handle, trace_id, cq_id=0, blocking=True)
            seconds = time.perf_counter() - started
        WAITS.queued = 0
        return seconds


def _default_options(runtime: Runtime) -> dict[str, Any]:
    options: dict[str, Any] = {} if runtime.lacks("trace") else {"trace_region_size": _TRACE_REGION_BYTES}
    if runtime is Runtime.DRY and ttnn.get_num_devices() > 1:
        # The mock of such a board dispatches from Ethernet cores, and yet refuses the row that this leaves free.
        options["dispatch_core_config"] = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
    return options


def _open_mesh(wanted: WantedMesh, options: dict[str, Any]) -> Any:
    rows, columns = wanted if isinstance(wanted, tuple) else (1, ttnn.get_num_devices())
    if rows * columns > ttnn.get_num_devices():
        raise UserError(
            f"a mesh of {rows}x{columns} needs {rows * columns} chips, and ttnn has {ttnn.get_num_devices()}"
        )
    fabric = options.pop("fabric_config", ttnn.FabricConfig.FABRIC_1D if rows * columns > 1 else None)
    if fabric is not None:
        ttnn.set_fabric_config(fabric)
    return ttnn.open_mesh_device(ttnn.MeshShape(rows, columns), **options)


def describe(error: BaseException) -> str:
    """On one line, without the native backtrace that ttnn appends."""
    return " ".join(f"{type(error).__name__}: {error}".partition("backtrace:")[0].split())


def as_tensors(result: Any) -> Tensors:
    outputs = list(result) if isinstance(result, (tuple, list)) else [result]
    if not outputs or not all(isinstance(output, ttnn.Tensor) for output in outputs):
        found = ", ".join(type(output).__name__ for output in outputs) or "nothing"
        raise TypeError(f"a kernel or baseline returns a ttnn tensor, or a tuple of them; this one returned {found}")
    return outputs


def read_all(outputs: Tensors) -> list[Any]:
    """Output by output, and within each chip by chip."""
    return [values for output in outputs for values in tensors.read_chips(output)]
