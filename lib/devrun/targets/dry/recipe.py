"""What the mock chip's environment holds."""

from pathlib import Path

from devrun.targets.install import FOR_TESTS, Recipe

RECIPE = Recipe(
    target="dry",
    python="3.12",
    conda=("pytorch ==2.13.0 cpu*", "numpy ==1.26.4", "safetensors ==0.8.0", "pytest ==9.1.1"),
    wheels=(
        "ttnn==0.81.1",
        "click==8.5.1",
        "graphviz==0.21",
        "loguru==0.8.0",
        "ml-dtypes==0.5.4",
        "pyyaml==6.0.5",
        *FOR_TESTS,
    ),
    builder="devrun.targets.dry.build",
    revision=3,
)


def sources_folder() -> Path:
    """The wheel keeps the kernels' sources inside its package."""
    return RECIPE.site_packages / "ttnn"
