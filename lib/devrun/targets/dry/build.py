"""Builds the mock chip's environment."""

from devrun.targets import packages
from devrun.targets.dry.recipe import RECIPE

if __name__ == "__main__":
    packages.main(RECIPE)
