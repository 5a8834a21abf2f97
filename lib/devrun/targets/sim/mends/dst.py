"""The Dst register."""

from __future__ import annotations

from typing import Any

from framework.pe.tensix.registers import DstRegister

HIGH_HALVES = 1 << 11


class Dst(DstRegister):  # type: ignore[misc]
    """A debug bit makes 16-bit rows the high halves of the 32-bit ones. ttnn's casts between widths rely on it."""

    def __init__(self, tile_control: Any) -> None:
        super().__init__()
        self._control = tile_control

    def adj16(self, row: Any) -> Any:
        features = int.from_bytes(self._control.RISCV_DEBUG_REG_DBG_FEATURE_DISABLE, "little")
        return self.adj32(row) if features & HIGH_HALVES else row

    def adj32(self, row: Any) -> Any:
        return (row & 0x1F8) << 1 | row & 0x207

    def getDst32b(self, row: int, column: int, isGmpool: bool = False) -> int:
        """Wolfpine's, without its slow arithmetic on numpy's scalars."""
        high = self.adj32(row)
        if not self.dstRowValid[high]:
            return 0xFFFFFFFF if isGmpool else 0
        return (self.dstBits.item(high, column) << 16 | self.dstBits.item(high + 8, column) & 0xFFFF) & 0xFFFFFFFF
