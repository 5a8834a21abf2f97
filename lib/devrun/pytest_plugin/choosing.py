"""The name of each test as a case, and which tests this pytest runs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from devrun.wire.rows import NO_ADDRESS
from devrun.wire.selection import Selection


def without_addresses(text: str) -> str:
    return re.sub(r" at 0x[0-9a-f]{6,}", NO_ADDRESS, text)


def count_from(root: Path, names: Iterable[str]) -> bool:
    """Whether these node ids are paths from there. Those of files outside pytest's root folder are not."""
    return all(file and (root / file).exists() for file in {name.partition("::")[0] for name in names})


class Chooser:
    def __init__(self, config: pytest.Config, selection: Selection | None) -> None:
        self.selection = selection or Selection()
        self._config = config
        self._names: dict[str, str] = {}
        self._done = {str(row.get("case")) for row in self.selection.done}
        self._only = None if self.selection.only is None else set(self.selection.only)
        self._needed: set[Path] | None = None
        if self._only is not None and count_from(config.rootpath, self._only):
            self._needed = {config.rootpath / name.partition("::")[0] for name in self._only}
        if selection is not None:
            config.option.continue_on_collection_errors = True

    def name(self, node_id: str) -> str:
        return self._names.get(node_id, node_id) or "."

    def wants(self, node_id: str) -> bool:
        name = self.name(node_id)
        return name not in self._done and (self._only is None or name in self._only)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Iterator[None]:
        """An id that holds an object's address would be a new case in every process."""
        seen: Counter[str] = Counter()
        for item in items:
            if (name := without_addresses(item.nodeid)) != item.nodeid:
                seen[name] += 1
                self._names[item.nodeid] = name + f" #{seen[name]}" * (seen[name] > 1)
        yield
        if left_out := {item for item in items if not self.wants(item.nodeid)}:
            self._config.hook.pytest_deselected(items=list(left_out))
            items[:] = [item for item in items if item not in left_out]

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Importing every test file of a large project takes minutes, and a suite may start pytest many times."""
        if self._needed is None or collection_path.suffix != ".py" or collection_path.name == "__init__.py":
            return None
        return None if collection_path in self._needed else True
