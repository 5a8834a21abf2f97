"""The float64 models of max-pooling and indexing beside torch's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from benchmarks.measure import Line, call_cost

from devrun.ops import IndexTensor, Window, index_tensor, max_pool


def _race(work: str, ours: Callable[[], object], peer: str, theirs: Callable[[], object], repeats: int) -> Line:
    our_cost, their_cost = call_cost(ours, repeats=repeats), call_cost(theirs, repeats=repeats)
    return Line(work, our_cost, peer, their_cost, "half its time", our_cost.seconds <= their_cost.seconds / 2)


def _pools() -> Iterator[Line]:
    for size, window in [((640, 480, 64), Window(3, 2, 1)), ((448, 448, 1), Window(3, 1))]:
        for batch in (1, 10):
            images = np.random.default_rng(0).random((batch, *size))
            work = f"float64 max-pool, {'x'.join(map(str, images.shape))}, stride {window.stride[0]}"
            for name, layout in [("default layout", torch.contiguous_format), ("channels last", torch.channels_last)]:
                tensor = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous(memory_format=layout)
                theirs = partial(torch.nn.functional.max_pool2d, tensor, window.kernel, window.stride, window.padding)
                yield _race(work, partial(max_pool, images, window), f"torch, {name}", theirs, repeats=3 + 20 // batch)


def _indexing() -> Iterator[Line]:
    rng = np.random.default_rng(0)
    table = rng.random((732, 12))
    for count in (38809, 388090):
        indices = [torch.from_numpy(rng.integers(0, len(table), count))]
        theirs = partial(torch.ops.aten.index.Tensor, torch.from_numpy(table), indices)
        work = f"float64 indexing, 732x12 by {count} indices"
        yield _race(work, partial(index_tensor, table, indices), "torch", theirs, repeats=50)
        prepared = partial(IndexTensor(table.shape, indices).exact, table)
        yield _race(f"{work} that the op has checked", prepared, "torch", theirs, repeats=50)
        floor = call_cost(partial(np.ones, (count, 12)), repeats=50)
        yield Line(f"{work}: the floor", "", "filling an array of the result's size", floor, "", None)


def measure() -> Iterator[Line]:
    yield from _pools()
    yield from _indexing()
