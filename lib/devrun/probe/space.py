"""The cases that a probe says should work: one of them from `--params`, or one after another from a hunt."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from devrun.errors import UserError, did_you_mean
from devrun.probe.cases import by_name, plain
from devrun.probe.declaration import Case
from devrun.wire.rows import Row

Constraint = Callable[[Case], object]


class DeclaredSpace:
    def __init__(self, values: Mapping[str, Iterable[Any]], where: Constraint | Sequence[Constraint] = ()) -> None:
        self._where = [where] if callable(where) else where
        self._values = {name: _ordered(name, each) for name, each in values.items()}
        by_name([dict.fromkeys(values, 0)])  # refuses a name that every row has

    def described(self) -> dict[str, Any]:
        return {
            name: {"start": each.start, "stop": each.stop, "step": each.step}
            if isinstance(each, range)
            else _plain(each)
            for name, each in self._values.items()
        }

    def case(self, given: Mapping[str, Any]) -> Case:
        """From JSON. What is left out has its first value, and a value need not be one of the space's."""
        for name in given.keys() - self._values.keys() if self._values else ():
            raise UserError(f"--params: the space has no parameter '{name}'; {did_you_mean(name, self._values)}")
        case = {name: values[0] for name, values in self._values.items()}
        for name, value in given.items():
            case[name] = _meant(name, value, self._values[name]) if self._values else value
        return case

    def allows(self, case: Case) -> bool:
        return all(constraint(case) for constraint in self._where)


class HuntLink:
    """Lines of JSON on the hunt's socket: first what the probe is, then for each case that it gets, its row."""

    def __init__(self, address: str, space: DeclaredSpace, *, is_mesh: bool, first: Sequence[Case] = ()) -> None:
        self._space = space
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(address)
            self._lines = connection.makefile("rw", encoding="utf-8")
        self._send({"space": space.described(), "is_mesh": is_mesh, "first": first})

    def __iter__(self) -> Iterator[tuple[str, Case]]:
        for line in self._lines:
            if self._space.allows(case := self._space.case(json.loads(line))):
                yield from by_name([case]).items()
            else:
                self._send({"row": None})

    def answer(self, row: Row, *, is_refused: bool) -> None:
        self._send({"row": row, "is_refused": is_refused})

    def _send(self, message: object) -> None:
        print(json.dumps(message), file=self._lines, flush=True)


def from_params(texts: Sequence[str], space: DeclaredSpace) -> list[tuple[str, Case]]:
    """Each text is one case, or a list of them. A case may come twice, as one that fails only when repeated does."""
    cases: list[tuple[str, Case]] = []
    for text in texts:
        try:
            given = json.loads(os.fsencode(text))  # as bytes, it may begin with a byte-order mark
        except (ValueError, RecursionError) as error:
            raise UserError(f"""--params is not JSON ({error}); write it as '{{"h": 32}}', with the quotes""") from None
        for each in given if isinstance(given, list) else [given]:
            cases += by_name([space.case(each) if isinstance(each, dict) else each]).items()
    return cases


def _meant(name: str, value: Any, values: Sequence[Any]) -> Any:
    """The space's own object, or another value of a kind that the probe can be expected to take."""
    values = [values[0]] if isinstance(values, range) else values
    if value in (spelled := _plain(values)):
        return values[spelled.index(value)]
    if isinstance(value, str) and not any(isinstance(each, str) for each in values):
        names = [each for each in spelled if isinstance(each, str)]
        hint = did_you_mean(value, names) if names else f"write it without quotes, like {json.dumps(spelled[0])}"
        raise UserError(f"--params: {name} cannot be '{value}'; {hint}")
    is_whole = isinstance(value, float) and value.is_integer() and all(type(each) is int for each in spelled)
    return int(value) if is_whole else value


def _ordered(name: str, values: Iterable[Any]) -> Sequence[Any]:
    """Simplest first."""
    if isinstance(values, (str, set, frozenset)) or not isinstance(values, Iterable):
        raise TypeError(f"the values of {name} in a space are a range or a list, not {values!r}")
    if not isinstance(values, range):
        values = list(values)
        values = sorted(map(int, set(values))) if all(type(each) is int for each in _plain(values)) else values
    if not values:
        raise ValueError(f"{name} has no values in the space")
    return values[::-1] if isinstance(values, range) and values.step < 0 else values


def _plain(values: Sequence[Any]) -> list[Any]:
    return json.loads(json.dumps(values, default=plain))
