"""Naming cases, and choosing among them."""

from __future__ import annotations

import fnmatch
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from devrun.errors import UserError, did_you_mean
from devrun.probe.declaration import Case
from devrun.wire.rows import BOOKKEEPING_KEYS, Row


def by_name(cases: Iterable[Case]) -> dict[str, Case]:
    named: dict[str, Case] = {}
    for case in cases:
        if not isinstance(case, dict):
            raise UserError(f"a case is a dict of parameters, not {case!r}")
        if taken := sorted(BOOKKEEPING_KEYS.intersection(case) - {"case"}):
            raise UserError(f"the parameter '{taken[0]}' needs another name: every row already has that key")
        name = _name(case)
        if name in named:
            raise UserError(f"two cases are named {name}; tell them apart by a parameter, or by a 'case' key")
        named[name] = case
    return named


def parameters(case: Case) -> Row:
    """The public parameters, as JSON holds them."""
    public = {key: value for key, value in case.items() if key != "case" and not key.startswith("_")}
    return json.loads(json.dumps(public, default=plain))


def plain(value: Any) -> Any:
    """What stands in a row for a numpy value, an enum such as a ttnn data type, or a path."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(type(value), "__members__"):
        return value.name.lower()
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)  # its str holds an address, new in each run
    return str(value)


def select(names: Sequence[str], wanted: Sequence[str], skipped: Sequence[str]) -> list[str]:
    """Names hold no glob characters, so each matches itself and nothing else."""
    for pattern in wanted:
        if names and not fnmatch.filter(names, pattern):
            raise UserError(f"--case {pattern} matches no case; {did_you_mean(pattern, names)}")
    chosen = {name for pattern in wanted or ["*"] for name in fnmatch.filter(names, pattern)}
    chosen -= {name for pattern in skipped for name in fnmatch.filter(names, pattern)}
    return [name for name in names if name in chosen]


def _name(case: Case) -> str:
    """Such as `upk-in8x32-c32`: it needs no quotes in a shell, and can name a file."""
    name = case.get("case") or "-".join(filter(None, (_word(*item) for item in parameters(case).items())))
    return re.sub(r"[^A-Za-z0-9_.+=,-]+", "_", str(name)).lstrip("-.") or "default"


def _word(key: str, value: Any) -> str:
    if value is None or value is False:
        return ""
    if value is True:
        return key
    return value if isinstance(value, str) else key + _compact(value)


def _compact(value: Any) -> str:
    if not isinstance(value, list):
        return str(value).lower()
    return ("," if any(isinstance(item, list) for item in value) else "x").join(map(_compact, value))
