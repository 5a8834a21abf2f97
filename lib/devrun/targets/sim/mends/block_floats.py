"""bfloat8_b and bfloat4_b, which Wolfpine can neither pack nor unpack.

The ISA documentation does not say what becomes of a magnitude that rounds up to 128; here it stays 127, as on the host.
"""

from __future__ import annotations

from typing import Any

from framework.pe.tensix import backend
from framework.pe.tensix.backends.backend_base import DataFormat

BLOCK = 16
"""How many values share an exponent. Also the bytes in one unit of a packer's addresses."""
VALUES_PER_BYTE = {DataFormat.BFP8_b: 1, DataFormat.BFP4_b: 2}
LARGEST_MAGNITUDE = 127
ARITHMETIC_FORMATS = frozenset(f"ALU_FORMAT_SPEC_{name}" for name in ("REG0_SrcA", "REG1_SrcB"))


def encode(block: list[int], data_format: int) -> tuple[bytes, int]:
    """From bf16, a block's data and its exponent. It rounds to 8 bits, with ties away from zero, and cuts to 4."""
    shared = max(bits >> 7 & 0xFF for bits in block)
    kept = LARGEST_MAGNITUDE if data_format == DataFormat.BFP8_b else 0x70
    codes = bytearray()
    for bits in block:
        exponent = bits >> 7 & 0xFF
        half_steps = (bits & 0x7F | 0x80) >> (shared - exponent) if exponent else 0
        magnitude = min((half_steps + 1) >> 1, LARGEST_MAGNITUDE) & kept
        codes.append(magnitude and bits >> 8 & 0x80 | magnitude)
    if data_format == DataFormat.BFP4_b:
        return bytes(low >> 4 | high for low, high in zip(codes[::2], codes[1::2], strict=True)), shared
    return bytes(codes), shared


def decode(data: bytes, exponents: bytes, data_format: int) -> list[int]:
    """To bf16."""
    if data_format == DataFormat.BFP4_b:
        data = bytes(code & 0xF0 for pair in data for code in (pair << 4, pair))
    return [_decode(code, exponents[place // BLOCK]) for place, code in enumerate(data)]


def _decode(code: int, shared: int) -> int:
    sign, magnitude = code >> 7, code & LARGEST_MAGNITUDE
    if not magnitude:
        return sign * 0xFF80  # a negative zero stands for minus infinity
    shift = 8 - magnitude.bit_length()
    return sign << 15 | ((shared + 1 - shift) & 0xFF) << 7 | (magnitude << shift) & 0x7F


class AsBfloat16:
    """In the registers, these formats have become bf16. Wolfpine would take them for ones with a 5-bit exponent."""

    backend: Any

    def getConfigValue(self, state: int, key: str, words: int = 1) -> Any:
        value = self.backend.getConfigValue(state, key, words)
        return DataFormat.BF16 if key in ARITHMETIC_FORMATS and value in VALUES_PER_BYTE else value


class Matrix(AsBfloat16, backend.MatrixUnit):  # type: ignore[misc]
    pass
