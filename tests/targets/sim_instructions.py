"""Runs random instructions on devrun's faster RISC-V core and on Wolfpine's own. Needs the simulator's Python."""

import random
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "lib/devrun/targets/sim"))

from framework.memory.memory import DRAM, MemoryStall, TensixMemory
from framework.memory.memory_map import AddressRange, MemoryMap
from framework.pe.rv.babyriscv import BabyRISCV, BabyRISCVCoreType
from mends import fast_cores

SIZE, PC = 1 << 13, 1 << 12
OPCODES = (0x03, 0x13, 0x23, 0x33, 0x37, 0x63, 0x6F, 0x02)
EDGES = (0, 1, 31, 32, SIZE - 2, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, fast_cores.INSTRUCTION_BUFFER)


class Coprocessor:
    """It stalls every read, and every odd write."""

    written = None

    def read(self, address, size):
        return MemoryStall

    def write(self, address, value, size=None):
        self.written = address, value
        return MemoryStall if value[0] & 1 else None


def machine(kind):
    l1, coprocessor = DRAM(SIZE), Coprocessor()
    l1.write(0, random.Random(0).randbytes(SIZE))
    places = MemoryMap({AddressRange(0, SIZE): l1, AddressRange(fast_cores.INSTRUCTION_BUFFER, SIZE): coprocessor})
    core = kind(BabyRISCVCoreType.BRISC, [TensixMemory(places)])
    core.start()

    def run(word, values):
        l1.write(PC, word.to_bytes(4, "little"))
        registers = core.register_file.registers[:33]
        for register, value in zip(registers, [0, *values, PC], strict=True):
            register.value = value.to_bytes(4, "little")
        try:
            core._base_tick(0)
        except (IndexError, OverflowError) as error:
            return repr(error)
        return [register.value for register in registers], l1.read(0, SIZE), coprocessor.written

    return run


fast, wolfpines, chance, compared = machine(fast_cores.FastCore), machine(BabyRISCV), random.Random(0), 0
for _ in range(20_000):
    word = chance.choice((0, 1, 32, chance.getrandbits(7))) << 25 | chance.getrandbits(18) << 7 | chance.choice(OPCODES)
    word = fast_cores.NOP if chance.random() < 0.01 else word
    values = [chance.choice((chance.choice(EDGES), chance.randrange(SIZE), chance.getrandbits(32))) for _ in range(31)]
    try:
        expected = wolfpines(word, values)
    except (UnboundLocalError, ZeroDivisionError):  # its own faults: a narrow load that stalls, and a division by zero
        continue
    assert fast(word, values) == expected, hex(word)
    compared += 1
print(compared)
