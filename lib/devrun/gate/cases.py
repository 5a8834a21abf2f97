"""What makes two rows the same case."""

from __future__ import annotations

import functools
import json
from typing import Any, NamedTuple

from devrun.gate.rules import Role, Rules
from devrun.results.accepted import Acceptance
from devrun.results.origin import Origin
from devrun.wire.rows import STATUS_KEYS, Row

IDENTIFYING_KEYS = ("probe", "case", "target", "target_variant", "board", "watcher", "seed", *STATUS_KEYS)


class Conditions(NamedTuple):
    """Results taken under different conditions are never compared."""

    target: str
    board: str | None
    watcher: bool
    target_variant: str | None = None

    def __str__(self) -> str:
        variant = self.target_variant and f"({self.target_variant})"
        return " ".join(filter(None, (self.target, variant, self.board, "with the watcher" * self.watcher)))

    @property
    def has_default_board(self) -> bool:
        """There a row with no board is an n150's. On a card it is of an unknown type."""
        return self.target in ("emu", "dry")

    @property
    def keeps_time(self) -> bool:
        return self.target not in ("emu", "sim", "dry")


class Case(NamedTuple):
    probe: str | None
    name: str
    conditions: Conditions

    @classmethod
    def of_acceptance(cls, entry: Acceptance) -> Case:
        conditions = Conditions(entry.target, entry.board, entry.watcher, entry.target_variant)
        return cls(entry.probe, entry.case, conditions)


@functools.lru_cache(maxsize=4096)
def keys_by_role(keys: tuple[str, ...], rules: Rules) -> dict[str, Role]:
    return {key: rules.role(key) for key in keys}


def params_of(row: Row, rules: Rules) -> dict[str, Any]:
    return {key: row[key] for key, role in keys_by_role(tuple(row), rules).items() if role is Role.PARAMETER}


def conditions_of(row: Row, origin: Origin) -> Conditions:
    """Rows that name no target are taken to come from a card, as those of a script that predates devrun do."""
    target, board = row.get("target") or origin.target or "card", row.get("board") or origin.board
    watcher = origin.watcher if row.get("watcher") is None else bool(row["watcher"])
    variant = text_or_none(row.get("target_variant") or origin.target_variant)
    found = Conditions(_spelled(target).lower(), _spelled(board).lower() if board else None, watcher, variant)
    return found._replace(board=None) if found.has_default_board and found.board == "n150" else found


def case_of(row: Row, origin: Origin, rules: Rules) -> Case:
    """A row without `case` is named after its parameters."""
    name = row.get("case")
    if name is None:
        name = " ".join(f"{key}={_spelled(value)}" for key, value in sorted(params_of(row, rules).items())) or "-"
    return Case(text_or_none(row.get("probe")), _spelled(name), conditions_of(row, origin))


def text_or_none(value: object) -> str | None:
    return None if value is None else _spelled(value)


def _spelled(value: object) -> str:
    """The same for values that mean the same: 32 and 32.0, or objects with their keys in another order."""
    if isinstance(value, str):
        return str(getattr(value, "value", value)).strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(_spelled, value))}]"
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
