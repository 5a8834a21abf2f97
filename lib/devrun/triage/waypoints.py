"""What a processor is doing at each waypoint, and what to try when it stays there."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Activity(IntEnum):
    """Within one core, the lower the value, the likelier that this processor holds up the others."""

    NOC = 0
    RUNNING = 1
    SEMAPHORE = 2
    BUFFER = 3
    COMPUTE = 4
    WAITS_FOR_OTHERS = 5
    IDLE = 6


class Meaning(NamedTuple):
    activity: Activity
    doing: str
    """Completes a sentence whose subject is the processor."""
    advice: str


_BALANCE = "Count the tiles pushed and popped on each circular buffer of this core: "
_SEMAPHORE = "Check that the core which signals it runs, has this core's coordinates and address, and "
_NOC = (
    "Check the coordinates, address and size of the last transfers, and for a multicast the number of "
    "destinations, which must match the rectangle."
)
_LOOP = (
    "Look for a loop that never ends, a poll of a value that never arrives, or a failed lightweight assert. "
    'WAYPOINT("A1") lines in the kernel narrow it down.'
)
_COMPUTE = (
    "Check that each cb_wait_front and cb_reserve_back in the compute kernel matches what the reader pushes and "
    "the writer pops, that tile_regs_acquire, commit, wait and release pair up, and that each operation has its init."
)

_NOC_WAITS = {
    "NRBW": "waits in noc_async_read_barrier for a read that has not come back",
    "NWBW": "waits in noc_async_write_barrier for a write that has not been acknowledged",
    "NABW": "waits in noc_async_atomic_barrier for an atomic that has not been acknowledged",
    "NWFW": "waits for its NoC writes to leave the core",
    "NPWW": "waits for its posted NoC writes to leave the core",
    "NARW": "is issuing a NoC read",
    "NAWW": "is issuing a NoC write",
    "NMWW": "is issuing a NoC multicast write",
    "NWIW": "is issuing an inline NoC write",
    "NSIW": "is incrementing a semaphore over the NoC",
    "NKFW": "has left the kernel and is checking that no NoC transfer is pending",
}
_COMPUTE_WAITS = {
    "UPMW": "is unpacking tiles for a matmul",
    "UPAW": "is unpacking one operand",
    "UABW": "is unpacking two operands",
    "UPTW": "is unpacking tiles to tilize",
    "UPUW": "is unpacking tiles to untilize",
    "UPRW": "is unpacking tiles for a reduction",
    "MWDW": "waits for the packer to release the destination register",
}
_PASSED = {
    "CWFD": "a cb_wait_front",
    "CRBD": "a cb_reserve_back",
    "NSD": "a semaphore wait",
    "NSMD": "a semaphore wait",
    "NRBD": "a read barrier",
    "NWBD": "a write barrier",
    "NABD": "an atomic barrier",
    "NARD": "a NoC read",
    "NAWD": "a NoC write",
    "MWDD": "the wait for the destination register",
    **{code[:-1] + "D": "an unpack" for code in _COMPUTE_WAITS if code.startswith("U")},
}
_OTHERS = {
    "CWFW": Meaning(
        Activity.BUFFER,
        "waits in cb_wait_front for tiles that the circular buffer's producer has not pushed",
        _BALANCE + "the producer pushes too few, pushes to another buffer, or is stuck itself.",
    ),
    "CRBW": Meaning(
        Activity.BUFFER,
        "waits in cb_reserve_back for room in a full circular buffer that its consumer has not popped",
        _BALANCE + "the consumer pops too few or is stuck itself, or the buffer is smaller than one reservation.",
    ),
    "NSW": Meaning(
        Activity.SEMAPHORE,
        "waits in noc_semaphore_wait for a semaphore to hold an exact value, usually set by another core",
        _SEMAPHORE + "does not step past the value.",
    ),
    "NSMW": Meaning(
        Activity.SEMAPHORE,
        "waits in noc_semaphore_wait_min for a semaphore to reach a value, usually raised by another core",
        _SEMAPHORE + "signals often enough.",
    ),
    "K": Meaning(Activity.RUNNING, "is inside its kernel and has passed no waypoint since the start", _LOOP),
    "R": Meaning(Activity.RUNNING, "is entering its kernel or, in releases before March 2025, inside it", _LOOP),
    "PASW": Meaning(
        Activity.RUNNING,
        "called PAUSE() and waits for ENTER on the host",
        "Remove the PAUSE(), or set TT_METAL_WATCHER_DISABLE_PAUSE=1 for unattended runs.",
    ),
    "NTW": Meaning(
        Activity.WAITS_FOR_OTHERS,
        "has finished and waits for the core's other processors",
        "None of them shows a wait, so look for a stray write into firmware memory, or run tt-triage.",
    ),
}
_FINISHED = frozenset({"W", "X", "I", "GW", "D", "RED"})
_FIRMWARE = frozenset({"GD", "KD", "NKFD", "NTD"})

DISPATCH_WAITS = frozenset({"HQW", "UAPW", "DAPW", "PSW", "PWW", "WCW", "QW"})
"""Only dispatch kernels show these."""

UNKNOWN = Meaning(
    Activity.RUNNING,
    "has not finished its kernel; the log has no waypoints to say where it is",
    "Run again with --watcher and without TT_METAL_WATCHER_DISABLE_WAYPOINT.",
)

# Without the watcher there are no waypoints, but these calls are where it would have put them.
_WAYPOINT_OF_CALL = {
    r"wait_ncrisc_trisc|wait_subordinates": "NTW",
    r"(?<!remote_)cb_wait_front|::wait_front|llk_wait_tiles": "CWFW",
    r"(?<!remote_)cb_reserve_back|::reserve_back|llk_wait_for_free_tiles": "CRBW",
    r"semaphore_wait_min|::wait_min|remote_cb_(?:wait_front|reserve_back)": "NSMW",
    r"semaphore_wait|Semaphore.{0,80}::wait": "NSW",
    r"async_read_barrier": "NRBW",
    r"async_write_barrier": "NWBW",
    r"async_atomic_barrier": "NABW",
    r"writes_flushed": "NWFW",
    r"wait_for_dest_available": "MWDW",
}


def implied(functions: Iterable[str]) -> str | None:
    """The waypoint that a call stack stands for."""
    calls = " ".join(function[:200] for function in functions)
    return next((code for pattern, code in _WAYPOINT_OF_CALL.items() if re.search(pattern, calls)), None)


def has_returned(code: str) -> bool:
    return code in _FINISHED or code == "NTW"


def meaning(code: str, risc: str | None) -> Meaning:
    if code in _FINISHED:
        return Meaning(Activity.IDLE, "is idle", "")
    if code in _FIRMWARE:
        advice = "Look for a stray write into firmware memory, or run tt-triage."
        return Meaning(Activity.WAITS_FOR_OTHERS, "is in firmware, between kernels", advice)
    if code in _NOC_WAITS:
        return Meaning(Activity.NOC, _NOC_WAITS[code], _NOC)
    if len(code) == 4 and code[0] + code[-1] == "NW" and code not in _OTHERS:
        return Meaning(Activity.NOC, "is in a NoC call that has not returned", _NOC)
    if code in _COMPUTE_WAITS:
        return Meaning(Activity.COMPUTE, _COMPUTE_WAITS[code], _COMPUTE)
    if code in _PASSED:
        known = Meaning(Activity.RUNNING, f"got past {_PASSED[code]} and has passed no waypoint since", _LOOP)
    else:
        advice = f'Search the kernel and its headers for WAYPOINT("{code}"), and read on from there.'
        known = _OTHERS.get(code) or Meaning(Activity.RUNNING, f"last passed the waypoint {code}", advice)
    # A compute kernel's waits for circular buffers have no waypoints, so there "running" often means waiting.
    if known.activity is Activity.RUNNING and code != "PASW" and (risc or "").startswith("trisc"):
        return Meaning(Activity.COMPUTE, known.doing, _COMPUTE)
    return known
