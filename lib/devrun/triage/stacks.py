"""Call stacks, as Python, pytest, py-spy, gdb, MPI and Linux print them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

_PYTHON = (
    r'File "(?P<file>[^"]{1,500})", line (?P<line>\d{1,7}),? in (?P<function>\S{1,200})',
    r"(?:File )?(?P<file>\S{1,500}\.py):(?P<line>\d{1,7})[:,] in (?P<function>[^\s(]{1,200})",  # pytest, IPython
    r"(?P<function>[\w<>]{1,200}) \((?P<file>\S{1,500}\.py):(?P<line>\d{1,7})\)$",
)
_NATIVE = (
    r"#\d{1,3} {1,3}(?:0x\w{1,16} in )?(?P<function>[^(]{1,2000}?) ?\(.*?"
    r"(?: (?:at )?(?P<place>\S{1,500}?:\d{1,7})(?::\d{1,4})?)?$",
    r"(?:\[ ?\d{1,2}\]|---) \S{1,500}?\((?P<function>\w{1,2000})\+0x(?P<place>)",
    r"(?:---|\d{1,2}\.|[\w.]{1,60}\.so[\d.]{0,12}!) ?(?P<function>(?:\w{1,20} )?\w{1,40}::[^(]{1,2000})"
    r"(?:.*\((?P<place>/[^\s(]{1,500}:\d{1,7})\)$)?",
)
_LIBRARY = (
    r"-packages/|/lib/python\d|^<|ttnn/(?:ttnn/|decorators|operations/|device\.py|distributed/)|(?:^|/)_pytest/|pluggy/"
)
_PLUMBING = (
    r"\?\?|0x|_|std::|(?:py|nano)bind|Py|gsignal|raise|abort|(?:pthread|clock)_|mem(?:cpy|move|set)$|<signal|operator"
)
_THREAD = r"(?:Current thread|Thread|~{1,80} Stack of) "
_MAX_CALLS = 3


class Frame(NamedTuple):
    function: str
    file: str
    line: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}"

    @property
    def is_the_users(self) -> bool:
        return not re.search(_LIBRARY, self.file)


def python_frame(line: str) -> Frame | None:
    found = next(filter(None, (re.match(pattern, line) for pattern in _PYTHON)), None) if ".py" in line else None
    return Frame(found["function"], found["file"], found["line"]) if found else None


def is_frame(line: str) -> bool:
    return bool(
        re.match(r'#\d|\[ ?\d{1,2}\] |File "|--- \S|\S{1,70}\.so[\d.]{0,12}!|\?? ?[\w.]{1,100}\+0x', line)
        or python_frame(line)
    )


def native_calls(lines: Sequence[str]) -> list[str]:
    """The first stack's functions, innermost first, without those of libc, the C++ library and the bindings."""
    calls: list[str] = []
    for line in lines:
        if line.startswith("#0 ") and calls:
            break
        if found := next(filter(None, (re.match(pattern, line[:4000]) for pattern in _NATIVE)), None):
            name = _without_templates(_demangled(found["function"]))
            if name and not re.match(_PLUMBING, name):
                calls.append(f"{name} ({found['place'].rpartition('/')[2]})" if found["place"] else name)
    return calls


def where(lines: Sequence[str]) -> str:
    """Such as `in ttnn's to_torch, called from net.py:57 in project`, for the thread that matters. May be empty."""
    frames = _python_stack(lines)
    op = next(
        (f.function for f in frames if "ttnn/" in f.file and not re.search(r"(?:decorators|tracer)\.py$", f.file)), None
    )
    user = next((frame for frame in frames if frame.is_the_users), None)
    inner = frames[: frames.index(user)] if user else frames
    calls = native_calls(lines)[:_MAX_CALLS]
    if not calls and any("ttnn/" in frame.file for frame in inner):
        calls = [f"ttnn's {op}" if op in [frame.function for frame in inner] else "a ttnn operation"]
    elif not calls and inner:
        calls = [f"{inner[0].function} ({inner[0].file.rpartition('-packages/')[2]}:{inner[0].line})"]
    if not calls:
        return f"at {user}" if user else ""
    return "in " + ", called from ".join([*calls, *([str(user)] if user else [])])


def _python_stack(lines: Sequence[str]) -> list[Frame]:
    """Innermost first, of the thread that crashed, or else the main one, or else the first in the user's code."""
    for heading in ("Current thread", "Stack of MainThread", '"MainThread"'):
        if any(heading in line for line in lines):
            lines = list(dropwhile(lambda line: heading not in line, lines))  # noqa: B023
            break
    threads: list[list[Frame]] = [[]]
    for line in lines:
        if threads[-1] and re.match(_THREAD, line):
            threads.append([])
        threads[-1] += filter(None, [python_frame(line)])
    frames = threads[0]
    # Helper threads are listed first, and sleep whatever happens.
    if any(line.startswith("Thread 0x") for line in takewhile(lambda line: not python_frame(line), lines)):
        frames = next((each for each in threads if any(f.is_the_users or "ttnn/" in f.file for f in each)), [])
    # A traceback has a comma or a colon before `in`, which faulthandler and py-spy do not.
    is_outermost_first = any(re.search(r"\d[,:] in ", line) for line in islice(filter(python_frame, lines), 1))
    return frames[::-1] if is_outermost_first else frames


def _demangled(symbol: str) -> str:
    """Only the name: `_ZN2tt3umd4Chip5startEv` is `tt::umd::Chip::start`."""
    parts, at = [], len(re.match(r"(?:_ZN?K?)?", symbol)[0])  # type: ignore[index]
    while at and (length := re.match(r"[0-9]{1,3}", symbol[at : at + 3])):
        at += length.end() + int(length[0])
        parts.append(symbol[at - int(length[0]) : at])
    return "::".join(parts) or symbol


def _without_templates(name: str) -> str:
    """And without a return type."""
    for _ in range(12):
        name = re.sub(r"<[^<>]*>", "", name)
    # A name is cut at its first bracket, which may be that of a lambda's function among its template arguments.
    name, _, arguments = name.partition("<")
    if own := name.startswith("std::") and re.search(r"tt(?:nn)?::[\w:]{1,200}$", arguments):
        return own[0]
    return (name.split() or [""])[-1][:200]
