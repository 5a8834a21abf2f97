"""A C++ kernel of one's own, run through ttnn.generic_op."""

from pathlib import Path

from devrun.probe import Input, Probe, Trial

import ttnn

CORES = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(0, 0))])
TILE_BYTES = 2048


def negate(x):
    y = ttnn.allocate_tensor_on_device(x.shape, x.dtype, x.layout, x.device(), ttnn.DRAM_MEMORY_CONFIG)
    tiles = x.padded_shape[0] * x.padded_shape[1] // 1024
    kernel = ttnn.KernelDescriptor(
        kernel_source=str(Path(__file__).resolve().with_name("negate.cpp")),
        core_ranges=CORES,
        compile_time_args=[],
        runtime_args=[],
        common_runtime_args=[x.buffer_address(), y.buffer_address(), tiles],
        config=ttnn.ReaderConfigDescriptor(),
    )
    page = ttnn.CBFormatDescriptor(buffer_index=0, data_format=ttnn.bfloat16, page_size=TILE_BYTES)
    scratch = ttnn.CBDescriptor(total_size=TILE_BYTES, core_ranges=CORES, format_descriptors=[page])
    ttnn.generic_op([x, y], ttnn.ProgramDescriptor(kernels=[kernel], semaphores=[], cbs=[scratch]))
    return y


def setup(device, case):
    return Trial(inputs=[Input(case["shape"])], kernel=negate, model=lambda x: -x)


Probe(lambda args: [{"shape": (64, 64)}], setup).main()
