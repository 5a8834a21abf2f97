"""Common ttnn operations on small shapes, each against torch.

    devrun --target sim -- python tests/targets/sim_sweep.py [GLOB...]

Prints one line for each call: right, wrong, refused (ttnn raised), stopped (the process died) or stuck. It fails unless
all are right but the faults of ttnn that are listed below. The allowances are wide enough for ttnn's approximations:
they tell a working instruction from a broken one, and no more. The checksums are for comparing two simulators.
"""

import fnmatch
import functools
import multiprocessing
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

import ttnn

STUCK_AFTER_S = 150
ROWS = ttnn.ROW_MAJOR_LAYOUT


class Input(NamedTuple):
    shape: tuple[int, ...] = (32, 32)
    low: float = -3
    high: float = 3
    dtype: Any = ttnn.bfloat16
    layout: Any = ttnn.TILE_LAYOUT

    def draw(self):
        values = torch.empty(self.shape).uniform_(self.low, self.high)
        if self.dtype in (ttnn.int32, ttnn.uint32, ttnn.uint16, ttnn.uint8):
            return values.floor().int()
        return values


class Call(NamedTuple):
    on_device: Callable[..., Any]
    on_host: Callable[..., Any]
    inputs: tuple[Input, ...] = (Input(),)
    allowance: float = 0.03
    """Of each value, plus the same share of the mean size of all."""


def shaped(*shapes, **options):
    return tuple(Input(shape, **options) for shape in shapes)


def exact(on_device, on_host, *inputs):
    return Call(on_device, on_host, inputs or (Input(),), 0)


POSITIVE, UNIT = Input(low=0.1, high=4), Input(low=-0.9, high=0.9)
WHOLE, NATURAL = Input(low=-70000, high=70000, dtype=ttnn.int32), Input(low=0, high=70000, dtype=ttnn.int32)
SHORT, WIDE = Input(low=0, high=200, dtype=ttnn.uint16), Input(dtype=ttnn.float32)


def element_wise():
    for name in ("abs", "neg", "exp", "sin", "cos", "atan", "erf", "erfc", "sinh", "sigmoid", "square"):
        yield name, Call(getattr(ttnn, name), getattr(torch, name))
    for name in ("sign", "floor", "ceil", "trunc"):
        yield name, exact(getattr(ttnn, name), getattr(torch, name))
    for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal"):
        yield name, Call(getattr(ttnn, name), getattr(torch, name), (POSITIVE,))
    for name in ("asin", "acos", "tan"):
        yield name, Call(getattr(ttnn, name), getattr(torch, name), (UNIT,), 0.1)
    for name in ("relu", "relu6", "gelu", "silu", "softplus", "hardswish", "hardsigmoid", "softsign"):
        yield name, Call(getattr(ttnn, name), getattr(F, name))
    for name, on_host in {"expm1": torch.expm1, "exp2": torch.exp2, "tanh": torch.tanh, "mish": F.mish}.items():
        yield name, Call(getattr(ttnn, name), on_host, allowance=0.12)  # coarse in this release
    for name in ("add", "sub", "mul", "maximum", "minimum", "gt", "le", "eq", "logical_and", "logaddexp"):
        yield name, Call(getattr(ttnn, name), getattr(torch, name), (Input(), Input()))
    yield "erfinv", Call(ttnn.erfinv, torch.erfinv, (UNIT,), 0.1)
    yield "exp-fast", Call(lambda x: ttnn.exp(x, fast_and_approximate_mode=True), torch.exp, allowance=0.06)
    yield "gelu-fast", Call(lambda x: ttnn.gelu(x, fast_and_approximate_mode=True), F.gelu, allowance=0.06)
    yield "leaky_relu", Call(lambda x: ttnn.leaky_relu(x, 0.1), lambda x: F.leaky_relu(x, 0.1))
    yield "elu", Call(lambda x: ttnn.elu(x, 1.0), F.elu)
    yield "round", exact(lambda x: ttnn.round(x, decimals=0), torch.round)
    yield "clamp", exact(lambda x: ttnn.clamp(x, -1.0, 2.0), lambda x: x.clamp(-1, 2))
    yield "pow", Call(lambda x: ttnn.pow(x, 2.5), lambda x: x**2.5, (POSITIVE,), 0.1)
    yield "div", Call(ttnn.div, torch.div, (Input(), POSITIVE))
    yield "where", exact(lambda x, y: ttnn.where(ttnn.gtz(x), x, y), lambda x, y: x.where(x > 0, y), Input(), Input())
    yield "remainder", Call(lambda x: ttnn.remainder(x, 1.5), lambda x: x % 1.5, (POSITIVE,))
    yield "log_sigmoid", Call(ttnn.log_sigmoid, F.logsigmoid, allowance=0.06)
    yield "add-scalar", Call(lambda x: x + 1.5, lambda x: x + 1.5)
    for name, shape in {"row": (1, 64), "column": (64, 1), "one": (1, 1)}.items():
        yield f"add-{name}", Call(ttnn.add, torch.add, shaped((64, 64), shape))
        yield f"mul-{name}", Call(ttnn.mul, torch.mul, shaped((64, 64), shape))


