import os
import signal

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out real ttnn and the slow tests")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_configure():
    # nohup and a script's `&` leave these ignored, which devrun would inherit and honour. A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        heavy = [item for item in items if any(item.get_closest_marker(name) for name in ("sim", "dry", "slow"))]
        config.hook.pytest_deselected(items=heavy)
        items[:] = [item for item in items if item not in heavy]
    for item in items:
        # The first such test also installs its target.
        if item.get_closest_marker("sim") or item.get_closest_marker("dry"):
            item.add_marker(pytest.mark.timeout(1800))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def machine_without_cards(tmp_path_factory):
    """No test may reach a real card, or follow the settings of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("DEVRUN_", "TT_")):
                patch.delenv(name)
        patch.setenv("DEVRUN_SYSROOT", str(tmp_path_factory.mktemp("empty-sysroot")))
        yield
