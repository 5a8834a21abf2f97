import os
import signal

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out real ttnn and the slow tests")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--simulator", metavar="LIBRARY", help="run only the real-ttnn tests, with sim on this ttsim")
    parser.addoption("--sfpi", metavar="DIR", help="the kernel compiler for --simulator")


def pytest_configure(config):
    config.addinivalue_line("markers", "ttsim: needs Tenstorrent's simulator, so it runs only with --simulator")
    config.addinivalue_line("markers", "built_in: holds for the built-in simulator alone; left out with --simulator")
    # nohup and a script's `&` leave these ignored, which devrun would inherit and honour. A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def has(item, *markers):
    return any(item.get_closest_marker(name) for name in markers)


def is_left_out(item):
    if item.config.getoption("--simulator"):
        return not has(item, "sim", "ttsim") or has(item, "built_in") or item.path.match("targets/test_sim*.py")
    return has(item, "ttsim") or (item.config.getoption("--quick") and has(item, "sim", "dry", "slow"))


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    # The longest go first, so that the workers end together.
    items[:] = sorted((item for item in items if not is_left_out(item)), key=lambda item: not has(item, "sim"))
    for item in items:
        # The first such test also installs its target.
        if has(item, "sim", "dry", "ttsim"):
            item.add_marker(pytest.mark.timeout(1800))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def machine_without_cards(tmp_path_factory, pytestconfig):
    """No test may reach a real card, or follow the settings of whoever runs it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("DEVRUN_", "TT_")):
                patch.delenv(name)
        patch.setenv("DEVRUN_SYSROOT", str(tmp_path_factory.mktemp("empty-sysroot")))
        if simulator := pytestconfig.getoption("--simulator"):
            patch.setenv("DEVRUN_SIMULATOR", simulator)
            patch.setenv("DEVRUN_SFPI", pytestconfig.getoption("--sfpi") or "")
        yield


@pytest.fixture(autouse=True)
def dry_compiles_nothing(request, monkeypatch):
    """Or it would use a compiler that was once downloaded, and take minutes."""
    if has(request.node, "dry") and "DEVRUN_SFPI" not in os.environ:
        monkeypatch.setenv("DEVRUN_SFPI", "none")
