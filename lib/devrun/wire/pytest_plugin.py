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
    if "TT_METAL_WATCHER" in os.environ and "PYTEST_XDIST_WORKER" in os.environ:
        os.dup2(2, 1)  # a worker's stdout leads to /dev/null
    yield


def pytest_configure() -> None:
    debugging.allow_inspection()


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
