"""One entry for each ttnn op: its exact function, its error model and its samples. Nothing here imports ttnn."""

from devrun.reference.call import Call, HostTensor
from devrun.reference.entry import CannotJudgeError, Evaluation, OpEntry, entries, lookup, register
from devrun.reference.families import (  # noqa: F401
    attention,
    binary,
    matmul,
    movement,
    normalization,
    reduction,
    unary,
    windows,
)
from devrun.reference.formats import Format
from devrun.reference.judgement import Answer, OpJudgement, judge, judge_values
from devrun.reference.samples import Drawn, Sample
from devrun.reference.uncertainty import Uncertainty

__all__ = [
    "Answer",
    "Call",
    "CannotJudgeError",
    "Drawn",
    "Evaluation",
    "Format",
    "HostTensor",
    "OpEntry",
    "OpJudgement",
    "Sample",
    "Uncertainty",
    "entries",
    "judge",
    "judge_values",
    "lookup",
    "register",
]
