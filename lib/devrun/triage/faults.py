"""What the watcher says on the console."""

from __future__ import annotations

import re

from devrun.triage import text
from devrun.triage.findings import Finding, Kind, Place
from devrun.triage.rules import Rule, SignKind, says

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
    "multicast": "Check the multicast rectangle: worker cores only, and on NoC 1 start and end are swapped.",
}
_NOC_DEFAULT = "Check the coordinates, address and length of the transfer, and the runtime arguments they come from."
_ASSERT_ADVICE = {
    "pending NOC": "Add the barrier that the message names before the kernel returns.",
    "runtime arg": "The kernel reads more runtime arguments than the host set for this core. Compare the two lists.",
    "hardware fault": "Look for a wild or misaligned pointer in the kernel.",
}
_ASSERT_DEFAULT = (
    "Read the ASSERT on that line. If the kernel has none there, the line is in a header that it includes."
)


def _advice(table: dict[str, str], message: str, default: str) -> str:
    return next((advice for words, advice in table.items() if words in message), default)


def _on_core(kind: Kind, match: re.Match[str], what: str, advice: str) -> Finding:
    """A fault that stopped the device, with as much of its place as the line gives."""
    risc = text.risc_name(match["risc"])
    finding = Finding(kind, f"{match['risc'].upper()} {what.rstrip('. ')}.", advice, reset=True, risc=risc)
    core = re.search(text.CORE, match.string[: match.start()][-160:])
    if not core:
        return finding
    place = Place(int(core["device"]) if core["device"] else None, int(core["x"]), int(core["y"]))
    if not core["type"]:
        where = f" The log gives only the physical core, ({place.x},{place.y})."
        return finding._replace(device=place.device, explanation=finding.explanation + where)
    return finding._replace(
        device=place.device, core=(place.x, place.y), core_type=text.core_type(core["type"]), cores=(place,)
    )


def _noc(match: re.Match[str]) -> Finding:
    what = text.quote(match["what"])
    reason = what.partition("]")[2]  # before the first address, "multicast" is the operation and not the fault
    return _on_core(Kind.NOC, match, what, _advice(_NOC_ADVICE, reason or what, _NOC_DEFAULT))


def _assert(match: re.Match[str]) -> Finding:
    message = text.without_source(match["what"])
    what = text.quote(re.split(r" Note that | Current kernel:", message)[0])
    kernel = re.search(r"Current kernel: (.{1,1000}?)\.(?: |\\n|$)", message)
    finding = _on_core(Kind.ASSERT, match, what, _advice(_ASSERT_ADVICE, what, _ASSERT_DEFAULT))
    return finding._replace(kernel=_kernel(kernel[1]) if kernel else None)


def _kernel(path: str) -> str | None:
    return None if path == "blank" else path


def _context(finding: Finding, line: str) -> Finding:
    """After a fault the watcher lists the core's waypoints, then each processor's kernel."""
    line = text.without_source(line)
    if finding.risc is None:
        return finding
    if finding.waypoint is None and (listed := re.search(r"Last (?:waypoint|debug status): ([\w, ]{1,80})", line)):
        codes = [code.strip() for code in listed[1].split(",")]
        index = 0 if finding.risc == "erisc" else text.WORKER_RISCS.index(finding.risc)
        if finding.risc == "erisc" and finding.explanation.startswith(("SUBORDINATE", "SLAVE")):
            index = 1
        return finding._replace(waypoint=codes[index] or None) if index < len(codes) else finding
    if finding.kernel is None and (listed := re.search(rf"({text.RISC}) ?: (\S{{1,1000}})$", line)):
        name = listed[1].lower()
        if text.risc_name(name) == finding.risc or (name == "triscs" and finding.risc.startswith("trisc")):
            return finding._replace(kernel=_kernel(listed[2]))
    return finding


def _stack_overflow(match: re.Match[str]) -> Finding:
    device = match.groupdict().get("device")
    where = f" The log gives only the virtual or physical core, {match['core']}." if match["core"] else ""
    return Finding(
        Kind.STACK_OVERFLOW,
        f"{(match['risc'] or '').upper() or 'A kernel'} used all of its stack, so memory next to it may be corrupt and "
        f"results wrong. The watcher does not stop the run for this.{where}",
        "Move large local arrays into L1 or a circular buffer, and cut the depth of calls.",
        device=int(device) if device else None,
        risc=text.risc_name(match["risc"] or ""),
        kernel=_kernel(match["kernel"] or "blank"),
    )


def _stopped(kind: Kind, cause: str, advice: str) -> Finding:
    return Finding(kind, f"The watcher stopped the device because {cause}.", advice, reset=True)


_CUT = "The lines that name the core are missing: look for them in the console output, not in watcher.log."
_COORDINATE = r"(?P<core>\(x= ?\d{1,3},y= ?\d{1,3}\)|\d{1,3}-\d{1,3})"

RULES = (
    Rule((b"Watcher log file: ",), r"Watcher log file: (?P<detail>[^{].*)", None, SignKind.WATCHER_LOG),
    Rule(
        (b" using noc", b"overflowed L1 with"),
        rf"(?P<risc>{text.RISC}) (?P<what>(?:using noc\d (?:tried to|accesses) |(?:core )?overflowed L1 with ).*)",
        _noc,
        SignKind.DEVICE_STOPPED,
        _context,
        quotes=False,
    ),
    Rule(
        (b"tripped an assert", b"runtime arg index out", b"inter-kernel data race", b"hardware fault occ"),
        rf"(?P<risc>{text.RISC}) (?P<what>(?:tripped an assert|accessed \w{{1,10}} runtime arg index out of bounds"
        r"|detected an inter-kernel data race|hardware fault occurred).*)",
        _assert,
        SignKind.DEVICE_STOPPED,
        _context,
        quotes=False,
    ),
    Rule(
        (b"Watcher detected NOC", b"due to bad NOC"),
        r"Watcher (?:detected NOC error and stopped device|stopped the device due to bad NOC).*",
        says(_stopped(Kind.NOC, "a kernel made an invalid NoC transfer", _CUT)),
        SignKind.DEVICE_STOPPED,
    ),
    Rule(
        (b"tripped assert",),
        r"Watcher (?:stopped the device due to tripped assert|detected tripped assert and stopped device)",
        says(_stopped(Kind.ASSERT, "a kernel tripped an assert", _CUT)),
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
        (b"Watcher found corruption", b"Watcher data corruption", b"Watcher unexpected ", b"Watcher read invalid"),
        r"Watcher (?:found corruption at|data corruption,|unexpected \w{1,10} \w|read invalid watcher).*",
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
