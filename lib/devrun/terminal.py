"""What the terminal can show, and how to keep foreign text from driving it."""

import os
import re
import shlex
import shutil
import sys
from typing import TextIO

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def width() -> int:
    return shutil.get_terminal_size((100, 24)).columns


def fitted(text: str) -> str:
    """For stdout: at a terminal, long lines break between words. A devrun command stays whole, to be pasted."""
    if not sys.stdout.isatty():
        return text
    import textwrap

    def fit(line: str) -> str:
        if f"{program()} " in line:
            return line
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        return textwrap.fill(line, width(), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)

    return "\n".join(map(fit, text.split("\n")))


def plain(text: str) -> str:
    """`text` without colour codes and control characters. Tabs and line ends stay."""
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text))


def program() -> str:
    """How to call this devrun, in a command that the user is meant to paste."""
    called_as = sys.argv[0]
    is_launcher = called_as.endswith("/devrun") and shutil.which("devrun") != called_as
    return shlex.quote(called_as) if is_launcher else "devrun"


def say(text: str) -> None:
    """devrun's own words go to stderr, so that stdout belongs to the command or the result."""
    print(f"devrun: {plain(text)}", file=sys.stderr, flush=True)
