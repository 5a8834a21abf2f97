"""The smallest kernel that the runtime will load."""

import struct

ADDRESS = 0x8000
HEADER_SIZE, SEGMENT_SIZE, SECTION_SIZE = 52, 32, 40
NOP = 0x13


def placeholder_kernel() -> bytes:
    """A 32-bit RISC-V executable of four no-ops. The loader insists on a symbol table and a relocation."""
    text = struct.pack("<4I", NOP, NOP, NOP, NOP)
    names = b"\0.text\0.symtab\0.strtab\0.rela.text\0_start\0".ljust(48, b"\0")
    symbols = bytes(16) + struct.pack("<IIIBBH", names.index(b"_start"), ADDRESS, len(text), 0x12, 0, 1)
    relocation = struct.pack("<III", ADDRESS, 1 << 8, 0)  # R_RISCV_NONE, against _start
    sections = (
        # name, type, flags, address, contents, link, info, size of an entry
        (b".text", 1, 6, ADDRESS, text, 0, 0, 0),
        (b".symtab", 2, 0, 0, symbols, 3, 1, 16),
        (b".strtab", 3, 0, 0, names, 0, 0, 0),
        (b".rela.text", 4, 0x40, 0, relocation, 2, 1, 12),
    )
    start = HEADER_SIZE + SEGMENT_SIZE
    body, table = b"", bytes(SECTION_SIZE)
    for name, kind, flags, address, contents, link, info, entry_size in sections:
        place = (address, start + len(body), len(contents))
        table += struct.pack("<10I", names.index(name), kind, flags, *place, link, info, 4, entry_size)
        body += contents
    identity = struct.pack("<16sHHI", b"\x7fELF\1\1\1", 2, 243, 1)  # an executable for RISC-V
    places = struct.pack("<4I", ADDRESS, HEADER_SIZE, start + len(body), 0)
    counts = struct.pack("<6H", HEADER_SIZE, SEGMENT_SIZE, 1, SECTION_SIZE, len(sections) + 1, 3)
    segment = struct.pack("<8I", 1, start, ADDRESS, ADDRESS, len(text), len(text), 5, 4)
    return identity + places + counts + segment + body + table
