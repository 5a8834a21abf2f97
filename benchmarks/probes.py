"""The probes at full size: their time on the emulation, the host's share of it, and their footprint on `dry`."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from benchmarks.measure import DEVRUN, ROOT, Line, call_cost, command_cost

from devrun.wire.rows import Row

PROBES = sorted((ROOT / "probes").glob("probe_*.py"))
UPK = ROOT / "probes/probe_upk.py"
ONE_CASE = """
import runpy
from devrun.probe import Probe
case = {{"kind": "upk", "in": [64, 64], "out": [128, 128], "c": {channels}, "max_cores": None, "terms": 2}}
Probe(lambda args: [case], runpy.run_path({probe!r})["setup"]).main()
"""


def command(target: str, folder: str, *arguments: str | Path) -> list[str | Path]:
    board = ["--board", "n300"] if ROOT / "probes/probe_mesh.py" in arguments else []
    return [DEVRUN, "--target", target, *board, "--log-dir", folder, "--", "python", *arguments]


def run(target: str, folder: str, probe: Path) -> tuple[list[Row], str]:
    done = subprocess.run(command(target, folder, probe), capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise RuntimeError(f"{probe.name} failed on {target}: {done.stderr[-2000:]}")
    return [json.loads(line) for line in done.stdout.splitlines()[:-1]], done.stderr


def wall_times(folder: str) -> Iterator[Line]:
    rng = np.random.default_rng(0)
    weights, values = rng.random((128, 64)), rng.random((64, 64, 512))
    einsum = call_cost(lambda: np.einsum("ph,hwc,qw->pqc", weights, values, weights), repeats=1)
    ours = command_cost(command("emu", folder, UPK))
    peer = "the float64 model of its first case as one `np.einsum`"
    yield Line("probe_upk, model cases, on `emu`", ours, peer, einsum, "under 15 s", ours.seconds < 15)
    for channels in (512, 5120):
        script = ONE_CASE.format(channels=channels, probe=str(UPK))
        cost = command_cost(command("emu", folder, "-c", script), repeats=1)
        yield Line(f"probe_upk, one case of 16384x{channels}, on `emu`", cost, "", "", "", None)


def host_share(folder: str, probe: Path) -> Line:
    rows, notes = run("emu", folder, probe)
    ((held, host),) = re.findall(r"the device was open for ([\d.]+) s, ([\d.]+) s of it for host work", notes)
    work = f"{probe.stem}, {len(rows)} cases: host work while the device is open"
    return Line(work, f"{host} s", "the whole time open, on `emu`", f"{held} s", "", None)


def footprints(folder: str, probe: Path) -> Iterator[Line]:
    for row in run("dry", folder, probe)[0]:
        paths = [key.removeprefix("device_ops_") for key in row if key.startswith("device_ops_")]
        work = f"{probe.stem} {row['case']}: counts on `dry`, not times"
        baselines = [path for path in paths[1:] if row[f"device_ops_{path}"] != 0]  # not those wholly on the host
        theirs = "; ".join(counts(row, path) for path in baselines)
        yield Line(work, counts(row, "kernel"), "; ".join(baselines), theirs, "", None)


def counts(row: Row, path: str) -> str:
    operations, moved, peak = (row[f"{kind}_{path}"] for kind in ("device_ops", "bytes_moved", "peak_l1"))
    if operations is None:
        return "cannot run"
    return f"{operations} op{'s' * (operations != 1)}, {moved / 1e6:.3g} MB moved, {peak / 1024:.0f} KiB of L1 a core"


def measure() -> Iterator[Line]:
    with tempfile.TemporaryDirectory() as folder:
        yield from wall_times(folder)
        yield from (host_share(folder, probe) for probe in PROBES)
        for probe in PROBES:
            yield from footprints(folder, probe)
