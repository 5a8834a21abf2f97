"""The unpackers, with block floats and uint16."""

from __future__ import annotations

from typing import Any

from framework.pe.tensix import backend
from framework.pe.tensix.backends.backend_base import DataFormat

from .block_floats import BLOCK, VALUES_PER_BYTE, decode

FORMAT_BITS = 0xF


class Unpacker(backend.UnPackerUnit):  # type: ignore[misc]
    def getConfigValue(self, state: int, key: str, words: int = 1) -> Any:
        """Wolfpine does find the exponents and the data of BFP8, which start where those of the other blocks do."""
        value = self.backend.getConfigValue(state, key, words)
        if words > 1 and key.endswith("TileDescriptor") and value[0] & FORMAT_BITS in VALUES_PER_BYTE:
            self._format = value[0] & FORMAT_BITS
            value[0] = value[0] & ~FORMAT_BITS | DataFormat.BFP8
        return value

    def get_first_datum_and_inputNumDatums(self, *arguments: Any) -> tuple[int, int]:
        self._first, self._count = super().get_first_datum_and_inputNumDatums(*arguments)
        if self._count % BLOCK:  # Wolfpine would drop them without a word
            raise NotImplementedError(f"unpacking {self._count} values, which are not whole rows")
        return self._first, self._count

    def generate_input_addresses_and_sizes(self, *arguments: Any) -> Any:
        found = super().generate_input_addresses_and_sizes(*arguments)
        first_at, _, _, _, self._exponents_at, *_ = found
        self._data_at = first_at - self._first
        return found

    def formatConversion(self, state: int, source: int, target: int, raw: Any, to_dst: bool) -> Any:
        if source == target == DataFormat.UINT16:
            return raw if to_dst else (raw & 0xFF00) << 3 | raw & 0xFF
        if source == DataFormat.BFP8 and target in VALUES_PER_BYTE:
            read, per_byte = self.backend.addressable_memory.read, VALUES_PER_BYTE[self._format]
            data = read(self._data_at + self._first // per_byte, self._count // per_byte)
            raw[:] = decode(data, read(self._exponents_at, self._count // BLOCK), self._format)
            source = target = DataFormat.BF16
        return super().formatConversion(state, source, target, raw, to_dst)
