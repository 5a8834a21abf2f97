"""The device's number formats, and the distance between neighbouring values in each."""

from __future__ import annotations

import enum

import torch
import torch.nn.functional as F

BLOCK = 16
"""How many consecutive values of a row share an exponent in the block formats."""
SMALLEST = 2.0**-126
"""The device flushes anything smaller to zero."""
_EXPONENT = 0x7FF << 52


class Format(enum.Enum):
    """Named as the members of `ttnn.DataType` are."""

    BFLOAT16 = enum.auto()
    FLOAT32 = enum.auto()
    BFLOAT8_B = enum.auto()
    BFLOAT4_B = enum.auto()
    INT32 = enum.auto()
    UINT32 = enum.auto()
    UINT16 = enum.auto()
    UINT8 = enum.auto()

    @property
    def is_integer(self) -> bool:
        return self not in _BITS

    @property
    def is_block(self) -> bool:
        return self in (Format.BFLOAT8_B, Format.BFLOAT4_B)

    @property
    def bits(self) -> int:
        """Significant bits, the leading one included."""
        return _BITS.get(self, 32)

    def spacing(self, values: torch.Tensor) -> torch.Tensor:
        """One unit in the last place (ULP) at each of these float64 values."""
        if self.is_integer:
            return torch.ones_like(values)
        return spacing(_largest_of_block(values) if self.is_block else values, self.bits)


_BITS = {Format.BFLOAT16: 8, Format.FLOAT32: 24, Format.BFLOAT8_B: 7, Format.BFLOAT4_B: 3}


def spacing(values: torch.Tensor, bits: int) -> torch.Tensor:
    """One unit in the last of `bits` significant bits."""
    power_of_two = (values.double().view(torch.int64) & _EXPONENT).view(torch.float64)
    return power_of_two.mul_(2.0 ** (1 - bits)).clamp_(min=SMALLEST)


def leading(values: torch.Tensor, bits: int) -> torch.Tensor:
    """Values as float32, cut to their first `bits` significant bits."""
    return (values.float().view(torch.int32) & -(1 << (24 - bits))).view(torch.float32)


def _largest_of_block(values: torch.Tensor) -> torch.Tensor:
    rows = torch.atleast_1d(values).abs()
    width = rows.shape[-1]
    blocks = F.pad(rows, (0, -width % BLOCK)).unflatten(-1, (-1, BLOCK))
    return blocks.amax(-1).repeat_interleave(BLOCK, -1)[..., :width].reshape(values.shape)
