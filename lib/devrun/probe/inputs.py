"""The two sets of inputs of a case, and what the model makes of them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from devrun.probe import tensors
from devrun.probe.binding import Binding
from devrun.probe.declaration import Input, Sharded, Trial, negative, normal
from devrun.probe.device import Device, Tensors
from devrun.probe.guards import Guards
from devrun.probe.mesh import Part, join, split
from devrun.reference import Answer, Format, HostTensor, Uncertainty, judge_values
from devrun.reference.chunks import Array, as_array
from devrun.reference.closeness import closeness
from devrun.reference.comparison import Comparison, compare
from devrun.reference.uncertainty import DEVIATIONS

import ttnn


@dataclass(frozen=True)
class InputSet:
    host: list[Any]
    device: Tensors
    values: list[Array]
    """As the device holds them, in the types that the model takes."""
    parts: list[list[Part]]
    """For each input, what each chip holds of it."""

    def fill(self, device: Device, source: InputSet) -> None:
        """Write a set's values into this set's device tensors, in place."""
        for tensor, host in zip(self.device, source.host, strict=True):
            device.overwrite(tensor, host)


def draw(device: Device, guards: Guards, inputs: Sequence[Input], seed: int, case: str, *, second: bool) -> InputSet:
    """The values depend on the seed and the case's name alone, not on which cases ran before."""
    name = int.from_bytes(hashlib.sha256(case.encode()).digest()[:8], "big")
    drawn = InputSet([], [], [], [])
    for position, declared in enumerate(inputs):
        values = _values(declared, np.random.default_rng([seed, name, position, int(second)]), second)
        dtype = ttnn.bfloat16 if declared.dtype is None else declared.dtype
        if not isinstance(dtype, ttnn.DataType):
            raise TypeError(f"the dtype of input {position} is one of ttnn's, such as ttnn.bfloat16, not {dtype!r}")
        parts = device.mesh.parts([values.shape], [declared.shard])
        layout = ttnn.TILE_LAYOUT if declared.layout is None else declared.layout
        host = tensors.on_host(values, dtype, layout, **tensors.spread(device.handle, _from_the_front(declared)))
        held = join([_widened(part) for part in tensors.fetch(host)], parts, values.shape)
        drawn.parts.append(parts)
        held.flags.writeable = False  # a model that changed them would move what the later checks expect
        drawn.host.append(host)
        drawn.values.append(held)
        memory_config = declared.memory_config or ttnn.DRAM_MEMORY_CONFIG
        drawn.device.append(guards.upload(f"input {position}", host, memory_config, watch_spare_pages=second))
    return drawn


def _from_the_front(declared: Input) -> Sharded | None:
    """ttnn's mappers do not all take a negative dimension."""
    shard, rank = declared.shard, max(len(declared.shape), 1)
    return shard and Sharded(**{field: dim % rank for field, dim in vars(shard).items() if dim is not None})


def _widened(values: Any) -> Array:
    return values.astype(np.int64) if isinstance(values, np.ndarray) else values.double().numpy()


def _values(declared: Input, rng: np.random.Generator, second: bool) -> Array:
    shape, source = tuple(declared.shape), declared.values
    if source is None:
        source = negative if second else normal
    values = as_array(source(rng, shape) if callable(source) else source)
    if values.shape != shape:
        raise ValueError(f"an input is declared with the shape {shape}, but its values have the shape {values.shape}")
    return rng.permutation(values.reshape(-1)).reshape(shape) if second and not callable(source) else values


def as_arrays(result: Any) -> list[Array]:
    return [as_array(part) for part in (result if isinstance(result, (tuple, list)) else [result])]


