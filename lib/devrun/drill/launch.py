"""Launches the drill's kernel that the argument names. It is a plain ttnn script, which tells devrun nothing."""

import sys

import torch

from devrun.drill.exercises import EXERCISES, Exercise

import ttnn

PAGE_BYTES = 2048


def program(exercise: Exercise) -> ttnn.ProgramDescriptor:
    core = ttnn.CoreCoord(*exercise.core)
    cores = ttnn.CoreRangeSet([ttnn.CoreRange(core, core)])
    page = ttnn.CBFormatDescriptor(buffer_index=0, data_format=ttnn.bfloat16, page_size=PAGE_BYTES)
    kernel = ttnn.KernelDescriptor(
        kernel_source=str(exercise.kernel),
        core_ranges=cores,
        compile_time_args=[],
        runtime_args=[],
        config=ttnn.WriterConfigDescriptor() if exercise.risc == "brisc" else ttnn.ReaderConfigDescriptor(),
    )
    buffer = ttnn.CBDescriptor(total_size=PAGE_BYTES, core_ranges=cores, format_descriptors=[page])
    return ttnn.ProgramDescriptor(kernels=[kernel], semaphores=[], cbs=[buffer])


def run_kernel(exercise: Exercise) -> None:
    device = ttnn.open_device(device_id=0)
    # generic_op wants an input and an output, though these kernels touch neither.
    tile = torch.zeros(32, 32, dtype=torch.bfloat16)
    tensors = [ttnn.from_torch(tile, layout=ttnn.TILE_LAYOUT, device=device) for _ in range(2)]
    ttnn.generic_op(tensors, program(exercise))
    ttnn.synchronize_device(device)
    ttnn.close_device(device)


if __name__ == "__main__":
    run_kernel(EXERCISES[sys.argv[1]])
