"""The tile up-samplers against the float64 interpolation, beside the grid_sample path that they replace.

bin/devrun -t 600 -- env TT_METAL_WATCHER=2 python -u probes/probe_upk.py --small
bin/devrun -t 900 -- python -u probes/probe_upk.py --json logs/upk/probe_upk.json
"""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from devrun.ops import FeatureMap, GridUpsample, KronUpsample, UpsampleK
from devrun.probe import Baseline, Case, Input, Probe, Trial

KINDS = {"upk": UpsampleK, "kron": KronUpsample}
PARAMETERS = ("kind", "in", "out", "c", "max_cores")
SMALL = [
    ("upk", [8, 32], [16, 64], 32, 1),
    ("upk", [8, 32], [16, 64], 32, None),
    ("kron", [4, 4], [16, 16], 32, None),
    ("upk", [4, 16], [16, 64], 32, 1),
    ("upk", [4, 16], [16, 64], 64, None),
]
MODEL = [
    ("upk", [64, 64], [128, 128], 512, None),
    ("upk", [16, 16], [64, 64], 640, None),
    ("kron", [16, 16], [64, 64], 640, None),
]


def cases(args: Namespace) -> list[Case]:
    return [dict(zip(PARAMETERS, row, strict=True), terms=args.terms) for row in (SMALL if args.small else MODEL)]


SPACE = {
    "h": range(1, 33),
    "w": range(1, 65),
    "c": range(1, 161),
    "scale": [2, 3, 4],
    "kind": list(KINDS),
    "max_cores": [None, 1],
    "terms": [2, 1, 3],
}


def setup(device: Any, case: Case) -> Trial:
    if "scale" in case:
        case = case | {"in": [case["h"], case["w"]], "out": [case["h"] * case["scale"], case["w"] * case["scale"]]}
    (h, w), c = case["in"], case["c"]
    up = KINDS[case["kind"]](case["in"], case["out"], channels=c, terms=case["terms"], max_cores=case["max_cores"])
    grid = GridUpsample(case["out"])

    def on_device(op: Callable[[FeatureMap], FeatureMap]) -> Callable[..., Any]:
        return lambda x: op(FeatureMap(x, 1, h, w, c)).tensor

    def on_host(model: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x: model(x.reshape(h, w, c)).reshape(1, 1, -1, c)

    def release() -> None:
        up.release()
        grid.release()

    return Trial(
        inputs=[Input((1, 1, h * w, c))],
        kernel=on_device(up),
        model=on_host(up.exact),
        bound=on_host(up.bound),
        host_model=on_host(up.reference),
        baselines={"grid": Baseline(on_device(grid), needs=["grid_sample"])},
        release=release,
    )


probe = Probe(cases, setup, space=SPACE)
probe.add_argument("--terms", type=int, choices=(1, 2, 3), default=2, help="bf16 terms that each weight is split into")

if __name__ == "__main__":
    probe.main()
