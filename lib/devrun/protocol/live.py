"""What a terminal shows of a probe: a line for each case and a bar. output.log still gets all that it prints."""

from __future__ import annotations

import re

from devrun.supervise.relay import Console, Outlet
from devrun.wire import events
from devrun.wire.table import ERASE_LINE, CaseTable

_ROW = b'{"probe": '
_LOGGED = re.compile(
    # The runtime's own log up to warnings, but for its waiting on a lock; and ttnn's, which lists its settings.
    rb"\d{4}-\d\d-\d\d [\d:.+ -]+\| (?:(?:trace|debug|info|warning) +\|(?!.*Waiting for)|DEBUG +\| ttnn\b)"
    rb"|Config\{cache_path="
)


class LiveView:
    """Passes everything on as it is, until it hears that the command is a probe."""

    def __init__(self, console: Console) -> None:
        self._terminal = console.stdout
        self._table: CaseTable | None = None
        self._unfinished: dict[int, bytes] = {}
        self._hidden = 0

    def hear(self, event: events.Event) -> None:
        match event, self._table:
            case ((events.ProbeImported() | events.ProbeStarted()), _):
                self._table = CaseTable()
            case events.CasePlanned(case), CaseTable() as table:
                table.planned.append(case)
                return  # --list plans its cases too, and runs none
            case events.CaseStarted(case), CaseTable() as table:
                table.doing = case
            case events.StepStarted("open device" as step), CaseTable() as table:
                table.doing = step
            case events.CaseEnded(row), CaseTable() as table:
                self._terminal.put(b"\n"[: not self._terminal.at_line_start] + table.line(row).encode(errors="replace"))
            case _:
                return
        self._draw_bar()

    def show(self, stream: int, outlet: Outlet, chunk: bytes) -> None:
        if self._table is None or outlet is not self._terminal:
            outlet.put(chunk)
            return
        lines = (self._unfinished.pop(stream, b"") + chunk).split(b"\n")
        rest = lines.pop()
        if len(rest) < 1 << 20 and (rest.startswith(_ROW) or _LOGGED.match(rest)):
            self._unfinished[stream], rest = rest, b""
        others = [line + b"\n" for line in lines if not line.startswith(_ROW)]
        shown = [line for line in others if not _LOGGED.match(line)]
        self._hidden += len(others) - len(shown)
        if text := b"".join(shown) + rest:
            outlet.put(text)
            self._draw_bar()

    def close(self) -> str | None:
        """Returns a note on what it left out."""
        self._terminal.erase_status()
        return f"{self._hidden:,} lines of the runtime's log are in output.log" if self._hidden > 1 else None

    def _draw_bar(self) -> None:
        if self._table and self._table.doing and (bar := self._table.bar()):
            self._terminal.show_status(bar.encode(errors="replace"), ERASE_LINE.encode())
        else:
            self._terminal.erase_status()
