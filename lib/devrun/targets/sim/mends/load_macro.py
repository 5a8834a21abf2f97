"""SFPLOADMACRO: a load that schedules an instruction on each of the vector unit's four other parts.

ttnn's fast exponential is written with it, and so softmax and attention are.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from framework.pe.tensix.util import TensixInstructionDecoder

from .vector import LANES, STAGING, Fields, Vector

SIMPLE, MULTIPLY, ROUND, STORE = range(4)
PARTS = {
    **dict.fromkeys(("SFPADD", "SFPADDI", "SFPLUT", "SFPLUTFP32", "SFPMAD", "SFPMUL", "SFPMULI"), MULTIPLY),
    **dict.fromkeys(("SFPSHFT2", "SFP_STOCH_RND"), ROUND),
    "SFPSTORE": STORE,
}
"""Every other instruction is a simple one."""
MODELLED = frozenset({
    "SFPMAD", "SFPADD", "SFPMUL", "SFP_STOCH_RND", "SFPSWAP", "SFPSTORE", "SFPMOV", "SFPABS", "SFPNOT", "SFPCAST",
    "SFPLZ", "SFPDIVP2", "SFPEXEXP", "SFPEXMAN", "SFPSHFT",
})  # fmt: skip
# A macro has one byte for each part: three bits choose the instruction, three delay it, and these two are flags.
TO_STAGING, LOADED_IS_SECOND = 0x40, 0x80
PLAIN_STORE, FIRST_TEMPLATE = 3, 4
SFPSTORE = 0x72 << 24
FIRST_BACK_DOOR = 12
"""An instruction that names this register or a higher one as its target is kept as a template instead."""
BACK_DOOR_SHUT = 1 << 1
OPTIONS = 8
"""The number by which SFPCONFIG sets what all macros share."""


@dataclass
class Scheduled:
    part: int
    delay: int
    counts_instructions: bool
    """The delay is in instructions of the vector unit, not in cycles."""
    thread: int
    name: str
    fields: Fields


class MacroVector(Vector):
    def __init__(self, owner: Any) -> None:
        super().__init__(owner)
        self._scheduled: list[Scheduled] = []
        self._options = 0
        self._store_at: int | None = None

    def is_clock_idle(self) -> bool:
        return super().is_clock_idle() and not self._counts_cycles()

    def hasInflightInstructionsFromThread(self, thread: int) -> bool:
        mine = any(each.thread == thread for each in self._scheduled)
        return (mine and self._counts_cycles()) or super().hasInflightInstructionsFromThread(thread)

    def _counts_cycles(self) -> bool:
        return bool(self._scheduled) and (
            any(each.delay == 0 for each in self._scheduled)
            or not any(each.counts_instructions for each in self._scheduled)
        )

    def clock_tick(self, cycle: int) -> None:
        """Whatever runs in one cycle reads the registers as they were before it."""
        if not (self._scheduled or self.next_instruction):
            return
        due = [each for each in self._scheduled if each.delay == 0]
        self._scheduled = [each for each in self._scheduled if each.delay]
        if self.next_instruction or self._counts_cycles():
            for each in self._scheduled:
                each.delay -= 1
        writes = [write for each in due for write in self._writes_of(each)]
        self.next_instruction: list[tuple[int, int]] = [
            (word, thread) for word, thread in self.next_instruction if not self._kept_as_template(word)
        ]
        super().clock_tick(cycle)
        for register, lane, value in writes:
            self.lregs[register][lane] = value

    def _kept_as_template(self, word: int) -> bool:
        if word >> 4 & 15 < FIRST_BACK_DOOR:  # spares most instructions a second decoding
            return False
        fields = TensixInstructionDecoder.getInstructionInfo(word)["instr_args"]
        target = fields.get("lreg_dest", 0) & 15
        if target < FIRST_BACK_DOOR or self.laneConfig[0] & BACK_DOOR_SHUT:
            return False
        for lane in LANES:
            self.loadMacroConfig[lane].instructionTemplate[target - FIRST_BACK_DOOR] = word
        return True

    def handle_sfpconfig(self, instruction: Any, thread: int, fields: Fields) -> None:
        if fields["config_dest"] != OPTIONS:
            super().handle_sfpconfig(instruction, thread, fields)
            return
        mode, old = fields["instr_mod1"], self._options
        new = fields["imm16_math"] if mode & self.MOD1_IMM16_IS_VALUE else self.lregs[0][0]
        self._options = (new, old | new, old & new, old ^ new)[mode >> 1 & 3]

    def handle_sfploadmacro(self, instruction: Any, thread: int, fields: Fields) -> None:
        macro, low_bits = divmod(fields["lreg_ind"], 4)
        loaded = (fields["dest_reg_addr"] & 1) << 2 | low_bits
        address, mode = self.get_dst_address(thread, fields["instr_mod0"], self._read_dest_reg_addr(fields))
        self.handle_sfpload(instruction, thread, fields | {"lreg_ind": loaded})
        config = self.loadMacroConfig[0]
        if any(vars(other) != vars(config) for other in self.loadMacroConfig):
            raise NotImplementedError("SFPLOADMACRO with macros that differ from lane to lane")
        for part, step in enumerate(config.sequence[macro].to_bytes(4, "little")):
            choice, delay = step & 7, step >> 3 & 7
            self._scheduled = [each for each in self._scheduled if (each.part, each.delay) != (part, delay)]
            if choice < PLAIN_STORE:
                continue
            word = SFPSTORE if choice == PLAIN_STORE else config.instructionTemplate[choice - FIRST_TEMPLATE]
            template = TensixInstructionDecoder.getInstructionInfo(word)
            name, operands = template["name"], dict(template["instr_args"])
            if name == "SFPNOP" or PARTS.get(name, SIMPLE) != part:
                continue
            if name not in MODELLED:
                raise NotImplementedError(f"{name} as a step of SFPLOADMACRO")
            if part == STORE:
                source = STAGING if step & TO_STAGING else operands["lreg_ind"] if step & LOADED_IS_SECOND else loaded
                own_mode = mode if self._options >> 4 + macro & 1 else self._options & 15
                operands |= {"lreg_ind": source, "instr_mod0": own_mode, "address": address}
            else:
                operands |= _registers(operands, step, loaded)
            self._scheduled.append(Scheduled(part, delay, bool(self._options >> 8 + part & 1), thread, name, operands))

    def _writes_of(self, step: Scheduled) -> list[tuple[int, int, int]]:
        """Run it, and take back all but what it does to Dst: the registers change only at the end of the cycle."""
        before = [list(register.data) for register in self.lregs]
        counters = vars(self.getRWC(step.thread))
        kept_counters, kept_config = dict(counters), self.laneConfig
        # Its target may be the staging register, which is no back door here.
        self.laneConfig: list[int] = [bits | BACK_DOOR_SHUT for bits in kept_config]
        self._store_at = step.fields.get("address")
        getattr(self, self.opcode_to_method_map[step.name])(None, step.thread, step.fields)
        self.laneConfig, self._store_at = kept_config, None
        counters.update(kept_counters)
        writes = []
        for number, (register, old) in enumerate(zip(self.lregs, before, strict=True)):
            writes += [(number, lane, new) for lane, new in enumerate(register.data) if new != old[lane]]
            register.data = old
        return writes

    def get_dst_address(self, thread: int, mode: int, offset: int) -> tuple[int, int]:
        """A scheduled store goes to where its macro loaded from, however far the counters have moved since."""
        address, mode = super().get_dst_address(thread, mode, offset)
        return address if self._store_at is None else self._store_at, mode


def _registers(template: Fields, step: int, loaded: int) -> Fields:
    """The loaded register replaces one source, and the target. Where no second source is named, the target is one."""
    second = template.get("lreg_src_b", template["lreg_dest"])
    sources = {"lreg_src_b": second, "lreg_c": loaded, "lreg_src_c": loaded}
    target = STAGING if step & TO_STAGING else loaded
    return ({"lreg_src_b": loaded} if step & LOADED_IS_SECOND else sources) | {"lreg_dest": target}
