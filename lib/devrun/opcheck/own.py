"""Gives an op of the user's own an entry."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from devrun.opcheck.hook import OwnOperation
from devrun.reference import Evaluation, OpEntry, Uncertainty, register


def own_op(
    exact: Callable[..., Any],
    *,
    atol: float = 0,
    rtol: float = 0,
    error: Callable[[Evaluation], Uncertainty] | None = None,
    in_place: bool = False,
) -> Callable[[Callable[..., Any]], OwnOperation]:
    """A decorator. The function is then checked as one op, and the ttnn calls inside it are not.

    `exact` has the function's parameters and gets float64 torch tensors. The result may differ from it by its own
    rounding, and by `atol + rtol * |exact|` and whatever `error` adds.
    """

    def allowed(evaluation: Evaluation) -> Uncertainty:
        return (error(evaluation) if error else Uncertainty()) + (atol + rtol * evaluation.exact.abs())

    def decorate(function: Callable[..., Any]) -> OwnOperation:
        operation = OwnOperation(function)
        register(OpEntry(operation.python_fully_qualified_name, exact, allowed, in_place=in_place))
        return operation

    return decorate
