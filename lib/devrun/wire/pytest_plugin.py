"""Tells the supervisor which test is running. pytest finds it only inside a run of devrun."""

from devrun.wire import debugging, events


def pytest_configure() -> None:
    debugging.allow_inspection()


def pytest_runtest_logstart(nodeid: str) -> None:
    events.send(events.TestStarted(nodeid))


def pytest_runtest_logfinish() -> None:
    events.send(events.TestEnded())