def other_formats():
    yield "add-float32", Call(ttnn.add, torch.add, (WIDE, WIDE), 1e-6)
    yield "mul-float32", Call(ttnn.mul, torch.mul, (WIDE, WIDE), 1e-6)
    yield "exp-float32", Call(ttnn.exp, torch.exp, (WIDE,))
    yield "add-int32", exact(ttnn.add, torch.add, WHOLE, WHOLE)
    yield "sub-int32", exact(ttnn.sub, torch.sub, WHOLE, WHOLE)
    yield "add-uint16", exact(ttnn.add, torch.add, SHORT, SHORT)
    yield "and-int32", exact(ttnn.bitwise_and, torch.bitwise_and, NATURAL, NATURAL)
    yield "xor-int32", exact(ttnn.bitwise_xor, torch.bitwise_xor, NATURAL, NATURAL)
    yield "neg-int32", exact(ttnn.neg, torch.neg, WHOLE)
    yield "eq-int32", exact(ttnn.eq, torch.eq, *[WHOLE._replace(low=-2, high=2)] * 2)
    yield "maximum-int32", exact(ttnn.maximum, torch.maximum, WHOLE, WHOLE)
    yield "shift-int32", exact(lambda x: ttnn.bitwise_left_shift(x, 3), lambda x: x << 3, NATURAL)
    for name in ("bfloat8_b", "bfloat4_b"):
        block, allowance = Input(dtype=getattr(ttnn, name)), 0.03 if "8" in name else 0.3
        yield f"add-{name}", Call(ttnn.add, torch.add, (block, block), allowance)
        yield f"exp-{name}", Call(ttnn.exp, torch.exp, (block._replace(low=-1, high=1),), allowance)
        yield f"matmul-{name}", Call(ttnn.matmul, torch.matmul, (Input(), block))
    for source, target in (
        (Input(), "float32"),
        (WIDE, "bfloat16"),
        (Input(), "bfloat8_b"),
        (Input(dtype=ttnn.bfloat4_b), "bfloat16"),
        (Input(low=-200, high=200), "int32"),
        (Input(low=0, high=200), "uint32"),
        (WHOLE, "bfloat16"),
        (WHOLE, "float32"),
        (SHORT, "bfloat16"),
        (SHORT, "uint32"),
    ):
        yield (
            f"typecast-{source.dtype.name.lower()}-{target}",
            Call(
                lambda x, target=target: ttnn.typecast(x, getattr(ttnn, target)),
                torch.Tensor.int if "int" in target else torch.Tensor.float,
                (source,),
                0 if "int" in target else 0.02,
            ),
        )


