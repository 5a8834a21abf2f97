"""Element-wise arithmetic and conversion."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence

import torch

from devrun.emu.computed import entry_of
from devrun.emu.spec import DataType, MemoryConfig
from devrun.emu.storage import pack
from devrun.emu.strict import NotModelledError, modelled, require
from devrun.emu.tensor import Tensor, launch, view


class UnaryOpType(enum.Enum):
    """Those that are fused into other ops."""

    RELU = enum.auto()
    RELU6 = enum.auto()
    GELU = enum.auto()
    SILU = enum.auto()
    SIGMOID = enum.auto()
    TANH = enum.auto()


def _binary(name: str) -> Callable[..., Tensor]:
    entry = entry_of(name)

    def operation(
        input_tensor_a: Tensor,
        input_tensor_b: Tensor | float,
        *,
        dtype: DataType | None = None,
        memory_config: MemoryConfig | None = None,
        output_tensor: Tensor | None = None,
        activations: Sequence[UnaryOpType] = (),
        input_tensor_a_activations: Sequence[UnaryOpType] = (),
    ) -> Tensor:
        after, before = (tuple(each.name for each in given) for given in (activations, input_tensor_a_activations))
        if max(len(after), len(before)) > 1:
            raise NotModelledError("several fused activations")
        if not isinstance(input_tensor_a, Tensor):
            raise NotModelledError(f"ttnn.{name} with a {type(input_tensor_a).__name__} as its first operand")
        inputs = [input_tensor_a]
        scalars = []
        if isinstance(input_tensor_b, Tensor):
            inputs.append(input_tensor_b)
        else:
            scalars.append(torch.tensor(input_tensor_b).to(input_tensor_a.dtype.held_as))
        if not all(tensor.spec.tiled for tensor in inputs):
            raise NotModelledError(f"ttnn.{name} in row-major layout")
        floating = {tensor.dtype.held_as.is_floating_point for tensor in inputs}
        require(len(floating) == 1, f"ttnn.{name} cannot mix integer and floating-point tensors")
        working = torch.float32 if floating.pop() else torch.int32
        shape = torch.broadcast_shapes(*(tensor.spec.shape for tensor in inputs))
        require(output_tensor is None or output_tensor.shape == shape, "Shape of the output tensor does not match")

        def kernel(out: torch.Tensor, *values: torch.Tensor) -> None:
            first, second = (operand.to(working) for operand in (*values, *scalars))
            pack(out, entry.exact(first, second, activations=after, input_tensor_a_activations=before))

        spec = input_tensor_a.spec.but(shape=shape, dtype=dtype, memory_config=memory_config)
        if entry.in_place:
            require(shape == input_tensor_a.shape, "In-place operations cannot broadcast their first operand")
            output_tensor = view(input_tensor_a, input_tensor_a.spec)
        alike = len({(each.shape, each.memory_config) for each in (spec, *(each.spec for each in inputs))}) == 1
        program = name, after, before
        return launch("BinaryNg", inputs, output_tensor or spec, kernel, attributes=program, takes_shards=alike)

    operation.__name__ = name
    return modelled(operation)


add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
add_ = _binary("add_")
subtract_ = _binary("subtract_")
multiply_ = _binary("multiply_")
maximum = _binary("maximum")
minimum = _binary("minimum")


def _break_ties(out: torch.Tensor, values: torch.Tensor) -> None:
    """The device cuts to bf16 and then rounds to bfloat8_b away from zero, so put each value just past any tie."""
    out.copy_((values.float().view(torch.int32) & -0x10000 | 0x8000).view(torch.float32))


@modelled
def typecast(input_tensor: Tensor, dtype: DataType, *, memory_config: MemoryConfig | None = None) -> Tensor:
    if not input_tensor.spec.tiled:
        raise NotModelledError("ttnn.typecast in row-major layout")
    spec = input_tensor.spec.but(dtype=dtype, memory_config=memory_config)
    return launch("Typecast", [input_tensor], spec, _break_ties if dtype is DataType.BFLOAT8_B else pack)
