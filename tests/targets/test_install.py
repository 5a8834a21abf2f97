"""The installer, with a builder that fetches nothing. The real builders run in the first `sim` and `dry` tests."""

import os
import platform
import shutil
import signal
import socket
import struct
import subprocess
import sys
from types import SimpleNamespace

import pytest

import support
from devrun.errors import Unavailable
from devrun.targets import install
from devrun.targets.sim.build import mend_segments

RECIPE = install.Recipe("toy", "3.10", (), ("ttnn==1.0",), "toy_builder", 1)
BUILDER = """
import os, sys, time
from pathlib import Path
prefix, here = Path(sys.argv[1]).with_suffix(""), Path(__file__).parent
with open(here / "builds", "a") as builds:
    print(os.getpid(), file=builds)
(prefix / "bin").mkdir(parents=True)
(prefix / "bin/python").write_text("an interpreter")
print("half way", flush=True)
while (here / "pause").exists():
    time.sleep(0.01)
if (here / "fail").exists():
    sys.exit("the registry has no such package")
(prefix / "library.so").write_text("a library")
"""
FIRST_USE = (
    f"from devrun.targets.install import Recipe, ensure; ensure({RECIPE!r}, lambda text: print(text, flush=True))"
)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (tmp_path / "toy_builder.py").write_text(BUILDER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(install, "GIGABYTES_NEEDED", 0)
    yield tmp_path
    (tmp_path / "pause").unlink(missing_ok=True)


def ensure():
    said = []
    install.ensure(RECIPE, said.append)
    return "\n".join(said)


def builders(toy):
    return [int(pid) for pid in (toy / "builds").read_text().split()]


def first_use_up_to(words):
    process = subprocess.Popen([sys.executable, "-c", FIRST_USE], stdout=subprocess.PIPE, text=True)
    assert any(words in line for line in process.stdout)
    return process


def test_first_use_installs_with_progress_and_the_second_is_silent(toy):
    assert "half way" in ensure()
    assert ensure() == ""
    assert len(builders(toy)) == 1
    assert not RECIPE.prefix.with_suffix(".downloads").exists()


def test_two_first_uses_at_once_install_once(toy):
    (toy / "pause").touch()
    first = first_use_up_to("half way")
    second = first_use_up_to("waiting for another run")
    (toy / "pause").unlink()
    assert [support.finish(process).returncode for process in (first, second)] == [0, 0]
    assert len(builders(toy)) == 1


def test_ctrl_c_ends_the_builder_and_leaves_nothing_half_installed(toy):
    (toy / "pause").touch()
    process = first_use_up_to("half way")
    process.send_signal(signal.SIGINT)
    support.finish(process)
    support.wait_until(lambda: not support.alive(builders(toy)[0]))
    assert [path.suffix for path in RECIPE.prefix.parent.iterdir()] == [".lock"]


def test_after_kill_the_next_use_waits_for_the_orphaned_builder_and_starts_again(toy):
    (toy / "pause").touch()
    killed = first_use_up_to("half way")
    killed.kill()
    killed.wait()
    following = first_use_up_to("waiting for another run")
    (toy / "pause").unlink()
    assert support.finish(following).returncode == 0
    assert len(builders(toy)) == 2
    assert install.readiness(RECIPE)[0].ok


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda prefix: (prefix / "library.so").unlink(), "library.so is missing"),
        (lambda prefix: (prefix / "library.so").write_text(""), "library.so has changed"),
        (lambda prefix: shutil.rmtree(prefix / "bin"), "bin/python is missing"),
        (lambda prefix: (prefix / install.MANIFEST).write_text('{"pre'), "cannot be read"),
        (lambda prefix: (prefix / install.MANIFEST).write_text("[]"), "cannot be read"),
        (lambda prefix: (prefix / install.MANIFEST).unlink(), "not installed"),
    ],
)
def test_a_damaged_cache_is_named_and_installed_again(toy, damage, words):
    ensure()
    damage(RECIPE.prefix)
    assert not install.readiness(RECIPE)[0].ok
    assert words in ensure()
    assert (RECIPE.prefix / "library.so").read_text() == "a library"


