"""Errors that no other rule knows. They are reported in their own words."""

from __future__ import annotations

import re

from devrun.results.finding import Finding, Kind
from devrun.triage import faults, host, memory, text, ttsim
from devrun.triage.rules import Message, Rule, says

KNOWN = (*faults.RULES, *memory.RULES, *host.RULES, *ttsim.RULES)

_OPENING = (
    r"@ \S{0,300}(?:/umd/|tt_cluster\.cpp|device_pool\.cpp|firmware_initializer|topology_mapper|control_plane\.cpp)"
    r"|--- .{0,200}(?:open_driver|umd::Cluster::Cluster|umd::TopologyDiscovery|umd::PCIDevice::PCIDevice)"
)
"""Source files and stack frames that run while a device is being opened."""

# Source lines of a traceback are indented by four spaces; the exception is not.
_PYTHON_ERROR = r"(?:^|(?<=\S ))(?<!raise )(?:\w{1,60}\.){0,8}(?:[A-Z]\w{0,60})?(?:Error|Exception)(?:: .*|$)"


def _is_known(words: str) -> bool:
    raw = words.encode()
    if re.search(faults.OLD_TRANSFER, words):
        return True
    return any(anchor in raw and rule.match(words) for rule in KNOWN for anchor in rule.anchors)


def _runtime_error(words: str, message: Message) -> Finding | None:
    # The runtime nests errors, and the innermost has a line of its own.
    if not words.strip() or _is_known(words) or re.search(r"TT_(?:THROW|FATAL) @", words):
        return None
    if any(re.search(_OPENING, line) for line in [message.match.string, *message.after]):
        advice = "Run devrun doctor. If the host's set-up is sound, try devrun reset."
        return Finding(Kind.DEVICE_INIT, f"The device could not be opened: {text.quote(words)}", advice)
    advice = "Check the call's arguments against the message. If the script expects and catches the error, ignore it."
    return Finding(Kind.OTHER, f"The runtime raised an error: {text.quote(words)}", advice)


def _logged(message: Message) -> Finding | None:
    return _runtime_error(message.match["words"], message)


def _thrown(message: Message) -> Finding | None:
    """The words come on the line after `info:`. Whatever stands before `info:` is a prefix, and they have one too."""
    if escaped := re.search(r"\\ninfo:\\n(.{1,1000}?)(?:\\n|$)", message.match[0]):
        return _runtime_error(escaped[1], message)
    for line, following in zip(message.after[:3], message.after[1:], strict=False):
        if line.rstrip().endswith("info:"):
            return _runtime_error(following[line.rindex("info:") :], message)
    return _runtime_error(message.match[0].replace(" @ ", " at ", 1), message)


def _python_error(words: str) -> Finding | None:
    if _is_known(words) or re.search(r"TT_(?:THROW|FATAL) @", words):
        return None
    return Finding(Kind.OTHER, f"Python raised {text.quote(words)}", "Read the traceback in the output.")


def _traceback(message: Message) -> Finding | None:
    for line in message.after:
        if error := re.search(_PYTHON_ERROR, line):
            return _python_error(error[0])
        if line.endswith(("KeyboardInterrupt", "(most recent call last):")):
            break
    return None


RULES = (
    Rule(
        (b"TT_THROW", b"TT_FATAL"),
        r"TT_(?:THROW|FATAL)(?: @ .*|: (?P<words>.+))",
        lambda message: _logged(message) if message.match["words"] else _thrown(message),
        lines_after=8,
    ),
    Rule(
        (b"what():", b"libc++abi: "),
        r"(?:what\(\): |libc\+\+abi: terminating due to uncaught exception of type \S{1,100}) (?P<words>.+)",
        _logged,
        lines_after=8,
    ),
    Rule((b"Traceback (most recent",), r"Traceback \(most recent call last\):", _traceback, lines_after=400),
    Rule(
        (b"RuntimeError: ", b"AssertionError"),
        r"\bE {3,40}(?P<words>(?:Runtime|Assertion)Error.*)",
        lambda message: _python_error(message.match["words"]),
    ),
    Rule(
        (b"Fatal Python error",),
        r"Fatal Python error: (?:Segmentation fault|Bus error|Floating.point exception|Illegal instruction)",
        says(Finding(Kind.OTHER, "The process crashed in native code.", "The stack after this line shows the call.")),
    ),
)
