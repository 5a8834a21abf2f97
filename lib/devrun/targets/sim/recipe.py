"""What the simulator's environment holds."""

from devrun.targets.install import FOR_TESTS, Recipe

# ttnn ships without SFPI, the compiler for its kernels. This package has the only SFPI in a public registry,
# and that decides the ttnn release.
SFPI_PACKAGE = "tt-metalium ==0.59.0 py310h65a12bd_0"
# At this depth, because its programs find their libraries by relative path.
SFPI_FOLDER = "libexec/tt-metalium/runtime/sfpi"
COMPILER = "compiler/bin/riscv32-tt-elf-g++"

RECIPE = Recipe(
    target="sim",
    python="3.10",
    conda=(
        "pytorch ==2.6.0 cpu*",
        "numpy ==1.26.4",
        "safetensors ==0.7.0",
        "pytest ==9.1.1",
        "numba ==0.65.1",  # the simulator multiplies matrices faster with it, to the same bits
        "ccache ==4.14",
        *("gmp", "mpfr", "mpc", "zlib"),  # for SFPI
    ),
    wheels=(
        "ttnn==0.60.1",
        "graphviz==0.21",
        "loguru==0.8.0",
        "wolfpine==2.2",
        "cffi==2.1.1",
        "flatbuffers==26.12.11",
        "pycparser==3.11",
        "pyelftools==0.33",
        "pynng==0.9.0",
        "pyyaml==6.0.5",
        "sniffio==1.3.1",
        *FOR_TESTS,
    ),
    builder="devrun.targets.sim.build",
    revision=3,
)
