"""Runs the checks in calls/ on each target, so that the emulation cannot drift from real ttnn."""

import inspect
import re
from pathlib import Path

import pytest

from devrun.emu import api, host
from devrun.emu.strict import Operation
from devrun.reference import lookup
from support import devrun

CALLS = Path(__file__).with_name("calls")
BOARDS = Path(__file__).with_name("boards")


def assert_passes(folder, *options, checks):
    # The checks know what a mock can tell them. The plugin would excuse any that fails after it has read a tensor.
    plain = ["-p", "no:devrun"] * ("dry" in options)
    result = devrun(*options, "-t", "25m", "--", "python", "-m", "pytest", "-q", *plain, checks, cwd=folder)
    assert result.returncode == 0, result.stdout + result.stderr[-4000:]
    assert re.search(r"^\d+ passed", result.stdout, re.MULTILINE)
    assert " skipped" not in result.stdout


@pytest.mark.parametrize(
    "target", ["emu", pytest.param("dry", marks=pytest.mark.dry), pytest.param("sim", marks=pytest.mark.sim)]
)
def test_every_call_behaves_as_the_checks_say(target, tmp_path):
    assert_passes(tmp_path, "--target", target, checks=CALLS)


@pytest.mark.parametrize(
    "target", [pytest.param("emu", marks=pytest.mark.slow), pytest.param("dry", marks=pytest.mark.dry)]
)
@pytest.mark.parametrize(
    ("board", "checks"),
    [*((b, "boards") for b in ("n150", "n300", "t3k", "p150")), ("n300", "meshes"), ("t3k", "meshes")],
)
def test_every_board_and_mesh_behaves_as_the_checks_say(target, board, checks, tmp_path):
    assert_passes(tmp_path, "--target", target, "--board", board, checks=BOARDS / f"check_{checks}.py")


def test_every_emulated_call_has_a_check():
    text = "".join(path.read_text() for path in CALLS.parent.glob("*/*.py"))
    members = inspect.getmembers(api, lambda each: inspect.isfunction(each) or isinstance(each, Operation))
    # An entry's samples are checks. What host.py has is for pytest, and is neither an op nor about a tensor.
    calls = [name for name, _ in members if not (name.startswith("_") or lookup(f"ttnn.{name}") or name in host.NAMES)]
    assert [name for name in calls if not re.search(rf'(ttnn\.|"|import .*){name}\b', text)] == []
