"""Teaches Wolfpine bfloat8_b, which it can neither pack nor unpack. Runs on the simulator's own Python.

The arithmetic follows Tenstorrent's ISA documentation for Wormhole (the pages on the packers' format conversion and
output addresses, and on float bit patterns), and has not been compared with a card. That documentation does not say
what becomes of a magnitude that rounds up to 128; here it stays 127, as on the host.
"""

from __future__ import annotations

from typing import Any

from framework.pe.tensix import backend
from framework.pe.tensix.backends.backend_base import DataFormat
from framework.pe.tensix.util import DataFormatConversions

BLOCK = 16
"""How many values share an exponent. Also the bytes in one unit of a packer's addresses."""
LARGEST_MAGNITUDE = 127
FORMAT_BITS = 0xF
ARITHMETIC_FORMATS = frozenset(f"ALU_FORMAT_SPEC_{name}" for name in ("REG0_SrcA", "REG1_SrcB"))


def encode(block: list[int]) -> tuple[bytes, int]:
    """From bf16, a byte for each value and their shared exponent. Ties are rounded away from zero."""
    shared = max(bits >> 7 & 0xFF for bits in block)
    codes = bytearray()
    for bits in block:
        exponent = bits >> 7 & 0xFF
        half_steps = (bits & 0x7F | 0x80) >> (shared - exponent) if exponent else 0
        magnitude = min((half_steps + 1) >> 1, LARGEST_MAGNITUDE)
        codes.append(magnitude and bits >> 8 & 0x80 | magnitude)
    return bytes(codes), shared


def decode(code: int, shared: int) -> int:
    """To bf16. A negative zero stands for minus infinity."""
    sign, magnitude = code >> 7, code & LARGEST_MAGNITUDE
    if not magnitude:
        return sign * 0xFF80
    shift = 8 - magnitude.bit_length()
    return sign << 15 | ((shared + 1 - shift) & 0xFF) << 7 | (magnitude << shift) & 0x7F


class AsBfloat16:
    """In the registers, bfloat8_b has become bf16. Wolfpine would take it for a format with a 5-bit exponent."""

    backend: Any

    def getConfigValue(self, state: int, key: str, words: int = 1) -> Any:
        value = self.backend.getConfigValue(state, key, words)
        return DataFormat.BF16 if key in ARITHMETIC_FORMATS and value == DataFormat.BFP8_b else value


class Matrix(AsBfloat16, backend.MatrixUnit):  # type: ignore[misc]
    pass


class Vector(AsBfloat16, backend.VectorUnit):  # type: ignore[misc]
    pass


class Unpacker(backend.UnPackerUnit):  # type: ignore[misc]
    def getConfigValue(self, state: int, key: str, words: int = 1) -> Any:
        """Wolfpine does find the exponents and the data of BFP8, which lie as bfloat8_b's do."""
        value = self.backend.getConfigValue(state, key, words)
        if words > 1 and key.endswith("TileDescriptor") and value[0] & FORMAT_BITS == DataFormat.BFP8_b:
            value[0] ^= DataFormat.BFP8_b ^ DataFormat.BFP8
        return value

    def generate_input_addresses_and_sizes(self, *arguments: Any) -> Any:
        found = super().generate_input_addresses_and_sizes(*arguments)
        self._count, self._exponents_at = found[2], found[4]
        return found

    def formatConversion(self, state: int, source: int, target: int, raw: Any, to_dst: bool) -> Any:
        if (source, target) == (DataFormat.BFP8, DataFormat.BFP8_b):
            exponents = self.backend.addressable_memory.read(self._exponents_at, self._count // BLOCK)
            raw[:] = [decode(code, exponents[place // BLOCK]) for place, code in enumerate(raw.tolist())]
            source = target = DataFormat.BF16
        return super().formatConversion(state, source, target, raw, to_dst)


class Packer(backend.PackerUnit):  # type: ignore[misc]
    """Lets Wolfpine pack bf16, catches what it writes, and stores that as an exponent stream and a data stream."""

    def __init__(self, owner: Any) -> None:
        super().__init__(owner)
        self._caught: list[int] | None = None
        self._starts = [0] * len(self.packerI)

    def getConfigValue(self, state: int, key: str, words: int = 1) -> Any:
        if self._caught is not None and key.endswith("Out_data_format"):
            return DataFormat.BF16
        return self.backend.getConfigValue(state, key, words)

    def formatConversion(self, state: int, source: int, target: int, raw: int, wide: bool = False) -> Any:
        if source != DataFormat.BFP8_b:
            return super().formatConversion(state, source, target, raw, wide)
        convert = DataFormatConversions
        bits = convert.FP32InDstToFP32(raw) if wide else convert.BF16InDstToBF16(raw) << 16
        return (bits + 0x10000) >> 17 << 1  # on its own, each value is first rounded to 7 significant bits

    def write(self, address: int, datum: bytes) -> None:
        assert self._caught is not None
        self._caught.append(int.from_bytes(datum, "little"))

    def handle_pacr(self, instruction: Any, thread: int, arguments: Any) -> None:
        state = self.backend.getThreadConfigValue(thread, "CFG_STATE_ID_StateID")
        if self._setting(state, 0, "Out_data_format") != DataFormat.BFP8_b:
            super().handle_pacr(instruction, thread, arguments)
            return
        starting = [packer.datastreamNeedsNewAddr for packer in self.packerI]
        memory, self.backend.addressable_memory, self._caught = self.backend.addressable_memory, self, []
        super().handle_pacr(instruction, thread, arguments)
        caught, self.backend.addressable_memory, self._caught = self._caught, memory, None
        for number in self.participating_packers(arguments["PackSel"]):
            count = self.packerI[number].inputNumDatums
            own, caught = caught[:count], caught[count:]
            first = self.packerI[number].byteAddress - 2 * count
            if starting[number]:
                self._starts[number] = first
            start = self._starts[number]
            done, section = (first - start) // 2, BLOCK * self._setting(state, number, "Exp_section_size")
            for place in range(0, count, BLOCK):
                codes, shared = encode(own[place : place + BLOCK])
                memory.write(start + (done + place) // BLOCK, bytes([shared]))
                memory.write(start + section + done + place, codes)

    def _setting(self, state: int, packer: int, name: str) -> int:
        return self.backend.getConfigValue(state, self.getIPackerConfig(packer, 4, 1, 8) + name)


def add_bfloat8() -> None:
    backend.MatrixUnit, backend.VectorUnit, backend.UnPackerUnit, backend.PackerUnit = Matrix, Vector, Unpacker, Packer
