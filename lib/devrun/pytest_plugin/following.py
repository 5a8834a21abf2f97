"""Follows each test in the process that runs it, and adds what it measured to pytest's reports."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from devrun.emu.strict import at_users_line, refusing_later
from devrun.pytest_plugin.accuracy import AccuracyRecorder
from devrun.pytest_plugin.choosing import Chooser
from devrun.pytest_plugin.parameters import parameters_of
from devrun.wire import events
from devrun.wire.rows import Row, Status

if TYPE_CHECKING:
    from devrun.pytest_plugin.ttnn_calls import TtnnCalls

ROW_ATTRIBUTE = "devrun_row"
"""Of a report. xdist carries it to the controller, and unlike a user property it stays out of the project's JUnit."""
_NOT_JUDGED = "legal, and not judged: it got as far as its values, and dry computes none"


class Follower:
    def __init__(self, chooser: Chooser) -> None:
        self.accuracy = AccuracyRecorder(lambda: self._is_blind)
        self._chooser = chooser
        self._parameters: Row = {}
        self._calls: TtnnCalls | None = None

    @property
    def _is_blind(self) -> bool:
        return bool(self._calls and self._calls.has_read_no_values)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> Generator[None, Any, None]:
        with refusing_later():
            yield

    def pytest_collection_finish(self) -> None:
        self.accuracy.follow(list(sys.modules.values()))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Unlike the logging hooks, this one is called only in the process that runs the test."""
        self._parameters = parameters_of(item)
        events.send(events.TestStarted(self._chooser.name(item.nodeid), self._parameters))
        if self._calls is None and hasattr(sys.modules.get("ttnn"), "from_device"):
            from devrun.pytest_plugin.ttnn_calls import TtnnCalls

            self._calls = TtnnCalls()
        with self._calls.followed() if self._calls else contextlib.nullcontext():
            outcome = yield
        if not (outcome.excinfo and outcome.excinfo[0] is KeyboardInterrupt):
            events.send(events.TestEnded())

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self.accuracy.begin(self._chooser.name(item.nodeid))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        error, row = call.excinfo and call.excinfo.value, dict(self._parameters)
        is_blind = self._is_blind or self.accuracy.trials_are_blind
        if error and report.failed and (unmodelled := at_users_line(error)):
            report.longrepr = unmodelled
            row |= {"status": Status.ERROR.value, "error": report.longrepr}
        elif call.when == "call" and is_blind and not report.skipped and self._is_about_values(error):
            report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, _NOT_JUDGED)
        elif call.when == "call" and not report.skipped:
            row = self.accuracy.metrics(has_failed=report.failed) | row
            if report.failed and (account := self.accuracy.account()):
                report.sections.append(("where the errors lie", account.text))
                row |= account.keys
        setattr(report, ROW_ATTRIBUTE, row)
        if call.when == "teardown":
            self.accuracy.begin("")  # frees the tensors

    def _is_about_values(self, error: BaseException | None) -> bool:
        from devrun.pytest_plugin.ttnn_calls import is_about_values

        return error is None or (not self.accuracy.has_failed_trial and is_about_values(error))
