"""A probe's rows for a person at a terminal. The supervisor shows them, or without one the probe does."""

from __future__ import annotations

import os
import re
import shutil

from devrun.wire.rows import BOUND_KEY, Row, Status, status_of

ERASE_LINE = "\r\x1b[K"
_BAR_CELLS = 24


class CaseTable:
    def __init__(self) -> None:
        self.planned: list[str] = []
        self.doing = ""
        self._done = 0
        self._is_plain = os.environ.get("TERM") == "dumb"

    def line(self, row: Row) -> str:
        self._done += 1
        status, width = status_of(row), max(map(len, self.planned), default=0)
        word = f"{status.value.replace('_', ' '):<7}"
        if not (self._is_plain or os.environ.get("NO_COLOR")):
            word = f"\x1b[{32 if status is Status.PASS else 31}m{word}\x1b[0m"
        cells = [f"{row.get('case')!s:<{width}}", f"{_error(row):<28}", *_times(row)]
        return f"{word} {_printable('  '.join(cells))}".rstrip() + "\n"

    def bar(self) -> str:
        """One line with no end, to be erased before anything else is written. Empty when there is nothing to show."""
        if self._is_plain or self._done >= len(self.planned):
            return ""
        filled = _BAR_CELLS * self._done // len(self.planned)
        text = f"[{'#' * filled:.<{_BAR_CELLS}}] {self._done}/{len(self.planned)}  {_printable(self.doing)}"
        return text[: shutil.get_terminal_size().columns - 1]


def _error(row: Row) -> str:
    error, bound = row.get("max_err_kernel"), row.get(BOUND_KEY)
    if error is None:
        return "values not checked" if status_of(row) is Status.PASS else ""
    return f"error {error:.3g}" + ("" if bound is None else f" of {bound:.3g}") if error else "exact"


def _times(row: Row) -> list[str]:
    times = {key[3:]: ms for key, ms in row.items() if re.match("ms_(?!device_)", key) and isinstance(ms, float)}
    own = [f"{times.pop('kernel'):>8.4g} ms"] if "kernel" in times else []
    return [*own, *(f"{name} {ms:.4g} ms" for name, ms in times.items())]


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)
