"""Small ops with a fault planted in each, of the kinds that real ttnn ops have had. They run on the emulation.

As a probe, this fails every case; with `--clean` the same ops run without their faults, and pass:

    bin/devrun --target emu -- python tests/support/planted_faults.py --loop 20
"""

from __future__ import annotations

import itertools
from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from devrun.emu.tensor import allocate, launch
from devrun.probe import Array, Baseline, Case, Input, Probe, Trial, integers

import ttnn

RACE_LOOP = 20
ROUNDED_ONCE = 2.0**-8
"""The relative error of one rounding to bf16."""
MATRIX = Input((128, 128))

Compute = Callable[..., torch.Tensor]
Build = Callable[[bool], Trial]


class Fault(NamedTuple):
    what: str
    check: str
    """The check that must fail, and come before any other that does."""
    words: str
    """What its message must say."""
    build: Build
    """Makes the op with its fault, or without."""


FAULTS: dict[str, Fault] = {}


def planted(what: str, check: str, words: str) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        FAULTS[build.__name__] = Fault(what, check, words, build)
        return build

    return register


def run(compute: Compute, inputs: Sequence[Any], shape: Sequence[int] | None = None, *, into: Any = None) -> Any:
    """One device operation, which computes in float64. Its output is like its first input, but for `shape`."""
    output = into or inputs[0].spec.but(shape=tuple(shape or inputs[0].shape))
    return launch("planted", inputs, output, lambda out, *values: out.copy_(compute(*(v.double() for v in values))))


def write_tile(tensor: Any, number: int, chip: int = 0) -> None:
    """One device operation, which fills a bf16 tensor's tile with ones, whether it has that tile or not."""
    memory = tensor._buffer().memory
    start = tensor.buffer_address() * memory.view().num_banks + number * 2048  # the emulation's pages lie in one run

    def write() -> None:
        memory.raw(0, start + 2048)[chip][start:].view(torch.bfloat16).fill_(1)

    tensor.device().enqueue("stray", (), write)


def op(inputs: Sequence[Input], exact: Compute, on_device: Compute | None, **more: Any) -> Trial:
    """An op of one operation, which should compute `exact`."""
    compute = on_device or exact
    shape = compute(*(torch.zeros(tuple(each.shape), dtype=torch.float64) for each in inputs)).shape
    return Trial(inputs, lambda *tensors: run(compute, tensors, shape), _model(exact), **more)


def _model(exact: Compute) -> Callable[..., Array]:
    return lambda *values: exact(*map(torch.tensor, values)).numpy()


