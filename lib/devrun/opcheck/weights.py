"""Calls with a large weight, judged without ever holding all of it in float64.

A vocabulary of 128,000 words by 4,096 would take 4 GB that way, and as much again for its bound.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from devrun.reference import Call, Format, HostTensor, OpEntry, Uncertainty
from devrun.reference.call import with_tensors
from devrun.reference.chunks import TILE

PIECE = 1 << 20
"""Elements of a weight, or of its product, that are worked on at a time."""


def in_float64(call: Call) -> Call:
    """A table of embeddings stays as it is, since only whole rows are picked from it."""
    if call.name == "ttnn.embedding":
        return call
    return converted(call, whole)


def whole(tensor: HostTensor) -> HostTensor:
    return replace(tensor, values=tensor.values.double())


def expected_by_columns(entry: OpEntry, call: Call, stored_as: Format) -> HostTensor | None:
    """What `entry.expect` gives, for a product whose columns can be taken apart. None for any other call."""
    if call.name not in ("ttnn.matmul", "ttnn.linear") or call.kwargs.get("transpose_b"):
        return None
    arguments = entry.bind(call).arguments
    left, weight, bias = (arguments.get(name) for name in ("input_tensor_a", "input_tensor_b", "bias"))
    assert isinstance(left, HostTensor) and isinstance(weight, HostTensor)
    width = weight.values.shape[-1]
    if weight.values.dim() < 2 or left is weight or left is bias:
        return None
    if not (left.values.numel() and weight.values.numel()) or (bias and bias.values.shape[-1] != width):
        return None
    # Each piece goes through all of `left`, so a piece of the product that is smaller than that would only cost time.
    of_product = max(PIECE, left.values.numel()) * weight.values.shape[-2] // left.values.numel()
    if (columns := min(PIECE * width // weight.values.numel(), of_product)) >= width:
        return None
    step, all_of_left = max(1, columns // TILE) * TILE, whole(left)

    def piece(start: int) -> HostTensor:
        def part(tensor: HostTensor) -> HostTensor:
            if tensor is left:
                return all_of_left
            return whole(replace(tensor, values=tensor.values[..., start : start + step]))

        return entry.expect(converted(call, part), [stored_as])[0]

    return _side_by_side([piece(start) for start in range(0, width, step)])


def converted(call: Call, convert: Callable[[HostTensor], HostTensor]) -> Call:
    return replace(call, args=with_tensors(call.args, convert), kwargs=with_tensors(dict(call.kwargs), convert))


def _side_by_side(pieces: Sequence[HostTensor]) -> HostTensor:
    def joined(name: str) -> torch.Tensor:
        parts = [getattr(piece.error, name) for piece in pieces]
        if not any(part.dim() or part for part in parts):
            return parts[0]
        return torch.cat([part.expand(piece.values.shape) for part, piece in zip(parts, pieces, strict=True)], -1)

    error = Uncertainty(**{field.name: joined(field.name) for field in dataclasses.fields(Uncertainty)})
    return replace(pieces[0], values=torch.cat([piece.values for piece in pieces], -1), error=error)
