"""Errors that no rule knows: their own words, who raised them, and no guess at a cure."""

from __future__ import annotations

import re
from collections.abc import Sequence

from devrun.results.finding import Finding, Kind
from devrun.triage import stacks, text
from devrun.triage.rules import Weight
from devrun.triage.wrappers import Entry, Level

_DRIVER = "The user-mode driver (tt-umd)"
_FABRIC = "tt-metal's fabric"
_BY_SOURCE = {
    r"luwen|crates/": "luwen, the library under tt-smi and tt-flash,",
    r"umd/|tt::umd::|^(?:UMD|SiliconDriver)$": _DRIVER,
    r"/operations/(?:experimental/)?(\w{1,60}(?:/(?!device/)\w{1,60})?)/": "ttnn's {} operation",
    r"(?:ttnn|tt_eager)/(?:cpp|core|api|tt_dnn|tensor)/": "ttnn",
    r"/fabric/|^Fabric$": _FABRIC,
    r"/allocator/": "tt-metal's allocator",
    r"/jit_build/|^BuildKernels$": "tt-metal's kernel build",
    r"tt-mlir/(?!.*tt-metal/)|^RuntimeTT": "tt-mlir",
    r"profiler": "tt-metal's profiler",
    r"tt_metal/|^(?:Metal|Always|LLRuntime|Op|Device|Dispatch|Distributed|Test)$": "tt-metal",
}
_OPENING = (
    r"umd/device/(?:topology|pcie|cluster|arc)|tt_cluster\.cpp|device_(?:pool|manager)\.cpp|firmware_initializer"
    r"|topology_mapper|open_driver|Cluster::Cluster|umd::TopologyDiscovery|umd::PCIDevice::PCIDevice"
    r"|(?:init(?:ialize)?_control_plane|ControlPlane::ControlPlane|MetalContext::initialize)\("
)
"""Source files and stack frames that run while a device is being opened."""
_COMPLAINT = (
    r"(?:\S{1,300}: |loc\(.{1,300}\): |(?!Max|Mean|Avg|Abs|Rel)[A-Z]\w{1,20} )?"
    r"(?:[Ff]atal )?(?:[Ee]rror|ERROR|FATAL)\b(?::| at| in|!) ?(?:\D{12}|\w{3,60}: \D{6})"
    r"|.{0,600}?(?:Check failed: |Assertion [`'].{1,500} failed|undefined reference to "
    r"| failed with (?:error|exit|code|status))"
)
_USUAL_THROWS = {
    "system_memory_manager.cpp": "a timeout of the device, after a hang",
    "bank_manager.cpp": "a buffer that does not fit in L1 or DRAM",
    "program.cpp": "circular buffers that do not fit in L1",
    "build.cpp": "a kernel that did not build",
}
"""pytest's summary and CI's annotations keep only an error's header."""
_RELAYED = (
    r"Error code: \d|Bad StatusOr access|Engine ?[Cc]ore (?:init|enc)|returned non-zero exit|ChildFailedError"
    r"|Engine process failed|See (?:root cause|stack trace) above|failed with exception!|System error message"
)
"""What a wrapper raises after the real error has been printed."""
_READ_THE_TRACEBACK = "Read the traceback in the output."


def weight(entry: Entry) -> Weight | None:
    """None if it is no error."""
    if entry.level in (Level.INFO, Level.WARNING):
        return None
    if entry.macro or entry.level is Level.RAISED:
        return Weight.CAUSE
    if entry.level is Level.ERROR and len(entry.text) > 12:
        return Weight.SURVIVABLE if _component(entry) else Weight.SYMPTOM
    return Weight.SYMPTOM if re.match(_COMPLAINT, entry.text) else None


