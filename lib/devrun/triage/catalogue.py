"""Every rule for console output, and the words that lead to them."""

from __future__ import annotations

from functools import cache

from devrun.triage import (
    crashes,
    device_errors,
    faults,
    host,
    memory,
    runners,
    running_ops,
    setup_errors,
    ttsim,
    values,
)
from devrun.triage.anchors import Anchors
from devrun.triage.rules import Rule

RULES = (
    *faults.RULES,
    *memory.RULES,
    *host.RULES,
    *ttsim.RULES,
    *setup_errors.RULES,
    *device_errors.RULES,
    *crashes.RULES,
    *values.RULES,
    *runners.RULES,
    *running_ops.RULES,
)
"""The first that matches a message wins."""

MARKS = (
    *(b"TT_THROW", b"TT_ASSERT", b"FATAL", b"what():", b"libc++abi: ", b"Traceback (most", b"panicked at"),
    *(b"Error", b"Exception", b"ERROR", b"FAILED", b"ERR|", b"critical", b"error    |", b"[error]", b": error"),
    *(b"Fatal Python error", b"Segmentation fault", b"received signal", b"+ Timeout +", b"node down", b": Failure"),
    *(b"failure -- cmd", b"build failed", b"Out of Memory", b"Statically allocated", b"should be reset"),
    *(b"existence of an active", b"[tenstorrent]", b"Kernel panic", b"C++ exception", b"<failure m", b"::error"),
)
"""What comes with any failure. With the anchors of signs, these are few enough for the fast search."""

LONG = frozenset(
    {b"Traceback (most", b"Fatal Python error", b"+ Timeout +", b"failure -- cmd", b"build failed", b"Op Params"}
)
"""After these, the telling line may be far away."""

SIGN_WORDS = frozenset(anchor for rule in RULES if rule.sign for anchor in rule.anchors)
COMMON_WORDS = (*sorted(SIGN_WORDS), *MARKS)
ALL_WORDS = (*COMMON_WORDS, *(anchor for rule in RULES for anchor in rule.anchors))


_LOOSE_WORDS = (b"rror", b"fail", b"Failed: ", b" assert ", b"undefined ref", b" E ")


def may_complain(end: bytes) -> bool:
    """Whether the end of a log has words too common to look for in all of it."""
    return any(word in b" " + end for word in _LOOSE_WORDS)


@cache
def all_anchors() -> Anchors:
    return Anchors(ALL_WORDS, overlapping=True)


@cache
def _numbers() -> dict[bytes, list[int]]:
    numbers: dict[bytes, list[int]] = {}
    for number, rule in enumerate(RULES):
        for anchor in rule.anchors:
            numbers.setdefault(anchor, []).append(number)
    return numbers


def rules_for(line: bytes) -> list[Rule]:
    """Those that have an anchor in the line, in their order."""
    anchors = all_anchors()
    found = {number for index, _, _ in anchors.find(line) for number in _numbers().get(anchors.words[index], ())}
    return [RULES[number] for number in sorted(found)]
