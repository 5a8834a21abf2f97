"""From a fresh clone to a running probe, by each way in."""

import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
ENVIRON = {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def run(*command, cwd, **options):
    result = subprocess.run(command, cwd=cwd, env=os.environ | ENVIRON, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A copy of the project, in a folder with a space in its name, after two first uses at once."""
    clone = tmp_path_factory.mktemp("fresh") / "my clone"
    shutil.copytree(
        ROOT, clone, ignore=shutil.ignore_patterns(".*_cache", ".venv*", ".git", "runs", "__pycache__"), symlinks=True
    )
    run("sh", "-c", "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm t", cwd=clone)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    uses = [subprocess.Popen(["bin/devrun", "--", "cat"], cwd=clone, **pipes) for _ in range(2)]
    assert [(use.communicate("typed\n")[0], use.returncode) for use in uses] == [("typed\n", 0)] * 2
    yield clone
    shutil.rmtree(clone)


def assert_runs_a_copy_of_the_probe(devrun, folder):
    shutil.copy(ROOT / "probes/probe_upk.py", folder)
    assert run(devrun, "--", "python", "probe_upk.py", "--small", cwd=folder).stdout.endswith("ALL OK\n")


def test_the_launcher_works_from_any_folder_and_through_a_link(clone, tmp_path):
    (tmp_path / "link").symlink_to(clone / "bin/devrun")
    assert_runs_a_copy_of_the_probe(tmp_path / "link", tmp_path)


def test_the_launcher_notices_a_changed_dependency_and_only_that(clone):
    project = clone / "pyproject.toml"
    project.write_text(project.read_text() + "\n[tool.devrun]\ngrace = 4\n")
    assert "installing" not in run("bin/devrun", "--", "true", cwd=clone).stderr
    project.write_text(project.read_text().replace("dependencies = [", 'dependencies = ["six",', 1))
    assert run("bin/devrun", "--", "python", "-c", "import six; print(six.PY3)", cwd=clone).stdout == "True\n"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_devrun_runs_a_probe_outside_the_checkout(clone, tmp_path, source):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, clone, cwd=tmp_path)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{clone.as_uri()}"
    run(clone / ".venv/bin/python", "-m", "venv", "venv", cwd=tmp_path)
    run("venv/bin/pip", "install", "--no-deps", package, cwd=tmp_path)
    # The clone holds the declared dependencies and no others, which saves installing torch once more.
    [installed], [dependencies] = (
        folder.glob("lib/*/site-packages") for folder in (tmp_path / "venv", clone / ".venv")
    )
    (installed / "dependencies.pth").write_text(f"{dependencies}\n")
    assert_runs_a_copy_of_the_probe(tmp_path / "venv/bin/devrun", tmp_path)
    files = lambda package: {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}  # noqa: E731
    assert files(installed / "devrun") == files(clone / "lib/devrun")
