"""`devrun.probe.compare` beside `torch.testing.assert_close`, on a device result against a float64 model."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from benchmarks.measure import Line, call_cost

from devrun.probe import compare

ROWS, COLUMNS = 16384, 512
RTOL, ATOL = 2.0**-8, 1e-6


def line(work: str, actual: torch.Tensor, expected: torch.Tensor, *, right: bool) -> Line:
    def theirs() -> bool:
        try:
            torch.testing.assert_close(actual, expected, rtol=RTOL, atol=ATOL, check_dtype=False)
        except AssertionError:
            return False
        return True

    def ours() -> bool:
        return compare(actual, expected, rtol=RTOL, atol=ATOL).ok

    if not ours() == theirs() == right:
        raise RuntimeError(f"the two disagree on {work}")
    our_cost, their_cost = call_cost(ours), call_cost(theirs, repeats=3)
    met = 5 * our_cost.seconds <= their_cost.seconds
    return Line(f"`compare`, {work}", our_cost, "`torch.testing.assert_close`", their_cost, "a fifth of its time", met)


def measure() -> Iterator[Line]:
    for rows in (ROWS, 10 * ROWS):
        expected = torch.randn(rows, COLUMNS, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        actual = expected.bfloat16()
        yield line(f"{rows}x{COLUMNS} bf16 against float64", actual, expected, right=True)
        if rows == ROWS:
            yield line(f"{rows}x{COLUMNS} float32 against float64", actual.float(), expected, right=True)
            actual[4096:4128, 64:96] = 0
            yield line(f"{rows}x{COLUMNS}, one tile wrong", actual, expected, right=False)
            yield line(f"{rows}x{COLUMNS}, all wrong", 2 * actual, expected, right=False)
