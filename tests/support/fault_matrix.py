"""Which planted faults are caught by devrun's checks, by a plain script's, and by a correlation."""

from __future__ import annotations

import contextlib
import io
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from devrun.probe import Array, Trial, read
from devrun.probe.device import Device
from devrun.probe.guards import Guards
from devrun.probe.inputs import InputSet, draw
from devrun.probe.runtime import Runtime
from devrun.wire.events import ARTIFACTS_VARIABLE
from devrun.wire.rows import Row, failed_checks
from support.planted_faults import FAULTS, RACE_LOOP, probe

Passes = Callable[[Device, Trial, InputSet], bool]


def plain_script(device: Device, trial: Trial, inputs: InputSet) -> bool:
    """Two eager calls that must agree, then one replay of a two-call trace. Results are cropped to the model's size,
    and the error against the model is left for a person to read."""
    shape = trial.model(*inputs.values).shape

    def cropped(output: Any) -> Array:
        return read(output)[tuple(map(slice, shape))]

    outputs = [trial.kernel(*inputs.device) for _ in range(2)]
    first, *others = map(cropped, outputs)
    outputs.clear()
    with device.trace(lambda: outputs.append(trial.kernel(*inputs.device)), calls=2) as replay:
        replay()
        others += map(cropped, outputs)
    return first.shape == shape and all(np.array_equal(first, other) for other in others)


def correlation(least: float) -> Passes:
    def passes(device: Device, trial: Trial, inputs: InputSet) -> bool:
        """One call. As in tt-metal's `comp_pcc`, what is not finite counts as zero."""
        pair = read(trial.kernel(*inputs.device)), trial.model(*inputs.values)
        if pair[0].shape != pair[1].shape:
            return False
        with np.errstate(all="ignore"):
            finite = [np.nan_to_num(side.astype(np.float64), posinf=0, neginf=0).ravel() for side in pair]
            return bool(np.min(np.corrcoef(finite)) >= least)

    return passes


PEERS = {"Plain script": plain_script, "Correlation 0.99": correlation(0.99), "Correlation 0.9999": correlation(0.9999)}


def peer_passes(passes: Passes, name: str, *, faulty: bool) -> bool:
    with Device.opened(Runtime.EMU, {}) as device, device.watched():
        trial = FAULTS[name].build(faulty)
        return passes(device, trial, draw(device, Guards(device), trial.inputs, 0, name, second=False))


def devrun_rows(*flags: str) -> dict[str, Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, {ARTIFACTS_VARIABLE: folder}),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        path = Path(folder, "rows.json")
        with contextlib.suppress(SystemExit):
            probe.main(["--no-time", "--json", str(path), *flags])
        return {row["case"]: row for row in json.loads(path.read_text())}


def first_failure(row: Row) -> str | None:
    return next(iter(failed_checks(row)), None)


def catches() -> dict[str, dict[str, str | None]]:
    """For each judge and fault, what caught it, or None. Every judge must first pass the ops without their faults."""
    rows = devrun_rows("--skip", "rare_race") | devrun_rows("--case", "rare_race", "--loop", str(RACE_LOOP))
    caught = {"devrun": {name: (check := first_failure(rows[name])) and f"`{check}`" for name in FAULTS}}
    alarms = [("devrun", name) for name, row in devrun_rows("--clean").items() if row["status"] != "pass"]
    for peer, passes in PEERS.items():
        caught[peer] = {name: None if peer_passes(passes, name, faulty=True) else "caught" for name in FAULTS}
        alarms += [(peer, name) for name in FAULTS if not peer_passes(passes, name, faulty=False)]
    if alarms:
        raise RuntimeError(f"false alarms, which would be counted as catches: {alarms}")
    return caught


def table() -> str:
    caught = catches()
    lines = [["Planted fault", *caught], ["---"] * (len(caught) + 1)]
    lines += [[fault.what, *(by[name] or "missed" for by in caught.values())] for name, fault in FAULTS.items()]
    lines.append([f"**Caught, of {len(FAULTS)}**", *(f"**{count(by)}**" for by in caught.values())])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def count(by_fault: dict[str, str | None]) -> int:
    return sum(map(bool, by_fault.values()))
