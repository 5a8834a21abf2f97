"""How far a command has got: its cases, their steps and their rows."""

from __future__ import annotations

import contextlib
import math
from collections import Counter, deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from devrun.errors import UserError
from devrun.protocol.context import Observer, RunContext
from devrun.protocol.ops import OpLog
from devrun.results.reader import MAX_OBJECTS, RowReader
from devrun.results.record import PytestCall
from devrun.results.secrets import Secrets
from devrun.wire import events
from devrun.wire.rows import Row, Status, failing_keys, reason_of, status_of, with_ignored_keys


class Progress:
    """Keeps the record and the rows on disk up to date, so that they tell the story even if devrun is killed."""

    def __init__(self, context: RunContext, ops: OpLog, view: Observer | None) -> None:
        self._ops = ops
        self.pid: int | None = None
        """The process that started the latest case or test."""
        self.last_case_change = 0.0
        """When a case last started or ended."""
        self._run, self._folder = context.run, context.folder
        self._observers = list(filter(None, (context.observer, view)))
        self._reader = RowReader()
        self._statuses: Counter[Status] = Counter()
        self._first_failure: str | None = None
        self._params: dict[str, Any] | None = None
        """Those of the case that is running. None between cases, and for a test."""
        self._tests_are_cases = context.selection is not None
        """Each then has the time limit to itself. A suite's [[command]] is one case, whatever it runs."""
        self._test_params: dict[str | None, dict[str, Any]] = {}
        self._reported: set[str] = set()
        self._tests: dict[int, tuple[float, str | None]] = {}
        """For each pytest process, the test that it runs and since when. Under xdist there are several."""
        self._earlier_tests: deque[tuple[float, int, tuple[float, str | None]]] = deque(maxlen=10_000)
        """Each change to those: when, in which process, and what it replaced."""

    @property
    def failure(self) -> str | None:
        """Why the command's own output keeps it from passing, whatever its exit status."""
        return self._ops.failure or self._first_failure or self._failure_outside_rows

    @property
    def only_rows_failed(self) -> bool:
        return not (self._ops.failure or self._failure_outside_rows)

    def hear(self, pid: int, event: events.Event, now: float) -> None:
        run = self._run
        match event:
            case events.ProbeStarted(probe, seed, versions):
                run.probe, run.seed, run.planned, run.versions = probe, seed, [], run.versions | versions
            case events.CasePlanned(case):
                run.planned.append(case)
            case events.CaseStarted(case, params):
                self.pid, self._params, self.last_case_change = pid, params, now
                run.case, run.step = case, None
                run.planned += [case] * (case not in run.planned)
                self._folder.save(run)
            case events.StepStarted(step):
                run.step = step
            case events.CaseEnded(row):
                self._params, self.last_case_change = None, now
                run.case = run.step = None
                event = events.CaseEnded(*self._add([row]))
            case _:
                event = self._hear_of_tests(pid, event, now)
        for observer in self._observers:
            observer(event)

    def _hear_of_tests(self, pid: int, event: events.Event, now: float) -> events.Event:
        run, hide = self._run, self._folder.secrets.hide_in
        match event:
            case events.PytestStarted():
                run.pytest = _taken_apart(run.command, event, self._folder.secrets)
            case events.TestsPlanned(node_ids):
                run.planned += hide(node_ids)
            case events.TestStarted(node_id, params):
                event = events.TestStarted(hide(node_id), params)
                self._test_params[event.node_id] = params
                self._change_test(pid, event.node_id, now)
            case events.TestEnded():
                self._change_test(pid, None, now)
            case events.TestReported(row, seconds):
                event = events.TestReported(self._add([row | self._conditions])[0], seconds)
                self._reported.add(name := event.row["case"])
                if status_of(row) is Status.CRASH:  # an xdist worker, which could not say that its test had ended
                    for worker in [each for each, (_, test) in self._tests.items() if test == name]:
                        self._change_test(worker, None, now)
            case _:
                self._ops.hear(pid, event, self._tests.get(pid, (now, run.case))[1])
        return event

    def hear_stdout(self, chunk: bytes) -> None:
        self._add_printed(self._reader.feed(chunk))

    def look_back(self, then: float, suspects: Sequence[int] = ()) -> None:
        """Name the test that was running then. pytest-timeout may since have moved on from the one that hung.

        Of several, it is the one in a suspect process, or else the oldest.
        """
        tests, self._ops.suspects = dict(self._tests), suspects
        for time, pid, replaced in reversed(self._earlier_tests):
            if time <= then:
                break
            tests[pid] = replaced
        running = [(pid not in suspects, since, pid, node_id) for pid, (since, node_id) in tests.items() if node_id]
        if any(since <= then for since, _ in tests.values()) and self._params is None:
            self.pid, self._run.case = min(running)[2:] if running else (None, None)

    def close(self, status: Status, reason: str) -> None:
        """Call once the output has ended. A case that was still running gets a row with this status."""
        run = self._run
        self._add_printed(self._reader.finish())
        ending = self._conditions | {"status": status.value, "error": reason}
        if self._params is not None:
            self._add([{"probe": run.probe, "case": run.case, **self._params, "checks": {}, "seed": run.seed} | ending])
        elif run.case in self._test_params and (run.case not in self._reported or status is not Status.ERROR):
            self._add([{"case": run.case, **self._test_params[run.case]} | ending])
        if skipped := self._statuses[Status.SKIPPED]:
            run.notes.append(f"{skipped:,} of {self._statuses.total():,} cases were skipped, and not judged")
        if self._reader.overflowed:
            run.notes.append(f"over {MAX_OBJECTS:,} JSON objects were printed; of the rest only a failure is kept")
        if any(row.is_cut_off for row in self._reader.broken):
            run.notes.append("the output ends in the middle of a row")

    @property
    def _conditions(self) -> Row:
        run = self._run
        variant = {"target_variant": run.target_variant} if run.target_variant else {}
        return {"target": run.target, "board": run.board, "watcher": run.watcher} | variant

    @property
    def _failure_outside_rows(self) -> str | None:
        if broken := next((row for row in self._reader.broken if not row.is_cut_off), None):
            return f"a row cannot be read, and may have failed: {broken.text}"
        return "the script printed FAILED" if self._reader.said_failed else None

    def _change_test(self, pid: int, node_id: str | None, now: float) -> None:
        self._earlier_tests.append((now, pid, self._tests.get(pid, (math.inf, None))))
        self._tests[pid] = now, node_id
        self.last_case_change = now if self._tests_are_cases else self.last_case_change
        self.look_back(now)

    def _add_printed(self, rows: list[Row]) -> None:
        # A probe prints the rows that it has already sent. One that it could not send must not be lost.
        if fresh := [row for row in rows if not self._was_sent(row)]:
            self._add(fresh)

    def _was_sent(self, row: Row) -> bool:
        is_a_probes = self._run.probe is not None and {"probe", "case", "checks"} <= row.keys()
        return is_a_probes and (self._first_failure is not None or not status_of(row).is_failure)

    def _add(self, rows: list[Row]) -> list[Row]:
        """Returns them as they were stored."""
        secrets = self._folder.secrets
        rows = [secrets.hide_in(with_ignored_keys(row, self._ignore) if failing_keys(row) else row) for row in rows]
        for row in rows:
            status = status_of(row)
            self._statuses[status] += 1
            if isinstance(row.get("error"), str):
                row["error"] = secrets.hide(row["error"])
            if status.is_failure and not self._first_failure:
                self._run.first_failed_case = None if row.get("case") is None else str(row["case"])
                why = reason_of(row).strip().partition("\n")[0][:200]
                which = f"the case {row['case']}" if self._run.first_failed_case else "a row"
                self._first_failure = f"{which} did not pass" + (f" ({why})" if why else "")
        self._folder.add_rows(rows)
        return rows

    @cached_property
    def _ignore(self) -> Sequence[str]:
        from devrun.gate.rules import project_rules

        with contextlib.suppress(UserError):  # the gate says what is wrong with them; until then nothing is excused
            return project_rules().ignore
        return ()


def _taken_apart(command: list[str], started: events.PytestStarted, secrets: Secrets) -> PytestCall | None:
    """None behind `sh -c` or make, where another argument would not reach pytest."""
    arguments, count = secrets.hide_command(started.arguments), len(command) - len(started.arguments)
    if count < 1 or command[count:] != arguments or command[count - 1].rpartition("/")[2] not in ("pytest", "py.test"):
        return None
    for path in filter(arguments.__contains__, started.paths):
        # The last, since the same word may come earlier as an option's value.
        del arguments[len(arguments) - 1 - arguments[::-1].index(path)]
    return PytestCall([*command[:count], *arguments], started.root)
