"""Values to bytes and back.

A padded tensor lies in row-major order, not tile by tile. Every view that ttnn allows means the same in both orders.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from devrun.emu.spec import BLOCK, DataType, Spec

_SIGN = 0x80
_LARGEST_MAGNITUDE = 0x7F
_DROPPED_BITS = 17  # of float32's 24 significant bits, bfloat8_b keeps 7
_STEP_BIAS = 127 + 6


def _pack_bfloat8(values: torch.Tensor, raw: torch.Tensor) -> None:
    bits = values.reshape(-1, BLOCK).view(torch.int32)
    exponent = (bits >> 23) & 0xFF
    shared = exponent.amax(dim=1, keepdim=True)
    significand = torch.where(exponent == 0, 0, (bits & 0x7FFFFF) | 0x800000) >> (shared - exponent).clamp(max=31)
    magnitude = (significand / (1 << _DROPPED_BITS)).round().clamp(max=_LARGEST_MAGNITUDE).to(torch.uint8)
    raw[: values.numel()] = torch.where((bits < 0) & (magnitude > 0), magnitude | _SIGN, magnitude).flatten()
    raw[values.numel() :] = shared.flatten()


def _unpack_bfloat8(raw: torch.Tensor) -> torch.Tensor:
    count = raw.numel() // (BLOCK + 1) * BLOCK
    codes = raw[:count].view(-1, BLOCK)
    step = torch.exp2(raw[count:, None].double() - _STEP_BIAS).float()
    magnitude = (codes & _LARGEST_MAGNITUDE) * step
    return torch.where(codes >= _SIGN, -magnitude, magnitude)


def pack(out: torch.Tensor, values: torch.Tensor) -> None:
    """Store computed values as the device's packer does. Unlike the host, it rounds ties away from zero."""
    if out.dtype is torch.bfloat16 and values.dtype is not torch.bfloat16:
        values = (values.float().view(torch.int32) + 0x8000).bitwise_and_(-0x10000).view(torch.float32)
    out.copy_(values)


def read_padded(raw: torch.Tensor, spec: Spec) -> torch.Tensor:
    values = _unpack_bfloat8(raw) if spec.dtype is DataType.BFLOAT8_B else raw.view(spec.dtype.held_as)
    return values.view(spec.padded)


def read(raw: torch.Tensor, spec: Spec) -> torch.Tensor:
    return spec.crop(read_padded(raw, spec))


@contextmanager
def one_thread() -> Iterator[None]:
    """Kernels are many short torch calls. On a busy machine, threads that wait for each other make them far slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def writing(raw: torch.Tensor, spec: Spec, padding: float | None) -> Iterator[torch.Tensor]:
    """The values, to be assigned. With `padding` None, the tile padding keeps what memory held."""
    packed = spec.dtype is DataType.BFLOAT8_B
    # Old bytes in the padding of a block would take over its exponent.
    padded = torch.zeros(spec.padded) if packed else read_padded(raw, spec)
    if padding is not None and spec.padded != spec.shape:
        padded.fill_(padding)
    yield spec.crop(padded)
    if packed:
        _pack_bfloat8(padded, raw)
