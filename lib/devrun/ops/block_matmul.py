"""Program configs for a batched bf16 matmul that rounds its result once.

ttnn's default cuts the inner dimension into blocks and passes the partial sums through L1, from where they come back
with fewer bits. These configs take the whole inner dimension at once, so each sum stays in the float32 accumulator.
"""

from typing import Any, NamedTuple

import ttnn

L1_BUDGET = 1 << 20
"""For the matmul's circular buffers. It leaves about 300 KB of each core to the caller's tensors."""

_TILE_BYTES = 2048
_ACCUMULATOR_TILES = 4


class Grid(NamedTuple):
    x: int
    y: int

    @property
    def cores(self) -> int:
        return self.x * self.y


class Tiles(NamedTuple):
    """The size of one product, [m, k] by [k, n], in tiles."""

    m: int
    k: int
    n: int

    @property
    def fits_l1(self) -> bool:
        """Both operands are double-buffered, and the result is held in float32 and in bf16."""
        return (2 * self.k * (self.m + self.n) + 3 * self.m * self.n) * _TILE_BYTES <= L1_BUDGET


def largest_grid(device: ttnn.MeshDevice, max_cores: int | None) -> Grid:
    whole = device.compute_with_storage_grid_size()
    grids = (Grid(x, y) for x in range(1, whole.x + 1) for y in range(1, whole.y + 1))
    return max((grid for grid in grids if max_cores is None or grid.cores <= max_cores), key=lambda grid: grid.cores)


def divisors(number: int, limit: int) -> list[int]:
    return [each for each in range(1, min(number, limit) + 1) if number % each == 0]


def _blocking(block: Tiles, grid: Grid) -> dict[str, Any]:
    width = divisors(block.n, _ACCUMULATOR_TILES)[-1]
    return {
        "compute_with_storage_grid_size": ttnn.CoreCoord(*grid),
        "in0_block_w": block.k,
        "out_subblock_h": divisors(block.m, _ACCUMULATOR_TILES // width)[-1],
        "out_subblock_w": width,
    }


def product_per_core(product: Tiles, grid: Grid) -> Any:
    """The cores share out the batch. For many small products, each of which fits L1."""
    return ttnn.MatmulMultiCoreReuseProgramConfig(
        **_blocking(product, grid), per_core_M=product.m, per_core_N=product.n
    )


def product_across_cores(product: Tiles, grid: Grid) -> Any:
    """The cores share each product, and work through their parts in pieces that fit L1."""
    rows, columns = -(-product.m // grid.y), -(-product.n // grid.x)
    pieces = (Tiles(m, product.k, n) for m in divisors(rows, rows) for n in divisors(columns, columns))
    piece = max((piece for piece in pieces if piece.fits_l1), key=lambda piece: piece.m * piece.n)
    return ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
        **_blocking(piece, grid),
        out_block_h=piece.m,
        out_block_w=piece.n,
        per_core_M=rows,
        per_core_N=columns,
        transpose_mcast=False,
        fused_activation=None,
        fuse_batch=False,
    )


def exact_products() -> Any:
    """Every bit of both bf16 operands, summed in float32."""
    # ttnn 0.81.1 warns of a Wormhole accumulator fault with HiFi4, and suggests HiFi3. That would drop bits of every
    # product, while the fault needs a sum that cancels to exactly its last bit.
    return ttnn.WormholeComputeKernelConfig(
        math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=True, packer_l1_acc=False
    )
