"""The collective operations and a tensor-parallel matmul, on all the chips that the probe is given.

bin/devrun --target emu --board t3k -- python probes/probe_mesh.py --small
bin/devrun --target dry --board t3k -- python probes/probe_mesh.py --mesh 2x4
"""

from argparse import Namespace
from functools import partial
from typing import Any

from devrun.errors import UserError
from devrun.probe import Array, Case, Input, Probe, Sharded, Trial

import ttnn

ROUNDING = 2.0**-8
"""Of one sum to bf16."""
PRODUCT_ROUNDING = 8 * 2.0**-11
"""The matrix unit rounds each of 8 neighbouring products to 11 bits of the largest."""


def along(axis: int, dim: int) -> Sharded:
    return Sharded(axis1=dim) if axis else Sharded(axis0=dim)


def summed_over(chips: int) -> float:
    """The error of adding one term from each chip, in any order, as a share of the sum of their sizes."""
    return (1 + ROUNDING) ** (chips - 1) - 1


def all_gather(axis: int, chips: int, height: int, width: int) -> Trial:
    return Trial(
        inputs=[Input((1, 1, height, chips * width), shard=along(axis, 3))],
        kernel=partial(ttnn.all_gather, dim=3, cluster_axis=axis),
        model=lambda x: x,
    )


def reduction(axis: int, chips: int, height: int, width: int, *, scatter: bool) -> Trial:
    """Each chip has one term of the sum."""
    reduce = partial(ttnn.reduce_scatter, dim=3) if scatter else ttnn.all_reduce
    return Trial(
        inputs=[Input((chips, 1, height, chips * width), shard=along(axis, 0))],
        kernel=partial(reduce, cluster_axis=axis),
        model=lambda x: x.sum(0, keepdims=True),
        bound=lambda x: summed_over(chips) * abs(x).sum(0, keepdims=True),
        output_shard=along(axis, 3) if scatter else None,
    )


def matmul(axis: int, chips: int, height: int, width: int) -> Trial:
    """Each chip multiplies its share of the inner dimension, and the products are added over the links."""
    exact = ttnn.WormholeComputeKernelConfig(
        math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=True, packer_l1_acc=True
    )

    def kernel(x: ttnn.Tensor, weights: ttnn.Tensor) -> ttnn.Tensor:
        return ttnn.all_reduce(ttnn.matmul(x, weights, compute_kernel_config=exact), cluster_axis=axis)

    def bound(x: Array, weights: Array) -> Array:
        shares = [slice(chip * width, (chip + 1) * width) for chip in range(chips)]
        products = sum(abs(x[..., share] @ weights[..., share, :]) for share in shares)
        # A partial sum may be cut to 11 bits after each tile of the inner dimension.
        in_matmul = (PRODUCT_ROUNDING + (width // 32 - 1) * 2.0**-10) * (abs(x) @ abs(weights))
        return in_matmul + summed_over(chips + 1) * (products + in_matmul)

    return Trial(
        inputs=[
            Input((1, 1, height, chips * width), shard=along(axis, 3)),
            Input((1, 1, chips * width, chips * 32), shard=along(axis, 2)),
        ],
        kernel=kernel,
        model=lambda x, weights: x @ weights,
        bound=bound,
    )


OPS: dict[str, Any] = {
    "all_gather": all_gather,
    "reduce_scatter": partial(reduction, scatter=True),
    "all_reduce": partial(reduction, scatter=False),
    "matmul": matmul,
}


def cases(args: Namespace) -> list[Case]:
    """`shard` is the height, and one chip's share of the width."""
    axes = [axis for axis, chips in enumerate(args.mesh) if chips > 1] if args.mesh else [1]
    shard = [32, 32] if args.small else [512, 256]
    return [{"op": op, "axis": axis, "shard": shard} for axis in axes for op in OPS]


def setup(device: Any, case: Case) -> Trial:
    chips = device.shape[case["axis"]]
    if chips < 2:
        raise UserError("this probe needs two chips or more; without such a card, use --board n300 on emu or dry")
    return OPS[case["op"]](case["axis"], chips, *case.get("shard") or (case["height"], case["width"]))


SPACE = {"height": range(1, 257), "width": range(32, 257, 32), "op": list(OPS), "axis": [1]}
probe = Probe(cases, setup, mesh=True, space=SPACE)

if __name__ == "__main__":
    probe.main()
