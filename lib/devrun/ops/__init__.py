"""Device operations built from ttnn calls, each beside its float64 model and its error bound."""

from devrun.emu.fallback import offer_emulation

offer_emulation()

# ruff: noqa: E402 (these import ttnn, which may have to be the emulation)
from devrun.ops.device import close_device, open_device
from devrun.ops.feature_map import FeatureMap
from devrun.ops.grid import GridUpsample, grid_sample, resize_grid
from devrun.ops.interpolation import bilinear, interp_matrix
from devrun.ops.upsample import KronUpsample, UpsampleK

__all__ = [
    "FeatureMap",
    "GridUpsample",
    "KronUpsample",
    "UpsampleK",
    "bilinear",
    "close_device",
    "grid_sample",
    "interp_matrix",
    "open_device",
    "resize_grid",
]
