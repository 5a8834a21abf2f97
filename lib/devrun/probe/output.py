"""What a probe prints and writes: rows and the last word on stdout, and explanations on stderr."""

from __future__ import annotations

import os
import re
import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from devrun.errors import UserError
from devrun.wire import events, rows
from devrun.wire.files import replace_text
from devrun.wire.rows import CheckStatus, Row, Status
from devrun.wire.selection import Selection
from devrun.wire.table import ERASE_LINE, CaseTable


class Output:
    def __init__(self, probe: str, json_path: Path | None) -> None:
        """Writes the JSON file at once, so that an earlier run's rows are never taken for this one's."""
        self._probe, self._json_path = probe, json_path
        selection = Selection.given()
        self._rows = [row for row in (selection.done if selection else ()) if row.get("probe") == probe]
        self._lines = list(map(rows.dumps, self._rows))
        self.done = {row.get("case") for row in self._rows}
        """The cases of an earlier start, under --keep-going."""
        self._table = CaseTable() if sys.stdout.isatty() else None
        """Under devrun stdout is a pipe, and the supervisor shows the table."""
        self._has_bar = False
        self.trouble: str | None = None
        """What went wrong outside the cases, or stopped them."""
        self.why_no_values: str | None = None
        if json_path and json_path.exists() and not json_path.is_file():
            raise UserError(f"--json {json_path}: not a regular file; the rows are also on stdout")
        self._write_json()

    def plan(self, cases: Iterable[str]) -> None:
        for name in cases:
            events.send(events.CasePlanned(name))
            if self._table:
                self._table.planned.append(name)

    def begin(self, case: str, parameters: Row) -> None:
        events.send(events.CaseStarted(case, parameters))
        if self._table:
            self._table.doing = case
            if bar := self._table.bar():
                self._has_bar = True
                print(bar, end="\r", flush=True)

    def _erase_bar(self) -> None:
        if self._has_bar:
            self._has_bar = False
            print(ERASE_LINE, end="", flush=True)

    def publish(self, row: Row) -> None:
        self._rows.append(row)
        self._lines.append(rows.dumps(row))
        events.send(events.CaseEnded(row))
        self._write_json()
        if self._table:
            self._erase_bar()
            _write_line(self._table.line(row).rstrip("\n"), sys.stdout)
        else:
            _write_line(self._lines[-1], sys.stdout)
        if failed := rows.failed_checks(row):
            # The first is nearest to the cause. The row has the others' reasons.
            first, *rest = failed
            others = f" (and {', '.join(rest)})" if rest else ""
            self.note(f"{row['case']} failed {first}{others}:\n{textwrap.indent(failed[first], '    ')}")
        for kind, path in row.get("artifacts", {}).items():
            self.note(f"{row['case']} kept its {kind.replace('_', ' ')} in {path}")

    def note(self, text: str) -> None:
        self._erase_bar()
        _write_line(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", f"{self._probe}: {text}"), sys.stderr)

    def finish(self) -> bool:
        """Print the summary, and return whether all is well."""
        statuses = Counter(rows.status_of(row).value for row in self._rows)
        self._note_skips()
        if self.trouble:
            self.note(self.trouble)
        if self._rows:
            counts = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in statuses.items())
            skipped = sum(len(rows.checks_with(CheckStatus.SKIPPED, row)) for row in self._rows)
            cases = f"{len(self._rows)} case{'s' * (len(self._rows) > 1)}"
            caveat = f"; no value was checked, because {self.why_no_values}" if self.why_no_values else ""
            self.note(f"{cases} on {self._rows[0]['target']}: {counts}; {skipped} checks skipped{caveat}")
        ok = set(statuses) == {Status.PASS.value} and not self.trouble
        _write_line("ALL OK" if ok else "FAILED", sys.stdout)
        return ok

    def _note_skips(self) -> None:
        by_reason: dict[str, Counter[str]] = defaultdict(Counter)
        for row in self._rows:
            for check, reason in rows.checks_with(CheckStatus.SKIPPED, row).items():
                by_reason[reason.partition("\n")[0]][check] += 1
        for reason, checks in by_reason.items():
            self.note(f"skipped {', '.join(checks)} ({checks.total()} in all): {reason}")

    def _write_json(self) -> None:
        if self._json_path:
            try:
                self._json_path.parent.mkdir(parents=True, exist_ok=True)
                text = ",\n".join(self._lines)
                replace_text(self._json_path.resolve(), f"[\n{text}\n]\n" if text else "[]\n")
            except OSError as error:
                raise UserError(f"--json {self._json_path}: cannot write it: {error.strerror}") from None


def _write_line(text: str, stream: TextIO) -> None:
    """In one write. print makes two, and where both streams go to one place, a line of the other lands between."""
    stream.write(f"{text}\n")
    stream.flush()


def send_native_output_to_stderr() -> None:
    """The runtime logs to stdout, from its own threads and until the process is gone: inside rows, and after the last
    word. What Python prints stays on stdout."""
    if (original := sys.__stdout__) and original is sys.stdout:
        original.flush()
        sys.stdout = os.fdopen(os.dup(1), "w", buffering=1, encoding=original.encoding, errors=original.errors)
        os.dup2(2, 1)
