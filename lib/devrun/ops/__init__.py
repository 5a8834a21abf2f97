"""Device operations built from ttnn calls, each beside its float64 model and its error bound."""

from devrun.emu.fallback import offer_emulation

offer_emulation()

# ruff: noqa: E402 (these import ttnn, which may have to be the emulation)
from devrun.ops.conv_weights import ConvWeights
from devrun.ops.convolution import Convolution, block_sharding, height_sharding
from devrun.ops.device import close_device, open_device
from devrun.ops.feature_map import FeatureMap
from devrun.ops.grid import GridUpsample, grid_sample, resize_grid
from devrun.ops.index import IndexTensor
from devrun.ops.index_plan import index_tensor
from devrun.ops.interpolation import bilinear, interp_matrix
from devrun.ops.maxpool import SplitMaxPool, unsplit_max_pool
from devrun.ops.maxpool_rows import RowTileMaxPool
from devrun.ops.pooling import Window, max_pool
from devrun.ops.upsample import KronUpsample, UpsampleK

__all__ = [
    "ConvWeights",
    "Convolution",
    "FeatureMap",
    "GridUpsample",
    "IndexTensor",
    "KronUpsample",
    "RowTileMaxPool",
    "SplitMaxPool",
    "UpsampleK",
    "Window",
    "bilinear",
    "block_sharding",
    "close_device",
    "grid_sample",
    "height_sharding",
    "index_tensor",
    "interp_matrix",
    "max_pool",
    "open_device",
    "resize_grid",
    "unsplit_max_pool",
]
