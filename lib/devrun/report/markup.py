"""Keeping text from a probe, a log or a user from becoming markup."""

from __future__ import annotations

import re

from devrun.terminal import plain

_NOT_CHARACTERS = re.compile("[\ud800-\udfff\ufffe\uffff]")
# GitHub finds mentions, references and links after it has undone the escapes, and leaves only code alone.
_HARMLESS_WORD = re.compile(
    r"(?i)(?!.*(?:www\.|gh-\d))(?:[a-z0-9,.;%()+/='\"-]|(?<=[a-z0-9])_(?=[a-z0-9]))+:?|->|\d+:\d+"
)


def clean(text: object) -> str:
    """Without colour codes, and without anything that XML or UTF-8 cannot hold."""
    return _NOT_CHARACTERS.sub("\ufffd", plain(str(text)))


def clipped(text: object, most: int) -> str:
    whole = clean(text)
    return whole if len(whole) <= most else whole[: most - 3] + "..."


def line(text: object, most: int = 300) -> str:
    return clipped(" ".join(clean(text).split()), most)


def code(text: object, most: int = 300) -> str:
    """A Markdown code span. Not for a table's cell, which a pipe would end."""
    words = line(text, most)
    ticks = _ticks(words, 1)
    space = " " * ("`" in words)
    return f"{ticks}{space}{words}{space}{ticks}" if words else ""


def prose(text: object, most: int = 300) -> str:
    """Markdown for the middle of a line: any word that could mean something there is set as code."""
    return " ".join(word if _HARMLESS_WORD.fullmatch(word) else code(word, most) for word in line(text, most).split())


def fenced(text: object, most: int, language: str = "text") -> str:
    body = clipped(text, most).strip("\n")
    ticks = _ticks(body, 3)
    return f"{ticks}{language}\n{body}\n{ticks}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
