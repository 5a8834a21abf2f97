"""Runs the checks in calls/ on each target, so that the emulation cannot drift from real ttnn."""

import re
from pathlib import Path

import pytest

from support import devrun

CALLS = Path(__file__).with_name("calls")


@pytest.mark.parametrize(
    "target", ["emu", pytest.param("dry", marks=pytest.mark.dry), pytest.param("sim", marks=pytest.mark.sim)]
)
def test_every_call_behaves_as_the_checks_say(target, tmp_path):
    result = devrun("--target", target, "-t", "25m", "--", "python", "-m", "pytest", "-q", CALLS, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]
    assert re.search(r"^\d+ passed", result.stdout, re.MULTILINE)
    assert " skipped" not in result.stdout
