"""Allocations that did not fit, and by how much."""

from __future__ import annotations

import re

from devrun.results.finding import Finding, Kind
from devrun.triage.rules import Message, Rule

_SMALLER_BUFFERS = "Use smaller blocks, fewer tiles in each circular buffer, or a narrower data format"
_BY_MEMORY = {
    "L1": (Kind.L1_OVERFLOW, "Keep the tensor in DRAM, shard it over more cores, or deallocate L1 tensors sooner."),
    "L1_SMALL": (Kind.L1_OVERFLOW, "Raise l1_small_size in open_device: convolution and pooling need it non-zero."),
    "DRAM": (Kind.DRAM_OVERFLOW, "Deallocate tensors sooner, or use a smaller batch or a narrower data format."),
    "TRACE": (Kind.TRACE, "Raise trace_region_size in open_device, or release traces that are no longer needed."),
}
_TOO_LARGE = {
    "L1": "Keep the tensor in DRAM, or shard it over more cores.",
    "DRAM": "Split the tensor, over steps or over devices, or shrink it. Check its shape and its padding too.",
}


def _size(count: int) -> str:
    unit, scale = ("MiB", 1 << 20) if count >= 1 << 20 else ("KiB", 1 << 10)
    return f"{count} B ({count / scale:.1f} {unit})" if count >= 1 << 10 else f"{count} B"


def _number(before: str, match: re.Match[str], after: str = " ?B") -> int | None:
    """A figure from the message's tail, which varies by release. `after` shows that the line was not cut within it."""
    found = re.search(rf"{before} ?(\d{{1,20}}){after}", match[0])
    return int(found[1]) if found else None


def _evidence(message: Message) -> str:
    """The message, and the op that asked for the memory if its backtrace names one."""
    op = re.search(r"ttnn::(?:operations|prim)::[\w:]{1,120}\w", " ".join(message.entry.frames))
    return message.quoted + (f", in {op[0]}" if op else "")


def _out_of_memory(message: Message) -> Finding:
    match = message.match
    kind, advice = _BY_MEMORY[match["memory"]]
    need = _number(r"(?:needs to store|banks \()", match)
    bank = _number("bank size is(?: only)?", match)
    free = _number(r"free:", match)
    block = _number("largest free block:", match)
    if need is None:
        shortfall = ""
    elif bank is not None and need > bank and match["memory"] in _TOO_LARGE:
        shortfall = f" Each bank needs {need} B and holds only {bank} B even when empty: over by {_size(need - bank)}."
        advice = f"Freeing other tensors cannot help. {_TOO_LARGE[match['memory']]}"
    elif free is not None and block is not None and block < need <= free:
        shortfall = (
            f" Each bank needs {need} B and has {free} B free, but in pieces: the largest is too small by "
            f"{_size(need - block)}."
        )
    elif free is not None and need > free:
        shortfall = f" Each bank needs {need} B and has {free} B free: over by {_size(need - free)}."
    elif bank is not None and need > bank:
        shortfall = f" Each bank needs {need} B and holds only {bank} B: over by {_size(need - bank)}."
    else:
        shortfall = f" Each bank needs {_size(need)}; the log does not say how much was free."
    return Finding(
        kind,
        f"A buffer of {_size(int(match['size']))} does not fit in {match['memory']}.{shortfall}",
        advice,
        evidence=_evidence(message),
    )


def _clash(message: Message) -> Finding:
    match = message.match
    start, end = _number("allocated at", match, " "), _number("region ends at", match, "")
    by = f" by {_size(end - start)}" if start is not None and end is not None and end > start else ""
    return Finding(
        Kind.L1_OVERFLOW,
        f"An operation's {match['buffers']} overlap tensors that live in L1{by}.",
        f"Deallocate L1 tensors before this operation, or move them to DRAM. {_SMALLER_BUFFERS} if that is not enough.",
        evidence=_evidence(message),
    )


def _beyond(message: Message) -> Finding:
    match = message.match
    need, limit = _number("grow to", match), _number("max L1 size of", match)
    by = f": they reach {need} B of {limit} B, over by {_size(need - limit)}" if need and limit and need > limit else ""
    return Finding(
        Kind.L1_OVERFLOW,
        f"An operation's {match['buffers']} do not fit in L1{by}.",
        f"{_SMALLER_BUFFERS}.",
        evidence=_evidence(message),
    )


def _trace_region(message: Message) -> Finding:
    match = message.match
    need, region = int(match["size"]), _number("but only", match)
    by = f" of {region} B: over by {_size(need - region)}" if region is not None and need > region else ""
    return Finding(
        Kind.TRACE,
        f"The live traces need {_size(need)}, more than the trace region{by}.",
        f"Pass trace_region_size={need} or more to open_device, or release traces that are no longer needed.",
        evidence=message.quoted,
    )


_STATIC = r"(?:Statically allocated )?(?P<buffers>(?:circular|dataflow) buffers) "


def _out_of(memory: str) -> Rule:
    pattern = rf"Not enough space [a-z ]{{0,40}}to allocate (?P<size>\d{{1,20}}) B (?P<memory>{memory})\b.*"
    return Rule((f" B {memory} ".encode(),), f"(?:Out of Memory: )?{pattern}", _out_of_memory)


def _shortened(message: Message) -> Finding:
    """As people and test tables abridge it."""
    kind, advice = _BY_MEMORY[memory := message.match["memory"]]
    return Finding(kind, f"A buffer does not fit in {memory}.", advice, evidence=message.quoted)


RULES = (
    *map(_out_of, _BY_MEMORY),
    Rule((b"clash with L1 buf",), _STATIC + r"(?:in program \S{1,20} )?clash with L1 buffers.*", _clash),
    Rule(
        (b"buffers on core range", b"beyond max L1"),
        _STATIC + r"(?:on core range [^{]|[^{]{0,60}beyond max L1).*",
        _beyond,
    ),
    Rule((b"Out of Memory",), r"Out of Memory[^{]{0,100}?\b(?P<memory>L1_SMALL|L1|DRAM)\b.*", _shortened),
    Rule((b"Creating trace buffers",), r"Creating trace buffers of size (?P<size>\d{1,20}) ?B.*", _trace_region),
)
