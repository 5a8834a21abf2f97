"""The up-samplers: their float64 model beside torch's, their probe on emu, and what they ask of the device."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from benchmarks.measure import DEVRUN, ROOT, Line, call_cost, command_cost

from devrun.ops import bilinear, interp_matrix

PROBE = str(ROOT / "probes" / "probe_upk.py")
# Batch, side of the input, side of the output, channels: the model sizes, then each with ten times the images.
SIZES = [(1, 64, 128, 512), (1, 16, 64, 640), (10, 64, 128, 512), (10, 16, 64, 640)]


def _models() -> Iterator[Line]:
    for batch, side, side_out, channels in SIZES:
        images = np.random.default_rng(0).standard_normal((batch, side, side, channels))
        ours = call_cost(partial(bilinear, images, (side_out, side_out)), repeats=9)
        channels_last = torch.from_numpy(images).permute(0, 3, 1, 2)
        for layout, tensor in [("default layout", channels_last.contiguous()), ("channels last", channels_last)]:
            resize = partial(torch.nn.functional.interpolate, tensor, side_out, mode="bilinear", align_corners=True)
            theirs = call_cost(resize, repeats=9)
            work = f"float64 up-sampling, {batch}x{side}x{side}x{channels} to {side_out}x{side_out}"
            yield Line(work, ours, f"torch, {layout}", theirs, "half its time", ours.seconds <= theirs.seconds / 2)
        floor = call_cost(partial(np.ones, (batch, side_out, side_out, channels)), repeats=9)
        yield Line("", "", "the floor: filling an array of the result's size", floor, "", None)


def _probe_on_emu(folder: Path) -> Line:
    ours = command_cost([DEVRUN, "--target", "emu", "--", "python", PROBE], cwd=folder)
    _, side, side_out, channels = SIZES[0]
    matrix, image = interp_matrix(side, side_out), np.ones((side, side, channels))
    theirs = call_cost(lambda: np.einsum("ph,hwc,qw->pqc", matrix, image, matrix), repeats=1)
    peer = "one case's model as a plain einsum"
    return Line("probe_upk on emu, 3 model cases with every check", ours, peer, theirs, "under 15 s", ours.seconds < 15)


def _counts(row: dict[str, Any], path: str) -> str:
    operations, moved, l1 = (row[f"{count}_{path}"] for count in ("device_ops", "bytes_moved", "peak_l1"))
    return f"{operations} ops, {moved / 1e6:.1f} MB moved, {l1 / 1024:.0f} KB of L1"


def _footprints(folder: Path) -> Iterator[Line]:
    command = [DEVRUN, "--target", "dry", "--", "python", PROBE, "--json", "rows.json"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    for row in json.loads((folder / "rows.json").read_text()):
        work = f"{row['case']} on dry (counts, not times)"
        yield Line(work, _counts(row, "kernel"), "grid_sample", _counts(row, "grid"), "", None)


def measure() -> Iterator[Line]:
    yield from _models()
    with tempfile.TemporaryDirectory() as folder:
        yield _probe_on_emu(Path(folder))
        yield from _footprints(Path(folder))
