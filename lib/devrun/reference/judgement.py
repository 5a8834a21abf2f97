"""Whether a result is as near to the exact one as its op promises."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from devrun.reference.aggregate import scale_of_rows, worst_group
from devrun.reference.call import Call, HostTensor
from devrun.reference.comparison import compare
from devrun.reference.entry import CannotJudgeError, lookup
from devrun.reference.uncertainty import Uncertainty

_OVERFLOW = 2.0**126
"""The device's arithmetic has no proper infinity: an overflow may come out as any value beyond this."""


class Answer(enum.Enum):
    RIGHT = "right"
    NOT_JUDGED = "not judged"
    WRONG = "wrong"


@dataclass(frozen=True)
class OpJudgement:
    answer: Answer
    text: str
    """What is wrong and where, or why it was not judged. It may have several lines."""
    share: float = math.nan
    """The error as a share of its bound, in the test that came nearest to failing. Above 1 it is wrong."""
    where: str = ""
    max_error: float = math.nan
    relative_error: float = math.nan
    """The root mean square of the errors over that of the exact result."""


def judge(call: Call, results: Sequence[HostTensor]) -> OpJudgement:
    """`results` are the tensors that the call returned, in order. Any beyond those of the entry are passed over."""
    entry = lookup(call.name)
    if entry is None:
        return OpJudgement(Answer.NOT_JUDGED, "it has no entry")
    if not results:
        return OpJudgement(Answer.NOT_JUDGED, "it returned no tensor")
    try:
        expected = entry.expect(call, [result.format for result in results])
    except CannotJudgeError as error:
        return OpJudgement(Answer.NOT_JUDGED, f"its entry does not cover {error}")
    except (RuntimeError, ValueError, IndexError, TypeError) as error:  # torch's ways to refuse arguments
        return OpJudgement(Answer.NOT_JUDGED, f"its entry failed on these arguments: {error}")
    judgements = [judge_values(result.values, wanted) for result, wanted in zip(results, expected, strict=False)]
    worst = max(judgements, key=lambda each: (list(Answer).index(each.answer), each.share))
    if worst.answer is not Answer.WRONG and (broken := entry.broken_law(call, results[0])):
        return replace(worst, answer=Answer.WRONG, text=broken.text, share=broken.share, where=broken.where)
    return worst


def judge_values(actual: torch.Tensor, expected: HostTensor) -> OpJudgement:
    """Each element against its bound, and then the errors of each tile, each row and the whole together."""
    exact, limit, noise = expected.values, expected.error.limit, expected.error.noise
    if actual.shape != exact.shape:
        return OpJudgement(Answer.WRONG, f"the shape is {tuple(actual.shape)}, expected {tuple(exact.shape)}", math.inf)
    if not exact.numel():
        return OpJudgement(Answer.NOT_JUDGED, "the result has no elements")
    if torch.equal(actual, exact) and expected.error.bound.isfinite().all():
        return OpJudgement(Answer.RIGHT, "every element is exact", 0.0, "", 0.0, 0.0)
    if not (exact.abs().max() < _OVERFLOW and (limit.sum() + noise.sum()).isfinite()):
        overflows = exact.abs() >= _OVERFLOW
        free = exact.isnan() | (exact.isfinite() & ~expected.error.bound.isfinite())
        if free.all():
            return OpJudgement(Answer.NOT_JUDGED, "the op promises nothing for these values")
        settled = free | (overflows & (actual * exact.sign() >= _OVERFLOW))
        actual, exact = (each.masked_fill(settled, 0) for each in (actual, exact))
        limit, noise = (torch.where(free | overflows, 0, each) for each in (limit, noise))
        return _judge_finite(actual, exact, Uncertainty(limit, noise))
    return _judge_finite(actual, exact, expected.error)


def _judge_finite(actual: torch.Tensor, exact: torch.Tensor, allowed: Uncertainty) -> OpJudgement:
    error, bound = actual - exact, allowed.bound
    distance = error.abs()
    largest = float(distance.max())
    if math.isnan(largest):
        largest = share = math.inf
    else:
        share = float(distance.div_(bound).nan_to_num_(0, math.inf).max())
    del distance  # it is as large as the result
    size = float(exact.norm())
    relative = float(error.norm()) / size if size else math.nan
    if share > 1:
        found = compare(actual, exact, atol=bound)
        return OpJudgement(Answer.WRONG, found.text, share, found.where, largest, relative)
    # Without chance, the bounds of the elements imply those of every group.
    for part, test in ((allowed.noise, worst_group), (allowed.by_row, scale_of_rows)):
        if part.any():
            group = test(error, exact, allowed)
            share = max(share, group.share)
            if share > 1:
                return OpJudgement(Answer.WRONG, group.text, share, group.where, largest, relative)
    if size and not (exact.abs() > bound).any():
        return OpJudgement(Answer.NOT_JUDGED, "zeros would be within the bound too", share, "", largest, relative)
    return OpJudgement(Answer.RIGHT, f"the error is {share:.2g} of its bound", share, "", largest, relative)