def reductions():
    for name, on_host in {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}.items():
        for axis, dim in {"rows": -2, "columns": -1, "all": (-2, -1)}.items():
            yield (
                f"{name}-{axis}",
                Call(
                    lambda x, name=name, dim=dim: getattr(ttnn, name)(x, dim, keepdim=True),
                    lambda x, on_host=on_host, dim=dim: on_host(x, dim, keepdim=True),
                    shaped((1, 1, 40, 64), low=-1),
                ),
            )
    yield "sum-batch", Call(lambda x: ttnn.sum(x, 0, keepdim=True), lambda x: x.sum(0, True), shaped((3, 1, 32, 32)))
    yield "sum-float32", Call(lambda x: ttnn.sum(x, -1, keepdim=True), lambda x: x.sum(-1, True), (WIDE,))
    yield (
        "max-negative",
        exact(lambda x: ttnn.max(x, -1, keepdim=True), lambda x: x.amax(-1, True), Input((5, 40), -9, -1)),
    )
    yield "prod", Call(lambda x: ttnn.prod(x, 0, keepdim=True), lambda x: x.prod(0, True), shaped((3, 1, 32, 32)))
    yield "sort", exact(lambda x: ttnn.experimental.sort(x)[0], lambda x: x.sort().values, Input((1, 1, 32, 64)))
    yield "var", Call(lambda x: ttnn.var(x, -1, keepdim=True), lambda x: x.var(-1, keepdim=True), allowance=0.06)
    yield "argmax", exact(lambda x: ttnn.argmax(x, -1), lambda x: x.argmax(-1), Input((1, 1, 4, 32), layout=ROWS))
    yield "cumsum", Call(lambda x: ttnn.cumsum(x, 0), lambda x: x.cumsum(0), shaped((3, 1, 32, 32)))
    yield "topk", exact(lambda x: ttnn.topk(x, 32)[0], lambda x: x.topk(32).values, Input((1, 1, 32, 64)))
    yield (
        "topk-indices",
        exact(
            lambda x: ttnn.to_torch(x).gather(-1, ttnn.to_torch(ttnn.topk(x, 32)[1]).long()),
            lambda x: x.topk(32).values,
            Input((1, 1, 32, 64)),
        ),
    )


def products():
    sizes = [(32, 32, 32), (64, 32, 32), (32, 32, 64), (32, 32, 96), (96, 32, 32), (64, 64, 64), (32, 96, 32)]
    for m, k, n in [*sizes, (96, 64, 128), (32, 32, 320), (320, 32, 32), (5, 40, 70)]:
        yield f"matmul-{m}x{k}x{n}", Call(ttnn.matmul, torch.matmul, shaped((m, k), (k, n)))
    for name, wide in {"bfloat16": False, "float32": True}.items():
        summing = ttnn.WormholeComputeKernelConfig(
            math_fidelity=ttnn.MathFidelity.HiFi2, fp32_dest_acc_en=wide, packer_l1_acc=True
        )
        blocks = ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(
            compute_with_storage_grid_size=(2, 2), in0_block_w=1, out_subblock_h=1, out_subblock_w=1,
            per_core_M=1, per_core_N=1, transpose_mcast=False, fused_activation=None,
        )  # fmt: skip
        in_blocks = functools.partial(ttnn.matmul, program_config=blocks, compute_kernel_config=summing)
        yield f"matmul-summed-in-L1-{name}", Call(in_blocks, torch.matmul, shaped((64, 128), (128, 64)))
    yield (
        "matmul-gelu",
        Call(
            lambda a, b: ttnn.matmul(a, b, activation="gelu", core_grid=ttnn.CoreGrid(y=1, x=2)),
            lambda a, b: F.gelu(a @ b),
            shaped((32, 32), (32, 64), low=-1, high=1),
            0.12,
        ),
    )
    yield (
        "matmul-to-bfloat8_b",
        Call(lambda a, b: ttnn.matmul(a, b, dtype=ttnn.bfloat8_b), torch.matmul, shaped((64, 96), (96, 64)), 0.06),
    )
    yield "matmul-batched", Call(ttnn.matmul, torch.matmul, shaped((2, 2, 32, 64), (2, 2, 64, 32)))
    yield "matmul-float32", Call(ttnn.matmul, torch.matmul, (WIDE, WIDE))
    yield "matmul-transposed", Call(lambda a, b: ttnn.matmul(a, b, transpose_b=True), F.linear, (Input(), Input()))
    with_bias = shaped((64, 64), (64, 32), (1, 32))
    yield "linear", Call(lambda x, w, b: ttnn.linear(x, w, bias=b), lambda x, w, b: x @ w + b, with_bias)
    yield (
        "linear-relu",
        Call(
            lambda x, w, b: ttnn.linear(x, w, bias=b, activation="relu", core_grid=ttnn.CoreGrid(y=2, x=2)),
            lambda x, w, b: (x @ w + b).relu(),
            with_bias,
            0.12,  # with a grid, the default is low fidelity
        ),
    )


