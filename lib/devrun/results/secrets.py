"""Keeping secrets out of what devrun stores and reports, since run folders and reports get passed around.

A secret is known by its name, by its place in a URL or a header, or by its shape. Once its value is known, that is
hidden wherever it turns up.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

HIDDEN = "***"

# Patterns are strings, compiled on first use. Most commands have no word that could hold a secret.
_HINTS = ("pass", "pwd", "secret", "token", "key", "auth", "cookie", "credential", "sig", "pat", "://", "bearer", "-u")
_SHAPE_HINTS = ("hf_", "gh", "sk-", "akia", "xox", "eyj")
_NAME = r"""(?<![\w-])(?P<name>-{0,2}[A-Za-z][\w-]{0,80})(?P<joint>=|\\?["']?: {0,3}| {1,3}(?=[^\s-]))"""
_VALUE = r"""\\?"(?P<a>[^"\\\n]*)|'(?P<b>[^'\n]*)|(?P<c>[^\s"'&;|]+)"""
_HEADER_VALUE = r"""(?:(?i:bearer|basic|token) )?(?P<c>[^"'\n]+)"""
_BY_PLACE = (
    r"(?<=://)(?P<a>[^/\s\"']{1,500})@"
    r"|(?i:\bbearer) (?P<b>[\w.~+/=-]*\d[\w.~+/=-]*)"
    r"|(?<!\S)(?:-u|--user)[ =]?[\"']?[^\s:\"']{1,100}:(?P<c>(?!\d+\b)[^\s\"']+)"
    r"|\b(?P<d>(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abps]-)(?=[\w-]{0,99}[A-Z0-9])[\w-]{20,}"
    r"|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
_ALWAYS = ("password", "passwd", "passphrase", "secret", "secrets", "apikey", "credential", "credentials")
_AS_LAST_WORD = ("key", "pass", "pwd", "auth", "authorization", "cookie", "pat", "sig", "signature")
_ABOUT_ONE = ("file", "path", "dir", "name", "stdin", "len", "length")
# Models have tokens and keys of their own.
_HARMLESS = {"eos", "bos", "pad", "unk", "sep", "cls", "mask", "start", "stop", "end", "first", "last", "next", "new"}
_HARMLESS |= {"per", "max", "min", "num", "single", "sort", "cache", "query", "forward", "backward", "multi", "no"}


class Secrets:
    def __init__(self, environ: Mapping[str, str], command: Sequence[str] = ()) -> None:
        found = [value for name, value in environ.items() if is_secret_name(name)]
        found += [url[start:end] for url in environ.values() if "://" in url for start, end in _spans(url)]
        found += [word[start:end] for word, spans in _in_command(command) for start, end in spans]
        found += [value.partition(":")[2] for value in found]  # the password of `user:password`
        self._values = sorted(set(filter(_is_distinctive, found)), key=len, reverse=True)
        self._encoded = list(map(os.fsencode, self._values))

    def hide(self, text: str) -> str:
        return self.hide_in(_without(text, _spans(text)))

    def hide_command(self, command: Sequence[str]) -> list[str]:
        return [self.hide_in(_without(word, spans)) for word, spans in _in_command(command)]

    def hide_in_source(self, text: str) -> str:
        """Code is full of names such as `key`, so there only a value that looks like a secret is taken for one."""
        literal = r"(?=.*\d)(?=.*[A-Za-z])[\w+/=:-]{8,}"
        return self.hide_in(_without(text, [s for s in _spans(text) if re.fullmatch(literal, text[s[0] : s[1]])]))

    def hide_in(self, value: Any) -> Any:
        """Only the known values, in any text that a row or a list holds."""
        if type(value) is str:
            for secret in self._values:
                value = value.replace(secret, HIDDEN)
        elif self._values and isinstance(value, dict):
            return {key: self.hide_in(item) for key, item in value.items()}
        elif self._values and isinstance(value, list):
            return list(map(self.hide_in, value))
        return value

    def hide_values(self, data: bytes) -> bytes:
        for secret in self._encoded:
            data = data.replace(secret, HIDDEN.encode())
        return data

    def unfinished_at_end(self, data: bytes) -> int:
        """How many of the last bytes may be the start of a known value."""
        sizes = (
            n
            for secret in self._encoded
            for n in range(1, len(secret))
            if data[-1:] == secret[n - 1 : n] and data.endswith(secret[:n])
        )
        return max(sizes, default=0)


def is_secret_name(name: str) -> bool:
    """True for `PGPASSWORD`, `--api-key` and `authToken`, and not for `--max-tokens` or `--num_key_value_heads`."""
    if not any(hint in name.lower() for hint in _HINTS):
        return False
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*", name)]
    if not words or words[-1] in _ABOUT_ONE or words == ["pwd"]:
        return False
    if any(word.endswith(_ALWAYS) for word in words):
        return True
    # A variable may go on with whose it is, as in GITHUB_TOKEN_BOT. An option goes on with what it counts.
    if name.isupper() and "token" in words and words[-1] not in ("id", "ids", "limit", "count", "budget"):
        words = words[: words.index("token") + 1]
    return (words[-1] in _AS_LAST_WORD or words[-1].endswith(("token", "accesskey", "privatekey"))) and not (
        _HARMLESS & set(words[-2:-1])
    )


def _is_distinctive(value: str) -> bool:
    """Whether hiding it everywhere leaves ordinary text alone, as it would not for `1`, `admin` or a path."""
    if value.startswith(("/", "$", "~")) or not value.strip("*") or re.fullmatch(r"[a-z]+(?:_[a-z]+)+", value):
        return False
    return len(value) >= 8 or (len(value) >= 5 and not value.isalpha() and any(map(str.isalpha, value)))


def _in_command(command: Sequence[str]) -> Iterator[tuple[str, list[tuple[int, int]]]]:
    """Each word with its secrets. Unless the word is a shell line, a value goes on to its end."""
    for before, word in zip(["", *command], command, strict=False):
        name, equals, value = word.partition("=")
        is_shell_line = before.startswith("-") and before.endswith("c")
        if before.startswith("-") and "=" not in before and not word.startswith("-") and _is_secret(before, word):
            yield word, [(0, len(word))]
        elif equals and not is_shell_line and name.replace("-", "_").isidentifier() and _is_secret(name, value):
            yield word, [(len(name) + 1, len(word))]
        else:
            lead = f"{before} " if before in ("-u", "--user") else ""
            yield word, [(start - len(lead), end - len(lead)) for start, end in _spans(lead + word)]


def _is_secret(name: str, value: str) -> bool:
    """A small number is a size or a count, and `$TOKEN` only names a secret."""
    is_count = value.isdecimal() and len(value) < 4
    return (
        bool(value) and not is_count and not re.fullmatch(r"\$\{?[A-Z_][A-Z0-9_]*\}?", value) and is_secret_name(name)
    )


def _spans(text: str) -> list[tuple[int, int]]:
    lower = text.lower()
    if not any(hint in lower for hint in (*_HINTS, *_SHAPE_HINTS)):
        return []
    spans = [found.span(found.lastgroup or 0) for found in re.finditer(_BY_PLACE, text)]
    for named in re.finditer(_NAME, text):
        name, joint = named["name"], named["joint"]
        is_header = joint.startswith(":") and ("-" in name.lstrip("-") or name.lower() in ("authorization", "cookie"))
        # In a sentence, a bare word before a colon or a space names nothing.
        if joint == "=" or joint[0] in "\\\"'" or is_header or (name.startswith("-") and joint.isspace()):
            value = re.compile(_HEADER_VALUE if is_header else _VALUE).match(text, named.end())
            if value and value.lastgroup and _is_secret(name, value[value.lastgroup]):
                spans.append(value.span(value.lastgroup))
    return spans


def _without(text: str, spans: Sequence[tuple[int, int]]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], HIDDEN]
        position = max(position, end)
    return "".join([*pieces, text[position:]])