def finding(entry: Entry) -> Finding:
    # The logger's own header file is not where an error comes from.
    has_place = ":" in entry.source and "assert." not in entry.source
    place = ": ".join(filter(None, [f"{entry.macro or 'from'} {entry.source}", entry.condition])) if has_place else ""
    # With no message or no line, the stack is all that tells this error from another.
    stack = "" if has_place and entry.text else stacks.where(entry.frames)
    evidence = text.quote(", ".join(filter(None, [place, stack, entry.caller and f"called at {entry.caller}"]))) or None
    who, words = _component(entry), text.quote(entry.text)
    if not who and entry.exception not in ("", "panic"):
        explanation = f"Python raised {entry.exception}{': ' * bool(words)}{words}"
        step = _READ_THE_TRACEBACK + " This error only passes on an earlier one: look above it." * is_relayed(entry)
        return Finding(Kind.OTHER, explanation, step, evidence=evidence)
    if entry.exception not in ("", "panic", "RuntimeError", "Exception") and not entry.macro:
        words = f"{entry.exception}{': ' * bool(words)}{words}"
    is_opening = any(re.search(_OPENING, line) for line in [entry.source, *entry.frames])
    if not words and entry.frames:
        words, step = entry.condition or entry.source, "Read the check at the line given, which has no message."
    elif not words:
        words, step = entry.condition or entry.source, "Its message, if it has one, is missing from this text."
        if usual := entry.macro == "TT_THROW" and _USUAL_THROWS.get(entry.source.rpartition("/")[2].partition(":")[0]):
            step += f" From that file it is most often {usual}."
    else:
        step = "Read the check at the line given." if has_place else "Read the lines before it."
    return Finding(
        Kind.DEVICE_INIT if is_opening else Kind.OTHER,
        f"{who or 'The program'}{', while opening the device,' * is_opening}{text.OWN_WORDS}{words}",
        f"{text.NO_ADVICE} {step}" + " devrun doctor checks the host's set-up." * is_opening,
        evidence=evidence,
    )


def has_advice(finding: Finding) -> bool:
    return not finding.next_step.startswith((text.NO_ADVICE, _READ_THE_TRACEBACK))


def is_relayed(entry: Entry) -> bool:
    return bool(re.search(_RELAYED, entry.text))


def is_repeat(entry: Entry, others: Sequence[Entry], known: Sequence[Entry]) -> bool:
    """Whether another error says more fully what this one says. `known` are those that have a rule."""
    whole = [other for other in others if other is not entry and other.text and not other.is_summary]
    if entry.is_summary and any(other.test and entry.test.endswith(other.test.replace(".", "::")) for other in whole):
        return True
    if entry in known:
        return False
    is_empty = entry.exception in ("Exception", "RuntimeError") and not (entry.text or entry.macro)
    if is_empty or is_relayed(entry):
        return not all(map(is_relayed, whole))
    stem = entry.text.removesuffix("...")
    if (entry.macro and not stem) or (stem != entry.text and "TT_".startswith(stem[:3])):
        # Only the header is left. Beside an error of the runtime that has no header, it is that one's.
        source = entry.source.removesuffix("...")
        return any(
            other.source.startswith(source) or ("/" not in other.source and (other.macro or other in known))
            for other in whole
        )
    # It was cut, by pytest or by whoever copied it.
    if stem and any(other.text.startswith(stem) for other in (whole if stem != entry.text else known)):
        return True
    # What is only logged beside a known error is its run-up or its aftermath.
    is_logged = entry.level is Level.ERROR and not entry.macro
    return any(is_logged or (other.text and other.text[:80] in entry.text) for other in known)


def _component(entry: Entry) -> str:
    for clue in (entry.source, *entry.frames[1:3], entry.logger):
        for pattern, name in _BY_SOURCE.items():
            if clue and (found := re.search(pattern, clue)):
                return name.format(*found.groups())
    if tool := re.search(r"/tt_(smi|flash|topology)/", entry.caller):
        return f"tt-{tool[1]}"
    return "tt-metal" if entry.macro else ""