def norms():
    for name, (shape, dim) in {
        "tile": ((32, 32), -1),
        "4d": ((1, 1, 64, 64), -1),
        "ragged": ((1, 1, 5, 40), -1),
        "rows": ((1, 1, 32, 32), -2),
    }.items():
        yield (
            f"softmax-{name}",
            Call(lambda x, dim=dim: ttnn.softmax(x, dim), lambda x, dim=dim: x.softmax(dim), shaped(shape), 0.08),
        )
    yield (
        "softmax-stable",
        Call(lambda x: ttnn.softmax(x, -1, numeric_stable=True), lambda x: x.softmax(-1), allowance=0.08),
    )
    yield (
        "softmax-ragged-after-whole",
        Call(
            lambda whole, x: [ttnn.softmax(each, -1) for each in (whole, x)][1],
            lambda _, x: x.softmax(-1),
            shaped((1, 1, 32, 64), (1, 1, 5, 40)),
            0.08,
        ),
    )
    precise = ttnn.WormholeComputeKernelConfig(math_fidelity=ttnn.MathFidelity.HiFi4, fp32_dest_acc_en=True)
    yield (
        "softmax-precise",
        Call(
            lambda x: ttnn.softmax(x, -1, compute_kernel_config=precise),
            lambda x: x.softmax(-1),
            shaped((1, 1, 32, 64)),
            0.08,
        ),
    )
    yield (
        "layer_norm-precise",
        Call(
            lambda x: ttnn.layer_norm(x, compute_kernel_config=precise),
            lambda x: F.layer_norm(x, (64,)),
            shaped((32, 64)),
        ),
    )
    yield (
        "layer_norm-bfloat8_b",
        Call(ttnn.layer_norm, lambda x: F.layer_norm(x, (64,)), shaped((32, 64), dtype=ttnn.bfloat8_b), 0.06),
    )
    yield "layer_norm", Call(ttnn.layer_norm, lambda x: F.layer_norm(x, (64,)), shaped((32, 64)))
    yield (
        "layer_norm-affine",
        Call(
            lambda x, w, b: ttnn.layer_norm(x, weight=w, bias=b),
            lambda x, w, b: F.layer_norm(x, (64,)) * w + b,
            shaped((64, 64), (1, 64), (1, 64)),
        ),
    )
    yield "rms_norm", Call(ttnn.rms_norm, lambda x: F.rms_norm(x, (64,)), shaped((32, 64)))
    yield (
        "batch_norm",
        Call(
            lambda x, mean, var: ttnn.batch_norm(x, running_mean=mean, running_var=var),
            lambda x, mean, var: (x - mean) / var.sqrt(),
            (Input((1, 2, 32, 32)), *shaped((1, 2, 1, 1), (1, 2, 1, 1), low=0.5)),
        ),
    )
    yield (
        "attention",
        Call(
            ttnn.transformer.scaled_dot_product_attention,
            lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
            shaped(*[(1, 1, 32, 32)] * 3, low=-1, high=1),
            0.1,
        ),
    )


def windows():
    image = Input((1, 1, 64, 32), layout=ROWS)

    def over_image(function):
        return lambda x: function(x.reshape(1, 8, 8, 32).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).reshape(1, 1, -1, 32)

    def pool(operation, kernel, stride, padding, *more):
        options = {"applied_shard_scheme": ttnn.TensorMemoryLayout.HEIGHT_SHARDED}
        return lambda x: operation(x, 1, 8, 8, 32, [kernel] * 2, [stride] * 2, [padding] * 2, *more, **options)

    def convolve(x, weights):
        sizes = {"in_channels": 32, "out_channels": 32, "batch_size": 1, "input_height": 8, "input_width": 8}
        window = {"kernel_size": (3, 3), "stride": (1, 1), "padding": (1, 1)}
        return ttnn.conv2d(input_tensor=x, weight_tensor=weights.cpu(), device=x.device(), **sizes, **window)

    yield (
        "max_pool2d",
        exact(pool(ttnn.max_pool2d, 3, 2, 1, [1, 1]), over_image(lambda x: F.max_pool2d(x, 3, 2, 1)), image),
    )
    yield (
        "max_pool2d-dilated",
        exact(pool(ttnn.max_pool2d, 3, 1, 1, [2, 2]), over_image(lambda x: F.max_pool2d(x, 3, 1, 1, 2)), image),
    )
    yield "avg_pool2d", Call(pool(ttnn.avg_pool2d, 2, 2, 0), over_image(lambda x: F.avg_pool2d(x, 2)), (image,))
    for name, width in {"global_avg_pool2d": 32, "global_avg_pool2d-ragged": 8}.items():
        yield name, Call(ttnn.global_avg_pool2d, lambda x: x.mean((1, 2), True), shaped((1, 2, width, 32), low=-1))
    yield (
        "conv2d",
        Call(
            convolve,
            lambda x, w: over_image(lambda x: F.conv2d(x, w, padding=1))(x),
            (image, Input((32, 32, 3, 3), layout=ROWS)),
            0.06,
        ),
    )
    yield (
        "upsample",
        exact(
            lambda x: ttnn.upsample(x, 2),
            lambda x: x.repeat_interleave(2, 1).repeat_interleave(2, 2),
            Input((1, 4, 4, 32), layout=ROWS),
        ),
    )


