"""The vector unit's instructions that Wolfpine lacks, or gets wrong in some of their modes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from framework.pe.tensix.backends.vector import VectorUnit as Unit
from framework.pe.tensix.util import DataFormatConversions as Convert

from .block_floats import AsBfloat16

Fields = dict[str, int]
LANES = range(32)
SIGN = 1 << 31
DST_ROWS = 1024
STAGING = 16
"""The register that only macros can name."""
SHIFT_BY_IMMEDIATE = 6
LZ_SETS_FLAG, LZ_IGNORES_SIGN, INVERTS_FLAG = 2, 4, 8


def _signed(bits: int) -> int:
    return -(bits & ~SIGN) if bits & SIGN else bits


# The modes of a load that Wolfpine dies on: whether each reads 32 bits of Dst, and what it makes of them.
LOADS: dict[int, tuple[bool, Callable[[int], int]]] = {
    Unit.MOD0_FMT_INT32_SM: (True, lambda raw: _signed(Convert.FP32InDstToFP32(raw))),
    Unit.MOD0_FMT_INT8_COMP: (False, lambda raw: _signed(Convert.signMag11ToSignMag32(raw))),
    Unit.MOD0_FMT_INT16: (False, lambda raw: Convert.signMag16ToSignMag32(raw)),
    Unit.MOD0_FMT_UINT16: (False, lambda raw: raw),
    Unit.MOD0_FMT_LO16: (False, lambda raw: raw),
    Unit.MOD0_FMT_HI16: (False, lambda raw: raw << 16),
}


class Vector(AsBfloat16, Unit):  # type: ignore[misc]
    def __init__(self, owner: Any) -> None:
        super().__init__(owner)
        self.opcode_to_method_map = {**Unit.OPCODE_TO_HANDLER, "SFPLZ": "handle_sfplz"}

    def enabled_lanes(self) -> Iterator[int]:
        return filter(self.isLaneEnabled, LANES)

    def put(self, register: int, lane: int, value: int) -> None:
        if register < 8 or register == STAGING:
            self.lregs[register][lane] = value

    def get_dst_address(self, thread: int, mode: int, offset: int) -> tuple[int, int]:
        address, mode = super().get_dst_address(thread, mode, offset)
        return address % DST_ROWS, mode  # a step back is written as a large step forward

    def handle_sfpload(self, instruction: Any, thread: int, fields: Fields) -> None:
        mode, register = fields["instr_mod0"], fields["lreg_ind"]
        if mode not in LOADS:
            super().handle_sfpload(instruction, thread, fields)
            return
        address, _ = self.get_dst_address(thread, mode, self._read_dest_reg_addr(fields))
        wide, convert = LOADS[mode]
        fetch = self.getDst().getDst32b if wide else self.getDst().getDst16b
        for lane in self.enabled_lanes():
            odd = bool(address & 2 or self.laneConfigValue(lane % 8, Unit.DEST_RD_COL_EXCHANGE))
            self.put(register, lane, convert(fetch(address // 4 * 4 + lane // 8, lane % 8 * 2 + odd)))
        self.getRWC(thread).applyPartialAddrMod(thread, fields["sfpu_addr_mode"])

    def handle_sfploadi(self, instruction: Any, thread: int, fields: Fields) -> None:
        if fields["lreg_ind"] < 8:
            super().handle_sfploadi(instruction, thread, fields)

    def handle_add(self, instruction: Any, thread: int, fields: Fields) -> None:
        """SFPADD and SFPMUL are other names for SFPMAD. Wolfpine ignores one operand of each."""
        self.handle_mad(instruction, thread, fields)

    handle_mul = handle_add

    def handle_sfplz(self, instruction: Any, thread: int, fields: Fields) -> None:
        mode, target = fields["instr_mod1"], fields["lreg_dest"]
        for lane in self.enabled_lanes():
            bits = self.lregs[fields["lreg_c"]][lane] & ~(SIGN if mode & LZ_IGNORES_SIGN else 0)
            self.put(target, lane, 32 - bits.bit_length())
            if target < 8:
                flag = bits != 0 if mode & LZ_SETS_FLAG else self.laneFlags[lane]
                self.laneFlags[lane] = flag != bool(mode & INVERTS_FLAG)

    def handle_sfpshft(self, instruction: Any, thread: int, fields: Fields) -> None:
        """Only a macro gives it a source other than its target."""
        if fields["instr_mod1"] & Unit.SFPSHFT_MOD1_ARG_IMM:
            self._shift(fields, source=fields["lreg_dest"])
        elif "lreg_src_b" in fields:
            raise NotImplementedError("a shift by a register as a step of SFPLOADMACRO")
        else:
            super().handle_sfpshft(instruction, thread, fields)

    def handle_sfpshft2(self, instruction: Any, thread: int, fields: Fields) -> None:
        if fields["instr_mod1"] == SHIFT_BY_IMMEDIATE:
            self._shift(fields, source=fields["imm12_math"] & 15)
        else:
            super().handle_sfpshft2(instruction, thread, fields)

    def _shift(self, fields: Fields, source: int) -> None:
        amount = (fields["imm12_math"] ^ 0x800) - 0x800
        for lane in self.enabled_lanes():
            bits = self.lregs[fields.get("lreg_src_b", source)][lane]
            self.put(fields["lreg_dest"], lane, bits << (amount & 31) if amount >= 0 else bits >> (-amount & 31))

    def handle_sfpswap(self, instruction: Any, thread: int, fields: Fields) -> None:
        """Wolfpine neither reverses the order when told to, nor moves indices with their values, as a sort needs."""
        mode, first, second = fields["instr_mod1"], fields["lreg_dest"], fields["lreg_src_c"]
        for lane in self.enabled_lanes():
            one, other = self.lregs[fields.get("lreg_src_b", first)][lane], self.lregs[second][lane]
            smaller_first = lane // 8 in Unit.SFPSWAP_MOD1_MIN_ROWS.get(mode, ())
            out_of_order = (self._sign_mag_key(other) < self._sign_mag_key(one)) == smaller_first
            if mode and out_of_order == self.laneConfigValue(lane, Unit.EXCHANGE_SRCB_SRCC):
                continue
            self.put(first, lane, other)
            self.put(second, lane, one)  # last, since a macro names one register as both
            if self.laneConfigValue(lane, Unit.ENABLE_DEST_INDEX):
                left, right = self.lregs[4 + first % 4], self.lregs[4 + second % 4]
                left[lane], right[lane] = right[lane], left[lane]

    def handle_sfppopc(self, instruction: Any, thread: int, fields: Fields) -> None:
        super().handle_sfppopc(instruction, thread, fields)
        self.laneFlags: list[bool] = list(self.laneFlags)  # one mode leaves two sets of flags in the same list