@dataclass(frozen=True)
class ExpectedResults:
    """The model's result for each output, and the error allowed."""

    values: list[Array]
    bounds: list[Array]
    rtol: float
    carried: Sequence[Uncertainty] = ()
    """With `bound="auto"`, what the bounds were made from, for each part. It judges groups of elements too."""
    in_groups: Sequence[Array] = ()
    """What the bounds then come to, since noise averages out."""

    @classmethod
    def of(cls, trial: Trial, inputs: Sequence[Array]) -> ExpectedResults:
        values = as_arrays(trial.model(*inputs))
        given = trial.bound(*inputs) if callable(trial.bound) else trial.bound
        bounds = as_arrays(0.0 if trial.has_auto_bound else given)
        if len(bounds) not in (1, len(values)):
            raise ValueError(f"the model gives {len(values)} outputs, but there are {len(bounds)} bounds")
        return cls(values, bounds * (len(values) // len(bounds)), trial.rtol)

    def allowing(self, carried: Sequence[Uncertainty], parts: Sequence[Part]) -> ExpectedResults:
        """With the bounds that follow from each part's uncertainty."""
        bounds, in_groups = ([np.zeros(values.shape) for values in self.values] for _ in range(2))
        for part, error in zip(parts, carried, strict=True):
            averaged = error.limit + error.noise * max(1, DEVIATIONS / self.values[part.tensor].size ** 0.5)
            for whole, bound in ((bounds, error.bound), (in_groups, averaged)):
                whole[part.tensor][part.region] = bound.nan_to_num(np.inf, np.inf).numpy()
        return ExpectedResults(self.values, bounds, self.rtol, carried, in_groups)

    def shape_problem(self, shapes: Sequence[Sequence[int]]) -> str | None:
        found, wanted = [tuple(shape) for shape in shapes], [values.shape for values in self.values]
        if found == wanted:
            return None
        return f"the output has the shape {' and '.join(map(str, found))}, the model {' and '.join(map(str, wanted))}"

    def bindings(self, inputs: Sequence[Array]) -> list[Binding]:
        outputs = zip(self.values, self.in_groups or self.bounds, strict=True)
        return [Binding.of(*output, self.rtol, inputs) for output in outputs]

    def split(self, parts: Sequence[Part]) -> ExpectedResults:
        """With an entry for each part in place of each output."""
        bounds = [self.bounds[part.tensor] for part in parts]
        for position, part in enumerate(parts):
            if part.region and bounds[position].ndim:
                bounds[position] = np.broadcast_to(bounds[position], self.values[part.tensor].shape)[part.region]
        return ExpectedResults(split(self.values, parts), bounds, self.rtol, self.carried)

    def compare(self, actual: Sequence[Array]) -> list[Comparison]:
        comparisons = [
            compare(got, wanted, rtol=self.rtol, atol=bound)
            for got, wanted, bound in zip(actual, self.values, self.bounds, strict=True)
        ]
        for position, error in enumerate(self.carried):
            if comparisons[position]:
                got, wanted = (torch.tensor(each[position], dtype=torch.float64) for each in (actual, self.values))
                slack = self.rtol * wanted.abs().nan_to_num(0, 0)
                together = judge_values(got, HostTensor(wanted, Format.FLOAT32, error + slack))
                if together.answer is Answer.WRONG:
                    comparisons[position] = replace(
                        comparisons[position], ok=False, text=together.text, where=together.where
                    )
        return comparisons


def closeness_metrics(
    path: str, results: Sequence[Array], expected: ExpectedResults, outputs: Tensors, parts: Sequence[Part]
) -> dict[str, float]:
    formats = [Format[outputs[part.tensor].dtype.name] for part in parts]
    found = closeness(zip(results, split(expected.values, parts), formats, strict=True))
    return {f"{kind}_{path}": value for kind, value in found._asdict().items()}


def error_metrics(path: str, comparisons: Sequence[Comparison]) -> dict[str, float]:
    """The largest and the mean error over all outputs."""
    size = sum(each.size for each in comparisons)
    return {
        f"max_err_{path}": float(np.max([each.max_error for each in comparisons])),
        f"mean_err_{path}": sum(each.mean_error * each.size for each in comparisons) / max(size, 1),
    }
