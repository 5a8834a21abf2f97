"""A script that runs without devrun gets the emulation only where nothing real could be meant."""

import os
import subprocess
import sys

from support import ROOT

SCRIPT = "from devrun.emu.fallback import offer_emulation; offer_emulation(); import ttnn; print(ttnn.IS_EMULATION)"


def run(folder):
    # -S leaves out site-packages, and any real ttnn with it.
    environ = {**os.environ, "DEVRUN_SYSROOT": str(folder), "PYTHONPATH": str(ROOT / "lib")}
    return subprocess.run([sys.executable, "-S", "-c", SCRIPT], cwd=folder, env=environ, capture_output=True, text=True)


def test_an_installed_ttnn_is_used(tmp_path):
    (tmp_path / "ttnn.py").write_text("IS_EMULATION = False")
    result = run(tmp_path)
    assert (result.stdout, result.stderr) == ("False\n", "")


def test_a_broken_ttnn_is_not_hidden(tmp_path):
    (tmp_path / "ttnn.py").write_text("import its_missing_library")
    result = run(tmp_path)
    assert "No module named 'its_missing_library'" in result.stderr
    assert "emulation" not in result.stderr


def test_a_machine_with_a_card_is_never_emulated(tmp_path):
    (tmp_path / "dev/tenstorrent").mkdir(parents=True)
    assert "No module named 'ttnn'" in run(tmp_path).stderr
