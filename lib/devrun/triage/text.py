"""The pieces of text that the watcher's log, the console and tt-triage have in common."""

from __future__ import annotations

import re

# Patterns throughout this package are strings, compiled by `re` on first use: most runs need none of them.
# Every repetition in them is bounded or cannot overlap the next, so that no input takes quadratic time.

_TYPE = r"(?:active |idle )?(?:[Ww]orker|acteth|idleth|[Ee]thnet|dram) "
CORE = (
    rf"(?:Device (?P<device>\d{{1,4}}),? {{1,2}})?(?:(?P<type>(?:{_TYPE})?core(?=\()|{_TYPE}Core)|[Cc]ore)"
    r" ?\(x= ?(?P<x>\d{1,3}), ?y= ?(?P<y>\d{1,3})\)[^:\n]{0,60}:"
)
"""How a record or a fault names its core. Only the oldest formats have no `type`, and they are not logical."""

WORKER_RISCS = ("brisc", "ncrisc", "trisc0", "trisc1", "trisc2")
"""In the order of a record's waypoints."""

RISC = r"(?i:(?:\b|(?<=\\n))(?:[a-z_]{0,20}erisc\d?|brisc|ncrisc|trisc[0-2s]?|drisc\d?))"

# Web pages, JUnit files and pagers spell the escape character out, or drop it.
_COLOUR = r"\x1b\[[0-9;?]{0,30}[A-Za-z]|\x1b\(B|(?:\u241b|\ufffd|\^\[|#x1B|\\x1b|\\033|\\u001b)?\[\d[0-9;]{0,30}m"
FAILED_TEST = r"(?:\bFAILED|\[  FAILED  \]) (?P<test>\S{1,300}(?:\.py::|\w\.(?=[A-Z]))[^\s,]{1,900})"
"""As pytest and gtest say it."""

OWN_WORDS = " reported an error: "
"""In the explanation of an error that no rule knows, this stands between who raised it and its words."""
NO_ADVICE = "devrun has no advice for this message."

_MAX_QUOTE = 400
_SERVICE_FOLDERS = (
    "tt_metal/impl/dispatch/kernels/",
    "tt_metal/fabric/impl/kernels/",
    "/edm_fabric/",
    "tt_metal/impl/buffers/kernels/",
    "impl/streaming_profiler/kernels/",
)
_INLINE_KERNEL = "Kernel_Source_Code"
"""What the runtime calls a kernel that it was given as a string."""


def plain(data: bytes) -> str:
    """Text with no colour codes, plain spaces, and only LF for line ends."""
    text = data.decode(errors="replace").replace("\xa0", " ")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Looking first is many times faster than a substitution that finds nothing.
    if "\x1b" in text or re.search(r"\[\d[0-9;]{0,30}m", text):
        text = re.sub(_COLOUR, "", text)
    return text


def without_source(message: str) -> str:
    """A message without the `(file.cpp:123)` that the runtime's logger appends."""
    return re.sub(r" \([\w.]{1,60}:\d{1,6}\)$", "", message.strip())


def quote(message: str) -> str:
    """A message as a finding shows it."""
    message = without_source(message)
    return message if len(message) <= _MAX_QUOTE else message[:_MAX_QUOTE] + "..."


def core_type(word: str | None) -> str | None:
    if not word:
        return None
    word = word.lower()
    return "ethernet" if "eth" in word else "dram" if "dram" in word else "worker"


def risc_name(word: str) -> str | None:
    """One name for a processor, whatever the release calls it. None for `triscs`, which is any of three."""
    word = word.lower()
    if "erisc" in word:
        return "erisc"
    return word if word in WORKER_RISCS else None


def is_service_kernel(path: str) -> bool:
    """Dispatch, fabric, prefetch and profiler kernels run for as long as the device is open."""
    return any(folder in path for folder in _SERVICE_FOLDERS)


def may_be_cut(path: str) -> bool:
    """Whether a line may have ended before the path could show what kind of kernel it is."""
    return "." not in path.rpartition("/")[2] and path != _INLINE_KERNEL and not is_service_kernel(path)
