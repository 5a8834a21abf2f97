"""Records the comparisons that a test makes. Each still runs as it is, and decides the test."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from devrun.wire.rows import Row, failed_checks

if TYPE_CHECKING:
    from devrun.pytest_plugin.measuring import ComparedPair

COMPARISONS = ("assert_with_pcc", "check_with_pcc", "comp_pcc", "assert_with_ulp")
"""tt-metal's. Each takes the expected values, the actual ones and a threshold, in that order."""
_NOT_METRICS = ("case", "status", "seed", "checks", "artifacts", "samples")


class Account(NamedTuple):
    text: str
    keys: Row


class AccuracyRecorder:
    def __init__(self, is_blind: Callable[[], bool]) -> None:
        self._is_blind = is_blind
        self._wrappers: dict[object, Callable[..., Any]] = {}
        self._is_comparing = False
        self.begin("")

    def begin(self, case: str) -> None:
        self._case = case
        self.trials_are_blind = False
        self._measured: Row = {}
        self._failed_pair: ComparedPair | None = None
        self._trials: list[Row] = []

    def follow(self, modules: Iterable[object]) -> None:
        """In all modules, since many tests leave the comparison to a shared helper."""
        for names in (vars(module) for module in modules if type(module) is ModuleType):
            for name in COMPARISONS:
                if isinstance(function := names.get(name), FunctionType) and function not in self._wrappers.values():
                    names[name] = self._wrappers.setdefault(function, self._recording(function, name))

    @property
    def next_trial(self) -> str:
        """Its name."""
        return self._case + f" #{len(self._trials) + 1}" * bool(self._trials)

    def add_trial(self, row: Row, *, is_blind: bool) -> None:
        self._trials.append(row)
        self.trials_are_blind = is_blind

    @property
    def has_failed_trial(self) -> bool:
        return any(map(failed_checks, self._trials))

    def metrics(self, *, has_failed: bool) -> Row:
        """A trial that the test expected to fail is left out. Keys of the second and later ones end in a number."""
        row = dict(self._measured)
        trials = [trial for trial in self._trials if has_failed or not failed_checks(trial)]
        for number, trial in enumerate(trials, 1):
            suffix = f"_{number}" * (number > 1)
            checks = {f"{name}{suffix}": check for name, check in trial["checks"].items()}
            row |= {f"{key}{suffix}": value for key, value in trial.items() if key not in _NOT_METRICS}
            row |= {key: trial[key] for key in ("seed", "artifacts") if key in trial}
            row["checks"] = row.get("checks", {}) | checks
        return row

    def account(self) -> Account | None:
        """Of the last comparison, if it failed."""
        if self._failed_pair:
            with contextlib.suppress(Exception):
                text, artifacts = self._failed_pair.explain(self._case)
                return Account(text, {"checks": {"comparison": {"status": "fail", "reason": text}}} | artifacts)
        return None

    def _recording(self, function: Callable[..., Any], name: str) -> Callable[..., Any]:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def recording(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            if self._is_comparing:  # they call each other
                return function(*arguments, **keywords)
            pair = None
            with contextlib.suppress(Exception):  # whatever they are given, it is for the function to say so
                from devrun.pytest_plugin.measuring import ComparedPair

                bound = signature.bind(*arguments, **keywords)
                bound.apply_defaults()
                pair = ComparedPair.of(name, *bound.args[:3])
                if not self._is_blind():
                    self._measured = pair.added_to(self._measured)
                elif pair.has_one_shape:
                    # The expected values on both sides, so that the test goes on to its other calls.
                    arguments, keywords = (bound.args[0], bound.args[0], *bound.args[2:]), bound.kwargs
            self._is_comparing, self._failed_pair = True, pair
            try:
                result = function(*arguments, **keywords)
            finally:
                self._is_comparing = False
            answer = result[0] if isinstance(result, tuple) and result else result
            if not (answer is False or (getattr(answer, "shape", None) == () and not answer)):
                self._failed_pair = None
            return result

        return recording
