"""Which part of a tensor each chip of a mesh holds. One chip is a mesh too, and holds everything."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from devrun.probe.declaration import Sharded
from devrun.reference.chunks import Array, same_bits
from devrun.reference.comparison import compare

Shape = tuple[int, ...]


class _Cut(NamedTuple):
    dim: int
    pieces: int
    step: int
    """How many chips in a row hold the same piece."""


class Part(NamedTuple):
    """What one chip holds of one of several tensors."""

    tensor: int
    chip: str
    """Empty where there is only one."""
    region: tuple[slice, ...]
    label: str
    """For the start of a message."""


@dataclass(frozen=True)
class Mesh:
    shape: tuple[int, int] = (1, 1)
    ids: Sequence[int] = (0,)
    """ttnn's numbers for the chips, which the watcher uses too, in row-major order."""

    @property
    def chips(self) -> list[str]:
        """Their names in a message."""
        if len(self.ids) == 1:
            return [""]
        return [f"chip {number} at {divmod(place, self.shape[1])}" for place, number in enumerate(self.ids)]

    def has_replicas(self, shard: Sharded | None) -> bool:
        return math.prod(cut.pieces for cut in self._cuts(shard)) < len(self.ids)

    def whole_shape(self, on_one_chip: Sequence[int], shard: Sharded | None) -> Shape:
        shape = list(on_one_chip)
        for cut in self._cuts_of(shape, shard):
            shape[cut.dim] *= cut.pieces
        return tuple(shape)

    def parts(self, shapes: Sequence[Shape], shards: Sequence[Sharded | None], noun: str = "output") -> list[Part]:
        """Tensor by tensor, and within each chip by chip."""
        parts = []
        for tensor, (shape, shard) in enumerate(zip(shapes, shards, strict=True)):
            for place, chip in enumerate(self.chips):
                region = self._region(shape, shard, place)
                held = ", ".join(":" if each.stop is None else f"{each.start}:{each.stop}" for each in region)
                words = [f"{noun} {tensor}" * (len(shapes) > 1), chip, f"which holds [{held}]" * bool(held)]
                label = ", ".join(filter(None, words))
                parts.append(Part(tensor, chip, region, label and f"{label}: "))
        return parts

    def _region(self, shape: Shape, shard: Sharded | None, place: int) -> tuple[slice, ...]:
        region = {}
        for cut in self._cuts_of(shape, shard):
            size, rest = divmod(shape[cut.dim], cut.pieces)
            if rest:
                raise ValueError(f"{shard} cannot cut the shape {shape} into equal parts for {cut.pieces} chips")
            start = place // cut.step % cut.pieces * size
            region[cut.dim] = slice(start, start + size)
        return tuple(region.get(dim, slice(None)) for dim in range(len(shape))) if region else ()

    def _cuts(self, shard: Sharded | None) -> list[_Cut]:
        rows, columns = self.shape
        asked = (
            [(shard.dim, rows * columns, 1), (shard.axis0, rows, columns), (shard.axis1, columns, 1)] if shard else []
        )
        return [_Cut(dim, count, step) for dim, count, step in asked if dim is not None and count > 1]

    def _cuts_of(self, shape: Sequence[int], shard: Sharded | None) -> list[_Cut]:
        cuts, rank = self._cuts(shard), len(shape)
        if not all(-rank <= cut.dim < rank for cut in cuts) or len({cut.dim % rank for cut in cuts}) < len(cuts):
            raise ValueError(f"{shard} must name different dimensions of the shape {tuple(shape)}")
        return [cut._replace(dim=cut.dim % rank) for cut in cuts]


def split(wholes: Sequence[Array], parts: Sequence[Part]) -> list[Array]:
    return [wholes[part.tensor][part.region] if part.region else wholes[part.tensor] for part in parts]


def join(pieces: Sequence[Array], parts: Sequence[Part], shape: Shape) -> Array:
    """The opposite of `split`, for one tensor."""
    if not parts[0].region:
        return pieces[0]
    whole = np.empty(shape, pieces[0].dtype)
    for piece, part in zip(pieces, parts, strict=True):
        whole[part.region] = piece
    return whole


def disagreement(results: Sequence[Array], parts: Sequence[Part]) -> str | None:
    """Of chips that should hold the same, the first that differs from most of the others."""
    replicas = defaultdict(list)
    for result, part in zip(results, parts, strict=True):
        replicas[part.tensor, tuple(each.start for each in part.region)].append((result, part))
    for group in replicas.values():
        if all(same_bits(result, group[0][0]) for result, _ in group[1:]):
            continue
        usual, holder = max(group, key=lambda one: sum(same_bits(one[0], result) for result, _ in group))
        odd, part = next((result, part) for result, part in group if not same_bits(result, usual))
        return f"{part.label}it differs from {holder.chip}: {difference(odd, usual)}"
    return None


def difference(one: Array, other: Array) -> str:
    """Of two arrays whose bits differ."""
    comparison = compare(one, other)
    return "the sign of a zero, or the bits of a NaN" if comparison else str(comparison)
