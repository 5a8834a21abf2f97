"""What a probe declares about one case. Nothing here touches ttnn."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np

from devrun.reference.chunks import Array
from devrun.reference.comparison import Comparison
from devrun.wire.rows import Row

Case = dict[str, Any]
"""A case's parameters. They go into its row and its name, except those whose key starts with `_`."""
Draw = Callable[[np.random.Generator, tuple[int, ...]], Array]
_ABILITIES = ("values", "trace", "time", "footprint")


def normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Normally distributed around zero, with a standard deviation of 2."""
    values = rng.standard_normal(shape, dtype=np.float32)
    values *= 2
    return values


def negative(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Evenly spread from -8 to -1/8, so that zero padding shows if it leaks into a result."""
    values = rng.random(shape, dtype=np.float32)
    values *= -7.875
    values -= 0.125
    return values


def integers(low: int, high: int) -> Draw:
    """Whole numbers from `low` up to, and not including, `high`."""
    return lambda rng, shape: rng.integers(low, high, shape)


def _check_needs(needs: Sequence[str]) -> None:
    """A need that no target meets would skip its check everywhere, and the case would still pass."""
    if isinstance(needs, str):
        raise TypeError(f"needs is a list of names: write needs=[{needs!r}]")
    for need in needs:
        nearest = difflib.get_close_matches(need.lower(), _ABILITIES, n=1, cutoff=0.8)
        if nearest and need != nearest[0]:
            raise ValueError(f"needs names {need!r}; did you mean {nearest[0]!r}?")


def _check_all(name: str, items: Any, kind: type) -> None:
    if not isinstance(items, Iterable) or not all(isinstance(item, kind) for item in items):
        raise TypeError(f"each of a Trial's {name} is made with {kind.__name__}(...), and they come in a list or dict")


@dataclass(frozen=True)
class Sharded:
    """How a tensor is cut into equal parts for the chips of a mesh. Each field is a dimension of the tensor."""

    dim: int | None = None
    """Cut over all the chips, in row-major order."""
    _: KW_ONLY
    axis0: int | None = None
    """Cut along the mesh's first axis. Along an axis that is not given, the chips hold copies."""
    axis1: int | None = None

    def __post_init__(self) -> None:
        if (self.dim is None) == (self.axis0 is None and self.axis1 is None):
            raise TypeError("Sharded takes either a dimension, or axis0, axis1 or both; for copies, leave it out")


def _check_shard(name: str, shard: Any) -> None:
    if not (shard is None or isinstance(shard, Sharded)):
        raise TypeError(f"{name} is made with Sharded(...), such as Sharded(-1), not {shard!r}")


@dataclass(frozen=True)
class Input:
    """One tensor that the kernel takes. The harness makes two sets of values for it."""

    shape: Sequence[int]
    dtype: Any = None
    """A ttnn data type; `bfloat16` by default."""
    layout: Any = None
    """`TILE_LAYOUT` by default."""
    values: Draw | Array | None = None
    """By default the first set is `normal` and the second `negative`. A function `(rng, shape)` draws both sets.
    An array is the first set, and is shuffled for the second."""
    memory_config: Any = None
    """`DRAM_MEMORY_CONFIG` by default."""
    shard: Sharded | None = None
    """On a mesh. By default every chip gets a copy. `shape` is that of the whole."""

    def __post_init__(self) -> None:
        _check_shard("an Input's shard", self.shard)


@dataclass(frozen=True)
class Baseline:
    """Another way to the same result. Its errors and time are recorded beside the kernel's."""

    run: Callable[..., Any]
    """Called like the kernel."""
    needs: Sequence[str] = ()
    """Names in ttnn, such as `grid_sample`. Where one is missing, the baseline's metrics are null."""
    host: bool = False
    """Pass the inputs as ttnn tensors on the host, and time the calls by the wall clock instead of a trace."""
    must_equal: bool = False
    """Add the check `<name>_equal`: the kernel's result equals this one, bit for bit."""

    def __post_init__(self) -> None:
        _check_needs(self.needs)


