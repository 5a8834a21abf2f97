"""A process that died or stands still, and Linux's own oops: where its stack says that it was."""

from __future__ import annotations

import re
from itertools import takewhile
from typing import TYPE_CHECKING

from devrun.results.finding import Finding, Kind
from devrun.triage import stacks, text
from devrun.triage.rules import Message, Rule, Weight, family, says

if TYPE_CHECKING:
    from devrun.triage.wrappers import Entry

_STACK_LINES = 400
_SIGNALS = {
    "SEGV": "a segmentation fault",
    "Segmentation": "a segmentation fault",
    "BUS": "a bus error",
    "Bus": "a bus error",
    "FPE": "an arithmetic fault, such as an integer division by zero",
    "Floating": "an arithmetic fault, such as an integer division by zero",
    "ILL": "an illegal instruction",
    "Illegal": "an illegal instruction",
}
_NAME = rf"(?P<signal>{'|'.join(_SIGNALS)})"
_ANNOUNCED = r"Fatal Python error: |(?:received|terminated with) signal SIG|\bSignal: |Caught signal \d{1,2} \("
_BUS = (
    " A bus error means that mapped memory was not there: a card that was reset or left the bus, or too few huge pages "
    "or too little room in /dev/shm. Look at dmesg."
)
_DEVICE_WAITS = (
    r"CommandQueue\w{0,10}::finish|tt_metal::(?:\w{1,20}::)?(?:Finish|Synchronize)|fetch_queue_reserve_back"
    r"|completion_queue_wait_front|wait_until_cores_done|read_completion_queue|wait_for_outstanding_reads"
    r"|wait_for_non_mmio_flush|synchronize_device|clear_expected_num_workers|EventSynchronize|event_synchronize"
    r"|read_from_non_mmio|write_to_non_mmio|set_membar_flag"
)
_OOPS = r"\bBUG: |general protection fault|Kernel panic|task .{1,40} blocked for more than|WARNING: CPU"
_FIND_THE_KERNEL = "If it stays there, the device has hung. Run it again under devrun --watcher to name the kernel."


def _place(message: Message) -> str:
    """A traceback that comes later is another process's."""
    return stacks.where(list(takewhile(lambda line: not line.startswith("Traceback ("), message.after)))


def _crash(message: Message) -> Finding:
    signal = _SIGNALS[message.match["signal"]]
    place = _place(message)
    advice = (
        "Run that call alone. gdb --args gives the C++ stack, if the log has none."
        if place
        else "The log has no stack. Run it under devrun, which keeps Python's, or under gdb --args."
    )
    explanation = f"The process crashed with {signal}{', ' * bool(place)}{place}."
    # With no stack, only the last output says what the program was doing.
    last_words = "".join(f", after: {line}" for line in message.before[-1:] if not place)
    evidence = text.quote(message.quoted + last_words)
    return Finding(Kind.OTHER, explanation, advice + _BUS * ("bus" in signal), evidence=evidence)


def _aborted(place: str, last_words: str = "") -> Finding:
    return Finding(
        Kind.OTHER,
        f"The process aborted{', ' * bool(place)}{place}.",
        "Its reason is printed just before the abort, on stdout or on stderr.",
        evidence=text.quote(f"the line before it was: {last_words}") if last_words else None,
    )


def _corruption(message: Message) -> Finding:
    place = _place(message)
    return Finding(
        Kind.OTHER,
        f"The host's C or C++ code misused memory{', noticed ' * bool(place)}{place}: {message.quoted}",
        "Read the sanitizer's whole report."
        if "Sanitizer" in message.match[0]
        else "The damage was done earlier than it was noticed. AddressSanitizer or valgrind finds where.",
    )


def stack_alone(entries: list[Entry]) -> tuple[int, Finding] | None:
    """The first stack and the index of its last line. It is from a debugger, or its error has been cut off."""
    indexes = [
        index
        for index, entry in enumerate(entries)
        if stacks.is_frame(entry.text) or entry.text.startswith("Traceback (")
    ]
    if not indexes:
        return None
    rest = entries[indexes[0] : indexes[0] + _STACK_LINES]
    lines = [line for entry in rest for line in (entry.text, *entry.frames)]
    finding = _stack(lines) if re.search(r'tt::|mlir::|ttnn|tt_metal|File "', " ".join(lines)) else None
    return (indexes[-1], finding) if finding else None


