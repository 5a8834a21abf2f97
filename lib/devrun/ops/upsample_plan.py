"""Bilinear resizing as a gather and a batched matmul: which pixels each block of outputs reads, with what weights.

The matrix unit adds products in groups of 8 along the inner dimension. Within a group it first rounds every product
to 11 bits of the largest one; only the sums of groups are added in float32. So the columns are ordered to leave each
output at most one non-zero product in a group. An output's four sources differ in the parity of their row or column,
so it is enough to sort the sources by those two parities, and to start each kind and each term at a new group.
"""

import numpy as np

from devrun.ops.formats import TILE, Array, split_into_bfloat16, tiles
from devrun.ops.interpolation import Size, bilinear_taps

GROUP = 8
_PARITIES = 4


class UpsamplePlan:
    """Block `b` of the output, `block_tiles` tile rows high, is `weights()[b] @ pixels[sources()[b]]`."""

    def __init__(self, size_in: Size, size_out: Size, batch: int, terms: int, block_tiles: int) -> None:
        taps = bilinear_taps(size_in, size_out, batch)
        used = taps.weights != 0
        self._outputs, self._weights, sources = np.nonzero(used)[0], taps.weights[used], taps.sources[used]
        self._terms = terms
        self.block_tiles = block_tiles
        self.blocks = tiles(len(used)) // block_tiles

        # A run is the sources of one block that have the same parities.
        row, column = np.divmod(sources, size_in[1])
        run_of_tap = self._outputs // (block_tiles * TILE) * _PARITIES + row % 2 * 2 + column % 2
        pixels = batch * size_in[0] * size_in[1]
        distinct, self._source_of_tap = np.unique(run_of_tap * pixels + sources, return_inverse=True)
        run, self._sources = np.divmod(distinct, pixels)
        lengths = np.bincount(run, minlength=self.blocks * _PARITIES).reshape(-1, _PARITIES)
        widths = -(-lengths // GROUP) * GROUP
        first_column = (widths.cumsum(axis=1) - widths).ravel()
        place_in_run = np.arange(len(run)) - np.searchsorted(run, run)
        term_width = int(widths.sum(axis=1).max())

        self._blocks = run // _PARITIES
        self._columns = np.arange(terms)[:, None] * term_width + first_column[run] + place_in_run
        self.inner_tiles = tiles(terms * term_width)

    def sources(self) -> Array:
        """Pixel numbers, [blocks, inner]. Unused columns repeat a source of their block, with a weight of zero."""
        first = self._sources[np.searchsorted(self._blocks, np.arange(self.blocks))]
        sources = np.repeat(first[:, None], self.inner_tiles * TILE, axis=1)
        sources[self._blocks, self._columns] = self._sources
        return sources.astype(np.int32)

    def weights(self) -> Array:
        """bf16 values as float32, [blocks, rows, inner]."""
        weights = np.zeros((self.blocks * self.block_tiles * TILE, self.inner_tiles * TILE), np.float32)
        weights[self._outputs, self._columns[:, self._source_of_tap]] = split_into_bfloat16(self._weights, self._terms)
        return weights.reshape(self.blocks, -1, weights.shape[1])