def test_a_cache_copied_elsewhere_is_installed_again(toy, monkeypatch):
    ensure()
    shutil.copytree(toy / "cache", toy / "copy")
    monkeypatch.setenv("XDG_CACHE_HOME", str(toy / "copy"))
    assert "cannot be moved" in ensure()


def test_other_pins_get_another_folder(toy):
    assert RECIPE._replace(wheels=("ttnn==2.0",)).prefix != RECIPE.prefix


def test_a_failed_install_gives_its_cause_and_is_tried_again(toy):
    (toy / "fail").touch()
    with pytest.raises(Unavailable, match="cannot install the toy target: the registry has no such package"):
        ensure()
    assert not RECIPE.prefix.exists()
    (toy / "fail").unlink()
    assert "installed the toy target" in ensure()


def test_readiness_changes_nothing(toy):
    (readiness,) = install.readiness(RECIPE)
    assert (readiness.ok, readiness.detail) == (False, "not installed")
    assert not (toy / "cache").exists()


@pytest.mark.parametrize(
    ("module", "name", "answer", "words"),
    [
        (platform, "machine", "aarch64", "this machine is aarch64"),
        (platform, "libc_ver", ("glibc", "2.31"), "needs glibc 2.34 or newer, and this machine has glibc 2.31"),
        (platform, "libc_ver", ("", ""), "another C library"),
        (shutil, "disk_usage", SimpleNamespace(free=5e8), "0.5 GB free"),
    ],
)
def test_an_unfit_machine_is_refused_before_any_download(toy, monkeypatch, module, name, answer, words):
    monkeypatch.setattr(install, "GIGABYTES_NEEDED", 4)
    monkeypatch.setattr(module, name, lambda *_: answer)
    with pytest.raises(Unavailable, match=words):
        ensure()
    assert not (toy / "builds").exists()


@pytest.mark.parametrize("cache", ["toy_builder.py/below", "my cache", "a,b", "$(x)"])
def test_a_cache_folder_that_cannot_work_is_refused_with_the_cure(toy, monkeypatch, cache):
    monkeypatch.setenv("XDG_CACHE_HOME", str(toy / cache))
    with pytest.raises(Unavailable, match="XDG_CACHE_HOME"):
        ensure()


@pytest.mark.slow
def test_without_a_network_the_run_is_unavailable_and_says_what_it_needs(tmp_path):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        offline = {"HTTPS_PROXY": proxy, "https_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}
        result = support.devrun(
            "--target", "dry", "--", "true", cwd=tmp_path, env=offline | {"XDG_CACHE_HOME": tmp_path}
        )
    assert (result.returncode, result.stdout) == (125, "")
    assert "needs conda-forge and PyPI" in result.stderr
    assert "Traceback" not in result.stderr
    assert support.last_record(tmp_path)["verdict"] == "unavailable"


def test_the_targets_import_no_package_manager():
    code = "import sys, devrun.targets.sim, devrun.targets.dry; sys.exit('rattler' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_only_a_read_only_segment_on_a_writable_page_is_mended(tmp_path):
    def program(*segments):
        header = b"\x7fELF\x02".ljust(32, b"\0") + struct.pack("<Q14xHH6x", 64, 56, len(segments))
        return header + b"".join(struct.pack("<II8xQ16xQ8x", 1, *segment) for segment in segments)

    page = os.sysconf("SC_PAGESIZE")
    rest = [(6, 2 * page, page), (4, 3 * page, 8), (4, 3 * page + 16, 8)]
    path = tmp_path / "program"
    path.write_bytes(program((6, 0, page + 8), (4, page + 16, 8), *rest))
    mend_segments(path)
    assert path.read_bytes() == program((6, 0, page + 8), (6, page + 16, 8), *rest)
