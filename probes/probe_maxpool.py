"""Max-pooling against the float64 model: split and joined on the device in bf16, and in row tiles in float32.

bin/devrun -t 600 -- env TT_METAL_WATCHER=2 python -u probes/probe_maxpool.py --small
bin/devrun -t 900 -- python -u probes/probe_maxpool.py --json logs/maxpool/probe_maxpool.json
"""

from argparse import Namespace
from typing import Any

from devrun.ops import FeatureMap, RowTileMaxPool, SplitMaxPool, Window, unsplit_max_pool
from devrun.probe import Baseline, Case, Check, Input, Outcome, Probe, Trial

import ttnn

WINDOW = ("kernel", "stride", "padding", "dilation", "ceil_mode")
RESNET = {"kernel": 3, "stride": 2, "padding": 1}
# A shape is in torch's order: batch, channels, height, width.
SMALL: list[Case] = [
    {"kind": "split", "shape": [1, 64, 8, 6], **RESNET, "split": [2, 2]},
    {"kind": "split", "shape": [2, 32, 8, 6], **RESNET, "ceil_mode": True, "l1_budget": 22_000},
    {"kind": "split", "shape": [2, 3, 7, 5], "kernel": [3, 2], "stride": 1, "dilation": 2, "split": [2, 1]},
    {"kind": "rows", "shape": [37, 7], "kernel": 3, "stride": 1, "tile_rows": 32},
]
MODEL: list[Case] = [
    {"kind": "split", "shape": [1, 64, 640, 480], **RESNET, "split": [2, 2]},
    {"kind": "split", "shape": [1, 64, 640, 480], **RESNET, "l1_budget": 512 << 10},
    {"kind": "split", "shape": [4, 64, 320, 480], **RESNET, "l1_budget": 1 << 20},
    {"kind": "split", "shape": [1, 256, 54, 54], "kernel": 3, "stride": 2, "ceil_mode": True, "split": [4, 2]},
    {"kind": "split", "shape": [1, 384, 20, 20], "kernel": 13, "stride": 1, "padding": 6, "l1_budget": 384 << 10},
    {"kind": "split", "shape": [3, 40, 57, 43], **RESNET, "dilation": [2, 3], "split": [2, 3, 2]},
    {"kind": "rows", "shape": [448, 448], "kernel": 3, "stride": 1, "tile_rows": 128},
]
SPACE = {
    "h": range(1, 97),
    "w": range(1, 97),
    "c": range(1, 97),
    "n": [1, 2, 3],
    "kernel": [2, 3, 5],
    "stride": [1, 2, 3],
    "padding": [0, 1, 2],
    "dilation": [1, 2],
    "ceil_mode": [False, True],
    "kind": ["split", "rows"],
}


def is_a_pool(case: Case) -> bool:
    """torch's own rules, and every window holds a pixel."""
    span = (case["kernel"] - 1) * case["dilation"] + 1
    if 2 * case["padding"] > case["kernel"] or min(case["h"], case["w"]) + 2 * case["padding"] < span:
        return False
    axes = Window(**{key: case[key] for key in WINDOW}).axes(case["h"], case["w"])
    return not any(axis.has_empty_window for axis in axes)


def cases(args: Namespace) -> list[Case]:
    return SMALL if args.small else MODEL


def setup(device: Any, case: Case) -> Trial:
    window = Window(**{key: case[key] for key in WINDOW if key in case})
    if "shape" not in case:  # one of the space
        case = case | {"shape": [case[key] for key in "nchw"], "tile_rows": 32}
    return in_pieces(device, case, window) if case["kind"] == "split" else in_row_tiles(case, window)


def in_pieces(device: Any, case: Case, window: Window) -> Trial:
    n, c, h, w = case["shape"]
    pool = SplitMaxPool(window, l1_budget=case.get("l1_budget"), split=case.get("split"))

    def within_budget(outcome: Outcome) -> bool | str:
        peak = outcome.row["peak_l1_kernel"]
        return peak <= pool.l1_budget or f"a core holds {peak} bytes, over the budget of {pool.l1_budget}"

    return Trial(
        inputs=[Input((1, 1, n * h * w, c), layout=ttnn.ROW_MAJOR_LAYOUT)],
        kernel=lambda x: pool(FeatureMap(x, n, h, w, c)).tensor,
        model=lambda x: pool.exact(x.reshape(n, h, w, c)).reshape(1, 1, -1, c),
        baselines={"unsplit": Baseline(lambda x: unsplit_max_pool(FeatureMap(x, n, h, w, c), window))},
        checks={"within_budget": Check(within_budget, needs=["footprint"])} if "l1_budget" in case else {},
        metrics={"pieces": pool.split_for(device, (n, h, w, c)).pieces},
        release=pool.release,
    )


def in_row_tiles(case: Case, window: Window) -> Trial:
    """A maximum only selects, so the result must be exact: tighter than any rtol and atol for float32."""
    pool = RowTileMaxPool(window, tile_rows=case["tile_rows"])
    return Trial([Input(case["shape"], ttnn.float32)], pool, pool.exact, warmup=5, release=pool.release)


if __name__ == "__main__":
    Probe(cases, setup, device_options={"l1_small_size": 32768}, space=SPACE, where=is_a_pool).main()
