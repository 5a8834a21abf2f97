"""Gives an op of the user's own an entry."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from devrun.opcheck.hook import OwnOperation
from devrun.reference import Evaluation, OpEntry, Uncertainty, register

USERS_MODELS: dict[str, Callable[..., Any]] = {}
"""By the name of the ttnn op that each is for."""


def own_op(
    exact: Callable[..., Any], *, atol: float = 0, rtol: float = 0, in_place: bool = False
) -> Callable[[Callable[..., Any]], OwnOperation]:
    """A decorator. The function is then checked as one op, and the ttnn calls inside it are not.

    `exact` has the function's parameters and gets float64 torch tensors. The result may differ from it by its own
    rounding, and by `atol + rtol * |exact|`.
    """

    def decorate(function: Callable[..., Any]) -> OwnOperation:
        operation = OwnOperation(function)
        _register(operation.python_fully_qualified_name, exact, atol, rtol, in_place)
        return operation

    return decorate


def model_of(
    operation: Any, *, atol: float = 0, rtol: float = 0, in_place: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator for the exact function of an op that is registered with ttnn. It replaces devrun's entry, if any."""
    if not (name := getattr(operation, "python_fully_qualified_name", None)):
        raise TypeError(
            f"model_of needs a ttnn operation, such as ttnn.exp, not {operation!r}; for a function use own_op"
        )

    def decorate(exact: Callable[..., Any]) -> Callable[..., Any]:
        _register(name, exact, atol, rtol, in_place)
        USERS_MODELS[name] = exact
        return exact

    return decorate


def _register(name: str, exact: Callable[..., Any], atol: float, rtol: float, in_place: bool) -> None:
    def allowed(evaluation: Evaluation) -> Uncertainty:
        return Uncertainty(atol + rtol * evaluation.exact.abs())

    register(OpEntry(name, exact, allowed, in_place=in_place))
