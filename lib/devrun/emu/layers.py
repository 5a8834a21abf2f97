"""The ops that models are built of: activations, reductions, softmax, the norms and attention.

Each gives the exact result, rounded once. The device's approximations are less exact.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from devrun.emu.computed import Arguments, computed, floating_tiles
from devrun.emu.spec import TILE_SIZE, DataType, Spec
from devrun.emu.strict import NotModelledError, require
from devrun.emu.tensor import Tensor
from devrun.reference.families.unary import UNARY

_COMPUTE = ["compute_kernel_config"]
_SOFTMAX = [*_COMPUTE, "numeric_stable"]


def _norm(x: Spec, arguments: Arguments) -> None:
    require(x.tiled, "Input tensor must have TILE layout")
    floating_tiles("layer_norm or rms_norm", {name: each for name, each in arguments.items() if "input" in name})
    residual = arguments.get("residual_input_tensor")
    require(residual is None or residual.spec.shape == x.shape, "Input and residual shapes must match")
    for parameter in filter(None, map(arguments.get, ("weight", "bias"))):
        shape = parameter.spec.shape
        require(parameter.logical_volume() >= x.shape[-1], "Gamma and beta must be as wide as the input")
        wanted = x.shape[-1] if parameter.spec.tiled else TILE_SIZE
        require(shape[-1] == wanted, f"The last dimension of gamma and beta must be {wanted} in this layout")
        if parameter.logical_volume() != x.shape[-1]:
            raise NotModelledError("a norm whose weight or bias has several rows")


def _attention(q: Spec, arguments: Arguments) -> None:
    tensors = _tensors(arguments)
    require(all(each.tiled and len(each.shape) == 4 for each in tensors), "Inputs to SDPA must be tilized and 4D")
    formats = (DataType.BFLOAT16, DataType.BFLOAT8_B)
    require(all(each.dtype in formats for each in tensors), "Data type of input tensor must be BFLOAT16 or BFLOAT8_B")
    require(q.shape[-1] % TILE_SIZE == 0, "Padding is not supported on the head_dim dimension")
    if arguments.get("is_causal", True):
        require(arguments.get("attn_mask") is None, "is_causal and attn_mask cannot both be present")
        require(q.shape[2] == arguments["input_tensor_k"].shape[2], "Causal SDPA requires Q and K of one length")


def _heads(rank: int) -> Callable[[Spec, Arguments], None]:
    def rules(x: Spec, arguments: Arguments) -> None:
        require(len(x.shape) == rank, f"Invalid input tensor: expected {rank} dimensions, but found {len(x.shape)}")
        require(x.tiled, "Invalid layout: input tensor must use TILE_LAYOUT")
        floating_tiles("splitting or joining heads", arguments)
        size = x.shape[-1]
        if heads := arguments.get("num_heads"):
            more = arguments.get("kv_input_tensor") or arguments.get("input_kv")
            size /= heads if more else heads + 2 * (arguments.get("num_kv_heads") or heads)
        require(size % TILE_SIZE == 0, f"Invalid head size: {size}. It must be a multiple of the tile width")

    return rules


def _argmax(x: Spec, arguments: Arguments) -> Spec:
    if x.tiled or x.dtype is not DataType.BFLOAT16 or arguments.get("dim") not in (-1, len(x.shape) - 1):
        raise NotModelledError("ttnn.argmax other than along the last dimension of row-major bfloat16")
    return x.but(dtype=DataType.UINT32)


def _upsample(x: Spec, arguments: Arguments) -> None:
    require(len(x.shape) == 4, "Input tensor of upsample must be 4D")
    require(arguments.get("mode", "nearest") in ("nearest", "bilinear"), "Unsupported mode")
    if x.tiled or x.dtype is not DataType.BFLOAT16:
        raise NotModelledError("ttnn.upsample of other than row-major bfloat16")


def _masked_softmax(x: Spec, arguments: Arguments) -> None:
    floating_tiles("transformer.attention_softmax_", arguments)
    require(arguments.get("attention_mask"), "Cannot apply divide by sqrt(head_size) using in-place version!")


def _rotary(x: Spec, arguments: Arguments) -> None:
    floating_tiles("experimental.rotary_embedding_llama", arguments)
    require(not arguments.get("is_decode_mode"), "Sharded inputs for RoPE only support HEIGHT_SHARDED in decode mode")
    require(all(each.dtype is DataType.BFLOAT16 for each in _tensors(arguments)), "All input tensors must be bfloat16")


def _one_token(cache: Spec, arguments: Arguments) -> None:
    floating_tiles("update_cache", arguments)
    require(arguments["input"].shape[0] == 1, "Input tensor batch size must be 1")


def _tensors(arguments: Arguments) -> list[Spec]:
    return [each.spec for each in arguments.values() if isinstance(each, Tensor)]


def _any_tensor(x: Spec, arguments: Arguments) -> None:
    pass


def _unary_keywords(name: str) -> list[str]:
    return ["output_tensor", *(["fast_and_approximate_mode"] if UNARY[name].fast else [])]


OPERATIONS: dict[str, Any] = {
    operation.__name__: operation  # type: ignore[attr-defined]
    for operation in (
        *(computed(name, keywords=_unary_keywords(name), takes_shards=True) for name in UNARY),
        *(computed(name) for name in ("eq", "ne", "gt", "ge", "lt", "le", "logical_and", "logical_or", "where")),
        *(computed(name, keywords=_COMPUTE) for name in ("sum", "mean", "max", "min")),
        computed("divide"),
        computed("argmax", _argmax),
        computed("softmax", keywords=_SOFTMAX),
        computed("softmax_in_place", keywords=_SOFTMAX),
        computed("scale_mask_softmax_in_place", keywords=[*_SOFTMAX, "is_causal_mask"]),
        computed("transformer.attention_softmax_", _masked_softmax, ["causal_mask"]),
        computed("experimental.rotary_embedding_llama", _rotary, _COMPUTE),
        computed("fill_cache"),
        computed("update_cache", _one_token),
        computed("split", _any_tensor),
        computed("layer_norm", _norm, _COMPUTE),
        computed("rms_norm", _norm, _COMPUTE),
        computed("upsample", _upsample),
        computed("repeat", _any_tensor),
        computed("transformer.scaled_dot_product_attention", _attention, _COMPUTE),
        computed("transformer.split_query_key_value_and_split_heads", _heads(3)),
        computed("transformer.concatenate_heads", _heads(4)),
        computed("experimental.nlp_create_qkv_heads", _heads(4)),
        computed("experimental.nlp_concat_heads", _heads(4)),
    )
}
"""By their names below `ttnn`."""