def movement():
    lookup = Input((2, 32), 0, 50, ttnn.uint32, ROWS), Input((50, 64), layout=ROWS)
    yield "embedding", exact(ttnn.embedding, F.embedding, *lookup)
    yield "embedding-tiled", exact(lambda *given: ttnn.embedding(*given, layout=ttnn.TILE_LAYOUT), F.embedding, *lookup)
    for name, each in {"bfloat16": Input(), "float32": WIDE, "int32": WHOLE}.items():
        yield f"tilize-{name}", exact(ttnn.tilize, torch.clone, each._replace(shape=(32, 64), layout=ROWS))
        yield f"untilize-{name}", exact(ttnn.untilize, torch.clone, each._replace(shape=(32, 64)))
        yield f"transpose-{name}", exact(lambda x: ttnn.transpose(x, 0, 1), torch.t, each._replace(shape=(32, 64)))
    for name, layout, other in (("tiled", ttnn.TILE_LAYOUT, ROWS), ("rows", ROWS, ttnn.TILE_LAYOUT)):
        x = Input((2, 3, 20, 40), layout=layout)
        yield f"to_layout-{name}", exact(lambda x, other=other: ttnn.to_layout(x, other), torch.clone, x)
        yield f"permute-{name}", exact(lambda x: ttnn.permute(x, (0, 3, 1, 2)), lambda x: x.permute(0, 3, 1, 2), x)
        yield f"transpose-{name}", exact(lambda x: ttnn.transpose(x, 1, 2), lambda x: x.transpose(1, 2), x)
        yield f"reshape-{name}", exact(lambda x: ttnn.reshape(x, (60, 80)), lambda x: x.reshape(60, 80), x)
        yield f"slice-{name}", exact(lambda x: x[:, 1:, 2:9, 8:], lambda x: x[:, 1:, 2:9, 8:], x)
        yield f"concat-{name}", exact(lambda *x: ttnn.concat(list(x), -1), lambda *x: torch.cat(x, -1), x, x)
        yield f"repeat-{name}", exact(lambda x: ttnn.repeat(x, (1, 2, 1, 1)), lambda x: x.repeat(1, 2, 1, 1), x)
        yield (
            f"pad-{name}",
            exact(
                lambda x: ttnn.pad(x, [(0, 0), (0, 0), (0, 32), (0, 32)], 1.0),
                lambda x: F.pad(x, (0, 32, 0, 32), value=1),
                Input((1, 1, 32, 32), layout=layout),
            ),
        )
    yield "reshape-one-tile", exact(lambda x: ttnn.reshape(x, (8, 16)), lambda x: x.reshape(8, 16), Input((4, 32)))
    yield (
        "gather",
        exact(
            lambda x, at: ttnn.experimental.gather(x, -1, at),
            lambda x, at: x.gather(-1, at.long()),
            Input(),
            Input((32, 32), 0, 32, ttnn.uint32),
        ),
    )
    yield (
        "transpose-bfloat8_b",
        Call(lambda x: ttnn.transpose(x, 0, 1), torch.t, shaped((32, 64), dtype=ttnn.bfloat8_b)),
    )
    yield "untilize-bfloat8_b", exact(ttnn.untilize, torch.clone, Input((32, 64), dtype=ttnn.bfloat8_b))
    yield "untilize-wide", exact(ttnn.untilize, torch.clone, Input((32, 320)))
    yield "untilize-uint16", exact(ttnn.untilize, torch.clone, SHORT)
    yield (
        "repeat_interleave",
        exact(lambda x: ttnn.repeat_interleave(x, 2, 0), lambda x: x.repeat_interleave(2, 0), Input((2, 1, 32, 32))),
    )
    yield "split", exact(lambda x: ttnn.split(x, 32, 3)[1], lambda x: x[..., 32:], Input((1, 1, 32, 64)))
    yield (
        "concat_heads",
        exact(ttnn.transformer.concatenate_heads, lambda x: x.transpose(1, 2).flatten(2), Input((1, 2, 32, 32))),
    )
    yield "clone", exact(ttnn.clone, torch.clone)
    yield "tril", exact(ttnn.tril, torch.tril, Input((1, 1, 32, 32)))
    yield "zeros_like", exact(ttnn.zeros_like, torch.zeros_like)
    shards = ttnn.create_sharded_memory_config((128, 32), ttnn.CoreGrid(y=2, x=2), ttnn.ShardStrategy.HEIGHT)
    yield (
        "shard",
        exact(lambda x: ttnn.sharded_to_interleaved(ttnn.to_memory_config(x, shards)), torch.clone, Input((128, 32))),
    )


