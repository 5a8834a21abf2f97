"""probes/probe_mesh.py, run as its users run it."""

import json

import pytest

from support import ROOT, devrun

PROBE = ROOT / "probes/probe_mesh.py"
OPS = ["all_gather", "reduce_scatter", "all_reduce", "matmul"]
MESHES = [("n300", [1, 2], []), ("t3k", [1, 8], []), ("t3k", [2, 4], ["--mesh", "2x4"])]


def run(target, board, folder, *flags, script=PROBE):
    done = devrun("--target", target, "--board", board, "--", "python", script, *flags, cwd=folder)
    return done, [json.loads(line) for line in done.stdout.splitlines()[:-1]]


@pytest.mark.parametrize(("board", "mesh", "flags"), MESHES)
@pytest.mark.parametrize(
    "target", [pytest.param("emu", marks=pytest.mark.slow), pytest.param("dry", marks=pytest.mark.dry)]
)
def test_every_case_passes_at_full_size(tmp_path, target, board, mesh, flags):
    done, rows = run(target, board, tmp_path, "--no-time", *flags)
    assert done.returncode == 0, done.stderr
    assert [(row["op"], row["board"], row["mesh"]) for row in rows] == [(op, board, mesh) for op in OPS] * mesh[0]
    for row in rows:
        passed = {name for name, check in row["checks"].items() if check["status"] == "pass"}
        assert passed == ({"shape", "no_leak"} if target == "dry" else set(row["checks"]))


@pytest.mark.slow
def test_one_chip_is_no_pass(tmp_path):
    done, rows = run("emu", "n150", tmp_path, "--small")
    assert (done.returncode, {row["status"] for row in rows}) == (1, {"error"})
    assert "needs two chips" in done.stderr
    assert "Traceback" not in done.stderr


LOSSY_LINK = f"""
import runpy, torch
from devrun.emu import collectives

launch = collectives._launch
def lossy(name, tensor, output, lines, combine):
    return launch(name, tensor, output, lines, lambda held: combine([*held[:-1], torch.zeros_like(held[-1])]))

collectives._launch = lossy
runpy.run_path({str(PROBE)!r}, run_name="__main__")
"""


@pytest.mark.slow
def test_each_case_notices_that_one_chips_data_never_arrives(tmp_path):
    (tmp_path / "lossy.py").write_text(LOSSY_LINK)
    _, rows = run("emu", "t3k", tmp_path, "--small", script="lossy.py")
    assert [row["checks"]["bound"]["status"] for row in rows] == ["fail"] * 4


AS_IF_WITH_VALUES = f"""
import runpy
from devrun.probe.runtime import Runtime

lacks = Runtime._lacks
Runtime._lacks = lambda self, need: None if need == "values" else lacks(self, need)
runpy.run_path({str(PROBE)!r}, run_name="__main__")
"""


@pytest.mark.dry
def test_real_ttnn_accepts_what_the_value_checks_do_on_a_mesh(tmp_path):
    """dry reads zeros, so every case fails. None may end in an error."""
    (tmp_path / "values.py").write_text(AS_IF_WITH_VALUES)
    _, rows = run("dry", "t3k", tmp_path, "--small", "--mesh", "2x4", script="values.py")
    assert [(row["status"], row["checks"]["all_written"]["status"]) for row in rows] == [("fail", "pass")] * 8
    assert all(row["checks"]["bound"]["reason"].startswith("chip 4 at (0, 0)") for row in rows)
