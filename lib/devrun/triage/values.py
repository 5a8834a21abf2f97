"""A result that does not match its reference, and what its PCC says about why."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from devrun.results.finding import Finding, Kind
from devrun.triage import text
from devrun.triage.rules import Message, Rule

if TYPE_CHECKING:
    from devrun.triage.wrappers import Entry

MISMATCH = "A result does not match its reference"
_NUMBER = r"(?<![\w.])-?(?:\d{1,3}\.\d{1,20}(?:e-?\d{1,3})?|nan\b)"
_LIMIT = rf"(?i)(?:expected|required|threshold|below|should be|[<>])\D{{0,12}}?{_NUMBER}"
_CALL = r"\+ {1,9}(?:where|and) .*|\b\w{1,60}_pcc\([a-z].*"
"""pytest shows a comparison's arguments, which are tensors and the limit."""
_PCC = rf"(?i:pcc)(?:_value)?\b.{{0,40}}?(?P<pcc>{_NUMBER})|^(?P<bare>-?(?:0\.\d{{1,20}}|[\d.]{{1,20}}e-\d\d|nan))$"
_COMPARISON = (
    r"(?i:(?<![a-z_/-])(?:pcc|allclose)\b|(?:output|tensor|value|result)s? (?:mismatch|do(?:es)? not match))"
    r"|[AR]TOL|ULP|Equal check|Mismatched elements|torch\.equal|_pcc\("
)
_FIND_THE_OP = "devrun --check-ops names the first ttnn op that is wrong."
_MEANINGS = {
    0.3: "The output is all but unrelated to the reference. In one op that points to addressing, layout or "
    "synchronisation rather than precision. ",
    0.95: "The output is partly right: some of its elements may be wrong, or errors have grown over many ops. ",
    1.01: "The output is close: rounding can do that (data format, fidelity), and so can a few wrong elements. ",
}


def pcc_in(words: str) -> float | None:
    """The measured one, not its limit. `assert_with_pcc` gives only the number."""
    found = re.search(_PCC, re.sub(f"{_LIMIT}|{_CALL}", "", words[:1000]))
    return float(found["pcc"] or found["bare"]) if found else None


def read(entry: Entry) -> Finding | None:
    """Of a message that is known to report a failure. None if it is not about a comparison."""
    has_a_pcc = pcc_in(entry.text) is not None
    # The runtime's own checks, and other exceptions, speak of mismatches between arguments.
    is_a_test = not entry.macro and entry.exception in ("", "AssertionError", "Failed")
    is_about_values = re.search(_COMPARISON, entry.text[:1000])
    return (
        _mismatch(entry.text) if (has_a_pcc and entry.macro) or (is_a_test and (has_a_pcc or is_about_values)) else None
    )


def _mismatch(words: str) -> Finding:
    pcc = pcc_in(words)
    if pcc is None:
        meaning = ""
    elif math.isnan(pcc) or pcc == 0:
        meaning = "A PCC of 0 or NaN comes from an output that is constant, has one element, or holds NaN or infinity. "
    else:
        meaning = next((meaning for below, meaning in _MEANINGS.items() if pcc < below), "")
    said = f"PCC {words}" if re.fullmatch(_NUMBER, words) else text.quote(words)
    return Finding(Kind.OTHER, f"{MISMATCH}: {said}", meaning + _FIND_THE_OP)


def _compared(message: Message) -> Finding | None:
    """torch gives its figures on lines of their own, after an empty one."""
    if message.entry.logger and not message.entry.exception:
        return None
    figures = " / ".join(line for line in message.after if line.startswith(("Mismatched elements", "Greatest ")))
    return replace(_mismatch(message.entry.text), evidence=text.quote(figures) or None)


def _asserted(message: Message) -> Finding | None:
    """A test that asserts a bare flag has logged its figures, before the traceback or in the captured output."""
    compared = re.fullmatch(rf"assert \w{{0,20}}\(?({_NUMBER})\)? >=? (\S{{1,30}})", message.entry.text)
    if compared and re.search(r"(?i)assert .{0,40}pcc", "".join(message.before[-1:])):
        return _mismatch(f"PCC {compared[1]}, expected {compared[2]}")
    if message.entry.text not in ("", "assert False"):
        return read(message.entry)
    lines = [*reversed(message.before), *message.after]
    figures = [line for line in lines if not (pcc_in(line) or 0) >= 0.99 and re.search(rf"PCC.{{0,9}}{_NUMBER}", line)]
    return _mismatch(figures[0]) if figures else None


RULES = (
    Rule(
        (
            b"PCC check failed",
            b"PCC comparison failed",
            b"Tensor-likes are not",
            b"Allclose check failed",
            b"Allclose comparison failed",
            b"Data mismatch",
        ),
        r"(?:PCC|Allclose) (?:check|comparison) failed|Tensor-likes are not (?:close|equal)|Data mismatch ->",
        _compared,
        lines_after=3,
    ),
    Rule((b"AssertionError",), r"^AssertionError: ", _asserted, lines_after=30),
)
