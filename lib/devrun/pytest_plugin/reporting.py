"""Tells the supervisor which tests there are, and how each ended. Under xdist this is the controller."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pytest

from devrun.pytest_plugin.choosing import Chooser, count_from
from devrun.pytest_plugin.following import ROW_ATTRIBUTE
from devrun.wire import events
from devrun.wire.rows import Row, Status, status_of

_REPEATED = "rerun"
_REASON_LENGTH = 2000
_NAME_CHARACTERS = events.MAX_EVENT_BYTES // 13
"""In one event. JSON may take twelve bytes for a character."""


class Reporter:
    def __init__(self, config: pytest.Config, chooser: Chooser) -> None:
        self._config, self._chooser = config, chooser
        self._rows: dict[str, Row] = {}
        self._seconds: dict[str, float] = {}
        self._is_reported: dict[str, bool] = {}
        """By the name of each planned case."""
        self._has_failed = False
        self._has_unreported_error = False
        """In collecting what is not this start's to report."""

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """A file that cannot be imported, or skips itself, is a case of its own."""
        name = self._chooser.name(report.nodeid)
        if report.passed or name in self._is_reported:
            return
        is_wanted = self._chooser.wants(report.nodeid)
        self._plan([name] * is_wanted)
        if is_wanted and not self._chooser.selection.lists:
            self._report({"case": name} | _outcome(report), None)
        else:
            self._has_unreported_error |= report.failed

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Iterator[None]:
        if self._chooser.selection.lists or not self._config.option.collectonly:
            self._plan(self._chooser.name(item.nodeid) for item in session.items)
        yield

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._plan(ids)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Set-up, call and teardown are reported apart. A worker's crash is reported once, under another name."""
        name = self._chooser.name(report.nodeid)
        if report.when == "setup":  # a plugin that repeats a flaky test starts again here
            self._rows[name], self._seconds[name] = {"case": name, **_skipped("only its fixtures were run")}, 0
        row = self._rows.setdefault(name, {"case": name})
        row |= getattr(report, ROW_ATTRIBUTE, {}) if report.when == "setup" else {}
        has_news = report.when == "call" or not report.passed
        if has_news and (report.when not in ("setup", "call", "teardown") or not status_of(row).is_failure):
            row.pop("error", None)
            row |= _outcome(report) | getattr(report, ROW_ATTRIBUTE, {})
        self._seconds[name] = self._seconds.get(name, 0) + report.duration
        if report.when not in ("setup", "call") and self._rows.pop(name)["status"] != _REPEATED:
            self._report(row, round(self._seconds.pop(name), 6))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if failed := [row for row in self._chooser.selection.done if status_of(row).is_failure]:
            terminalreporter.line(f"devrun: {len(failed)} more did not pass before pytest was started again", red=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        selection, codes = self._chooser.selection, pytest.ExitCode
        if session.exitstatus == codes.OK and not selection.lists:
            for name in [name for name, is_reported in self._is_reported.items() if not is_reported]:
                self._report({"case": name, **_skipped("pytest ended without running it")}, None)
        # A suite's job answers for its own cases alone. A later start answers for the one that went wrong too.
        is_excused = self._has_unreported_error and not self._has_failed
        if self._is_reported and (selection.lists or selection.only is not None):
            if session.exitstatus == (codes.TESTS_FAILED if is_excused else codes.NO_TESTS_COLLECTED):
                session.exitstatus = codes.OK
        elif selection.done and session.exitstatus in (codes.OK, codes.NO_TESTS_COLLECTED):
            session.exitstatus = codes.TESTS_FAILED

    def _plan(self, names: Iterable[str]) -> None:
        new = [name for name in dict.fromkeys(names) if name not in self._is_reported]
        self._is_reported |= dict.fromkeys(new, False)
        config, size, start = self._config, 0, 0
        if new and count_from(config.rootpath, new):
            arguments = list(map(str, config.invocation_params.args))
            root = os.path.relpath(config.rootpath, config.invocation_params.dir)
            events.send(events.PytestStarted(arguments, list(config.option.file_or_dir or ()), root))
        for end, name in enumerate(new, 1):
            size += len(name) + 1
            if size > _NAME_CHARACTERS or end == len(new):
                events.send(events.TestsPlanned(new[start:end]))
                size, start = 0, end

    def _report(self, row: Row, seconds: float | None) -> None:
        self._is_reported[row["case"]] = True
        self._has_failed |= status_of(row).is_failure
        events.send(events.TestReported(row, seconds))


def _outcome(report: pytest.TestReport | pytest.CollectReport) -> Row:
    if report.skipped and isinstance(report.longrepr, tuple):
        return _skipped(report.longrepr[2].removeprefix("Skipped: "))
    if report.skipped:
        return _skipped(f"expected to fail: {getattr(report, 'wasxfail', '')}".removesuffix(": "))
    if not report.failed:
        return {"status": Status.PASS.value if report.passed else _REPEATED}
    crash = getattr(report.longrepr, "reprcrash", None)
    why = crash.message if crash else report.longreprtext.strip().rpartition("\n")[2].removeprefix("E ").strip()
    is_a_phase = report.when in ("collect", "setup", "teardown")
    status = Status.FAIL if report.when == "call" else Status.ERROR if is_a_phase else Status.CRASH
    return {"status": status.value, "error": why.partition("backtrace:")[0][:_REASON_LENGTH].rstrip()}


def _skipped(why: str) -> Row:
    return {"status": Status.SKIPPED.value, "error": why[:_REASON_LENGTH]}