def _stack(lines: list[str]) -> Finding | None:
    calls, place = stacks.native_calls(lines), stacks.where(lines)
    if not place:
        return None
    if any("RobustMutex" in call for call in calls[:3]):
        advice = "devrun status lists who holds the card. A reset does not free the lock."
        return Finding(Kind.CONTENTION, f"The stack shows a wait for the driver's lock, {place}.", advice)
    if any(re.match(r"#\d .{0,40}(?:abort|std::terminate) ?\(", line) for line in lines[:12]):
        return _aborted(place)
    if re.search(r"/tt_llk|/tt_metal/hw/", " ".join(lines[:4])):
        return Finding(Kind.OTHER, f"The stack is a kernel's, on the device. It ends {place}.", _FIND_THE_KERNEL)
    # Python's own tracebacks end in these calls for any error, so they show a wait only beside Ctrl-C.
    is_interrupted = any("KeyboardInterrupt" in line for line in lines)
    if re.search(_DEVICE_WAITS + "|to_torch|from_device" * is_interrupted, " ".join(calls[:8]) or place):
        explanation = f"The stack shows the host {place}, where it waits for the device."
        return Finding(Kind.OTHER, explanation, _FIND_THE_KERNEL)
    if is_interrupted:
        return Finding(Kind.OTHER, f"The program was interrupted (KeyboardInterrupt) {place}.", _FIND_THE_KERNEL)
    return Finding(
        Kind.OTHER,
        f"The log has a stack with no error beside it. It ends {place}.",
        "If an error was cut off, find it in the whole log. Otherwise start from that call.",
    )


def _oops(message: Message) -> Finding | None:
    if message.match[0].startswith("RIP") and re.search(_OOPS, " ".join(message.before)):
        return None
    lines = [message.match.string, *message.after]
    calls = [found[1] for line in lines if (found := re.search(r"([\w.]{1,100})\+0x\S{1,20} \[tenstorrent\]", line))]
    if not calls and not any("tenstorrent" in line.lower() for line in [*message.before, *lines]):
        return None
    place = (
        f"in tt-kmd's {', called from '.join(list(dict.fromkeys(calls))[:3])}" if calls else "near a message of tt-kmd"
    )
    is_blocked = "blocked for more" in message.match[0]
    return Finding(
        Kind.DEVICE_INIT,
        f"Linux reports {'a blocked task' if is_blocked else 'a fault in the kernel'}, {place}.",
        "Keep the whole of dmesg for a report to tt-kmd, reboot the host, and try the newest driver. "
        "A reset of the card does not mend the kernel's state.",
        evidence=message.quoted,
    )


_SIGNAL_WORDS = (
    b"Segmentation fault",
    b"Bus error",
    b"Floating point exc",
    b"Floating-point exc",
    b"Illegal instruction",
)
RULES = (
    Rule(
        (b"Fatal Python error", b"received signal", b"Signal: ", b"terminated with signal", b"Caught signal"),
        rf"(?:{_ANNOUNCED}){_NAME}.*",
        _crash,
        lines_after=_STACK_LINES,
    ),
    Rule(
        (
            b"BUG: ",
            b"general protection fault",
            b"Kernel panic",
            b"blocked for more than",
            b"WARNING: CPU",
            b"RIP: 0010",
        ),
        rf"(?:{_OOPS}|RIP: 0010).*",
        _oops,
        lines_after=80,
    ),
    family(
        Kind.OTHER,
        "The host ran out of memory, or was asked for an impossible amount. The card's memory is not meant.",
        "Watch the process's size and the container's limit. If it is small, look for a wrong size or shape.",
        """
        std::bad_alloc
        DefaultCPUAllocator: can't allocate memory
        DefaultCPUAllocator: not enough memory
        Out of memory: Killed process {}
        out of memory: Killed process {}
        """,
    ),
    Rule(
        (b"double free", b"free(): ", b"alloc(): ", b"munmap_chunk(", b"corrupted ", b"stack smash", b"Sanitizer: "),
        r"(?:double free or corruption|\b(?:free|[mc]alloc|realloc|munmap_chunk)\(\): [a-z]|malloc_consolidate\(\)"
        r"|corrupted (?:double-linked list|size vs)|stack smashing detected|(?<=[RG]: )[A-Z]\w{3,20}Sanitizer: ).*",
        _corruption,
        lines_after=_STACK_LINES,
    ),
    Rule(
        (b"Killed",),
        r"(?:^|(?<=\d )|(?<=9 \())Killed(?:$|\)| {2,}.*)",
        says(
            Finding(
                Kind.OTHER,
                "The process was killed (SIGKILL), most often because the host ran out of memory, or at a time limit.",
                "Look for the OOM killer in dmesg, and at the limits of the container and the job.",
            )
        ),
        weight=Weight.DEATH,
    ),
    Rule(
        _SIGNAL_WORDS,
        rf"(?:^|(?<=\d )|(?<=: )|(?<=\()|(?<=  )){_NAME}(?: fault| error|.point exception| instruction)\b.*",
        _crash,
        lines_after=_STACK_LINES,
        weight=Weight.DEATH,
    ),
    Rule(
        (b"error: Aborted", b"Aborted (core", b"Aborted   ", b"signal SIGABRT", b"Signal: Aborted"),
        r"Fatal Python error: Aborted|Aborted {1,30}\(core dumped\)|signal SIGABRT|Signal: Aborted",
        lambda message: _aborted(_place(message), "".join(message.before[-1:])),
        lines_after=_STACK_LINES,
        weight=Weight.DEATH,
    ),
)