CALLS = {
    name: call
    for family in (element_wise, other_formats, reductions, products, norms, windows, movement)
    for name, call in family()
}


WRONG_IN_TTNN = (
    *("erfinv", "softmax-ragged-after-whole", "max_pool2d-dilated", "global_avg_pool2d-ragged"),
    *("tilize-float32", "untilize-float32", "transpose-float32"),
)
"""This release's own faults, which the simulator must go on showing."""


def judge(call, device):
    torch.manual_seed(0)
    tensors = [ttnn.from_torch(each.draw(), each.dtype, layout=each.layout, device=device) for each in call.inputs]
    values = [ttnn.to_torch(tensor) for tensor in tensors]
    values = [each.float() if each.is_floating_point() else each.int() for each in values]
    try:
        result = call.on_device(*tensors)
    except (AttributeError, RuntimeError, TypeError) as error:
        return f"refused: {' '.join(str(error).partition('backtrace:')[0].split())[:300]}"
    got = (result if isinstance(result, torch.Tensor) else ttnn.to_torch(result)).double()
    wanted = call.on_host(*values).double()
    if got.shape != wanted.shape:
        return f"wrong: the shape is {tuple(got.shape)}, not {tuple(wanted.shape)}"
    off = ~((got - wanted).abs() <= call.allowance * (wanted.abs() + wanted.abs().mean()))
    checksum = f"(checksum {zlib.crc32(got.numpy().tobytes()):08x})"
    if off.any():
        return f"wrong: {off.sum()} of {off.numel()}, such as {got[off][0]:.7g} for {wanted[off][0]:.7g} {checksum}"
    return f"right {checksum}"


def work(names, verdicts):
    os.environ.pop("DEVRUN_EVENTS", None)  # or a stop of the simulator would end the whole sweep
    device = ttnn.open_device(device_id=0, l1_small_size=16384)
    for name in names:
        device.clear_program_cache()
        verdicts.send(judge(CALLS[name], device))


def sweep(names):
    """A call that takes its process with it is reported, and the next one gets a new process."""
    context = multiprocessing.get_context("spawn")
    while names:
        verdicts, theirs = context.Pipe(duplex=False)
        worker = context.Process(target=work, args=(names, theirs))
        worker.start()
        theirs.close()
        verdict = None
        while names and verdict not in ("stuck", "stopped"):
            try:
                verdict = verdicts.recv() if verdicts.poll(STUCK_AFTER_S) else "stuck"
            except EOFError:
                verdict = "stopped"
            yield names.pop(0), verdict
        worker.kill()
        worker.join()


if __name__ == "__main__":
    as_known = True
    for name, verdict in sweep([name for glob in sys.argv[1:] or ["*"] for name in fnmatch.filter(CALLS, glob)]):
        print(f"swept {name}: {verdict}", flush=True)
        as_known &= verdict.startswith("wrong" if name in WRONG_IN_TTNN else "right")
    sys.exit(not as_known)
