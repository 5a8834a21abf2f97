"""The RISC-V cores' division."""

from __future__ import annotations

from typing import Any

from framework.pe.rv.isa.m_isa import RV_M_ISA

DIV, DIVU, REM, REMU = 4, 5, 6, 7


def mend_division() -> None:
    """Wolfpine raises on the two divisions that RISC-V defines specially, and gives a remainder Python's sign."""
    others = RV_M_ISA.run

    def run(registers: Any, memory: Any, snoop: bool, instruction: int | None = None) -> bool:
        word = RV_M_ISA.fetch(registers, memory) if instruction is None else instruction
        if word & 0xFE00407F != 0x02004033:
            return others(registers, memory, snoop, word)
        kind = word >> 12 & 7
        sources = registers[word >> 15 & 31], registers[word >> 20 & 31]
        dividend, divisor = (source.read_int() if kind in (DIV, REM) else source.read_uint() for source in sources)
        quotient = int(dividend / divisor) if divisor else -1
        result = quotient if kind in (DIV, DIVU) else dividend - quotient * divisor
        registers[word >> 7 & 31].write((result & 0xFFFFFFFF).to_bytes(4, "little"))
        return True

    RV_M_ISA.run = staticmethod(run)
