"""Conv2d weights and bias prepared on the device, beside ttnn's preparation on the host.

bin/devrun -- python probes/probe_conv_weights.py --small
bin/devrun -- python probes/probe_conv_weights.py --weights model.safetensors --dtype bfloat16
"""

from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from devrun.errors import UserError
from devrun.ops import Convolution, ConvWeights, block_sharding, height_sharding
from devrun.ops.conv_trial import conv_trial
from devrun.probe import Case, Input, Probe, Trial

import ttnn

SHARDINGS: dict[str, Any] = {
    "height": height_sharding,
    "block": block_sharding,
    "block_t": partial(block_sharding, transposed=True),
}
DTYPES = ("bfloat8_b", "bfloat16", "float32")
PARAMETERS = ("sharding", "in", "out", "kernel", "groups", "image", "stride", "source", "dtype")
SMALL = [
    ("height", 3, 21, [3, 3], 1, [4, 8], 1, "bfloat16", "bfloat16"),
    ("height", 4, 6, [2, 3], 2, [4, 7], 1, "float32", "float32"),
    ("block", 40, 34, [1, 2], 1, [8, 7], 1, "float32", "bfloat8_b"),
    ("block_t", 40, 34, [2, 1], 1, [7, 8], 1, "bfloat16", "bfloat16"),
    ("height", 5, 7, [1, 1], 1, [4, 8], 1, "float32", "bfloat16"),
]
MODEL = [
    ("height", 3, 64, [7, 7], 1, [224, 224], 2, "float32", "bfloat8_b"),
    ("height", 3, 32, [3, 3], 1, [224, 224], 2, "bfloat16", "bfloat16"),
    ("height", 64, 64, [3, 3], 1, [56, 56], 1, "float32", "float32"),
    ("height", 128, 128, [3, 3], 32, [56, 56], 1, "bfloat16", "bfloat8_b"),
    ("block", 512, 512, [3, 3], 1, [7, 7], 1, "bfloat16", "bfloat16"),
    ("block", 384, 384, [3, 3], 384, [14, 14], 1, "float32", "bfloat16"),
    ("block", 1024, 2048, [1, 1], 1, [14, 14], 2, "float32", "bfloat8_b"),
    ("block_t", 512, 2048, [1, 1], 1, [7, 7], 1, "bfloat16", "bfloat16"),
    ("block_t", 320, 640, [3, 3], 1, [32, 32], 1, "float32", "bfloat8_b"),
    ("block_t", 256, 256, [3, 3], 1, [14, 14], 1, "float32", "float32"),
]
SPACE = {
    "in": range(1, 161),
    "out": range(1, 161),
    "kernel": [[1, 1], [1, 2], [3, 1], [3, 3], [5, 5]],
    "groups": [1, 2, 3],
    "image": [[4, 8], [14, 14]],
    "stride": [1, 2],
    "sharding": list(SHARDINGS),
    "source": ["bfloat16", "float32"],
    "dtype": ["bfloat16", "float32", "bfloat8_b"],
}


def divides_into_groups(case: Case) -> bool:
    return case["in"] % case["groups"] == case["out"] % case["groups"] == 0


def read_tensors(path: Path) -> dict[str, torch.Tensor]:
    try:
        import safetensors.torch  # a card's Python need not have it

        with path.open("rb") as file:
            if file.read(12) == b"version http":
                raise UserError(f"{path} is a Git LFS pointer, not the weights; fetch them with `git lfs pull`")
        return safetensors.torch.load_file(path)
    except ImportError:
        raise UserError("--weights needs the package safetensors in the probe's Python") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror or error}") from None
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a whole safetensors file: {error}") from None


def file_cases(path: Path, dtype: str) -> list[Case]:
    """A file has no strides, groups or image sizes, so each convolution gets plain ones."""
    tensors, found = read_tensors(path), []
    for name, weight in tensors.items():
        if weight.dim() != 4 or not name.endswith("weight"):
            continue
        (outputs, inputs, *kernel), bias = weight.shape, tensors.get(name.removesuffix("weight") + "bias")
        values = [weight] if bias is None else [weight, bias]
        if not all(x.is_floating_point() and x.numel() and x.float().isfinite().all() for x in values):
            raise UserError(f"{path}: {name} or its bias is empty, or not all finite floating-point numbers")
        if bias is not None and bias.shape != (outputs,):
            raise UserError(f"{path}: {name} has {outputs} filters, but its bias has the shape {list(bias.shape)}")
        source = "bfloat16" if all(x.dtype == torch.bfloat16 for x in values) else "float32"
        row = ("block" if inputs >= 256 else "height", inputs, outputs, kernel, 1, [14, 14], 1, source, dtype)
        found.append(dict(zip(PARAMETERS, row, strict=True), case=name.removesuffix(".weight"), _values=values))
    if not found:
        raise UserError(f"{path} holds no convolution: none of its {len(tensors)} tensors is a 4D `weight`")
    return sorted(found, key=lambda case: case["case"])


def cases(args: Namespace) -> list[Case]:
    if args.weights:
        return file_cases(args.weights, args.dtype or "bfloat8_b")
    table = [dict(zip(PARAMETERS, row, strict=True)) for row in (SMALL if args.small else MODEL)]
    return [case | {"dtype": args.dtype or case["dtype"]} for case in table]


def setup(device: Any, case: Case) -> Trial:
    (height, width), stride = case["kernel"], case["stride"]
    geometry = {"stride": (stride, stride), "padding": (height // 2, width // 2), "groups": case["groups"]}
    conv = Convolution(case["in"], case["out"], case["kernel"], case["image"], **geometry)
    prepare = ConvWeights(device, conv, SHARDINGS[case["sharding"]](device, conv), dtype=getattr(ttnn, case["dtype"]))
    given = partial(Input, dtype=getattr(ttnn, case["source"]), layout=ttnn.ROW_MAJOR_LAYOUT)
    if "_values" in case:
        return conv_trial(prepare, [given(x.shape, values=x.float().numpy()) for x in case["_values"]])
    return conv_trial(prepare, [given(conv.weight_shape), given([conv.out_channels])])


probe = Probe(cases, setup, device_options={"l1_small_size": 32768}, space=SPACE, where=divides_into_groups)
probe.add_argument("--weights", type=Path, metavar="FILE", help="run every convolution of this safetensors file")
probe.add_argument("--dtype", choices=DTYPES, help="prepare to this format (default: per case; bfloat8_b for a file)")

if __name__ == "__main__":
    probe.main()
