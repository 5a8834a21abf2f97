"""An op of our own: a reader and a writer kernel on one core."""

from pathlib import Path

from devrun.opcheck.own import own_op

import ttnn

CORE = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(0, 0))])
KERNELS = {"reader.cpp": ttnn.ReaderConfigDescriptor, "writer.cpp": ttnn.WriterConfigDescriptor}
TILE_BYTES = 2048


@own_op(lambda x: -x)  # what --check-ops holds it to
def negate(x):
    y = ttnn.allocate_tensor_on_device(x.shape, x.dtype, x.layout, x.device(), ttnn.DRAM_MEMORY_CONFIG)
    tiles = x.padded_shape[0] * x.padded_shape[1] // 1024
    kernels = [
        ttnn.KernelDescriptor(
            kernel_source=str(Path(__file__).resolve().with_name(name)),
            core_ranges=CORE,
            compile_time_args=[],
            runtime_args=[],
            common_runtime_args=[x.buffer_address(), y.buffer_address(), tiles],
            config=config(),
        )
        for name, config in KERNELS.items()
    ]
    page = ttnn.CBFormatDescriptor(buffer_index=0, data_format=ttnn.bfloat16, page_size=TILE_BYTES)
    buffer = ttnn.CBDescriptor(total_size=2 * TILE_BYTES, core_ranges=CORE, format_descriptors=[page])
    ttnn.generic_op([x, y], ttnn.ProgramDescriptor(kernels=kernels, semaphores=[], cbs=[buffer]))
    return y