@dataclass(frozen=True)
class Outcome:
    """What a probe's own check is given: one call of the kernel."""

    inputs: Sequence[Any]
    """The kernel's arguments, on the device."""
    outputs: Sequence[Any]
    """Its results, on the device. The harness frees them."""
    values: Sequence[Array]
    """The inputs as the model gets them."""
    row: Row
    """The row so far. A check may add metrics."""


@dataclass(frozen=True)
class Check:
    """A check of the probe's own."""

    run: Callable[[Outcome], bool | str | Comparison]
    """Passes by returning True or a comparison that is `ok`. A string is the reason for failing."""
    needs: Sequence[str] = ("values",)
    """Names in ttnn, or the abilities `values`, `trace` and `footprint`. Where one is missing, it is skipped."""

    def __post_init__(self) -> None:
        _check_needs(self.needs)


@dataclass(frozen=True)
class Trial:
    """One case, ready to run. With several outputs, `kernel`, `model`, `bound` and `host_model` return tuples."""

    inputs: Sequence[Input]
    kernel: Callable[..., Any]
    """Takes a device tensor for each input and returns a device tensor. It leaves its inputs as they are."""
    model: Callable[..., Any]
    """Takes each input as the device holds it, as a read-only float64 array (int64 for an integer type), and
    returns the exact result, in the logical shape of the kernel's output."""
    bound: Literal["auto"] | float | Callable[..., Any] = 0.0
    """The absolute error allowed: a number, or a function called like `model` whose result broadcasts to it. With
    "auto", it is derived from the ttnn ops that the kernel calls."""
    rtol: float = 0.0
    """Allowed on top of `bound`, as a share of the model's value. With neither, the result must be exact."""
    host_model: Callable[..., Any] | None = None
    """The kernel's own arithmetic on the host, for `neq_host_model`. By default, `model` rounded once."""
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    checks: Mapping[str, Check] = field(default_factory=dict)
    metrics: Mapping[str, Any] = field(default_factory=dict)
    """More keys for the row, such as the split that an op chose."""
    warmup: int = 1
    """Calls made just before the timing."""
    release: Callable[[], object] | None = None
    """Frees what the set-up put on the device."""
    output_shard: Sharded | Sequence[Sharded | None] | None = None
    """On a mesh, how the chips' outputs make up the model's result. By default each has all of it."""
    as_accurate_as: Callable[..., Any] | None = None
    """With `bound="auto"`, for a kernel in C++: stock ttnn, called like the kernel, whose ops give the bound."""

    def __post_init__(self) -> None:
        if isinstance(self.bound, str) and not self.has_auto_bound:
            raise ValueError(f'a Trial\'s bound is "auto", a number or a function, not {self.bound!r}')
        if self.as_accurate_as is not None and not (self.has_auto_bound and callable(self.as_accurate_as)):
            raise TypeError('as_accurate_as is a function, such as ttnn.gelu, and goes with bound="auto"')
        _check_all("inputs", self.inputs, Input)
        _check_all("baselines", self.baselines.values(), Baseline)
        _check_all("checks", self.checks.values(), Check)
        for shard in self._output_shards:
            _check_shard("output_shard", shard)

    @property
    def has_auto_bound(self) -> bool:
        return isinstance(self.bound, str) and self.bound == "auto"

    @property
    def _output_shards(self) -> list[Sharded | None]:
        return list(self.output_shard) if isinstance(self.output_shard, Sequence) else [self.output_shard]

    def shards_of(self, outputs: int | None = None) -> list[Sharded | None]:
        """One for each of that many outputs, or as they were given."""
        given = self._output_shards
        if outputs is not None and len(given) not in (1, outputs):
            raise ValueError(f"there are {outputs} outputs, but output_shard has {len(given)} entries")
        return given * (outputs or 1) if len(given) == 1 else given
