"""Tells the supervisor which test is running, and how each ended. pytest finds it only inside a run of devrun."""

import os
from collections.abc import Iterator

import pytest

from devrun.wire import debugging, events
from devrun.wire.rows import Row, Status, status_of

_REPORTER_VARIABLE = "DEVRUN_TESTS_REPORTED_TO"
_REPEATED = "rerun"
_REASON_LENGTH = 2000


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: "pytest.Config") -> Iterator[None]:
    """The watcher and ttsim print a fault and end the process. What pytest had captured of it would be lost."""
    has_last_words = "TT_METAL_WATCHER" in os.environ or os.environ.get("TT_METAL_SIMULATOR", "").endswith(".so")
    if has_last_words and early_config.known_args_namespace.capture == "fd":
        early_config.known_args_namespace.capture = "sys"
    if has_last_words and "PYTEST_XDIST_WORKER" in os.environ:
        os.dup2(2, 1)  # a worker's stdout leads to /dev/null
    yield


def pytest_configure(config: "pytest.Config") -> None:
    debugging.allow_inspection()
    # Not in an xdist worker, nor in a pytest that a test starts, whose failures may be what that test expects.
    if (socket := os.environ.get(events.SOCKET_VARIABLE)) and os.environ.get(_REPORTER_VARIABLE) != socket:
        os.environ[_REPORTER_VARIABLE] = socket
        config.add_cleanup(_stop_reporting)
        config.pluginmanager.register(_Reporter())


def _stop_reporting() -> None:
    os.environ.pop(_REPORTER_VARIABLE, None)


class _Reporter:
    """Sends a row for each test, so that one that no longer runs is noticed."""

    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}

    def pytest_collectreport(self, report: "pytest.CollectReport") -> None:
        if not report.passed:
            events.send(events.TestReported(_row(report)))

    def pytest_runtest_logreport(self, report: "pytest.TestReport") -> None:
        """Set-up, call and teardown are reported apart. A worker's crash is reported once, under another name."""
        # A plugin that repeats a flaky test starts again with its set-up.
        if report.when == "setup" or not (report.passed or status_of(self._rows.get(report.nodeid, {})).is_failure):
            self._rows[report.nodeid] = _row(report)
        if report.when not in ("setup", "call") and report.nodeid in self._rows:
            row = self._rows.pop(report.nodeid)
            if row["status"] != _REPEATED:
                events.send(events.TestReported(row))


def _row(report: "pytest.TestReport | pytest.CollectReport") -> Row:
    row: Row = {"case": report.nodeid, "status": Status.PASS.value if report.passed else _REPEATED}
    if report.skipped:
        why = (
            report.longrepr[2]
            if isinstance(report.longrepr, tuple)
            else f"expected to fail: {getattr(report, 'wasxfail', '')}"
        )
        row |= {
            "status": Status.SKIPPED.value,
            "error": why.removeprefix("Skipped: ").removesuffix(": ")[:_REASON_LENGTH],
        }
    elif report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        why = crash.message if crash else report.longreprtext.strip().rpartition("\n")[2]
        row |= {"status": (Status.FAIL if report.when == "call" else Status.ERROR).value, "error": why[:_REASON_LENGTH]}
    return row


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: "pytest.Item") -> Iterator[None]:
    """Unlike the logging hooks, this one is called only in the process that runs the test."""
    events.send(events.TestStarted(item.nodeid))
    yield
    events.send(events.TestEnded())


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(error: object) -> None:
    """xdist turns a worker's crash into an ordinary failure, which would cost the card no health check."""
    if error:
        events.send(events.InnerRunWentWrong("crash", "a pytest worker died", needs_reset=False))
