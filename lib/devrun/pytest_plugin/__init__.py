"""Gives each test what a probe's case gets. pytest finds it only inside a run of devrun.

It is loaded into every pytest of a run, so numpy, torch and ttnn are imported only once a test has them.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import pytest

from devrun.emu.strict import refusing_later
from devrun.pytest_plugin import fixtures
from devrun.pytest_plugin.choosing import Chooser
from devrun.pytest_plugin.following import Follower
from devrun.pytest_plugin.reporting import Reporter
from devrun.wire import debugging, events
from devrun.wire.selection import Selection

_REPORTER_VARIABLE = "DEVRUN_TESTS_REPORTED_TO"
_WORKER_KEY = "devrun_is_reported"


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """The first hook to be called, so every plugin that is loaded later wins over these fixtures."""
    pluginmanager.register(fixtures.missing_from(pluginmanager.get_plugins()), "devrun-fixtures")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """The watcher and ttsim print a fault and end the process. What pytest had captured of it would be lost."""
    has_last_words = "TT_METAL_WATCHER" in os.environ or os.environ.get("TT_METAL_SIMULATOR", "").endswith(".so")
    if has_last_words and early_config.known_args_namespace.capture == "fd":
        early_config.known_args_namespace.capture = "sys"
    if has_last_words and "PYTEST_XDIST_WORKER" in os.environ:
        os.dup2(2, 1)  # a worker's stdout leads to /dev/null
    with refusing_later():
        yield


def pytest_configure(config: pytest.Config) -> None:
    debugging.allow_inspection()
    # Not an xdist worker, nor a pytest that a test starts, whose failures may be what that test expects.
    socket = os.environ.get(events.SOCKET_VARIABLE)
    reports = bool(socket) and os.environ.get(_REPORTER_VARIABLE) != socket
    is_reported = reports or _WORKER_KEY in getattr(config, "workerinput", ())
    chooser = Chooser(config, Selection.given() if is_reported else None)
    config.pluginmanager.register(chooser)
    config.pluginmanager.register(Follower(chooser), fixtures.FOLLOWER)
    if socket and reports:
        os.environ[_REPORTER_VARIABLE] = socket
        config.add_cleanup(_stop_reporting)
        config.pluginmanager.register(Reporter(config, chooser), "devrun-reporter")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    if node.config.pluginmanager.has_plugin("devrun-reporter"):
        node.workerinput[_WORKER_KEY] = True


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(error: object) -> None:
    """xdist turns a worker's crash into an ordinary failure, which would cost the card no health check."""
    if error:
        events.send(events.InnerRunWentWrong("crash", "a pytest worker died", needs_reset=False))


def _stop_reporting() -> None:
    os.environ.pop(_REPORTER_VARIABLE, None)
