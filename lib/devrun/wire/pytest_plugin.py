"""Tells the supervisor which test is running. pytest finds it only inside a run of devrun."""

import os
from collections.abc import Iterator

import pytest

from devrun.wire import debugging, events


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: "pytest.Config") -> Iterator[None]:
    """The watcher prints a fault and aborts. What pytest had captured from native code would die with the process."""
    if "TT_METAL_WATCHER" in os.environ and early_config.known_args_namespace.capture == "fd":
        early_config.known_args_namespace.capture = "sys"
    yield


def pytest_configure() -> None:
    debugging.allow_inspection()


def pytest_runtest_logstart(nodeid: str) -> None:
    events.send(events.TestStarted(nodeid))


def pytest_runtest_logfinish() -> None:
    events.send(events.TestEnded())
