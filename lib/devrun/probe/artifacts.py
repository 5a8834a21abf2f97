"""What a failing case leaves behind: a picture of its errors, and its tensors."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from devrun.probe.error_map import error_map
from devrun.reference.chunks import Array
from devrun.wire.events import ARTIFACTS_VARIABLE

CASE_BYTES = 128 << 20
RUN_BYTES = 512 << 20
_LONGEST_NAME = 150


class WrongResult(NamedTuple):
    """A wrong result, and all that is needed to judge it again."""

    actual: Array
    expected: Array
    atol: Array
    rtol: float
    inputs: list[Array]


class ArtifactStore:
    def __init__(self, probe: str) -> None:
        self._probe = probe
        self._room = RUN_BYTES
        in_run_folder = os.environ.get(ARTIFACTS_VARIABLE)
        self._folder = Path(in_run_folder) if in_run_folder else None
        self._run_folder = self._folder.parent if self._folder else None

    def keep(self, case: str, wrong_result: WrongResult) -> dict[str, str]:
        """Returns the row's `artifacts`. A full disk costs the files, not the result."""
        whole = f"{self._probe}.{case}"
        name = re.sub(r"[^A-Za-z0-9_.+=,-]+", "_", whole)[:_LONGEST_NAME]
        if name != whole:
            name += f"-{hashlib.sha256(whole.encode(errors='replace')).hexdigest()[:8]}"
        kept = {}
        try:
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="devrun-"))
            self._folder.mkdir(parents=True, exist_ok=True)
            picture, archive = self._folder / f"{name}.png", self._folder / f"{name}.npz"
            picture.write_bytes(
                error_map(wrong_result.actual, wrong_result.expected, wrong_result.atol, wrong_result.rtol)
            )
            kept["error_map"] = picture
            if arrays := self._within_limits(wrong_result):
                np.savez(archive, **arrays, rtol=wrong_result.rtol)
                kept["tensors"] = archive
        except OSError as error:
            print(f"{self._probe}: cannot keep the tensors of {case}: {error}", file=sys.stderr)
        return {k: str(path.relative_to(self._run_folder) if self._run_folder else path) for k, path in kept.items()}

    def _within_limits(self, wrong_result: WrongResult) -> dict[str, Any]:
        """The most useful first; an array that does not fit is left out whole."""
        inputs = {f"input{position}": values for position, values in enumerate(wrong_result.inputs)}
        room, fitting = min(CASE_BYTES, self._room), {}
        for name, array in {
            "actual": wrong_result.actual,
            "expected": wrong_result.expected,
            **inputs,
            "atol": wrong_result.atol,
        }.items():
            if array.nbytes <= room:
                fitting[name] = array
                room -= array.nbytes
        if "actual" not in fitting:
            return {}
        self._room -= sum(array.nbytes for array in fitting.values())
        return fitting
