"""Convolution, pooling and up-sampling. ttnn holds images with their channels last, often as one long column."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F

from devrun.reference.call import HostTensor
from devrun.reference.entry import Evaluation, OpEntry, covered, register
from devrun.reference.families.matmul import with_bias
from devrun.reference.families.unary import activated
from devrun.reference.formats import Format
from devrun.reference.precision import BF16_ULP, Precision, sum_of_products
from devrun.reference.samples import DEVICE, DRAM, Drawn, Sample
from devrun.reference.uncertainty import Uncertainty

_PLACEMENT = ["applied_shard_scheme", "reallocate_halo_output", "output_layout", "config_tensor_in_dram"]


def _images(pixels: torch.Tensor, batch: int, height: int, width: int, channels: int) -> torch.Tensor:
    covered(pixels.numel() == batch * height * width * channels, "an input with padding among its values")
    return pixels.reshape(batch, height, width, channels).permute(0, 3, 1, 2)


def _column(images: torch.Tensor) -> torch.Tensor:
    return images.permute(0, 2, 3, 1).reshape(1, 1, -1, images.shape[1])


def _conv2d(
    *,
    input_tensor: torch.Tensor,
    weight_tensor: torch.Tensor,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Any,
    stride: Any = (1, 1),
    padding: Any = (0, 0),
    dilation: Any = (1, 1),
    groups: int = 1,
    bias_tensor: Any = None,
    conv_config: Any = None,
) -> torch.Tensor:
    covered(weight_tensor.shape == (out_channels, in_channels // groups, *kernel_size), "weights that are prepared")
    covered(bias_tensor is None or bias_tensor.numel() == out_channels, "a bias that is prepared")
    top, bottom, left, right = padding if len(padding) == 4 else (padding[0], padding[0], padding[1], padding[1])
    images = F.pad(
        _images(input_tensor, batch_size, input_height, input_width, in_channels), (left, right, top, bottom)
    )
    bias = None if bias_tensor is None else bias_tensor.flatten()
    result = _column(F.conv2d(images, weight_tensor, bias, stride, 0, dilation, groups))
    return activated(result, (conv_config or {}).get("activation"))


def _conv2d_error(call: Evaluation) -> Uncertainty:
    shape = {name: call[name] for name in list(_CONV2D.signature.parameters)[2:-2]}
    config = call["conv_config"] or {}

    def convolve(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return _conv2d(input_tensor=x, weight_tensor=weights, **shape)

    def prepared(tensor: HostTensor, channels_first: torch.Tensor) -> HostTensor:
        """The op converts its weights. A block of them then runs along the output channels."""
        held = config.get("weights_dtype") or tensor.format
        if held is tensor.format:
            return tensor
        step = (
            held.spacing(channels_first.abs().amax(0, keepdim=True).unsqueeze(-1)).squeeze(-1)
            if held.is_block
            else held.spacing(channels_first)
        )
        return replace(tensor, error=tensor.error + step / 2)

    x, weights, bias = call["input_tensor"], call["weight_tensor"], call["bias_tensor"]
    exact, terms = convolve(x.values, weights.values), weights.values[0].numel()
    # The channels at each place in the window may be padded to a tile.
    terms += 32 * weights.values[0, 0].numel()
    precision = Precision().unless_given(call)
    error = sum_of_products(x, prepared(weights, weights.values), exact, terms, precision, convolve)
    bias = bias and prepared(replace(bias, values=bias.values.flatten()), bias.values.flatten())
    return with_bias(HostTensor(exact, call.format, error), bias, config.get("activation"), call.release)


_PIXELS = Drawn((1, 1, 64, 32), format=Format.BFLOAT16, tiled=False)
_CONVOLUTION = Sample(
    input_tensor=_PIXELS,
    weight_tensor=Drawn((32, 32, 3, 3), deviation=0.1, format=Format.BFLOAT16, tiled=False, on_device=False),
    bias_tensor=Drawn((1, 1, 1, 32), format=Format.BFLOAT16, tiled=False, on_device=False),
    device=DEVICE,
    in_channels=32,
    out_channels=32,
    batch_size=1,
    input_height=8,
    input_width=8,
    kernel_size=(3, 3),
    stride=(1, 1),
    padding=(1, 1),
    dilation=(1, 1),
    groups=1,
)
_CONV2D = register(
    OpEntry(
        "ttnn.conv2d",
        _conv2d,
        _conv2d_error,
        [_CONVOLUTION],
        ignores=["device", "compute_config", "slice_config", "return_output_dim", "return_weights_and_bias"],
        precision_keyword="compute_config",
    )
)


def _as_conv2d(input_length: int, kernel_size: int, stride: int, padding: Any, dilation: int, **same: Any) -> Any:
    """The arguments for an image of one row."""
    left, right = padding if isinstance(padding, tuple) else (padding, padding)
    window = {"kernel_size": (1, kernel_size), "stride": (1, stride), "dilation": (1, dilation)}
    return same | window | {"input_height": 1, "input_width": input_length, "padding": (0, 0, left, right)}


def _one_row(weights: torch.Tensor) -> torch.Tensor:
    return weights.unsqueeze(2) if weights.dim() == 3 else weights


def _conv1d(
    *,
    input_tensor: torch.Tensor,
    weight_tensor: torch.Tensor,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_length: int,
    kernel_size: int,
    stride: int = 1,
    padding: Any = 0,
    dilation: int = 1,
    groups: int = 1,
    bias_tensor: Any = None,
    conv_config: Any = None,
) -> torch.Tensor:
    weight_tensor = _one_row(weight_tensor)
    return _conv2d(**_as_conv2d(**locals()))


def _conv1d_error(call: Evaluation) -> Uncertainty:
    arguments = _as_conv2d(**call.arguments) | {"weight_tensor": call["weight_tensor"].moved(_one_row)}
    return _conv2d_error(replace(call, arguments=arguments))


_SIGNAL = Sample(
    input_tensor=Drawn((1, 1, 64, 32), format=Format.BFLOAT16, tiled=False),
    weight_tensor=Drawn((32, 32, 1, 3), deviation=0.1, format=Format.BFLOAT16, tiled=False, on_device=False),
    device=DEVICE,
    in_channels=32,
    out_channels=32,
    batch_size=1,
    input_length=64,
    kernel_size=3,
    stride=1,
    padding=1,
    dilation=1,
    groups=1,
)
register(OpEntry("ttnn.conv1d", _conv1d, _conv1d_error, [_SIGNAL], ignores=_CONV2D.ignores))


def max_pool2d(
    input_tensor: torch.Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool = False,
) -> torch.Tensor:
    covered(len(padding) == 2, "four paddings")
    images = _images(input_tensor, batch_size, input_h, input_w, channels)
    return _column(F.max_pool2d(images, kernel_size, stride, padding, dilation, ceil_mode))


def _avg_pool2d(
    input_tensor: torch.Tensor,
    batch_size: int,
    input_h: int,
    input_w: int,
    channels: int,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> torch.Tensor:
    covered(len(padding) == 2, "four paddings")
    images = _images(input_tensor, batch_size, input_h, input_w, channels)
    return _column(F.avg_pool2d(images, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override))


def _avg_pool2d_error(call: Evaluation) -> Uncertainty:
    x, others = call["input_tensor"], [call[name] for name in list(_AVG_POOL2D.signature.parameters)[1:]]
    lost = Precision().unless_given(call).sum_loss(call["kernel_size"][0] * call["kernel_size"][1])
    return Uncertainty(_avg_pool2d(lost * x.values.abs() + x.error.bound, *others))


_WINDOW = (_PIXELS, 1, 8, 8, 32, (3, 3), (2, 2), (1, 1))
_POOLING = [*_PLACEMENT, "deallocate_input", "in_place_halo"]
# Errors are carried as for a move: the largest in a window bounds that of the window's maximum.
register(
    OpEntry(
        "ttnn.max_pool2d",
        max_pool2d,
        None,
        [Sample(*_WINDOW, (1, 1), memory_config=DRAM), Sample(*_WINDOW, (2, 2))],
        ignores=_POOLING,
    )
)
_AVG_POOL2D = register(OpEntry("ttnn.avg_pool2d", _avg_pool2d, _avg_pool2d_error, [Sample(*_WINDOW)], ignores=_POOLING))


def _upsample(input_tensor: torch.Tensor, scale_factor: Any, *, mode: str = "nearest") -> torch.Tensor:
    images = input_tensor.permute(0, 3, 1, 2)
    return F.interpolate(images, scale_factor=scale_factor, mode=mode).permute(0, 2, 3, 1)


def _upsample_error(call: Evaluation) -> Uncertainty:
    """Bilinear weights are cut to bf16."""
    x, mode = call["input_tensor"], call["mode"]
    lost = 0 if mode == "nearest" else BF16_ULP + Precision().unless_given(call).sum_loss(4)
    return Uncertainty(_upsample(lost * x.values.abs() + x.error.bound, call["scale_factor"], mode=mode))


_IMAGE = Drawn((1, 8, 8, 32), format=Format.BFLOAT16, tiled=False)
register(OpEntry("ttnn.upsample", _upsample, _upsample_error, [Sample(_IMAGE, 2), Sample(_IMAGE, 2, mode="bilinear")]))
