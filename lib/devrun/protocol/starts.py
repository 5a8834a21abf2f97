"""--keep-going: a command that is started again after each case that ended it, and the sum of its starts."""

from __future__ import annotations

import contextlib
import shutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from devrun.errors import UserError
from devrun.night import outcomes
from devrun.results import folder
from devrun.results.finding import Finding
from devrun.results.folder import RunFolder
from devrun.results.ops import OpCounts, OpDetails
from devrun.results.record import Run, Start, Verdict
from devrun.results.rows import read_rows
from devrun.wire.rows import Row, Status, status_of
from devrun.wire.selection import Selection

_STARTS = "starts"
_WORST_FIRST = (Verdict.HANG, Verdict.FAULT, Verdict.CRASH, Verdict.TIMEOUT, Verdict.FAIL)
_LINKED = (folder.OUTPUT, folder.EVIDENCE, folder.OPS)


class Starts:
    """Until there is a second start, the run folder is that of the first. Then each has its own, under `starts`."""

    def __init__(self, home: RunFolder, first: Run) -> None:
        self.total = first
        self._home = home
        self._runs: list[Run] = []
        self._rows: list[list[Row]] = []
        self._left: list[str] = []
        self._take(first, home.path)

    def next(self) -> tuple[Path, Selection] | None:
        """The folder and the cases of another start, if the last one was cut short by a case and others are left."""
        if not self._left:
            return None
        if len(self._runs) == 1:
            self._move_the_first()
            self._save()
        return self._home.path / _name(len(self._runs)), Selection(done=[row for rows in self._rows for row in rows])

    def add(self, run: Run, path: Path) -> None:
        self._take(run, path)
        self._save()

    def _take(self, run: Run, path: Path) -> None:
        printed: list[Row] = []
        with contextlib.suppress(UserError):
            printed = read_rows(path).rows
        rows = outcomes.settled(printed)
        reached = {row.get("case") for row in rows}
        left = [case for case in run.planned if case not in reached]
        # pytest -x leaves tests too, and means to.
        was_cut_short = run.case is not None or any(status_of(row) is Status.NOT_RUN for row in printed)
        # Tests whose ids are new in each process would never come to an end.
        is_nearer = len(left) < len(self._left) if self._left else bool(rows)
        self._left = left if run.verdict in _WORST_FIRST and was_cut_short and is_nearer else []
        self._runs.append(run)
        self._rows.append(rows)

    def _move_the_first(self) -> None:
        home, own = self._home.path, self._home.path / _name(0)
        with self._home.writing():
            entries = list(home.iterdir())
            own.mkdir(parents=True)
            for entry in entries:
                # These two stay, so that the folder is a whole run whenever devrun is killed.
                (shutil.copy if entry.name in (folder.RECORD, folder.ROWS) else shutil.move)(entry, own / entry.name)

    def _save(self) -> None:
        runs = self._runs
        number = min(range(len(runs)), key=lambda each: (*_WORST_FIRST, runs[each].verdict).index(runs[each].verdict))
        rows = [outcomes.under_folder(row, _name(each)) for each, rows in enumerate(self._rows) for row in rows]
        self.total = _sum(runs, number)
        self.total.starts = [
            Start(_name(each), [str(row.get("case")) for row in rows if status_of(row).is_failure])
            for each, rows in enumerate(self._rows)
        ]
        counts = Counter(status_of(row).value for row in rows)
        counts[Status.NOT_RUN.value] = len({*self.total.planned} - {row.get("case") for row in rows})
        told = ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in counts.most_common() if count)
        self.total.notes.append(f"the cases of all {len(runs)} starts: {told}")
        self._home.replace_rows(rows)
        self._home.save(self.total)
        with self._home.writing():
            for name in _LINKED:
                (self._home.path / name).unlink(missing_ok=True)
                if (self._home.path / _name(number) / name).exists():
                    (self._home.path / name).symlink_to(f"{_name(number)}/{name}")


def _name(number: int) -> str:
    return f"{_STARTS}/{number + 1}"


def _sum(runs: list[Run], worst: int) -> Run:
    """It ended as its worst start did."""
    first, last = runs[0], runs[-1]
    findings = [
        _under(_name(number), replace(found, case=found.case or run.case))
        for number, run in sorted(enumerate(runs), key=lambda each: each[0] != worst)
        for found in run.findings
    ]
    counts = [run.ops for run in runs if run.ops]
    details = [run.op_details for run in runs if run.op_details]
    return replace(
        runs[worst],
        id=first.id,
        started=first.started,
        planned=list(dict.fromkeys(case for run in runs for case in run.planned)),
        first_failed_case=next(filter(None, (run.first_failed_case for run in runs)), None),
        verdict_before_gate=None,
        exit_code=last.exit_code if last.verdict is Verdict.INTERRUPTED else runs[worst].exit_code,
        duration_s=round(sum(run.duration_s or 0 for run in runs), 3),
        findings=findings,
        notes=[f"its last start did not finish: {last.reason}"] * (last.verdict not in (*_WORST_FIRST, Verdict.PASS)),
        recovery=[action for run in runs for action in run.recovery],
        survivors=[survivor for run in runs for survivor in run.survivors],
        cards=list({card.address: card for run in runs for card in run.cards}.values()),
        ops=OpCounts(sum(each.judged for each in counts), _added(each.not_judged for each in counts))
        if counts
        else None,
        op_details=_all_details(details) if details else None,
    )


def _under(start: str, finding: Finding) -> Finding:
    lines = tuple(line._replace(kept=line.kept and f"{start}/{line.kept}") for line in finding.lines)
    return replace(finding, lines=lines, repro=finding.repro and f"{start}/{finding.repro}")


def _all_details(details: list[OpDetails]) -> OpDetails:
    return OpDetails(
        sum(each.wrong for each in details),
        _added(each.by_golden_function for each in details),
        {op: why for each in reversed(details) for op, why in each.why_not_judged.items()},
    )


def _added(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()))
