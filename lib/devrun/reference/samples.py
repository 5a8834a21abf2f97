"""Example calls of an op, from which the tests draw."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from devrun.reference.formats import Format


@dataclass(frozen=True)
class FromTtnn:
    """An argument that only ttnn can make. `make` is given the module and the open device."""

    make: Callable[[Any, Any], Any]
    plain: Any = None
    """What an entry gets for it, if that bears on the result."""


@dataclass(frozen=True)
class Drawn:
    """A tensor of random values: normal around zero, or evenly spread over `between`."""

    shape: tuple[int, ...]
    between: tuple[float, float] | None = None
    deviation: float = 2.0
    format: Format | None = None
    """By default, the format under test."""
    tiled: bool = True
    on_device: bool = True
    memory_config: FromTtnn | None = None
    then: Callable[[torch.Tensor], torch.Tensor] | None = None

    def draw(self, generator: torch.Generator) -> torch.Tensor:
        if self.between:
            values = torch.empty(self.shape).uniform_(*self.between, generator=generator)
        else:
            values = torch.empty(self.shape).normal_(0, self.deviation, generator=generator)
        values = self.then(values) if self.then else values
        return values.floor().int() if self.format and self.format.is_integer else values


class Sample:
    """The arguments of a call that real ttnn accepts."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs

    @property
    def takes_any_format(self) -> bool:
        given = [*self.args, *self.kwargs.values()]
        flat = [each for value in given for each in (value if isinstance(value, list) else [value])]
        return any(isinstance(each, Drawn) and each.format is None for each in flat)


def constant(whole_numbers: Any) -> Drawn:
    """Such as positions, or a table of pages."""
    values = torch.tensor(whole_numbers, dtype=torch.float32)
    return Drawn(tuple(values.shape), format=Format.INT32, tiled=False, then=lambda _: values)


def named(path: str) -> FromTtnn:
    """A value of ttnn's, such as `BcastOpMath.ADD`."""
    return FromTtnn(lambda ttnn, _: operator.attrgetter(path)(ttnn), path.rpartition(".")[2])


def sharded(shard: tuple[int, int], cores: int, strategy: str = "HEIGHT") -> FromTtnn:
    """Shards of this shape on a row of cores."""
    return FromTtnn(
        lambda ttnn, _: ttnn.create_sharded_memory_config(
            shard, ttnn.CoreGrid(y=1, x=cores), ttnn.ShardStrategy[strategy], use_height_and_width_as_shard_shape=True
        )
    )


L1, DRAM = named("L1_MEMORY_CONFIG"), named("DRAM_MEMORY_CONFIG")
DEVICE = FromTtnn(lambda _, device: device)
