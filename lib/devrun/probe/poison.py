"""Filling outputs with a sentinel, so that what a kernel leaves unwritten cannot pass on an earlier call's values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from devrun.probe import tensors
from devrun.probe.declaration import Trial
from devrun.probe.device import Device, Tensors
from devrun.probe.inputs import InputSet, as_arrays
from devrun.probe.mesh import Part, split
from devrun.reference.chunks import Array
from devrun.reference.comparison import compare


class Poison:
    def __init__(self, device: Device, trial: Trial, input_sets: Sequence[InputSet]) -> None:
        self._device, self._trial, self._input_sets = device, trial, input_sets
        self._filled: dict[str, Any] = {}

    def apply(self, outputs: Tensors) -> bool:
        """False if an output is a view of an input, which must be left alone."""
        inputs = tensors.addresses([tensor for each in self._input_sets for tensor in each.device])
        if any(address in inputs for address in tensors.addresses(outputs)):
            return False
        for output in outputs:
            key = str(tensors.form(output))
            if key not in self._filled:
                self._filled[key] = tensors.filled_like(output, tensors.sentinel(output.dtype))
            self._device.overwrite(output, self._filled[key])
        return True

    def remains(
        self, outputs: Tensors, results: Sequence[Array], parts: Sequence[Part], inputs: InputSet
    ) -> str | None:
        """Where the results of a call on `inputs` still hold the sentinel, in words."""
        for position, (part, values) in enumerate(zip(parts, results, strict=True)):
            sentinel = tensors.sentinel(outputs[part.tensor].dtype)
            left = values == sentinel
            if left.any():
                # It may be the right answer, above all in a small integer type.
                left &= split(as_arrays(self._trial.model(*inputs.values)), parts)[position] != sentinel
            if left.any():
                return (
                    f"{part.label}{np.count_nonzero(left)} of {left.size} elements were never "
                    "written: they still hold the sentinel that the harness put there\n"
                    f"where: {compare(left, np.zeros_like(left)).where}"
                )
        return None
