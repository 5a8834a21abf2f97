"""A test's parameters, as a row holds them."""

from __future__ import annotations

import math
from typing import Any

import pytest

from devrun.pytest_plugin.choosing import without_addresses
from devrun.wire.rows import Row, has_a_meaning

_MOST_ITEMS, _DEEPEST, _LONGEST_TEXT = 16, 3, 100


def parameters_of(item: pytest.Item) -> Row:
    """One whose name means something in a row, as `pcc` does, is stored as `param(pcc)`."""
    given = item.callspec.params if hasattr(item, "callspec") else {}
    return {f"param({key})" if has_a_meaning(key) else key: _plain(value, _DEEPEST) for key, value in given.items()}


def _plain(value: Any, depth: int) -> Any:
    """Small, and the same in every process, or the gate would take it for a changed case."""
    kind = type(value)
    if value is None or kind in (bool, int) or (kind is float and math.isfinite(value)):
        return value
    if isinstance(value, (list, tuple, dict)) and depth and len(value) <= _MOST_ITEMS:
        if isinstance(value, dict):
            return {str(_plain(key, 0)): _plain(item, depth - 1) for key, item in value.items()}
        return [_plain(item, depth - 1) for item in value]
    try:
        return _text(value)
    except Exception:  # a parameter may be any object, and no test is to fail for it
        return kind.__name__


def _text(value: Any) -> str:
    if hasattr(type(value), "__members__"):
        return str(value.name).lower()
    if callable(value):
        return str(getattr(value, "python_fully_qualified_name", None) or value.__name__)
    if isinstance(value, (list, tuple, dict, set, frozenset)) or getattr(value, "shape", ()) != ():
        return type(value).__name__
    text = without_addresses(str(value))
    return text[:_LONGEST_TEXT] if isinstance(value, str) or len(text) <= _LONGEST_TEXT else type(value).__name__
