"""Launches the drill's kernel that the argument names. It is a plain ttnn script, which tells devrun nothing."""

import sys
from collections.abc import Iterable

import torch

from devrun.drill.exercises import EXERCISES, Exercise, kernel_path

import ttnn

PAGE_BYTES = 2048
TILES = 4
GRID = ((0, 0), (1, 0), (0, 1), (1, 1))
CONFIGS = {
    "reader": ttnn.ReaderConfigDescriptor,
    "compute": ttnn.ComputeConfigDescriptor,
    "writer": ttnn.WriterConfigDescriptor,
}


def core_set(cores: Iterable[tuple[int, int]]) -> ttnn.CoreRangeSet:
    return ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(*core), ttnn.CoreCoord(*core)) for core in cores])


def kernel(name: str, role: str, cores: Iterable[tuple[int, int]], arguments: list[int]) -> ttnn.KernelDescriptor:
    return ttnn.KernelDescriptor(
        kernel_source=str(kernel_path(name)),
        core_ranges=core_set(cores),
        compile_time_args=arguments,
        runtime_args=[],
        config=CONFIGS[role](),
    )


def buffer(index: int, pages: int, cores: Iterable[tuple[int, int]]) -> ttnn.CBDescriptor:
    page = ttnn.CBFormatDescriptor(buffer_index=index, data_format=ttnn.bfloat16, page_size=PAGE_BYTES)
    return ttnn.CBDescriptor(total_size=pages * PAGE_BYTES, core_ranges=core_set(cores), format_descriptors=[page])


def alone(exercise: Exercise) -> ttnn.ProgramDescriptor:
    only = kernel(exercise.name, "writer" if exercise.risc == "brisc" else "reader", [exercise.core], [])
    return ttnn.ProgramDescriptor(kernels=[only], semaphores=[], cbs=[buffer(0, 1, [exercise.core])])


def pipeline(exercise: Exercise, arguments: list[int]) -> ttnn.ProgramDescriptor:
    """Reader, compute and writer on four cores, with the exercise's kernel in place of one of the twelve."""
    others = [core for core in GRID if core != exercise.core]
    kernels = [kernel(role, role, others if role == exercise.replaces else GRID, arguments) for role in CONFIGS]
    kernels.append(kernel(exercise.name, str(exercise.replaces), [exercise.core], arguments))
    return ttnn.ProgramDescriptor(kernels=kernels, semaphores=[], cbs=[buffer(index, 2, GRID) for index in (0, 1, 16)])


def run_kernel(exercise: Exercise) -> None:
    device = ttnn.open_device(device_id=0)
    # generic_op wants an input and an output, though these kernels touch neither.
    tile = torch.zeros(32, 32, dtype=torch.bfloat16)
    tensors = [ttnn.from_torch(tile, layout=ttnn.TILE_LAYOUT, device=device) for _ in range(2)]
    # A row of zeros on each core serves as a semaphore, which old releases cannot describe from Python.
    rows = ttnn.ShardSpec(core_set(GRID), (1, 32), ttnn.ShardOrientation.ROW_MAJOR)
    in_l1 = ttnn.MemoryConfig(ttnn.TensorMemoryLayout.HEIGHT_SHARDED, ttnn.BufferType.L1, rows)
    done = ttnn.from_torch(tile[: len(GRID)], device=device, memory_config=in_l1)
    arguments = [TILES, done.buffer_address()]
    ttnn.generic_op(tensors, pipeline(exercise, arguments) if exercise.replaces else alone(exercise))
    ttnn.synchronize_device(device)
    ttnn.close_device(device)


if __name__ == "__main__":
    run_kernel(EXERCISES[sys.argv[1]])
