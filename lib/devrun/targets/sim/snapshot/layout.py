"""Where a worker keeps its state, as the headers of this release of ttnn lay it out."""

from __future__ import annotations

import struct
from typing import NamedTuple

RISCS = ("brisc", "ncrisc", "trisc0", "trisc1", "trisc2")
# In L1.
RUN_STATES, LAUNCH_NUMBER, LAUNCHES, GO_MESSAGE, SIGNAL = 0x18, 0x1C, 0x20, 0x2A0, 0x2A3
GO, DONE = 0x80, 0
PROGRAM = slice(0x7230, 0x18630)
"""The kernels and their arguments, which the host writes anew for each launch. The firmware lies below."""
SEMAPHORE_BYTES, MOST_SEMAPHORES = 16, 16
# In a processor's address space.
LOCAL_MEMORY, NOC_INTERFACES, STREAMS = 0xFFB00000, (0xFFB20000, 0xFFB30000), 0xFFB40000
NCRISC_CODE = 0xFFC00000
# Each circular buffer has its two counters in the registers of one stream.
FIRST_STREAM, STREAM_BYTES, MOST_BUFFERS, POPPED, PUSHED = 8, 0x1000, 32, 12, 16

_LAUNCH = struct.Struct("<8x I8x H4x H 16x 5I I 10x B x")


class Launch(NamedTuple):
    code: dict[str, int]
    """Where the kernel of each processor that has one starts."""
    pages: dict[int, int]
    """Of each circular buffer."""
    semaphores: int


def read_launch(l1: bytes) -> Launch:
    message = LAUNCHES + l1[LAUNCH_NUMBER] * _LAUNCH.size
    base, semaphores, buffers, *offsets, buffer_mask, enables = _LAUNCH.unpack_from(l1, message)
    code = {risc: base + offsets[number] for number, risc in enumerate(RISCS) if enables >> min(number, 2) & 1}
    indices = [index for index in range(MOST_BUFFERS) if buffer_mask >> index & 1]
    pages = {index: word(l1, base + buffers + 16 * index + 8) for index in indices}
    return Launch(code, pages, base + semaphores)


def counter_at(offset: int) -> tuple[int, int] | None:
    """The circular buffer and its counter, if this offset from STREAMS is one."""
    stream, register = divmod(offset, STREAM_BYTES)
    is_counter = register in (POPPED, PUSHED) and 0 <= stream - FIRST_STREAM < MOST_BUFFERS
    return (stream - FIRST_STREAM, register) if is_counter else None


def word(data: bytes, offset: int = 0) -> int:
    return int.from_bytes(data[offset : offset + 4], "little")
