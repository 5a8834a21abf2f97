"""What the watcher says on the console."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile

from devrun.results.finding import Finding, Kind, Place
from devrun.triage import text
from devrun.triage.rules import Message, Rule, SignKind, Weight, says

_NOC_ADVICE = {
    "align": "Give source and destination the same alignment: 16 bytes in L1, and for DRAM reads 32 (64 on "
    "Blackhole). Check the page size and any offset added to the address.",
    "did not map": "No core has those coordinates. Kernels need virtual coordinates, not logical ones: check the "
    "runtime arguments and their order.",
    "circular buffer": "The transfer runs past the end of a circular buffer. Check its size against the pages "
    "reserved, and that a batch of pages never wraps around.",
    "mailboxes": "The address lies in memory that firmware owns. Look for an address argument that is 0 or unset.",
    "underflow": "The address lies below usable memory. Look for an address argument that is 0 or unset.",
    "overflow": "Address plus length runs past the end of memory. Check the page index, the page size and the length.",
    "zero length": "Skip the transfer when its size is 0, as on a core that was given no work.",
    "linked": "A linked multicast must be followed by another on the same channel. Leave the last one unlinked.",
    "multicast": "Check the multicast rectangle: worker cores only, and on NoC 1 start and end are swapped.",
}
_NOC_DEFAULT = "Check the coordinates, address and length of the transfer, and the runtime arguments they come from."
_ASSERT_ADVICE = {
    "pending NOC": "Add the barrier that the message names before the kernel returns.",
    "runtime arg": "The kernel reads more runtime arguments than the host set for this core. Compare the two lists.",
    "transaction id": "Use a transaction id within the limit that the message gives.",
    "command buffer": "Set the NoC transaction id back to 0 before the kernel returns.",
    "hardware fault": "Look for a wild or misaligned pointer in the kernel.",
}
_ASSERT_DEFAULT = (
    "Read the ASSERT on that line. If the kernel has none there, the line is in a header that it includes."
)
_PENDING = "At NKFW that is the firmware's check, not the kernel's: the kernel returned with NoC transfers pending."
_ADD_A_BARRIER = "End the kernel with a barrier for each kind of transfer that it makes: read, write or atomic."


def _advice(table: dict[str, str], message: str, default: str) -> str:
    return next((advice for words, advice in table.items() if words in message), default)


def _at(finding: Finding, line: str) -> Finding:
    """The finding, with as much of its place as the start of the line gives."""
    core = re.search(text.CORE, line[-160:])
    if not core:
        return finding
    place = Place(int(core["device"]) if core["device"] else None, int(core["x"]), int(core["y"]))
    if not core["type"]:
        where = f" The log gives only the physical core, ({place.x},{place.y})."
        return replace(finding, device=place.device, explanation=finding.explanation + where)
    return replace(
        finding, device=place.device, core=(place.x, place.y), core_type=text.core_type(core["type"]), cores=(place,)
    )


def _on_core(kind: Kind, match: re.Match[str], what: str, advice: str, context: list[str]) -> Finding:
    """A fault that stopped the device. Beside it the watcher lists the core's waypoints and each processor's kernel."""
    name = match["risc"].lower()
    risc = text.risc_name(name)
    finding = Finding(kind, f"{name.upper()} {what.rstrip('. ')}.", advice, reset=True, risc=risc)
    # What follows the next fault belongs to that one.
    lines = takewhile(lambda line: not re.search(_NEXT_FAULT, line), context)
    listed = "\n".join(map(text.without_source, lines))
    index = text.WORKER_RISCS.index(name) if name in text.WORKER_RISCS else int(name.startswith(("subord", "slave")))
    waypoints = re.search(r"Last (?:waypoint|debug status): ([\w, ]{1,80})", listed)
    codes = [code.strip() for code in waypoints[1].split(",")] if waypoints and risc else []
    kernels = {key.lower(): path for key, path in re.findall(rf"(?m)({text.RISC}) ?: (\S{{1,1000}})$", listed)}
    kernel = kernels.get(name) or kernels.get("erisc" if risc == "erisc" else "triscs" if "trisc" in name else "")
    finding = replace(finding, waypoint=codes[index] or None if index < len(codes) else None, kernel=_kernel(kernel))
    return _at(finding, match.string[: match.start()])


def _context(message: Message) -> list[str]:
    """Until 2024 the waypoints and kernels came first, and the fault last."""
    if "On core (" in message.match.string:
        return [line for line in message.before if "Watcher " not in line]
    return message.after


def _noc(message: Message) -> Finding:
    what = text.quote(message.match["what"])
    reason = what.partition("]")[2]  # before the first address, "multicast" is the operation and not the fault
    advice = _advice(_NOC_ADVICE, "zero length" if "len=0]" in what else reason or what, _NOC_DEFAULT)
    return _with_kernel(_on_core(Kind.NOC, message.match, what, advice, _context(message)), what)


def _assert(message: Message) -> Finding:
    words = text.without_source(message.match["what"])
    what = text.quote(re.split(r" Note that | (?:Current|Running) kernel:", words)[0])
    finding = _on_core(Kind.ASSERT, message.match, what, _advice(_ASSERT_ADVICE, what, _ASSERT_DEFAULT), message.after)
    if finding.waypoint == "NKFW" and finding.next_step == _ASSERT_DEFAULT:
        finding = replace(finding, explanation=f"{finding.explanation} {_PENDING}", next_step=_ADD_A_BARRIER)
    return _with_kernel(finding, words)


def _with_kernel(finding: Finding, words: str) -> Finding:
    kernel = re.search(r" kernel: (.{1,1000}?)(?:\.(?: |\\n|$)|$)", words)
    return replace(finding, kernel=_kernel(kernel[1])) if kernel else finding


def _kernel(path: str | None) -> str | None:
    return None if path == "blank" else path


def _stack_overflow(message: Message) -> Finding:
    match = message.match
    device = match.groupdict().get("device")
    where = f" The log gives only the virtual or physical core, {match['core']}." if match["core"] else ""
    return Finding(
        Kind.STACK_OVERFLOW,
        f"{(match['risc'] or '').upper() or 'A kernel'} used all of its stack, so memory next to it may be corrupt and "
        f"results wrong. The watcher does not stop the run for this.{where}",
        "Move large local arrays into L1 or a circular buffer, and cut the depth of calls.",
        device=int(device) if device else None,
        risc=text.risc_name(match["risc"] or ""),
        kernel=_kernel(match["kernel"]),
    )


def _stopped(kind: Kind, cause: str, advice: str) -> Finding:
    return Finding(kind, f"The watcher stopped the device because {cause}.", advice, reset=True)


def _old_transfer(message: Message) -> Finding:
    what = f"made an invalid NoC transfer, {message.match['transfer']}"
    return _on_core(Kind.NOC, message.match, what, _NOC_DEFAULT, _context(message))


def _context_alone(message: Message) -> Finding:
    kernels = [line for line in message.after if re.match(rf"{text.RISC} ?: (?!blank)", line)]
    return replace(_stopped(Kind.OTHER, "it found a fault", _CUT), evidence=text.quote(", ".join(kernels)) or None)


_CUT = "The lines that name the core are missing: look for them in the console output, not in watcher.log."
_CONTEXT_LINES = 24
_NEXT_FAULT = r"Watcher (?:detected NOC|stopped)| using noc\d |tripped an assert|Current kernel: "
_COORDINATE = r"(?P<core>\(x= ?\d{1,3},y= ?\d{1,3}\)|\d{1,3}-\d{1,3})"

RULES = (
    Rule((b"Watcher log file: ",), r"Watcher log file: (?P<detail>[^{].*)", lambda _: None, SignKind.WATCHER_LOG),
    Rule(
        (b" using noc", b"overflowed L1 with"),
        rf"(?P<risc>{text.RISC}) (?P<what>(?:using noc\d (?:tried to|accesses)\b|(?:core )?overflowed L1 with ).*)",
        _noc,
        SignKind.DEVICE_STOPPED,
        _CONTEXT_LINES,
        text.CORE,
    ),
    Rule(
        (b"tripped an assert", b"runtime arg index out", b"inter-kernel data race", b"hardware fault occ"),
        rf"(?P<risc>{text.RISC}) (?P<what>(?:tripped an assert|accessed \w{{1,10}} runtime arg index out of bounds"
        r"|detected an inter-kernel data race|hardware fault occurred).*)",
        _assert,
        SignKind.DEVICE_STOPPED,
        _CONTEXT_LINES,
        text.CORE,
    ),
    # The banner before these is their sign. Each word that a sign needs slows the search of all output.
    Rule(
        (b"NoC transaction id", b"NOC command buffer"),
        rf"(?P<risc>{text.RISC}) (?P<what>(?:used|detected) invalid N[oO]C .*)",
        _assert,
        lines_after=_CONTEXT_LINES,
    ),
    Rule(
        (b"Watcher detected NOC", b"due to bad NOC"),
        r"Watcher (?:detected NOC error and stopped device|stopped the device due to bad NOC).*",
        lambda _: _stopped(Kind.NOC, "a kernel made an invalid NoC transfer", _CUT),
        SignKind.DEVICE_STOPPED,
    ),
    # In 2023 the processor and its transfer came last, in the exception.
    Rule((b"risc{",), rf"noc\d:(?P<risc>{text.RISC})(?P<transfer>\{{[^}}]{{0,100}}\}})", _old_transfer),
    Rule(
        (b"tripped assert",),
        r"Watcher (?:stopped the device due to tripped assert|detected tripped assert and stopped device)",
        lambda _: _stopped(Kind.ASSERT, "a kernel tripped an assert", _CUT),
        SignKind.DEVICE_STOPPED,
    ),
    Rule(
        (b"Watcher detected stack overflow",),
        rf"Watcher detected stack overflow on Device (?P<device>\d{{1,4}})"
        rf"(?: Core {_COORDINATE}(?:: {{1,3}}(?P<risc>\w{{1,30}}) ?!(?: Kernel (?P<kernel>.{{1,1000}}?) uses)?)?)?",
        _stack_overflow,
        SignKind.FAULT,
    ),
    Rule(
        (b"(OVERFLOW)",),
        rf"(?P<risc>{text.RISC}) {{1,3}}highest stack usage: [^,]{{1,40}}, on core {_COORDINATE}, "
        r"running kernel (?P<kernel>.{1,1000}?) \(OVERFLOW\)",
        _stack_overflow,
        SignKind.FAULT,
    ),
    Rule(
        (b"Watcher found corruption", b"Watcher data corrupt", b"Watcher unexpected ", b"Watcher read invalid"),
        r"Watcher (?:found corruption at|data corrupt(?:ion|ed),|unexpected \w{1,10} \w|read invalid watcher).*",
        says(
            _stopped(
                Kind.OTHER,
                "memory that firmware owns was overwritten",
                "Look for a write through a null or uninitialised pointer in the kernels that ran last.",
            )
        ),
        SignKind.DEVICE_STOPPED,
    ),
    Rule(
        (b"due to watcher error",),
        r"Device \d{1,4}: Aborting wait due to watcher error.*",
        says(_stopped(Kind.OTHER, "it found a fault", "Read the watcher's own message, earlier in the output.")),
        SignKind.DEVICE_STOPPED,
    ),
    Rule((b"While running kernels",), r"^While running kernels:", _context_alone, lines_after=5, weight=Weight.SYMPTOM),
    Rule(
        (b"went down after training",),
        r"Watcher detected that active eth link .*",
        says(_stopped(Kind.OTHER, "an ethernet link went down", "Reset the cabled boards together; check the cable.")),
        SignKind.DEVICE_STOPPED,
    ),
    Rule(
        (b"Press ENTER to unpause",),
        r"Press ENTER to unpause core",
        says(
            Finding(
                Kind.OTHER,
                "A kernel called PAUSE(), and the watcher waited for ENTER. With no terminal that wait never ends.",
                "Remove the PAUSE(), or set TT_METAL_WATCHER_DISABLE_PAUSE=1 for unattended runs.",
            )
        ),
        SignKind.PAUSE,
    ),
)