def _doubled(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


def _pool(x: torch.Tensor, window: int = 3, stride: int = 1, ceil_mode: bool = False) -> torch.Tensor:
    return functional.max_pool2d(x, window, stride, window // 2 if stride == 1 else 0, ceil_mode=ceil_mode)


def _resize(x: torch.Tensor, align_corners: bool = True) -> torch.Tensor:
    return functional.interpolate(x, scale_factor=4, mode="bilinear", align_corners=align_corners)


def _look_up(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    return table[indices.long()[0]]


def _indices(count: int, rows: int) -> Input:
    return Input((1, count), ttnn.uint32, values=integers(0, rows))


@planted("the last row is never written", "all_written", "rows 80 of 81")
def unwritten_row(faulty: bool) -> Trial:
    rows = slice(80 if faulty else 81)

    def write(out: torch.Tensor, x: torch.Tensor) -> None:
        out[:, rows] = _pool(x.float())[:, rows]

    return Trial([Input((1, 81, 32))], lambda x: launch("planted", [x], x.spec, write), _model(_pool))


@planted("a large pooling window is cut short", "bound", "always too low")
def short_window(faulty: bool) -> Trial:
    return op([Input((8, 20, 20))], lambda x: _pool(x, 9), (lambda x: _pool(x, 7)) if faulty else None)


@planted("`ceil_mode` is ignored", "shape", "(4, 26, 26), the model (4, 27, 27)")
def ceil_mode_ignored(faulty: bool) -> Trial:
    return op([Input((4, 54, 54))], lambda x: _pool(x, 3, 2, True), lambda x: _pool(x, 3, 2, not faulty))


@planted("the output includes its tile padding", "shape", "(96, 32), the model (81, 32)")
def output_too_large(faulty: bool) -> Trial:
    return op([Input((81, 32))], _doubled, lambda x: functional.pad(2 * x, (0, 0, 0, 15 * faulty)))


@planted("a cached program keeps the first output's address", "all_written", "never written")
def stale_output_address(faulty: bool) -> Trial:
    first: list[Any] = []

    def kernel(x: Any) -> Any:
        output = allocate(x.spec, x.device())
        first[:] = first or [output]
        run(_doubled, [x], into=first[0] if faulty else output)
        return output

    return Trial([MATRIX], kernel, _model(_doubled))


@planted("a maximum takes in the zero padding", "second_input", "zero padding")
def zero_padding(faulty: bool) -> Trial:
    def padded_maximum(x: torch.Tensor) -> torch.Tensor:
        return functional.pad(x, (0, 2), value=0 if faulty else -torch.inf).amax(1, keepdim=True)

    return op([Input((64, 30))], lambda x: x.amax(1, keepdim=True), padded_maximum)


@planted("the second image's edge comes from the first", "bound", "dimension 0 at 1 of 2")
def batch_bleeds(faulty: bool) -> Trial:
    def bleeding(x: torch.Tensor) -> torch.Tensor:
        result = _resize(x)
        result[1, :, 0] = result[0, :, -1]
        return result

    return op([Input((2, 2, 32, 32))], _resize, bleeding if faulty else None, rtol=ROUNDED_ONCE, bound=1e-6)


@planted("the output is all zeros", "bound", "zeros")
def all_zeros(faulty: bool) -> Trial:
    return op([MATRIX], _doubled, torch.zeros_like if faulty else None)


@planted("float32 input is read as bf16", "bound", "unrelated values")
def float32_read_as_bf16(faulty: bool) -> Trial:
    def misread(x: torch.Tensor) -> torch.Tensor:
        return 2 * x.float().view(torch.bfloat16)[:, : x.shape[1]].nan_to_num().clamp(-8, 8)

    return op([Input((128, 128), ttnn.float32)], _doubled, misread if faulty else None)


@planted("`align_corners` has no effect", "bound", "other positions or weights")
def align_corners_ignored(faulty: bool) -> Trial:
    return op([Input((1, 2, 32, 32))], _resize, lambda x: _resize(x, not faulty), rtol=ROUNDED_ONCE, bound=1e-6)


@planted("prepared weights disagree with raw ones in a few rows", "bound", "rows 126-127 of 128")
def prepared_weights(faulty: bool) -> Trial:
    def prepared(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return torch.cat([x[:126] @ weights, x[126:] @ (weights * 1e35)])

    raw = Baseline(lambda x, weights: run(torch.matmul, [x, weights]), must_equal=True)
    more = {"rtol": ROUNDED_ONCE, "bound": 1e-4, "baselines": {"raw": raw}}
    return op([MATRIX, MATRIX], torch.matmul, prepared if faulty else None, **more)


@planted("tiled indices are read as if row-major", "bound", "rows 16-23 of 24")
def tiled_indices(faulty: bool) -> Trial:
    def first_face_only(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        return _look_up(table, functional.pad(indices[:, :16], (0, 8)))

    return op([Input((2000, 64)), _indices(24, 2000)], _look_up, first_face_only if faulty else None)


@planted(
    "the last tile of a wide row comes from the first", "bound", "moved tiles: (0, 335) holds what belongs in (0, 0)"
)
def wide_row_wraps(faulty: bool) -> Trial:
    def wrapping(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        return _look_up(torch.cat([table[:, :-32], table[:, :32]], dim=1), indices)

    return op([Input((4, 336 * 32)), _indices(4, 4)], _look_up, wrapping if faulty else None)


@planted("integers pass through bf16", "bound", "lost precision")
def integers_through_bf16(faulty: bool) -> Trial:
    table = Input((64, 32), ttnn.uint32, values=integers(0, 2000))
    return op([table, _indices(64, 64)], _look_up, (lambda t, i: _look_up(t.bfloat16(), i)) if faulty else None)


@planted("a cached program keeps one input's address", "second_input", "input 1 was still read from the first call's")
def stale_input_address(faulty: bool) -> Trial:
    first: list[Any] = []

    def kernel(a: Any, b: Any) -> Any:
        first[:] = first or [b]
        return run(torch.add, [a, first[0] if faulty else b])

    return Trial([MATRIX, MATRIX], kernel, np.add, rtol=ROUNDED_ONCE)


@planted("a step works in place on its input", "inputs_unchanged", "wrote to input 0")
def input_overwritten(faulty: bool) -> Trial:
    return Trial(
        [MATRIX], lambda x: run(torch.relu, [run(torch.relu, [x], into=x if faulty else None)]), _model(torch.relu)
    )


@planted("the loop over the tiles runs one too far", "no_stray_write", "past the end of the output")
def one_tile_too_far(faulty: bool) -> Trial:
    def kernel(x: Any) -> Any:
        output = run(_doubled, [x])
        if faulty:
            write_tile(output, 16)
        return output

    return Trial([MATRIX], kernel, _model(_doubled))


@planted("a trace reads a copy of its input, made before the capture", "trace_equal", "baked its input in")
def input_baked_in(faulty: bool) -> Trial:
    staged: list[Any] = []
    staged_from = None

    def kernel(x: Any) -> Any:
        nonlocal staged_from
        if x is not staged_from or not faulty:
            staged[:], staged_from = [run(torch.clone, [x], into=staged[0] if staged else None)], x
        return run(_doubled, staged)

    return Trial([MATRIX], kernel, _model(_doubled))


@planted("a replay does nothing", "trace_equal", "the replay did not write its output")
def replay_does_nothing(faulty: bool) -> Trial:
    def kernel(x: Any) -> Any:
        # The work is done during the call, or not at all: a capture only records it, for later.
        during_the_call = True
        output = launch("planted", [x], x.spec, lambda out, v: out.copy_(2 * v) if during_the_call else None)
        during_the_call = not faulty
        return output

    return Trial([MATRIX], kernel, _model(_doubled))


@planted(f"a race spoils one tile in one call of 20 (`--loop {RACE_LOOP}`)", "eager_equal", "call 20 differs")
def rare_race(faulty: bool) -> Trial:
    calls = itertools.count(1)

    def racing(x: torch.Tensor) -> torch.Tensor:
        result = 2 * x
        if faulty and next(calls) % 20 == 0:
            result[32:64, 64:96] = x[32:64, 64:96]
        return result

    return Trial([MATRIX], lambda x: run(racing, [x]), _model(_doubled))


@planted("every call leaks a tensor", "no_leak", "bytes of DRAM stayed allocated")
def leak(faulty: bool) -> Trial:
    kept: list[Any] = []

    def kernel(x: Any) -> Any:
        scratch = run(torch.clone, [x])
        kept.extend([scratch] * faulty)
        return run(_doubled, [scratch])

    return Trial([MATRIX], kernel, _model(_doubled))


@planted("the result is 2x + 5", "bound", "scaled by 2 and offset by 5")
def scale_and_offset(faulty: bool) -> Trial:
    return op([Input((128, 128), ttnn.float32)], torch.clone, (lambda x: 2 * x + 5) if faulty else None)


@planted("one row of 128 is zero", "bound", "rows 77 of 128")
def zeroed_row(faulty: bool) -> Trial:
    return op([MATRIX], _doubled, (lambda x: (2 * x).index_fill(0, torch.tensor(77), 0)) if faulty else None)


@planted("one element is NaN", "bound", "[5, 9] is nan")
def one_nan(faulty: bool) -> Trial:
    place = (torch.tensor(5), torch.tensor(9))
    nan = torch.tensor(torch.nan, dtype=torch.float64)
    return op([Input((512, 256))], _doubled, (lambda x: (2 * x).index_put(place, nan)) if faulty else None)


def cases(args: Namespace) -> list[Case]:
    return [{"case": name, "fault": name, "planted": not args.clean} for name in FAULTS]


def setup(device: Any, case: Case) -> Trial:
    return FAULTS[case["fault"]].build(case["planted"])


probe = Probe(cases, setup, name="planted_faults")
probe.add_argument("--clean", action="store_true", help="run the same ops without their faults")

if __name__ == "__main__":
    probe.main()
