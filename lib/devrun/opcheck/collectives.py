"""The ops in which the chips of a mesh exchange values. An entry sees one chip, so it cannot judge them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from devrun.reference import CannotJudgeError, Format, HostTensor, Uncertainty
from devrun.reference.entry import PLACEMENT_KEYWORDS, covered
from devrun.reference.formats import spacing
from devrun.reference.precision import TF32_BITS

COLLECTIVES = ("ttnn.all_gather", "ttnn.reduce_scatter", "ttnn.all_reduce")
_ROUTING = {
    "num_links",
    "topology",
    "subdevice_id",
    "chunks_per_sync",
    "num_workers_per_link",
    "num_buffers_per_channel",
}


def expected_of_each_chip(
    name: str, dims: Sequence[Any], keywords: Mapping[str, Any], held: Sequence[HostTensor], mesh: Sequence[int]
) -> list[HostTensor]:
    """`dims` are the arguments after the tensor, and `held` is that tensor on each chip."""
    given = {key: value for key, value in keywords.items() if value is not None}
    unknown = given.keys() - {"input_tensor", "dim", "cluster_axis"} - _ROUTING - PLACEMENT_KEYWORDS
    if unknown or len(dims) > (name != "ttnn.all_reduce"):
        raise CannotJudgeError(min(unknown, default="these arguments"))
    axis, chips = given.get("cluster_axis"), torch.arange(len(held)).view(*mesh)
    covered(axis is not None or max(mesh) == len(held), "both axes of a mesh at once")
    dim = dims[0] if dims else given.get("dim", -1)
    expected: dict[int, HostTensor] = {}
    for line in (chips.view(1, -1) if axis is None else chips.movedim(axis, -1).flatten(0, -2)).tolist():
        expected.update(zip(line, _of_line(name, [held[chip] for chip in line], dim), strict=True))
    return [expected[chip] for chip in range(len(held))]


def _of_line(name: str, held: list[HostTensor], dim: int) -> list[HostTensor]:
    values, stored_as, count = [each.values for each in held], held[0].format, len(held)
    if name == "ttnn.all_gather":
        whole = torch.cat(values, dim)
        # Shards that are no whole tiles are packed again, with other exponents.
        error = Uncertainty(stored_as.spacing(whole)) if stored_as.is_block else Uncertainty()
        return [HostTensor(whole, stored_as, error)] * count
    # In whatever order the chips add, no partial sum exceeds this, and each may be rounded as it goes in and out.
    largest, total = torch.stack(values).abs().sum(0), torch.stack(values).sum(0)
    step = spacing(largest, TF32_BITS) if stored_as is Format.FLOAT32 else stored_as.spacing(largest)
    limit = step * (0 if stored_as.is_integer else 2 * (count - 1))
    if name == "ttnn.all_reduce":
        return [HostTensor(total, stored_as, Uncertainty(limit))] * count
    covered(total.shape[dim] % count == 0, "a dimension that the chips do not divide")
    parts = zip(total.chunk(count, dim), limit.chunk(count, dim), strict=True)
    return [HostTensor(part, stored_as, Uncertainty(its_limit)) for part, its_limit in parts]
