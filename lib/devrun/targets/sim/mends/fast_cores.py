"""The RISC-V cores' common instructions, decoded once. Wolfpine decodes each anew in every cycle."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from framework.memory.memory import MemoryStall
from framework.pe.rv.babyriscv import BabyRISCV
from framework.pe.rv.isa.i_isa import RV_I_ISA
from framework.pe.rv.rv32 import RV32I
from framework.pe.rv.spin import SPIN_IDLE, SPIN_PARKED

Instruction = Callable[[int], int]
"""Runs at an address, and returns the next one."""

WORD, SIGN = 0xFFFFFFFF, 0x80000000
LOAD, IMMEDIATE, STORE, REGISTERS, LUI, BRANCH, JAL = 0x03, 0x13, 0x23, 0x33, 0x37, 0x63, 0x6F
NOP, INSTRUCTION_BUFFER = 0x13, 0xFFE40000
SHIFTS, WHOLE_WORD = (1, 5), 2
UNSIGNED_SIZES = {WHOLE_WORD: 4, 4: 1, 5: 2}
number = int.from_bytes


def is_less(a: int, b: int) -> bool:
    return a ^ SIGN < b ^ SIGN


# By funct7 and funct3.
ARITHMETIC: dict[tuple[int, int], Callable[[int, int], int]] = {
    (0, 0): operator.add,
    (0, 1): lambda a, b: a << (b & 31),
    (0, 2): is_less,
    (0, 3): operator.lt,
    (0, 4): operator.xor,
    (0, 5): lambda a, b: a >> (b & 31),
    (0, 6): operator.or_,
    (0, 7): operator.and_,
    (1, 0): operator.mul,
    (32, 0): operator.sub,
    (32, 5): lambda a, b: (a ^ SIGN) - SIGN >> (b & 31),
}
CONDITIONS: dict[int, Callable[[int, int], bool]] = {
    0: operator.eq,
    1: operator.ne,
    4: is_less,
    5: lambda a, b: a ^ SIGN >= b ^ SIGN,
    6: operator.lt,
    7: operator.ge,
}


def _arithmetic(word: int, target: Any, first: Any, second: Any) -> Instruction | None:
    kind, has_constant = word >> 12 & 7, word & 0x7F == IMMEDIATE
    operation = ARITHMETIC.get((0 if has_constant and kind not in SHIFTS else word >> 25, kind))
    if operation is None:
        return None
    constant = RV_I_ISA.extract_immediate(word, "I") & WORD

    def run(pc: int) -> int:
        other = constant if has_constant else number(second.value, "little")
        target.value = (operation(number(first.value, "little"), other) & WORD).to_bytes(4, "little")
        return pc + 4

    return run


def _upper(word: int, target: Any) -> Instruction:
    value = RV_I_ISA.extract_immediate(word, "U").to_bytes(4, "little")

    def run(pc: int) -> int:
        target.value = value
        return pc + 4

    return run


def _branch(word: int, first: Any, second: Any) -> Instruction:
    holds, offset = CONDITIONS[word >> 12 & 7], RV_I_ISA.extract_immediate(word, "B")
    return lambda pc: pc + (offset if holds(number(first.value, "little"), number(second.value, "little")) else 4)


def _load(word: int, core: Any, target: Any, base: Any) -> Instruction:
    size, offset = UNSIGNED_SIZES[word >> 12 & 7], RV_I_ISA.extract_immediate(word, "I")
    l1, padding = memoryview(core.visible_memory.memory_map.locate(0)[1].memory), bytes(4 - size)

    def run(pc: int) -> int:
        address, memory = number(base.value, "little") + offset, core._exec_memory
        core.unread.discard(address)
        if 0 <= address <= len(l1) - size and memory is core.visible_memory:  # or Wolfpine is noting a loop's loads
            target.value = bytes(l1[address : address + size]) + padding
            return pc + 4
        found = memory.read(address, size)
        if found is MemoryStall:
            return pc
        target.write(found if size == 4 else found[:size].ljust(4, b"\0"))
        return pc + 4

    return run


def _store(word: int, core: Any, base: Any, source: Any) -> Instruction:
    offset = RV_I_ISA.extract_immediate(word, "S")

    def run(pc: int) -> int:
        stalled = core._exec_memory.write(number(base.value, "little") + offset, source.value) is MemoryStall
        return pc if stalled else pc + 4

    return run


def _push(word: int, core: Any) -> Instruction:
    """One of the coprocessor's instructions, rotated by two bits."""
    value = ((word >> 2 | word << 30) & WORD).to_bytes(4, "little")
    return lambda pc: pc if core._exec_memory.write(INSTRUCTION_BUFFER, value) is MemoryStall else pc + 4


class FastCore(BabyRISCV):  # type: ignore[misc]
    """Wolfpine finds the core that made an access by looking for `self` on the stack, so the steps are methods."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._code: tuple[int, int, Sequence[int]] = (0, 0, ())
        """The memory that it last fetched from: its first address, its end and its words."""
        self._decoded = functools.cache(self._decode)
        self._base_tick = self._step
        self.unread: set[int] = set()
        """An address that is put here stays until this core loads from it."""

    def run_cycle(self, cycle: int) -> None:
        """`clock_tick` for a core that is out of reset, and was in the last cycle too."""
        spin = self._spin
        if spin.state == SPIN_IDLE:
            self._step(cycle)
            if cycle >= spin.next_attempt:
                spin.checkpoint(self, cycle)
        elif (
            spin.state == SPIN_PARKED
            and spin.last_cycle == cycle - 1
            and spin.traj[spin.phase][0] == self.pc_register.value
        ):
            # It goes round a waiting loop, as most cores do most of the time. This is all that `spin.tick` would do.
            self._step(cycle)
            spin.phase, spin.last_cycle = (spin.phase + 1) % spin.loop_len, cycle
        else:
            spin.tick(self, cycle)

    def _step(self, cycle: int) -> None:
        counter = self.pc_register
        pc = number(counter.value, "little")
        start, end, words = self._code
        if start <= pc < end and not pc & 3 and (instruction := self._decoded(words[pc - start >> 2])):
            self.visible_memory.caller_context = self.unit_id, self.core_label, pc
            counter.value = instruction(pc).to_bytes(4, "little")
        else:
            RV32I.clock_tick(self, cycle)

    def _cache_fetch_src(self, address: int) -> None:
        super()._cache_fetch_src(address)
        if self._fetch_src:
            *_, memory, start = self._fetch_src
            self._code = start, start + memory.size, memoryview(memory.memory).cast("I")

    def _decode(self, word: int) -> Instruction | None:
        """None leaves it to Wolfpine."""
        opcode, kind, writes = word & 0x7F, word >> 12 & 7, word >> 7 & 31
        target, first, second = (self.register_file[word >> shift & 31] for shift in (7, 15, 20))
        if word == NOP:
            return functools.partial(operator.add, 4)
        if word & 3 != 3:
            return _push(word, self)
        if opcode in (IMMEDIATE, REGISTERS) and writes:
            return _arithmetic(word, target, first, second)
        if opcode == LUI and writes:
            return _upper(word, target)
        if opcode == BRANCH and kind in CONDITIONS:
            return _branch(word, first, second)
        if opcode == JAL and not writes:
            return functools.partial(operator.add, RV_I_ISA.extract_immediate(word, "J"))
        if opcode == LOAD and kind in UNSIGNED_SIZES and writes:
            return _load(word, self, target, first)
        if opcode == STORE and kind == WHOLE_WORD:
            return _store(word, self, first, second)
        return None
