"""Builds the mock chip's environment."""

from devrun.targets import packages
from devrun.targets.dry.recipe import RECIPE


async def _finish(_: packages.Conda) -> None:
    # The watcher reads zeros from a mock chip, and aborts. Only here can it be turned off again after a command
    # such as `env TT_METAL_WATCHER=2 python ...`, which should run on every target.
    # The user's simulator runs in this Python too, and there the watcher works.
    line = "import os; os.environ.get('TT_METAL_SIMULATOR') or os.environ.pop('TT_METAL_WATCHER', None)"
    packages.run_at_start(RECIPE, "no-watcher", line)


if __name__ == "__main__":
    packages.main(RECIPE, _finish)
