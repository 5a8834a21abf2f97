"""A run's ops in words, and where the marks of their chart go."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from devrun.results.ops import OpCounts, OpRecord
from devrun.results.record import Run
from devrun.wire.ops import GOLDEN_TEST, OpAnswer, by_count

MOST_MARKS = 600
_MOST_NAMES = 5
_LOWEST, _HIGHEST = -3, 2
"""The chart's range, as powers of ten of the share."""
_ORDER = (OpAnswer.RIGHT, OpAnswer.NOT_JUDGED, OpAnswer.WRONG)


def op_lines(run: Run) -> Iterator[str]:
    """Nothing for a run without --check-ops."""
    counts, details = run.ops, run.op_details
    if not (counts and details):
        return
    if counts.judged:
        yield f"{counts.judged:,} judged, {f'{details.wrong:,} wrong' if details.wrong else 'all right'}"
    else:
        yield "NO OP WAS JUDGED" + ": no Python of the command reported a ttnn op" * (not counts.not_judged)
    if details.by_golden_function:
        yield f"judged only by ttnn's golden function, {GOLDEN_TEST}: {by_count(details.by_golden_function)}"
    by_reason: dict[str, dict[str, int]] = {}
    for name, count in counts.not_judged.items():
        by_reason.setdefault(details.why_not_judged.get(name, ""), {})[name] = count
    yield from (f"not judged: {by_count(some)}: {reason}" for reason, some in by_reason.items())


def ops_left_out(run: Run) -> str:
    """What a pass under --check-ops does not stand for, if anything."""
    if run.ops and not run.ops.judged:
        return "no op was judged"
    count = sum(run.ops.not_judged.values()) if run.ops else 0
    return f"{count:,} {'op was' if count == 1 else 'ops were'} not judged" if count else ""


def ops_caveats(named: Sequence[tuple[str, OpCounts]]) -> list[str]:
    """Each is one run of a night's entry."""
    judged, not_judged = Counter[str](), Counter[str]()
    for name, counts in named:
        judged[name] += counts.judged
        not_judged.update(counts.not_judged)
    without = [name for name, count in judged.items() if not count]
    which = ", ".join(without[:_MOST_NAMES]) + f" and {len(without) - _MOST_NAMES:,} more" * bool(without[_MOST_NAMES:])
    said = [f"No op was judged in {which}." if judged.total() else "No op was judged."] * bool(without)
    return said + [f"Ops that were not judged: {by_count(not_judged)}."] * bool(not_judged)


class OpMark(NamedTuple):
    record: OpRecord

    @property
    def kind(self) -> str:
        return self.record.answer.name.lower()

    @property
    def y(self) -> float:
        if self.record.answer is OpAnswer.NOT_JUDGED:
            return 100
        return height(math.inf if self.record.share is None else self.record.share)

    @property
    def title(self) -> str:
        record = self.record
        share = None if record.share is None else f"{record.share:.2g} of its bound"
        relative = f"{record.relative_error:.2%} of its values" if record.relative_error else None
        said = ", ".join(filter(None, (share, relative, record.reason)))
        return f"{record.number}. {record.op}: {said}; {record.python_line}"


class OpChart(NamedTuple):
    marks: list[OpMark]
    ops_per_mark: int


def height(share: float) -> float:
    """From 0 at the top to 100, on a logarithmic scale."""
    power = min(_HIGHEST, math.log10(max(10.0**_LOWEST, share)))
    return round(100 * (_HIGHEST - power) / (_HIGHEST - _LOWEST), 1)


def op_chart(records: Iterable[OpRecord]) -> OpChart:
    """In a long run each mark is the worst of its neighbours."""
    kept: list[OpRecord] = []
    width = 1
    for index, record in enumerate(records):
        if index // width == MOST_MARKS:
            kept, width = [max(kept[start : start + 2], key=_badness) for start in range(0, MOST_MARKS, 2)], width * 2
        if index % width:
            kept[-1] = max(kept[-1], record, key=_badness)
        else:
            kept.append(record)
    return OpChart(list(map(OpMark, kept)), width)


def _badness(record: OpRecord) -> tuple[int, float]:
    return _ORDER.index(record.answer), math.inf if record.share is None else record.share
